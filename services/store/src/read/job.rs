//! One job's row and story.

use std::collections::BTreeMap;

use duckdb::Connection;
use lasthop_events::Event;
use serde_json::{Map, Value};

use crate::error::{Doing, Result};
use crate::jobs::history::{self, Logged};
use crate::jobs::index::job_key;
use crate::read::query::fetch;
use crate::{Limits, Reader};

/// A longer story keeps its first and its last half of this many events.
const MAX_STORY_EVENTS: usize = 10_000;
/// And each half gives up events from the middle to stay within this.
const MAX_HALF_BYTES: usize = 8 << 20;

pub struct FoundJob {
    /// Its row from `jobs`, with `rejects`, `events_total` and `events`.
    pub row: Map<String, Value>,
    /// How many rejects name no job, and so may be about this one.
    pub nameless_rejects: u64,
}

impl Reader {
    /// `None` if the store has no verdict on the job.
    pub fn job(&self, job_id: &str, limits: Limits) -> Result<Option<FoundJob>> {
        let job_id = job_id.trim();
        // Before the snapshot, so that a reject being replayed is found as one or as its event.
        let any_rejects = self.status().ledger.rejects_kept > 0;
        self.watched(limits, |db| {
            // The snapshot comes first: the index is never behind it.
            db.execute_batch("SELECT count(*) FROM clock").doing("read the store")?;
            let conditions = history::locate(&self.shared.index(), [job_id].into_iter());
            let mut story = Story::default();
            for condition in conditions {
                history::scan(db, &condition, |logged| {
                    if logged.event.job_id() == job_id {
                        story.add(logged);
                    }
                    true
                })?;
            }
            let Some(mut job) = self.row(db, job_id, &story, limits)? else { return Ok(None) };
            let (rejects, nameless_rejects) =
                if any_rejects { rejects(db, job_id, limits)? } else { Default::default() };
            job.insert("rejects".to_owned(), rejects.into());
            job.insert("events_total".to_owned(), story.total.into());
            job.insert("events".to_owned(), story.into_json().doing("encode the job's events")?);
            Ok(Some(FoundJob { row: job, nameless_rejects }))
        })
    }

    /// The row is numbered after the job's last event, or an earlier one if the job is stale.
    fn row(
        &self,
        db: &Connection,
        job_id: &str,
        story: &Story,
        limits: Limits,
    ) -> Result<Option<Map<String, Value>>> {
        let Some(last_seq) = story.last_seq else { return Ok(None) };
        let first_segment = self.shared.index().segments(job_key(job_id)).next();
        let earliest = *crate::jobs::index::seqs_in(first_segment.unwrap_or_default(), 0).start();
        for from in [last_seq, earliest] {
            let query = format!(
                "SELECT * EXCLUDE (last_seq) FROM jobs
                 WHERE last_seq BETWEEN {from} AND {last_seq} AND job_id = ?"
            );
            if let Some(row) = fetch(db, &query, [job_id], limits)?.objects().next() {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}

/// The latest rejects that name the job, and how many rejects name no job at all.
fn rejects(db: &Connection, job_id: &str, limits: Limits) -> Result<(Vec<Value>, u64)> {
    let naming = "SELECT id, received_at, source, cause, error FROM rejected
                  WHERE id IN (SELECT unnest(max(reject_id, 20)) FROM rejected_jobs WHERE job_id = ?)
                  ORDER BY id DESC";
    let nameless =
        "SELECT (SELECT count(*) FROM rejected) - count(DISTINCT reject_id) FROM rejected_jobs";
    Ok((
        fetch(db, naming, [job_id], limits)?.objects().map(Value::Object).collect(),
        db.query_row(nameless, [], |row| row.get(0)).doing("count the rejects")?,
    ))
}

/// By time; at one instant, in the order in which things happen to a job.
type Place = (lasthop_events::Timestamp, lasthop_events::EventType, i64);

#[derive(Default)]
struct Half {
    events: BTreeMap<Place, Logged>,
    bytes: usize,
}

impl Half {
    fn insert(&mut self, logged: Logged) {
        self.bytes += logged.event.footprint();
        let place = (logged.event.occurred_at(), logged.event.event_type(), logged.seq);
        self.events.insert(place, logged);
    }

    fn spill(&mut self, latest: bool) -> Option<Logged> {
        if self.events.len() <= MAX_STORY_EVENTS / 2 && self.bytes <= MAX_HALF_BYTES {
            return None;
        }
        let (_, logged) = if latest { self.events.pop_last() } else { self.events.pop_first() }?;
        self.bytes -= logged.event.footprint();
        Some(logged)
    }
}

#[derive(Default)]
struct Story {
    first: Half,
    last: Half,
    total: u64,
    last_seq: Option<i64>,
}

impl Story {
    fn add(&mut self, logged: Logged) {
        self.total += 1;
        self.last_seq = self.last_seq.max(Some(logged.seq));
        self.first.insert(logged);
        while let Some(later) = self.first.spill(true) {
            self.last.insert(later);
        }
        while self.last.spill(false).is_some() {}
    }

    fn into_json(mut self) -> serde_json::Result<Value> {
        #[derive(serde::Serialize)]
        struct Told {
            #[serde(flatten)]
            event: Event,
            received_at: lasthop_events::Timestamp,
        }
        self.first.events.append(&mut self.last.events);
        let told =
            |Logged { event, received_at, .. }| serde_json::to_value(Told { event, received_at });
        self.first.events.into_values().map(told).collect()
    }
}
