//! Drops whole old jobs. They are searched for on a thread of their own, and the writer only
//! deletes them, a few at a time between its commits.

use std::sync::Arc;
use std::time::Duration;

use duckdb::Connection;
use foldhash::HashSet;
use lasthop_events::{Text, Timestamp};

use crate::db::columns;
use crate::error::{Doing, Result};
use crate::jobs::history;
use crate::jobs::index::{JobIndex, job_key, segment_of};
use crate::tables::job_rows::Replacement;
use crate::{Admin, Limits, Store};

const EXPIRED: &str = include_str!("../../../../queries/internal/expired.sql");
const JOBS_PER_SEARCH: usize = 200_000;
const JOBS_PER_STEP: usize = if cfg!(test) { 3 } else { 5_000 };

/// What one search found.
struct Expired {
    /// Each with the `last_seq` of its row.
    jobs: Vec<(Text, i64)>,
    /// The jobs and their parents. News of one of these may be a reason to keep a job.
    watched: Arc<HashSet<Text>>,
    /// The search knew of every event before this one.
    next_seq: i64,
}

impl Admin {
    /// Applies `retention` from time to time, until the writer is closed.
    pub(crate) fn keep_retention(&self, retention: Duration) {
        let interval = (retention / 10).clamp(Duration::from_secs(1), Duration::from_secs(3600));
        loop {
            let dropped = self.drop_expired(Timestamp::now() - retention);
            if let (Err(error), false) = (dropped, self.writer.closes_within(Duration::ZERO)) {
                tracing::error!(%error, "retention is put off until its next turn");
            }
            if self.writer.closes_within(interval) {
                return;
            }
        }
    }

    /// Drops the rejects and the jobs that are older than `cutoff`.
    pub(crate) fn drop_expired(&self, cutoff: Timestamp) -> Result<()> {
        let old = format!("received_at < make_timestamptz({})", cutoff.0);
        self.writer.change(move |store| store.drop_rejects(&old))?;
        let mut total = 0;
        loop {
            // A stale job's row may look older than the job is.
            let next_seq =
                self.writer.change(|store| store.settle().map(|()| store.ledger.next_seq))?;
            let expired = self.reader.watched(Limits::NONE, |db| search(db, cutoff, next_seq))?;
            let dropped = self.drop_jobs(&expired)?;
            total += dropped;
            if dropped == 0 || (dropped == expired.jobs.len() && dropped < JOBS_PER_SEARCH) {
                break;
            }
        }
        if total > 0 {
            tracing::info!(jobs = total, "dropped what retention no longer covers");
            self.shrink_index()?;
        }
        Ok(())
    }

    /// Says how many it dropped, which is not all if the search was overtaken by events.
    fn drop_jobs(&self, expired: &Expired) -> Result<usize> {
        let (mut dropped, mut checked) = (0, expired.next_seq);
        for step in expired.jobs.chunks(JOBS_PER_STEP) {
            let job_ids: Vec<&str> = step.iter().map(|(job_id, _)| job_id.as_str()).collect();
            let mut seqs = Vec::new();
            self.reader.watched(Limits::NONE, |db| {
                history::scan_jobs(db, &self.reader.shared, &job_ids, |logged| {
                    seqs.push(logged.seq);
                    true
                })
            })?;
            let (jobs, watched) = (step.to_vec(), Arc::clone(&expired.watched));
            let next_seq = self.writer.change(move |store| {
                store.settle()?;
                if has_news(&store.db, checked, &watched).doing("check the expired jobs")? {
                    return Ok(None);
                }
                store.drop_jobs(&jobs, &seqs).map(|()| Some(store.ledger.next_seq))
            })?;
            let Some(next_seq) = next_seq else { break };
            (dropped, checked) = (dropped + step.len(), next_seq);
        }
        Ok(dropped)
    }

    /// Jobs can share an entry, so entries cannot be removed one by one.
    fn shrink_index(&self) -> Result<()> {
        let from = segment_of(self.reader.status().ledger.next_seq);
        let mut index = self.reader.watched(Limits::NONE, JobIndex::load)?;
        self.writer.change(move |store| {
            index.add_since(&store.shared.index(), from);
            *store.shared.index.write() = index;
            Ok(())
        })
    }
}

impl Store {
    fn drop_jobs(&mut self, jobs: &[(Text, i64)], seqs: &[i64]) -> Result<()> {
        self.transact(self.ledger.clone(), |store, touched| {
            columns::delete(&store.db, "event_log", "seq", seqs)?;
            let mut replacement = Replacement::for_jobs(0);
            jobs.iter().for_each(|(_, last_seq)| replacement.remove(*last_seq));
            replacement.finish().apply(&store.db, touched)
        })?;
        for (job_id, _) in jobs {
            self.recent.take(job_key(job_id), job_id);
        }
        Ok(())
    }
}

fn search(db: &Connection, cutoff: Timestamp, next_seq: i64) -> Result<Expired> {
    let search = || {
        let (mut jobs, mut watched) = (Vec::new(), HashSet::default());
        let mut statement = db.prepare(EXPIRED)?;
        let mut rows = statement.query([cutoff.0, JOBS_PER_SEARCH as i64])?;
        while let Some(row) = rows.next()? {
            let (job_id, parent_id, last_seq): (String, Option<String>, i64) = row.try_into()?;
            watched.extend(parent_id.iter().chain([&job_id]).map(Text::from));
            jobs.push((job_id.into(), last_seq));
        }
        Ok::<_, duckdb::Error>(Expired { jobs, watched: Arc::new(watched), next_seq })
    };
    search().doing("find the expired jobs")
}

/// Whether an event from this one on is of a watched job, or of a job that lists one.
fn has_news(db: &Connection, from_seq: i64, watched: &HashSet<Text>) -> duckdb::Result<bool> {
    let mut statement = db.prepare(&format!(
        "SELECT unnest([job_id] || coalesce(depends_on::JSON::VARCHAR[], []))
         FROM job_facts WHERE last_seq >= {from_seq}"
    ))?;
    for job_id in statement.query_map([], |row| row.get::<_, String>(0))? {
        if watched.contains(job_id?.as_str()) {
            return Ok(true);
        }
    }
    Ok(false)
}
