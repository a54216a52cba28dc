//! Measures how fast DuckDB appends events as plain columns, when nothing else is asked of it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use duckdb::Config;
use serde_json::{Value as Json, json};

use crate::plain_table::{ROW_GROUP, Rows, Table};
use crate::workload::Workload;

#[derive(clap::Args)]
pub struct Options {
    pub file: PathBuf,
    /// Events in each transaction
    #[arg(long, default_value_t = ROW_GROUP)]
    batch: usize,
    /// How large DuckDB's write-ahead log may grow
    #[arg(long, default_value = "48MiB")]
    checkpoint_threshold: String,
}

/// The clock runs only while a finished Arrow batch is appended and committed.
pub fn run(options: &Options, mut workload: Workload) -> Result<Json> {
    // Memory is not limited, since a ceiling that spilled to disk would flatter Lasthop.
    let settings = Config::default()
        .threads(1)?
        .with("checkpoint_threshold", &options.checkpoint_threshold)?;
    let mut table = Table::create(&options.file, settings)?;
    let (mut rows, mut spent) = (Rows::default(), Duration::ZERO);
    loop {
        workload.by_ref().take(options.batch).try_for_each(|event| rows.push(&event))?;
        if rows.len() == 0 {
            return Ok(json!({"events": table.count()?, "seconds": spent.as_secs_f64()}));
        }
        let batch = rows.finish()?;
        let started = Instant::now();
        table.append(batch)?.commit()?;
        spent += started.elapsed();
    }
}
