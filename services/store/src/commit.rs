//! Commits a batch: its events, rejects, projection rows and positions, in one transaction.

use std::ops::Range;
use std::time::Instant;

use foldhash::{HashMap, HashMapExt};
use lasthop_events::{Accepted, Batch, Event, Text};

use crate::error::{Doing, Result};
use crate::facts::{Replacement, Slices};
use crate::index::{job_key, segment_of};
use crate::log::{self, History};
use crate::recent::RecentJob;
use crate::stale::{self, MAX_STALE_JOBS, StaleJobs};
use crate::{Store, held, rejects};

/// A batch this large has been waiting in a backlog.
const BACKLOG_EVENTS: usize = 20_000;

/// One job's part of a batch.
struct Touched {
    key: u64,
    /// Its events' places in [`Plan::order`].
    events: Range<usize>,
    past: Past,
}

enum Past {
    None,
    Cached(RecentJob),
    /// Only the log knows.
    Logged,
}

/// A batch's events, grouped by job in the order in which the jobs first appear.
struct Plan {
    first_seq: i64,
    /// Indexes into the batch. An event's `seq` is `first_seq` plus its place here.
    order: Vec<u32>,
    jobs: Vec<Touched>,
}

impl Plan {
    fn of(events: &[Accepted], first_seq: i64) -> Self {
        let mut numbers = HashMap::<&str, u32>::with_capacity(events.len() / 2);
        let mut jobs = Vec::<Touched>::new();
        let mut job_of = Vec::with_capacity(events.len());
        for job_id in events.iter().map(|accepted| accepted.event.job_id()) {
            let number = *numbers.entry(job_id).or_insert_with(|| {
                jobs.push(Touched { key: job_key(job_id), events: 0..0, past: Past::None });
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

    fn events<'a>(&self, job: &Touched, batch: &'a Batch) -> impl Iterator<Item = &'a Accepted> {
        self.order[job.events.clone()].iter().map(|index| &batch.events()[*index as usize])
    }

    fn last_seq(&self, job: &Touched) -> i64 {
        self.first_seq + job.events.end as i64 - 1
    }
}

impl Store {
    /// Stores a batch durably, or not at all.
    pub fn commit(&mut self, batch: Batch) -> Result<()> {
        let sweep = self.budget.allows_sweep(batch.events().len() >= BACKLOG_EVENTS);
        self.commit_with(batch, sweep, &[])
    }

    /// Brings the verdicts of all stale jobs up to date, whatever the budget says.
    pub fn settle(&mut self) -> Result<()> {
        if !self.has_stale_jobs() {
            return Ok(());
        }
        self.commit_with(Batch::default(), true, &[])
    }

    pub(crate) fn has_stale_jobs(&self) -> bool {
        held(self.shared.stale.lock()).since.is_some()
    }

    /// `replayed` are the ids of rejects that the batch's events replace.
    pub(crate) fn commit_with(
        &mut self,
        batch: Batch,
        sweep: bool,
        replayed: &[i64],
    ) -> Result<()> {
        let mut plan = Plan::of(batch.events(), self.ledger.next_seq);
        let cold = self.recall(&mut plan, &batch);

        let mut stale = held(self.shared.stale.lock());
        let listed = stale.ids.len();
        let cold: Vec<Text> = cold.into_iter().filter(|id| !stale.ids.contains(id)).collect();
        let sweep = sweep || listed + cold.len() > MAX_STALE_JOBS;
        let to_refold: Vec<Text> =
            if sweep { stale.ids.iter().chain(&cold).cloned().collect() } else { Vec::new() };
        if !sweep {
            // Before the commit, so that no reader finds the new events and a job that seems fresh.
            stale.extend(cold.iter().cloned());
        }
        drop(stale);

        let mut ledger = self.ledger.after(&batch);
        ledger.rejects_kept -= replayed.len() as u64;
        let (refolded, sweep_time) = self.transact(ledger, |store, touched| {
            store.write_batch(&plan, &batch, touched)?;
            rejects::delete(&store.db, replayed)?;
            let began = Instant::now();
            if !sweep {
                return stale::defer(&store.db, &cold).map(|()| Default::default());
            }
            if listed > 0 {
                store.db.execute_batch("DELETE FROM stale_jobs").doing("clear the stale jobs")?;
            }
            let job_ids = to_refold.iter().map(Text::as_str).collect();
            let index = store.shared.index();
            Ok((stale::refold(&store.db, &index, job_ids, touched)?, began.elapsed()))
        })?;

        self.budget.spend(sweep_time);
        if sweep {
            *held(self.shared.stale.lock()) = StaleJobs::default();
        }
        self.remember(plan, batch, refolded);
        Ok(())
    }

    /// Finds each job's past, and returns the jobs whose past is only in the log. A failed commit
    /// needs nothing undone: the cache may forget, and the index may name a segment in vain.
    fn recall(&mut self, plan: &mut Plan, batch: &Batch) -> Vec<Text> {
        let mut index = held(self.shared.index.write());
        let mut cold = Vec::new();
        for job in &mut plan.jobs {
            let segment = |place: usize| segment_of(plan.first_seq + place as i64);
            let (first, last) = (segment(job.events.start), segment(job.events.end - 1));
            let known = index.note(job.key, first);
            for later in first + 1..=last {
                index.note(job.key, later);
            }
            if known {
                let job_id = batch.events()[plan.order[job.events.start] as usize].event.job_id();
                job.past = self.recent.take(job.key, job_id).map_or(Past::Logged, Past::Cached);
                cold.extend(matches!(job.past, Past::Logged).then(|| job_id.into()));
            }
        }
        cold
    }

    fn write_batch(&self, plan: &Plan, batch: &Batch, touched: &mut Slices) -> Result<()> {
        let keyed = plan.jobs.iter().flat_map(|job| plan.events(job, batch).map(|e| (job.key, e)));
        log::append(&self.db, plan.first_seq, batch.events().len(), keyed)?;
        rejects::append(&self.db, self.ledger.next_reject_id, batch.rejects())?;

        let mut replacement = Replacement::for_jobs(plan.jobs.len());
        let mut events: Vec<&Event> = Vec::new();
        for job in &plan.jobs {
            events.clear();
            match &job.past {
                Past::None => {}
                Past::Cached(recent) => {
                    replacement.remove(recent.last_seq);
                    events.extend(&recent.events);
                }
                Past::Logged => continue,
            }
            events.extend(plan.events(job, batch).map(|accepted| &accepted.event));
            replacement.add(plan.last_seq(job), &events)?;
        }
        replacement.apply(&self.db, touched)
    }

    /// Moves what was just folded into the cache.
    fn remember(&mut self, mut plan: Plan, batch: Batch, refolded: Vec<History>) {
        let mut new: Vec<Option<Event>> =
            batch.into_events().into_iter().map(|accepted| Some(accepted.event)).collect();
        for job in std::mem::take(&mut plan.jobs) {
            let last_seq = plan.last_seq(&job);
            let mut events = match job.past {
                Past::None => Vec::with_capacity(job.events.len()),
                Past::Cached(recent) => recent.events,
                Past::Logged => continue,
            };
            events.extend(plan.order[job.events].iter().filter_map(|at| new[*at as usize].take()));
            self.recent.put(job.key, RecentJob { last_seq, events });
        }
        for history in refolded {
            let key = job_key(history.events[0].job_id());
            self.recent
                .put(key, RecentJob { last_seq: history.last_seq(), events: history.events });
        }
    }
}
