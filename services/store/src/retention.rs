//! Drops whole old jobs, a step at a time, so that batches are committed in between.

use std::time::Duration;

use duckdb::Connection;
use lasthop_events::Timestamp;

use crate::error::{Doing, Result};
use crate::facts::Replacement;
use crate::index::JobIndex;
use crate::{Store, columns, history};

const EXPIRED: &str = include_str!("../../../queries/internal/expired.sql");
const JOBS_PER_STEP: usize = 50_000;

impl Store {
    /// How often to look for expired jobs; `None` if everything is kept.
    pub(crate) fn retention_interval(&self) -> Option<Duration> {
        let interval = self.settings.retention? / 10;
        Some(interval.clamp(Duration::from_secs(1), Duration::from_secs(3600)))
    }

    /// Drops the rejects, and some of the jobs, that `retention` no longer covers at `now`.
    /// Returns whether more jobs may be left to drop.
    pub fn drop_expired(&mut self, now: Timestamp) -> Result<bool> {
        let Some(retention) = self.settings.retention else { return Ok(false) };
        let cutoff = now - retention;
        // A stale job's row may look older than the job is.
        self.settle()?;
        let jobs = expired(&self.db, cutoff).doing("find the expired jobs")?;
        self.drop_rejects(&format!("received_at < make_timestamptz({})", cutoff.0))?;
        if jobs.is_empty() {
            return Ok(false);
        }
        self.transact(self.ledger.clone(), |store, touched| {
            let db = &store.db;
            let job_ids: Vec<&str> = jobs.iter().map(|(job_id, _)| job_id.as_str()).collect();
            let mut seqs = Vec::new();
            history::scan_jobs(store, &job_ids, |logged| {
                seqs.push(logged.seq);
                true
            })?;
            columns::delete(db, "event_log", "seq", &seqs)?;
            let mut replacement = Replacement::for_jobs(0);
            jobs.iter().for_each(|(_, last_seq)| replacement.remove(*last_seq));
            replacement.finish().apply(db, touched)
        })?;
        tracing::info!(jobs = jobs.len(), "dropped what retention no longer covers");
        for (job_id, _) in &jobs {
            self.recent.take(crate::index::job_key(job_id), job_id);
        }
        let more = jobs.len() == JOBS_PER_STEP;
        if !more {
            // Jobs can share an entry, so entries cannot be removed one by one.
            let index = JobIndex::load(&self.db)?;
            *self.shared.index.write() = index;
        }
        Ok(more)
    }
}

fn expired(db: &Connection, cutoff: Timestamp) -> duckdb::Result<Vec<(String, i64)>> {
    let mut statement = db.prepare(EXPIRED)?;
    statement.query_map([cutoff.0, JOBS_PER_STEP as i64], |row| row.try_into())?.collect()
}
