//! Finds the jobs whose rows have changed since they were last published.
//!
//! A row changes in four ways. A new event raises its `last_seq`. A handoff, an erasure or retention
//! puts its id in the table `unpublished`. Time passes its `due_at`. And an orphan's advice also
//! follows the rejects and the age of a look, so each orphan's is compared with the last.

use duckdb::Connection;
use foldhash::{HashMap, HashSet};
use lasthop_events::Timestamp;
use lasthop_verdict::FOLD_VERSION;
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::admin::Admin;
use crate::error::{Doing, Result};
use crate::key::Key;
use crate::log::state::PublishedUpTo;
use crate::read::query::{Limits, fetch};

const PUBLISHED: &str = include_str!("../../../../queries/internal/published.sql");
/// The rows of at most so many events, or so many jobs, are held at once.
const AT_ONCE: usize = if cfg!(test) { 7 } else { 20_000 };

/// Each job's id, with its row as JSON, or `None` if it is gone.
pub type Changes = [(String, Option<String>)];
/// Makes the changes durable, or says why it could not.
pub type Sink<'a> = &'a mut dyn FnMut(&Changes) -> Result<()>;

pub struct Publisher {
    admin: Admin,
    /// By `job_key`, the hash of each orphan's `next_action` as it was last published.
    advice: HashMap<u64, u64>,
}

impl Admin {
    /// Has the store keep track of what `topic` lacks, or with `None` stop doing so. A topic that
    /// the store was not publishing to lacks everything.
    pub fn publish_to(&self, topic: Option<&str>) -> Result<Option<Publisher>> {
        let log = &self.reader.log;
        if log.state().published.as_ref().map(|it| it.topic.as_str()) != topic {
            let from_nothing =
                |topic: &str| PublishedUpTo { topic: topic.into(), ..Default::default() };
            log.change(|db, state| {
                state.published = topic.map(from_nothing);
                db.execute_batch("DELETE FROM unpublished").doing("forget what was to be published")
            })?;
        }
        Ok(topic.map(|_| Publisher { admin: self.clone(), advice: HashMap::default() }))
    }
}

impl Publisher {
    /// Sends every row that has changed, at least once. After an error it can be called again.
    pub fn publish(&mut self, send: Sink<'_>) -> Result<()> {
        let (view, log) = (self.admin.reader.published.view(), self.admin.reader.log.state());
        let mut done = log.published.clone().unwrap_or_default();
        let judged_by = (&view.settings.deadlines, FOLD_VERSION, &log.views_checksum, log.shard());
        let judged_by = (judged_by, log.own_completeness.records_lost_at);
        let rules = xxh3_64(&postcard::to_stdvec(&judged_by).doing("encode the settings")?);
        let now = self.read(now)?;
        if done.rules != rules {
            done = PublishedUpTo { topic: done.topic, rules, next_seq: 0, due_before: Some(now) };
        }
        while done.next_seq < view.flushed.next_seq {
            let (from, to) =
                (done.next_seq, view.flushed.next_seq.min(done.next_seq + AT_ONCE as i64));
            send(&self.rows(&format!("last_seq >= {from} AND last_seq < {to}"))?)?;
            done.next_seq = to;
            self.save(&done)?;
        }
        while self.publish_queued(send)? {}
        if self.publish_due(done.due_before.unwrap_or(now), send)? {
            self.save(&PublishedUpTo { due_before: Some(now), ..done })?;
        }
        Ok(())
    }

    /// Says whether there were any.
    fn publish_queued(&self, send: Sink<'_>) -> Result<bool> {
        let query = format!(
            "FROM unpublished WHERE id <= (SELECT max(id) FROM (FROM unpublished ORDER BY id LIMIT {AT_ONCE}))"
        );
        let queued: Vec<(i64, String)> =
            self.read(|db| db.prepare(&query)?.query_map([], |row| row.try_into())?.collect())?;
        let Some(last_id) = queued.iter().map(|(id, _)| *id).max() else { return Ok(false) };
        for some in queued.chunks(AT_ONCE) {
            let keys: Vec<_> = some.iter().map(|(_, job_id)| Key::of_job(job_id).short()).collect();
            let mut changes = self.rows_of(&keys)?;
            let mut told: HashSet<_> = changes.iter().map(|(job_id, _)| job_id.clone()).collect();
            let gone = some.iter().filter(|(_, job_id)| told.insert(job_id.clone()));
            for (_, job_id) in gone {
                changes.extend([Some(removed(job_id)), None].map(|row| (job_id.clone(), row)));
            }
            send(&changes)?;
        }
        let delete =
            |db: &Connection| db.execute("DELETE FROM unpublished WHERE id <= ?", [last_id]);
        self.admin
            .reader
            .db
            .transact(|db| delete(db).doing("note what was published"))
            .map(|_| true)
    }

    /// Sends the jobs that have fallen due from `since` on, and the orphans whose advice is new.
    /// Says whether there were any.
    fn publish_due(&mut self, since: Timestamp, send: Sink<'_>) -> Result<bool> {
        let query = "SELECT job_key, is_new, CASE WHEN orphan THEN hash(next_action) END
                     FROM (SELECT *, due_at >= make_timestamptz(?::BIGINT) AS is_new FROM verdicts)
                     WHERE due_at < (SELECT now FROM moment) AND (is_new OR orphan)";
        let due: Vec<(u64, bool, Option<u64>)> = self
            .read(|db| db.prepare(query)?.query_map([since.0], |row| row.try_into())?.collect())?;
        let differs = |(key, is_new, advice): &&(u64, bool, Option<u64>)| {
            *is_new || *advice != self.advice.get(key).copied()
        };
        let keys: Vec<u64> = due.iter().filter(differs).map(|(key, ..)| *key).collect();
        keys.chunks(AT_ONCE).try_for_each(|some| send(&self.rows_of(some)?))?;
        self.advice = due.into_iter().filter_map(|(key, _, advice)| Some((key, advice?))).collect();
        Ok(!keys.is_empty())
    }

    fn rows_of(&self, keys: &[u64]) -> Result<Vec<(String, Option<String>)>> {
        let keys = Value::from(keys);
        self.rows(&format!("job_key IN (SELECT unnest('{keys}'::UBIGINT[]))"))
    }

    fn rows(&self, condition: &str) -> Result<Vec<(String, Option<String>)>> {
        let query = format!("{PUBLISHED} WHERE {condition}");
        let runner = self.admin.reader.runner();
        let rows = runner.watched(Limits::NONE, |db| fetch(db, &query, [], Limits::NONE))?;
        let change = |row: Map<String, Value>| {
            let job_id = row["job_id"].as_str().unwrap_or_default().to_owned();
            (job_id, Some(Value::Object(row).to_string()))
        };
        Ok(rows.objects().map(change).collect())
    }

    fn read<T>(&self, read: impl FnOnce(&Connection) -> duckdb::Result<T>) -> Result<T> {
        let runner = self.admin.reader.runner();
        runner.watched(Limits::NONE, |db| read(db).doing("find what to publish"))
    }

    fn save(&self, done: &PublishedUpTo) -> Result<()> {
        self.admin.reader.log.update(|state| state.published = Some(done.clone()))
    }
}

/// The row that goes before a tombstone, for readers that skip those, as ClickHouse does.
fn removed(job_id: &str) -> String {
    let row = json!({
        "job_id": job_id, "job_name": null, "kind": "task", "summary": null, "parent_id": null,
        "surface": "unknown", "thread": null, "origin_surface": null, "work_surface": null,
        "dry_run": false, "owed": false, "outcome": null, "started_at": null, "finished_at": null,
        "delivered_at": null, "seen_at": null, "due_at": null, "dismissed_at": null,
        "state": "removed", "reason": null, "next_action": "none", "overdue": false, "orphan": false,
        "findings": [], "result_ref": null, "labels": null, "depends_on": null, "confirmed_by": null,
    });
    row.to_string()
}

/// The time by which the views judge.
fn now(db: &Connection) -> duckdb::Result<Timestamp> {
    db.query_row("SELECT epoch_us(now) FROM moment", [], |row| row.get(0).map(Timestamp))
}
