//! The parts of `scripts/bench` that Python is too slow for. Each command ends by printing one
//! line of JSON.

mod append;
mod kafka;
mod post;
mod workload;

use std::io::{BufWriter, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Parser};
use lasthop_events::Timestamp;
use serde_json::Value as Json;

use workload::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The workload, the two ceilings and the HTTP load of scripts/bench.
#[derive(Parser)]
enum Command {
    /// Send the workload to a topic as Avro, and print its true counts
    Produce {
        #[command(flatten)]
        topic: kafka::Topic,
        #[command(flatten)]
        size: Size,
    },
    /// Write the workload to a file as JSON Lines, and print its true counts
    Write {
        file: PathBuf,
        #[command(flatten)]
        size: Size,
    },
    /// Ceiling: read a topic to its end and discard it
    Discard(kafka::Topic),
    /// Ceiling: only append the workload's rows to a new DuckDB file
    Append {
        file: PathBuf,
        #[command(flatten)]
        size: Size,
    },
    /// Post the workload, one event a request, and print the rate and latency
    Post {
        address: SocketAddr,
        #[arg(long, default_value_t = 64)]
        connections: usize,
        #[command(flatten)]
        size: Size,
    },
}

#[derive(Args)]
struct Size {
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    events: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

impl Size {
    fn workload(&self) -> Workload {
        Workload::new(self.events, self.seed, Timestamp::now())
    }
}

fn main() -> Result<()> {
    let result = match Command::parse() {
        Command::Produce { topic, size } => kafka::produce(&topic, size.workload()),
        Command::Write { file, size } => {
            write(&file, size.workload()).with_context(|| format!("write {}", file.display()))
        }
        Command::Discard(topic) => kafka::discard(&topic),
        Command::Append { file, size } => append::run(&file, size.workload())
            .with_context(|| format!("append to {}", file.display())),
        Command::Post { address, connections, size } => {
            post::run(address, connections, size.workload())
                .with_context(|| format!("post events to {address}"))
        }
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
