//! Turns a batch into the rows to write, with no I/O, so that it can overlap the commit before it.

use std::ops::Range;

use duckdb::arrow::array::ArrayRef;
use foldhash::{HashMap, HashMapExt};
use lasthop_events::{Accepted, Batch, Event, EventType, Text};

use crate::Ledger;
use crate::error::Result;
use crate::jobs::index::{job_key, segment_of};
use crate::jobs::recent::{Recent, RecentJob};
use crate::store::Shared;
use crate::tables::event_log::NewRows;
use crate::tables::job_rows::{FactRows, Replacement};
use crate::tables::rejects::RejectRows;

/// A batch this large has been waiting in a backlog.
const BACKLOG_EVENTS: usize = 20_000;

/// All that one transaction writes.
pub(crate) struct Prepared {
    /// As it will be afterwards.
    pub(crate) ledger: Ledger,
    pub(crate) events: Vec<ArrayRef>,
    pub(crate) rejects: RejectRows,
    pub(crate) facts: FactRows,
    /// The jobs that were not folded, because their past is only in the log.
    pub(crate) cold: Vec<Text>,
    pub(crate) backlog: bool,
}

/// Prepares, as one, the batches that follow the ledger `before`. The cache and the index then
/// count on their being committed. If they are not, the cache must be cleared; the index may stay, since
/// it is allowed to name a segment in vain.
pub(crate) fn prepare(
    batches: Vec<Batch>,
    before: &Ledger,
    recent: &mut Recent,
    shared: &Shared,
) -> Result<Prepared> {
    let mut ledger = before.clone();
    batches.iter().for_each(|batch| ledger.count(batch));
    let accepted: Vec<&Accepted> = batches.iter().flat_map(Batch::events).collect();
    let (count, mut by_job) = (accepted.len(), ByJob::of(&accepted, before.next_seq));
    by_job.index(shared);
    let mut log = NewRows::with_capacity(count, &ledger);
    let mut replacement = Replacement::for_jobs(by_job.jobs.len());
    let (mut new, mut cold, backlog) =
        (Vec::<&Accepted>::new(), Vec::new(), count >= BACKLOG_EVENTS);
    for job in &by_job.jobs {
        new.clear();
        new.extend(by_job.order[job.events.clone()].iter().map(|at| accepted[*at as usize]));
        log.add(job.key, &new)?;

        let job_id = new[0].event.job_id();
        let mut events = Vec::new();
        if job.has_past {
            let Some(cached) = recent.take(job.key, job_id) else {
                cold.push(job_id.into());
                continue;
            };
            replacement.remove(cached.last_seq);
            events = cached.events;
        }
        let new_events = || new.iter().map(|accepted| &accepted.event);
        let last_seq = by_job.first_seq + job.events.end as i64 - 1;
        let mut all: Vec<&Event> = Vec::with_capacity(events.len() + new.len());
        all.extend(&events);
        new_events().for_each(|event| all.push(event));
        replacement.add(last_seq, &all)?;
        // Little follows a `seen`, and in a backlog what does can wait for a sweep.
        if !(backlog && new_events().any(|event| event.event_type() == EventType::Seen)) {
            events.reserve_exact(new.len());
            events.extend(new_events().cloned());
            recent.put(job.key, RecentJob { last_seq, events });
        }
    }
    let rejected: Vec<_> = batches.iter().flat_map(Batch::rejects).collect();
    let (events, rejects) = (log.finish(), RejectRows::new(before.next_reject_id, &rejected));
    Ok(Prepared { ledger, events, rejects, facts: replacement.finish(), cold, backlog })
}

/// One job's part of a batch.
struct Touched {
    key: u64,
    /// Its events' places in [`ByJob::order`].
    events: Range<usize>,
    /// Whether the log may hold earlier events of it.
    has_past: bool,
}

/// A batch's events, grouped by job in the order in which the jobs first appear.
struct ByJob {
    first_seq: i64,
    /// Indexes into the batch. An event's `seq` is `first_seq` plus its place here.
    order: Vec<u32>,
    jobs: Vec<Touched>,
}

impl ByJob {
    fn of(events: &[&Accepted], first_seq: i64) -> Self {
        let mut numbers = HashMap::<&str, u32>::with_capacity(events.len() / 2);
        let mut jobs = Vec::<Touched>::new();
        let mut job_of = Vec::with_capacity(events.len());
        for job_id in events.iter().map(|accepted| accepted.event.job_id()) {
            let number = *numbers.entry(job_id).or_insert_with(|| {
                jobs.push(Touched { key: job_key(job_id), events: 0..0, has_past: false });
                jobs.len() as u32 - 1
            });
            jobs[number as usize].events.end += 1;
            job_of.push(number);
        }
        // A counting sort: each range starts empty at its place, and grows as it is filled.
        let mut start = 0;
        for job in &mut jobs {
            start += std::mem::replace(&mut job.events, start..start).end;
        }
        let mut order = vec![0; events.len()];
        for (index, number) in job_of.into_iter().enumerate() {
            let filled = &mut jobs[number as usize].events;
            order[filled.end] = index as u32;
            filled.end += 1;
        }
        Self { first_seq, order, jobs }
    }

    /// Enters the jobs in the index, which says for each whether it was there before.
    fn index(&mut self, shared: &Shared) {
        let mut index = shared.index.write();
        let segment = |place: usize| segment_of(self.first_seq + place as i64);
        for job in &mut self.jobs {
            let (first, last) = (segment(job.events.start), segment(job.events.end - 1));
            job.has_past = index.note(job.key, first);
            for later in first + 1..=last {
                index.note(job.key, later);
            }
        }
    }
}
