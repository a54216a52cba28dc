//! `lasthop completions` and `lasthop man`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::Cli;
use crate::printing::output;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(lasthop completions bash)")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "lasthop", &mut script);
        output::write(|out| out.write_all(&script))
    }
}

/// Write the man pages
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lasthop man ~/.local/share/man/man1")]
pub struct Man {
    /// The directory to write them in
    dir: PathBuf,
}

impl Man {
    pub fn run(self) -> Result<()> {
        fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.dir))
            .with_context(|| format!("cannot write the man pages in {}", self.dir.display()))
    }
}
