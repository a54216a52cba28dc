//! A consumer that keeps a topic's events in DuckDB. Beside Kafka Streams, it is Lasthop's rival.
//!
//! One thread reads and decodes the next row group while another commits the last. The offsets are
//! in the same transaction as the events, so a crash could neither lose nor repeat one.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use anyhow::{Result, anyhow};
use duckdb::Config;
use duckdb::arrow::array::RecordBatch;
use lasthop_events::avro::NoRegistry;
use lasthop_events::{Arrival, Record, read_record};
use rdkafka::Message;
use serde_json::{Value as Json, json};

use crate::kafka::{self, Topic};
use crate::plain_table::{ROW_GROUP, Rows, Table};

/// A batch, and the next offset of each partition after it.
type Commit = (RecordBatch, BTreeMap<i32, i64>);

pub fn run(topic: &Topic, file: &Path) -> Result<Json> {
    // Without a limit DuckDB would cache all that it writes, and the rival's memory would look worse.
    let settings = Config::default().max_memory("256MiB")?.with("checkpoint_threshold", "48MiB")?;
    let table = Table::create(file, settings)?;
    let (sender, commits) = mpsc::sync_channel(0);
    let writer = thread::spawn(move || write(table, commits));
    let outcome = read(topic, sender);
    // The writer's error comes first, since it makes the reader fail too.
    let stored = writer.join().expect("the writer does not panic")?;
    outcome.map(|()| json!({ "events": stored }))
}

fn read(topic: &Topic, commits: SyncSender<Commit>) -> Result<()> {
    let (mut rows, mut offsets, arrival) = (Rows::default(), BTreeMap::new(), Arrival::now());
    kafka::read_to_end(topic, |message| {
        let record = Record::new(message.payload().unwrap_or_default(), arrival);
        let reading = read_record(record, &mut NoRegistry)
            .map_err(|error| anyhow!("decode the record at {}: {error:?}", message.offset()))?;
        rows.push(&reading.event)?;
        offsets.insert(message.partition(), message.offset() + 1);
        if rows.len() == ROW_GROUP {
            commits.send((rows.finish()?, offsets.clone()))?;
        }
        Ok(())
    })?;
    if rows.len() > 0 {
        commits.send((rows.finish()?, offsets))?;
    }
    Ok(())
}

/// Gives the number of events that the table holds in the end.
fn write(mut table: Table, commits: Receiver<Commit>) -> Result<i64> {
    let create = "CREATE TABLE offsets (kafka_partition INTEGER, next_offset BIGINT)";
    table.connection.execute_batch(create)?;
    for (batch, offsets) in commits {
        let transaction = table.append(batch)?;
        transaction.execute_batch("DELETE FROM offsets")?;
        for (partition, next) in offsets {
            transaction.execute("INSERT INTO offsets VALUES (?, ?)", (partition, next))?;
        }
        transaction.commit()?;
    }
    table.count()
}
