//! How fast DuckDB fills the store's own log, with the store's settings, when nothing else is
//! asked of it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use duckdb::{Config, Connection};
use lasthop_events::Event;
use serde_json::{Value as Json, json};

use crate::log_rows;
use crate::workload::Workload;

/// The migrations that shape `event_log`.
const SCHEMA: &str = concat!(
    include_str!("../../../queries/migrations/0001_log.sql"),
    include_str!("../../../queries/migrations/0002_projections.sql"),
    include_str!("../../../queries/migrations/0004_job_rows.sql"),
);

#[derive(clap::Args)]
pub struct Log {
    pub file: PathBuf,
    /// Events in each transaction
    #[arg(long)]
    batch: usize,
    /// The default is the store's
    #[arg(long, default_value = "48MiB")]
    checkpoint_threshold: String,
    /// Leave out the positions in Kafka, as for events that were posted
    #[arg(long)]
    posted: bool,
}

/// The clock runs only while a finished Arrow batch is appended and committed.
pub fn run(log: &Log, mut workload: Workload) -> Result<Json> {
    let settings = Config::default()
        .threads(1)?
        .max_memory("256MiB")?
        .with("checkpoint_threshold", &log.checkpoint_threshold)?;
    let mut connection = Connection::open_with_flags(&log.file, settings)?;
    connection.execute_batch(SCHEMA)?;
    let (mut spent, mut seq) = (Duration::ZERO, 0);
    loop {
        let events: Vec<Event> = workload.by_ref().take(log.batch).collect();
        if events.is_empty() {
            break;
        }
        let batch = log_rows::of(&events, seq, !log.posted)?;
        seq += events.len() as i64;

        let started = Instant::now();
        let transaction = connection.transaction()?;
        let mut appender = transaction.appender("event_log")?;
        appender.append_record_batch(batch)?;
        appender.flush()?;
        drop(appender);
        transaction.commit()?;
        spent += started.elapsed();
    }
    let stored: i64 = connection.query_row("SELECT count(*) FROM event_log", [], |r| r.get(0))?;
    Ok(json!({"events": stored, "seconds": spent.as_secs_f64()}))
}
