//! Commits a batch: its events, rejects, projection rows and positions, in one transaction.

use std::sync::Arc;
use std::time::Instant;

use lasthop_events::{Batch, Text};

use crate::Store;
use crate::db::columns;
use crate::error::{Doing, Result};
use crate::jobs::history::History;
use crate::jobs::index::job_key;
use crate::jobs::recent::RecentJob;
use crate::jobs::stale::{self, MAX_STALE_JOBS, StaleJobs};
use crate::tables::rejects;
use crate::write::prepare::{Prepared, prepare};

impl Store {
    /// Stores a batch durably, or not at all.
    pub fn commit(&mut self, batch: Batch) -> Result<()> {
        let prepared = self.prepare(vec![batch])?;
        self.commit_prepared(prepared)
    }

    /// Brings the verdicts of all stale jobs up to date, whatever the budget says.
    pub fn settle(&mut self) -> Result<()> {
        if !self.has_stale_jobs() {
            return Ok(());
        }
        self.commit_with(Batch::default(), true, &[])
    }

    pub(crate) fn has_stale_jobs(&self) -> bool {
        self.shared.stale.lock().since.is_some()
    }

    pub(crate) fn prepare(&mut self, batches: Vec<Batch>) -> Result<Prepared> {
        prepare(batches, &self.ledger, &mut self.recent, &self.shared)
            .inspect_err(|_| self.recent.clear())
    }

    pub(crate) fn commit_prepared(&mut self, prepared: Prepared) -> Result<()> {
        let sweep = self.budget.allows_sweep(prepared.backlog);
        self.write_and_remember(&prepared, sweep, &[])
    }

    /// `replayed` are the ids of rejects that the batch's events replace.
    pub(crate) fn commit_with(
        &mut self,
        batch: Batch,
        sweep: bool,
        replayed: &[i64],
    ) -> Result<()> {
        let mut prepared = self.prepare(vec![batch])?;
        prepared.ledger.rejects_kept -= replayed.len() as u64;
        self.write_and_remember(&prepared, sweep, replayed)
    }

    /// Commits one batch while another thread fetches and prepares the next, which must then be
    /// committed before anything else. `stored` is called as soon as the first is durable.
    pub(crate) fn commit_overlapped(
        &mut self,
        prepared: Prepared,
        stored: impl FnOnce(),
        next: impl FnOnce() -> Option<Vec<Batch>> + Send,
    ) -> Result<Option<Prepared>> {
        let sweep = self.budget.allows_sweep(prepared.backlog);
        let (mut recent, shared) = (self.recent.lend(), Arc::clone(&self.shared));
        let following = std::thread::scope(|scope| {
            let prepare_next = |batches| prepare(batches, &prepared.ledger, &mut recent, &shared);
            let preparing = scope.spawn(|| next().map(prepare_next).transpose());
            // What a sweep reads is not cached here: it would lack the events of the next batch.
            self.write(&prepared, sweep, &[])?;
            stored();
            preparing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        self.recent = recent;
        Ok(following)
    }

    fn write_and_remember(
        &mut self,
        prepared: &Prepared,
        sweep: bool,
        replayed: &[i64],
    ) -> Result<()> {
        for history in self.write(prepared, sweep, replayed).inspect_err(|_| self.recent.clear())? {
            let (key, last_seq) = (job_key(history.events[0].job_id()), history.last_seq());
            self.recent.put(key, RecentJob { last_seq, events: history.events });
        }
        Ok(())
    }

    /// Refolds the cold and the stale jobs if `sweep`, and returns some of their histories.
    /// Otherwise the cold jobs become stale.
    fn write(
        &mut self,
        prepared: &Prepared,
        sweep: bool,
        replayed: &[i64],
    ) -> Result<Vec<History>> {
        let mut stale = self.shared.stale.lock();
        let listed = stale.ids.len();
        let cold: Vec<Text> =
            prepared.cold.iter().filter(|id| !stale.ids.contains(*id)).cloned().collect();
        let sweep = sweep || listed + cold.len() > MAX_STALE_JOBS;
        let to_refold: Vec<Text> =
            if sweep { stale.ids.iter().chain(&cold).cloned().collect() } else { Vec::new() };
        if !sweep {
            // Before the commit, so that no reader finds the new events and a job that seems fresh.
            stale.extend(cold.iter().cloned());
        }
        drop(stale);

        let (refolded, sweep_time) = self.transact(prepared.ledger.clone(), |store, touched| {
            let db = &store.db;
            columns::append(db, "event_log", prepared.events.clone())?;
            prepared.rejects.append(db)?;
            rejects::delete(db, replayed)?;
            prepared.facts.apply(db, touched)?;
            if !sweep {
                return stale::defer(db, &cold).map(|()| Default::default());
            }
            let began = Instant::now();
            if listed > 0 {
                db.execute_batch("DELETE FROM stale_jobs").doing("clear the stale jobs")?;
            }
            let job_ids = to_refold.iter().map(Text::as_str).collect();
            Ok((stale::refold(store, job_ids, touched)?, began.elapsed()))
        })?;
        self.budget.spend(sweep_time);
        if sweep {
            *self.shared.stale.lock() = StaleJobs::default();
        }
        Ok(refolded)
    }
}
