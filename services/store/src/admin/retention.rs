//! Drops whole old jobs, and old receipts that have none. The search runs beside the projector, which
//! only removes what was found, a few at a time between its other steps.

use duckdb::Connection;
use foldhash::HashSet;
use lasthop_events::{Text, Timestamp};

use crate::admin::Admin;
use crate::error::{Doing, Result};
use crate::key::Key;
use crate::log::messages;
use crate::projection::unmatched_rows::Unmatched;
use crate::read::query::Limits;
use crate::schedules::runs;

const EXPIRED: &str = include_str!("../../../../queries/internal/expired.sql");
const JOBS_PER_SEARCH: usize = 200_000;
const JOBS_PER_STEP: usize = if cfg!(test) { 3 } else { 5_000 };
/// A rebuild gives back the room of dropped events, once it has at most this many to project for each.
const KEPT_FOR_EACH_DROPPED: u64 = if cfg!(test) { 10 } else { 1 };

/// What one search found.
struct Expired {
    jobs: Vec<Text>,
    /// The jobs and their parents. News of one of these may be a reason to keep a job.
    watched: HashSet<Text>,
    /// The search knew of every event before this one.
    next_seq: i64,
}

impl Admin {
    /// Drops the rejects, the unmatched receipts and the jobs that are older than `cutoff`, unless it
    /// `must_stop`.
    pub(crate) fn drop_expired(
        &self,
        cutoff: Timestamp,
        must_stop: &dyn Fn() -> bool,
    ) -> Result<()> {
        // A rebuild would keep whatever it had already read of the dropped jobs.
        let Some(_alone) = self.projection.without_rebuild()? else { return Ok(()) };
        self.recall_earlier_drops(cutoff)?;
        self.drop_rejects(cutoff)?;
        self.drop_unmatched(cutoff)?;
        let mut total = 0;
        while !must_stop() {
            let next_seq =
                self.projection.when_caught_up(|it| Ok(it.checkpoint().offset.next_seq))?;
            let expired =
                self.reader.runner().watched(Limits::NONE, |db| search(db, cutoff, next_seq))?;
            let dropped = self.drop_jobs(&expired, cutoff, must_stop)?;
            total += dropped;
            if dropped == 0 || (dropped == expired.jobs.len() && dropped < JOBS_PER_SEARCH) {
                break;
            }
        }
        if total > 0 {
            tracing::info!(jobs = total, "dropped what retention no longer covers");
        }
        if self.reader.log.state().next_message > 0 {
            let drop_old = |db: &Connection| {
                messages::drop_expired(db, cutoff).and_then(|()| runs::drop_remote(db, cutoff))
            };
            self.reader.db.transact(drop_old)?;
        }
        let dropped = self.projection.with(|it| Ok(it.checkpoint().dropped_events))?;
        if dropped * KEPT_FOR_EACH_DROPPED > self.events_kept()? {
            self.reader.published.ask_for_rebuild("most of the state store is of dropped jobs");
        }
        Ok(())
    }

    /// Says how many it dropped, which is not all if the search was overtaken by events.
    fn drop_jobs(
        &self,
        expired: &Expired,
        cutoff: Timestamp,
        must_stop: &dyn Fn() -> bool,
    ) -> Result<usize> {
        let (mut dropped, mut checked) = (0, expired.next_seq);
        for step in expired.jobs.chunks(JOBS_PER_STEP).take_while(|_| !must_stop()) {
            let jobs: Vec<_> = step.iter().map(|job_id| Key::of_job(job_id)).collect();
            let next_seq = self.projection.when_caught_up(|projector| {
                let (db, _memory) = (self.reader.db.connect()?, self.reader.db.memory.reserve());
                if has_news(&db, checked, &expired.watched).doing("check the expired jobs")? {
                    return Ok(None);
                }
                // First, so that no reader misses a job without knowing why.
                self.reader.log.update(|state| state.own_completeness.note_drop(cutoff))?;
                projector.remove(&jobs, &[])?;
                Ok(Some(projector.checkpoint().offset.next_seq))
            })?;
            let Some(next_seq) = next_seq else { break };
            (dropped, checked) = (dropped + step.len(), next_seq);
        }
        Ok(dropped)
    }

    /// Stores of formats 1 and 2 did not note their cut-offs, none of which was later than this one.
    fn recall_earlier_drops(&self, cutoff: Timestamp) -> Result<()> {
        let log = self.reader.log.state();
        if log.own_completeness.dropped_until.is_some() || self.events_kept()? >= log.end().events()
        {
            return Ok(());
        }
        self.reader.log.update(|state| state.own_completeness.note_drop(cutoff))
    }

    fn events_kept(&self) -> Result<u64> {
        let count = "SELECT count(*) FROM event_log";
        self.reader.db.connect()?.query_row(count, [], |row| row.get(0)).doing("count the events")
    }

    fn drop_unmatched(&self, cutoff: Timestamp) -> Result<()> {
        let db = &self.reader.db;
        while self.projection.when_caught_up(|projector| {
            let _memory = db.memory.reserve();
            let old = Unmatched::older_than(&db.connect()?, cutoff, JOBS_PER_STEP)?;
            projector.remove(&[], &old).map(|()| old.len() == JOBS_PER_STEP)
        })? {}
        Ok(())
    }
}

fn search(db: &Connection, cutoff: Timestamp, next_seq: i64) -> Result<Expired> {
    let search = || {
        let (mut jobs, mut watched) = (Vec::new(), HashSet::default());
        let mut statement = db.prepare(EXPIRED)?;
        let mut rows = statement.query([cutoff.0, JOBS_PER_SEARCH as i64])?;
        while let Some(row) = rows.next()? {
            let (job_id, parent_id): (String, Option<String>) = row.try_into()?;
            watched.extend(parent_id.iter().chain([&job_id]).map(Text::from));
            jobs.push(job_id.into());
        }
        Ok::<_, duckdb::Error>(Expired { jobs, watched, next_seq })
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
