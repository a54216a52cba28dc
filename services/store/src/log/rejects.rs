//! The tables of rejected input: `rejected`, and `rejected_jobs` for the jobs that it names.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use duckdb::Connection;
use duckdb::arrow::array::{ArrayRef, BinaryArray, Int32Array, Int64Array, StringArray};
use foldhash::HashSet;
use lasthop_events::avro::NoRegistry;
use lasthop_events::{
    Arrival, CloudContext, Position, Principal, Record, Rejected, Shard, Text, Timestamp,
};

use xxhash_rust::xxh3::xxh3_64;

use crate::db::columns;
use crate::error::{Doing, Result};
use crate::log::state::LogState;

/// How many rejects are read back at once.
pub(crate) const PAGE: i64 = 1_000;

/// Rows to append.
pub(crate) struct RejectRows {
    rejected: Vec<ArrayRef>,
    jobs: Vec<ArrayRef>,
}

impl RejectRows {
    pub(crate) fn new(first_id: i64, rejects: &[Cow<'_, Rejected>]) -> Self {
        if rejects.is_empty() {
            return Self { rejected: Vec::new(), jobs: Vec::new() };
        }
        let all = || rejects.iter();
        let positions = || all().map(|rejected| rejected.position.as_ref());
        let times = |pick: fn(&Arrival) -> Timestamp| {
            columns::times(all().map(|rejected| pick(&rejected.arrival).0))
        };
        let clouds = all().map(|rejected| serde_json::to_string(rejected.cloud.as_ref()?).ok());
        let principals = || all().map(|rejected| rejected.principal.as_deref());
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
            Arc::new(principals().map(|it| Some(it?.name.as_str())).collect::<StringArray>()),
            Arc::new(
                principals().map(|it| serde_json::to_string(it?).ok()).collect::<StringArray>(),
            ),
        ];
        Self { rejected, jobs: job_columns((first_id..).zip(all().map(|r| &r.job_ids))) }
    }

    pub(crate) fn append(&self, db: &Connection, state: &mut LogState) -> Result<()> {
        columns::append(db, "rejected", self.rejected.clone())?;
        columns::append(db, "rejected_jobs", self.jobs.clone())?;
        if self.rejected.is_empty() { Ok(()) } else { count_copies(db, state) }
    }
}

/// Notes how many of a shard's rejects were read from another's partitions.
pub(crate) fn count_copies(db: &Connection, state: &mut LogState) -> Result<()> {
    let count = |Shard { partitions, count }| {
        let own = partitions.label();
        let query =
            format!("SELECT count(*) FROM rejected WHERE kafka_partition % {count} NOT IN ({own})");
        db.query_row(&query, [], |row| row.get(0)).doing("count the rejects")
    };
    state.reject_copies = state.shard().map_or(Ok(0), count)?;
    Ok(())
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

/// The first jobs that these rejects name.
pub(crate) fn jobs_named(db: &Connection, ids: &[i64], most: usize) -> Result<Vec<String>> {
    let find = || {
        let among = columns::among("reject_id", ids);
        let query = format!(
            "SELECT DISTINCT job_id FROM rejected_jobs WHERE {among} ORDER BY 1 LIMIT {most}"
        );
        db.prepare(&query)?.query_map([], |row| row.get(0))?.collect::<duckdb::Result<_>>()
    };
    find().doing("find the jobs that the rejects name")
}

/// The arrival of the latest reject that names no job.
pub(crate) fn latest_nameless(db: &Connection) -> Result<Option<Timestamp>> {
    let query =
        "SELECT epoch_us(max(received_at)) FROM rejected ANTI JOIN rejected_jobs ON reject_id = id";
    let latest = db.query_row(query, [], |row| row.get(0)).doing("find the latest reject")?;
    Ok(Option::map(latest, Timestamp))
}

/// The hashes of the jobs that rejects name, which spares the look-up of any other job a query. It
/// can hold too many, but never too few.
#[derive(Default)]
pub(crate) struct NamedJobs {
    hashes: HashSet<u64>,
    /// How many rejects have been deleted since it was read from the table.
    deleted: u64,
}

impl NamedJobs {
    pub(crate) fn load(db: &Connection) -> Result<Self> {
        let read = || {
            let mut statement = db.prepare("SELECT job_id FROM rejected_jobs")?;
            let hash = |job_id: String| xxh3_64(job_id.as_bytes());
            statement.query_map([], |row| row.get(0).map(hash))?.collect::<duckdb::Result<_>>()
        };
        Ok(Self { hashes: read().doing("read the rejects")?, deleted: 0 })
    }

    pub(crate) fn add<'a>(&mut self, job_ids: impl Iterator<Item = &'a Text>) {
        self.hashes.extend(job_ids.map(|job_id| xxh3_64(job_id.as_bytes())));
    }

    pub(crate) fn may_have(&self, job_id: &str) -> bool {
        self.hashes.contains(&xxh3_64(job_id.as_bytes()))
    }

    /// Says whether so many are now gone that it should be read again.
    pub(crate) fn note_deleted(&mut self, rejects: u64) -> bool {
        self.deleted += rejects;
        self.deleted > self.hashes.len() as u64 / 2
    }
}

/// What stands in for the text of a reject that names an erased job, and also one that is kept. That
/// one may still lack an event, so the reject itself has to stay.
const ERASED_TEXT: &str = "its text was erased, because it also named an erased job";

/// The reject as it may be kept. `None` if it names erased jobs only.
pub(crate) fn without_erased(
    reject: &Rejected,
    is_erased: impl Fn(&str) -> bool,
) -> Option<Cow<'_, Rejected>> {
    if !reject.job_ids.iter().any(|job_id| is_erased(job_id)) {
        return Some(Cow::Borrowed(reject));
    }
    let job_ids: Vec<_> = reject.job_ids.iter().filter(|it| !is_erased(it)).cloned().collect();
    let rejection = reject.rejection.cause.because(ERASED_TEXT);
    let emptied =
        Rejected { rejection, payload: Vec::new(), cloud: None, job_ids, ..reject.clone() };
    (!emptied.job_ids.is_empty()).then_some(Cow::Owned(emptied))
}

/// Deletes the stored rejects that name erased jobs only, and empties the others that name one.
pub(crate) fn erase(
    db: &Connection,
    state: &mut LogState,
    is_erased: impl Fn(&str) -> bool,
) -> Result<()> {
    // Each that is emptied has the jobs that it goes on naming.
    let (mut deleted, mut emptied) = (Vec::new(), BTreeMap::new());
    let mut find = || {
        let query = "SELECT reject_id, to_json(list(job_id))::VARCHAR FROM rejected_jobs GROUP BY reject_id";
        let mut statement = db.prepare(query)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let (id, named): (i64, String) = row.try_into()?;
            let named: Vec<Text> = serde_json::from_str(&named).expect("DuckDB wrote a list");
            let (erased, kept): (Vec<_>, Vec<_>) = named.into_iter().partition(|it| is_erased(it));
            if kept.is_empty() {
                deleted.push(id);
            } else if !erased.is_empty() {
                emptied.insert(id, kept);
            }
        }
        Ok::<_, duckdb::Error>(())
    };
    find().doing("find the rejects")?;
    let ids: Vec<_> = emptied.keys().copied().collect();
    let empty = format!(
        "UPDATE rejected SET payload = ''::BLOB, cloud_context = NULL, error = '{ERASED_TEXT}'"
    );
    columns::change(db, &empty, "id", &ids)?;
    columns::change(db, "DELETE FROM rejected_jobs", "reject_id", &ids)?;
    let named = job_columns(emptied.iter().map(|(id, job_ids)| (*id, job_ids)));
    columns::append(db, "rejected_jobs", named)?;
    delete(db, state, &deleted).map(drop)
}

/// Says how many of them there were.
pub(crate) fn delete(db: &Connection, state: &mut LogState, ids: &[i64]) -> Result<u64> {
    let count = columns::change(db, "DELETE FROM rejected", "id", ids)? as u64;
    columns::change(db, "DELETE FROM rejected_jobs", "reject_id", ids)?;
    state.rejects_kept -= count;
    count_copies(db, state)?;
    if count > 0 && state.own_completeness.nameless_reject_at.is_some() {
        state.own_completeness.nameless_reject_at = latest_nameless(db)?;
    }
    Ok(count)
}

/// A reject as it is stored.
pub(crate) struct Kept {
    pub(crate) id: i64,
    pub(crate) position: Option<Position>,
    payload: Vec<u8>,
    record_time: Timestamp,
    cloud: Option<CloudContext>,
    schema_id: Option<Vec<u8>>,
    token: Option<String>,
}

impl Kept {
    /// The token that sent it, as that then was.
    pub(crate) fn principal(&self) -> Result<Option<Principal>> {
        self.token.as_deref().map(serde_json::from_str).transpose().doing("read a reject's token")
    }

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
                    kafka_topic, kafka_partition, kafka_offset, token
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
                token: row.get(8)?,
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
