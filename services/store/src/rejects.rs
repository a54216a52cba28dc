//! Keeps rejected input, and reads it again once its cause is fixed.

use std::sync::Arc;

use duckdb::Connection;
use duckdb::arrow::array::{
    ArrayRef, BinaryArray, Int32Array, Int64Array, StringArray, TimestampMicrosecondArray,
};
use lasthop_events::avro::SchemaSource;
use lasthop_events::{
    Batch, CloudContext, MAX_EVENT_BYTES, Position, ReadError, Receipt, Record, Rejected,
    Timestamp, read_record,
};

use crate::error::{Doing, Result};
use crate::{Ledger, Store};

/// At most 64 MiB of payloads.
const REPLAYED_PER_COMMIT: i64 = 1_000;

/// Rows for the table `rejected`.
pub(crate) fn columns(first_id: i64, rejects: &[&Rejected]) -> Vec<ArrayRef> {
    if rejects.is_empty() {
        return Vec::new();
    }
    let all = || rejects.iter();
    let positions = || all().map(|rejected| rejected.position.as_ref());
    let times = |pick: fn(&Receipt) -> Timestamp| {
        let micros = all().map(|rejected| pick(&rejected.receipt).0);
        Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_timezone_utc())
    };
    let clouds = all().map(|rejected| serde_json::to_string(rejected.cloud.as_ref()?).ok());
    vec![
        Arc::new(Int64Array::from_iter_values(first_id..first_id + rejects.len() as i64)),
        times(|receipt| receipt.received_at),
        Arc::new(StringArray::from_iter_values(all().map(|r| &r.source))),
        Arc::new(StringArray::from_iter_values(all().map(|r| r.rejection.cause.name()))),
        Arc::new(StringArray::from_iter_values(all().map(|r| &r.rejection.message))),
        Arc::new(BinaryArray::from_iter_values(all().map(|r| &r.payload))),
        times(|receipt| receipt.default_time),
        Arc::new(clouds.collect::<StringArray>()),
        Arc::new(positions().map(|at| Some(at?.topic.as_str())).collect::<StringArray>()),
        Arc::new(positions().map(|at| Some(at?.partition)).collect::<Int32Array>()),
        Arc::new(positions().map(|at| Some(at?.offset)).collect::<Int64Array>()),
    ]
}

/// The outcome of a replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replayed {
    pub accepted: u64,
    pub still_rejected: u64,
}

struct Kept {
    id: i64,
    payload: Vec<u8>,
    record_time: Timestamp,
    cloud: Option<CloudContext>,
    position: Option<Position>,
}

impl Store {
    /// Reads every reject again. One that now passes moves to the log in a single transaction,
    /// so a replay can be interrupted and repeated.
    pub fn replay(&mut self, registry: &mut dyn SchemaSource) -> Result<Replayed> {
        let (before, now) = (self.ledger.rejects_kept, Timestamp::now());
        for first in (0..self.ledger.next_reject_id).step_by(REPLAYED_PER_COMMIT as usize) {
            let (mut batch, mut ids) = (Batch::default(), Vec::new());
            for kept in kept_from(&self.db, first).doing("read the rejects")? {
                let receipt = Receipt { received_at: now, default_time: kept.record_time };
                let record = Record { payload: &kept.payload, cloud: kept.cloud.as_ref(), receipt };
                match read_record(record, registry) {
                    Ok(reading) => {
                        batch.accept(reading, now, kept.position);
                        ids.push(kept.id);
                    }
                    Err(ReadError::Rejected(_)) => {}
                    Err(error) => return Err(error).doing("replay the rejects"),
                }
            }
            if !ids.is_empty() {
                self.commit_with(batch, true, &ids)?;
            }
        }
        let still_rejected = self.ledger.rejects_kept;
        Ok(Replayed { accepted: before - still_rejected, still_rejected })
    }

    /// Deletes the rejects that were received before `cutoff`, and says how many they were.
    pub fn drop_rejects(&mut self, cutoff: Timestamp) -> Result<u64> {
        let old = format!("FROM rejected WHERE received_at < make_timestamptz({})", cutoff.0);
        let count = self.db.query_row(&format!("SELECT count(*) {old}"), [], |row| row.get(0));
        let count: u64 = count.doing("count the rejects")?;
        if count > 0 {
            let ledger =
                Ledger { rejects_kept: self.ledger.rejects_kept - count, ..self.ledger.clone() };
            self.transact(ledger, |store, _| {
                store.db.execute(&format!("DELETE {old}"), []).doing("drop rejects")
            })?;
        }
        Ok(count)
    }
}

fn kept_from(db: &Connection, first: i64) -> duckdb::Result<Vec<Kept>> {
    let mut statement = db.prepare(
        "SELECT id, payload, epoch_us(record_time), cloud_context,
                kafka_topic, kafka_partition, kafka_offset
         FROM rejected WHERE id >= ? AND id < ? AND octet_length(payload) <= ? ORDER BY id",
    )?;
    let bounds = [first, first + REPLAYED_PER_COMMIT, MAX_EVENT_BYTES as i64];
    let kept = statement.query_map(bounds, |row| {
        let position = match row.get::<_, Option<String>>(4)? {
            Some(topic) => {
                Some(Position { topic: topic.into(), partition: row.get(5)?, offset: row.get(6)? })
            }
            None => None,
        };
        let cloud = row.get::<_, Option<String>>(3)?.and_then(|c| serde_json::from_str(&c).ok());
        let record_time = Timestamp(row.get(2)?);
        Ok(Kept { id: row.get(0)?, payload: row.get(1)?, record_time, cloud, position })
    })?;
    kept.collect()
}
