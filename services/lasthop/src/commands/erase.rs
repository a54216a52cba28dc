//! `lasthop erase`: removes jobs for good.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use lasthop_events::Scope;
use serde::Deserialize;
use serde_json::json;

use crate::arguments::operator::OperatorArgs;
use crate::client::DEFAULT_URL;

/// Remove jobs for good, with their events, their receipts and the rejects that name them
///
/// It asks first on a terminal.
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("which").required(true),
    after_help = "Example:\n  lasthop erase --label customer=42"
)]
pub struct Args {
    /// The jobs' ids
    #[arg(group = "which", value_name = "JOB", allow_negative_numbers = true)]
    jobs: Vec<String>,
    /// The jobs that have an event with this label
    #[arg(long, group = "which", value_name = "KEY=VALUE")]
    label: Option<String>,
    /// The jobs that have an event in this thread, and its unmatched receipts
    #[arg(long, group = "which", value_name = "ID", allow_negative_numbers = true)]
    thread: Option<String>,

    /// Only count what would be erased
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long)]
    yes: bool,

    /// The service
    #[arg(long, env = "LASTHOP_URL", default_value = DEFAULT_URL, hide_env_values = true)]
    url: String,
    #[command(flatten)]
    by: OperatorArgs,
}

#[derive(Deserialize)]
struct Erased {
    jobs: u64,
    receipts: u64,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let Self { jobs, label, thread, dry_run, yes, url, by } = self;
        let client = by.client(&url, Scope::Erase)?;
        let erase = |dry_run: bool| -> Result<String> {
            let asked =
                json!({ "jobs": jobs, "label": label, "thread": thread, "dry_run": dry_run });
            let Erased { jobs, receipts } = client.change("erase", &asked.to_string())?;
            if jobs + receipts == 0 {
                eprintln!("warning: nothing matches: it is misspelt, or was erased before");
            }
            let s = |count| if count == 1 { "" } else { "s" };
            Ok(format!("{jobs} job{} and {receipts} receipt{}", s(jobs), s(receipts)))
        };
        if io::stdin().is_terminal() && !(yes || dry_run) {
            eprint!("Erase {} for good? [y/N] ", erase(true)?);
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "nothing was erased");
        }
        eprintln!("{} {}.", if dry_run { "Would erase" } else { "Erased" }, erase(dry_run)?);
        Ok(())
    }
}
