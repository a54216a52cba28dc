//! How fast DuckDB stores the workload's rows when nothing else is asked of it.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use duckdb::Connection;
use duckdb::arrow::array::{
    ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use lasthop_events::{Event, Field, Timestamp};
use serde_json::{Value as Json, json};

use crate::workload::Workload;

const BATCH: usize = 250_000;
const TABLE: &str = "CREATE TABLE events (
    type VARCHAR, job_id VARCHAR, occurred_at TIMESTAMP, received_at TIMESTAMP,
    kafka_partition INTEGER, kafka_offset BIGINT, job_name VARCHAR, origin_surface VARCHAR,
    origin_thread VARCHAR, surface VARCHAR, thread VARCHAR, message_id VARCHAR)";
const FIELDS: [Field; 6] = [
    Field::JobName,
    Field::OriginSurface,
    Field::OriginThread,
    Field::Surface,
    Field::Thread,
    Field::MessageId,
];

/// The clock runs only while a finished Arrow batch is appended and committed.
pub fn run(file: &Path, mut workload: Workload) -> Result<Json> {
    let mut connection = Connection::open(file)?;
    connection.execute_batch(TABLE)?;
    let (mut spent, mut offset) = (Duration::ZERO, 0);
    loop {
        let events: Vec<Event> = workload.by_ref().take(BATCH).collect();
        if events.is_empty() {
            break;
        }
        let batch = columns(&events, offset)?;
        offset += events.len() as i64;

        let started = Instant::now();
        let transaction = connection.transaction()?;
        let mut appender = transaction.appender("events")?;
        appender.append_record_batch(batch)?;
        appender.flush()?;
        drop(appender);
        transaction.commit()?;
        spent += started.elapsed();
    }
    let stored: i64 = connection.query_row("SELECT count(*) FROM events", [], |row| row.get(0))?;
    Ok(json!({"events": stored, "seconds": spent.as_secs_f64()}))
}

fn columns(events: &[Event], offset: i64) -> Result<RecordBatch> {
    let (each, rows) = (|| events.iter(), events.len());
    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(each().map(|event| event.event_type().name()))),
        Arc::new(StringArray::from_iter_values(each().map(Event::job_id))),
        Arc::new(TimestampMicrosecondArray::from_iter_values(each().map(|e| e.occurred_at().0))),
        Arc::new(TimestampMicrosecondArray::from_value(Timestamp::now().0, rows)),
        Arc::new(Int32Array::from_value(0, rows)),
        Arc::new(Int64Array::from_iter_values(offset..offset + rows as i64)),
    ];
    for field in FIELDS {
        columns.push(Arc::new(each().map(|event| event.text(field)).collect::<StringArray>()));
    }
    // The appender goes by position.
    Ok(RecordBatch::try_from_iter((0..).map(|index: u8| index.to_string()).zip(columns))?)
}
