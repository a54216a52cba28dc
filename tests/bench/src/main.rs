//! The parts of `scripts/bench` that Python is too slow for. Each command ends by printing one
//! line of JSON.

mod append;
mod archive;
mod kafka;
mod plain_table;
mod post;
mod workload;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::Value as Json;

use workload::{Choice, Workload};

// The ceilings are measured with the service's own allocator.
use lasthop_allocator as _;

/// The workload, the two ceilings, the rival's consumer and the HTTP load of scripts/bench.
#[derive(Parser)]
enum Command {
    /// Send the workload to a topic as Avro, and print its true counts
    Produce {
        #[command(flatten)]
        topic: kafka::Topic,
        #[command(flatten)]
        workload: Choice,
    },
    /// Write the workload to a file as JSON Lines, and print its true counts
    Write {
        file: PathBuf,
        #[command(flatten)]
        workload: Choice,
    },
    /// Ceiling: read a topic to its end and discard it
    Discard(kafka::Topic),
    /// Ceiling: only append the workload as plain columns to a new DuckDB file
    Append {
        #[command(flatten)]
        options: append::Options,
        #[command(flatten)]
        workload: Choice,
    },
    /// Rival: keep a topic's events as plain columns in a new DuckDB file
    Archive {
        file: PathBuf,
        #[command(flatten)]
        topic: kafka::Topic,
    },
    /// Post the workload, and print the rate and latency
    Post {
        #[command(flatten)]
        load: post::Load,
        #[command(flatten)]
        workload: Choice,
    },
}

fn main() -> Result<()> {
    let result = match Command::parse() {
        Command::Produce { topic, workload } => kafka::produce(&topic, workload.start()),
        Command::Write { file, workload } => {
            write(&file, workload.start()).with_context(|| format!("write {}", file.display()))
        }
        Command::Discard(topic) => kafka::discard(&topic),
        Command::Append { options, workload } => append::run(&options, workload.start())
            .with_context(|| format!("append to {}", options.file.display())),
        Command::Archive { file, topic } => archive::run(&topic, &file)
            .with_context(|| format!("archive a topic in {}", file.display())),
        Command::Post { load, workload } => post::run(&load, workload.start())
            .with_context(|| format!("post events to {}", load.address)),
    }?;
    println!("{result}");
    Ok(())
}

fn write(file: &Path, mut workload: Workload) -> Result<Json> {
    let mut out = BufWriter::new(std::fs::File::create(file)?);
    for event in &mut workload {
        serde_json::to_writer(&mut out, &event)?;
        out.write_all(b"\n")?;
    }
    out.flush()?;
    Ok(workload.truth())
}
