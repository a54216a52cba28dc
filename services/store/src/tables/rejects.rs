//! The tables of rejected input: `rejected`, and `rejected_jobs` for the jobs that it names.

use std::collections::BTreeSet;
use std::sync::Arc;

use duckdb::Connection;
use duckdb::arrow::array::{
    ArrayRef, BinaryArray, Int32Array, Int64Array, StringArray, TimestampMicrosecondArray,
};
use lasthop_events::avro::NoRegistry;
use lasthop_events::{Arrival, CloudContext, Position, Record, Rejected, Text, Timestamp};

use crate::db::columns;
use crate::error::{Doing, Result};

/// How many rejects are read back at once.
pub(crate) const PAGE: i64 = 1_000;

/// Rows to append.
pub(crate) struct RejectRows {
    rejected: Vec<ArrayRef>,
    jobs: Vec<ArrayRef>,
}

impl RejectRows {
    pub(crate) fn new(first_id: i64, rejects: &[&Rejected]) -> Self {
        if rejects.is_empty() {
            return Self { rejected: Vec::new(), jobs: Vec::new() };
        }
        let all = || rejects.iter();
        let positions = || all().map(|rejected| rejected.position.as_ref());
        let times = |pick: fn(&Arrival) -> Timestamp| {
            let micros = all().map(|rejected| pick(&rejected.arrival).0);
            Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_timezone_utc())
        };
        let clouds = all().map(|rejected| serde_json::to_string(rejected.cloud.as_ref()?).ok());
        let rejected: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_iter_values(first_id..first_id + rejects.len() as i64)),
            times(|arrival| arrival.received_at),
            Arc::new(StringArray::from_iter_values(all().map(|r| &r.source))),
            Arc::new(StringArray::from_iter_values(all().map(|r| r.rejection.cause.name()))),
            Arc::new(StringArray::from_iter_values(all().map(|r| &r.rejection.message))),
            Arc::new(BinaryArray::from_iter_values(all().map(|r| &r.payload))),
            times(|arrival| arrival.default_time),
            Arc::new(clouds.collect::<StringArray>()),
            Arc::new(positions().map(|at| Some(at?.topic.as_str())).collect::<StringArray>()),
            Arc::new(positions().map(|at| Some(at?.partition)).collect::<Int32Array>()),
            Arc::new(positions().map(|at| Some(at?.offset)).collect::<Int64Array>()),
            Arc::new(all().map(|r| r.schema_id.as_ref()).collect::<BinaryArray>()),
        ];
        Self { rejected, jobs: job_columns((first_id..).zip(all().map(|r| &r.job_ids))) }
    }

    pub(crate) fn append(&self, db: &Connection) -> Result<()> {
        columns::append(db, "rejected", self.rejected.clone())?;
        columns::append(db, "rejected_jobs", self.jobs.clone())
    }
}

fn job_columns<'a>(named: impl Iterator<Item = (i64, &'a Vec<Text>)>) -> Vec<ArrayRef> {
    let pairs = named.flat_map(|(id, job_ids)| job_ids.iter().map(move |job_id| (id, job_id)));
    let (ids, job_ids): (Vec<i64>, Vec<&Text>) = pairs.unzip();
    vec![Arc::new(Int64Array::from(ids)), Arc::new(StringArray::from_iter_values(job_ids))]
}

/// The ids of the rejects that meet a SQL condition.
pub(crate) fn ids(db: &Connection, condition: &str) -> Result<Vec<i64>> {
    let find = || {
        let mut statement = db.prepare(&format!("SELECT id FROM rejected WHERE {condition}"))?;
        statement.query_map([], |row| row.get(0))?.collect::<duckdb::Result<_>>()
    };
    find().doing("find the rejects")
}

/// The ids of the rejects that name any such job.
pub(crate) fn naming(db: &Connection, is_such: impl Fn(&str) -> bool) -> Result<Vec<i64>> {
    let find = || {
        let mut statement = db.prepare("SELECT reject_id, job_id FROM rejected_jobs")?;
        let (mut rows, mut ids) = (statement.query([])?, BTreeSet::new());
        while let Some(row) = rows.next()? {
            let (id, job_id): (i64, String) = row.try_into()?;
            ids.extend(is_such(&job_id).then_some(id));
        }
        Ok::<_, duckdb::Error>(ids.into_iter().collect())
    };
    find().doing("find the rejects")
}

pub(crate) fn delete(db: &Connection, ids: &[i64]) -> Result<()> {
    columns::change(db, "DELETE FROM rejected", "id", ids)?;
    columns::change(db, "DELETE FROM rejected_jobs", "reject_id", ids).map(drop)
}

/// A reject as it is stored.
pub(crate) struct Kept {
    pub(crate) id: i64,
    pub(crate) position: Option<Position>,
    payload: Vec<u8>,
    record_time: Timestamp,
    cloud: Option<CloudContext>,
    schema_id: Option<Vec<u8>>,
}

impl Kept {
    /// The record, as if it came again at `received_at`.
    pub(crate) fn record(&self, received_at: Timestamp) -> Record<'_> {
        Record {
            payload: &self.payload,
            cloud: self.cloud.as_ref(),
            schema_id: self.schema_id.as_deref(),
            topic: self.position.as_ref().map_or("", |at| &at.topic),
            arrival: Arrival { received_at, default_time: self.record_time },
        }
    }
}

/// The rejects of the page that starts at this id. A payload is cut just past the size of an
/// event, so that it is refused as before and a page takes at most 64 MiB.
pub(crate) fn page(db: &Connection, first: i64) -> Result<Vec<Kept>> {
    let read = || {
        let mut statement = db.prepare(
            "SELECT id, payload[:?], epoch_us(record_time), cloud_context, schema_id,
                    kafka_topic, kafka_partition, kafka_offset
             FROM rejected WHERE id >= ? AND id < ? ORDER BY id",
        )?;
        let bounds = [lasthop_events::MAX_EVENT_BYTES as i64 + 1, first, first + PAGE];
        let kept = statement.query_map(bounds, |row| {
            let position = match row.get::<_, Option<String>>(5)? {
                Some(topic) => Some(Position {
                    topic: topic.into(),
                    partition: row.get(6)?,
                    offset: row.get(7)?,
                }),
                None => None,
            };
            let cloud = row.get::<_, Option<String>>(3)?;
            Ok(Kept {
                id: row.get(0)?,
                position,
                payload: row.get(1)?,
                record_time: Timestamp(row.get(2)?),
                cloud: cloud.and_then(|json| serde_json::from_str(&json).ok()),
                schema_id: row.get(4)?,
            })
        })?;
        kept.collect::<duckdb::Result<_>>()
    };
    read().doing("read the rejects")
}

/// Fills `rejected_jobs` for the rejects of a store that had no such table.
pub(crate) fn name_jobs(db: &Connection, next_id: i64) -> Result<()> {
    for first in (0..next_id).step_by(PAGE as usize) {
        let name = |kept: Kept| (kept.id, kept.record(kept.record_time).job_ids(&mut NoRegistry));
        let named: Vec<_> = page(db, first)?.into_iter().map(name).collect();
        columns::append(db, "rejected_jobs", job_columns(named.iter().map(|(id, of)| (*id, of))))?;
    }
    Ok(())
}
