//! Which of a schedule's due times had no run.
//!
//! A due time is missed when no run starts within `start_within` of it, and a run serves only one
//! due time. That depends on no run later than the due time's own limit. So the due times that have
//! no run can be worked out without the clock, from every run that is known, even one dated in the
//! future. They are kept as [`DueTimes`], and the clock only says which of them are overdue yet. The
//! view `schedules` reads the same gaps in SQL, which cannot read a cron line.

#[cfg(test)]
mod tests;

use std::iter;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use lasthop_events::Timestamp;

use crate::schedule::micros;
use crate::{Rhythm, Schedule};

/// A run that starts this much before a cron line's time, by its own clock, is still that run.
const EARLY: Duration = Duration::from_secs(10);
/// How far ahead a cron line's due times are listed.
const AHEAD: Duration = Duration::from_secs(8 * 86_400);
/// However long the window, a cron line is followed back only so many periods.
const MAX_PERIODS: u32 = 1_000_000;
/// The end of the year 9999.
const END_OF_TIME: Timestamp = Timestamp(253_402_300_799_999_999);

/// Due times that have no run, from the first to the last in even steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DueTimes {
    pub first: Timestamp,
    pub last: Timestamp,
    pub step_us: i64,
}

impl DueTimes {
    pub fn count(self) -> u64 {
        ((self.last.0 - self.first.0) / self.step_us + 1).unsigned_abs()
    }

    pub fn times(self) -> impl DoubleEndedIterator<Item = Timestamp> {
        (0..self.count().cast_signed()).map(move |it| Timestamp(self.first.0 + it * self.step_us))
    }

    /// Those of its due times that are from `from` to `to`.
    fn within(self, from: Timestamp, to: Timestamp) -> Option<Self> {
        let Self { first: Timestamp(origin), step_us, .. } = self;
        let at_or_before = |at: i64| Timestamp(at - (at - origin).rem_euclid(step_us));
        let first = at_or_before(from.0.max(origin) + step_us - 1);
        let last = at_or_before(to.min(self.last).0);
        (first <= last).then_some(Self { first, last, step_us })
    }
}

/// Says from when a schedule's due times count: from its first run or from when it was set,
/// whichever is earlier, but only after `from`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counting {
    pub set_at: Timestamp,
    pub from: Option<Timestamp>,
}

impl Counting {
    /// For a schedule that is set after `last_run`. Nothing says that the earlier runs followed it,
    /// so they are not judged. The latest due time is, so that a job which has stopped shows at once.
    pub fn new(schedule: &Schedule, set_at: Timestamp, last_run: Option<Timestamp>) -> Self {
        let overdue_before = set_at - schedule.start_within;
        Self { set_at, from: last_run.map(|run| schedule.rhythm.skip_to_last(run, overdue_before)) }
    }

    /// For when `new` takes the place of `old`. The runs so far are not held to other times or to a
    /// shorter limit, but a job that is overdue by both schedules stays so.
    pub fn after_change(
        self,
        [old, new]: [&Schedule; 2],
        at: Timestamp,
        last_run: Option<Timestamp>,
    ) -> Self {
        if old.rhythm == new.rhythm && old.start_within <= new.start_within {
            return self;
        }
        let was_overdue = self.due_at(old, last_run).is_some_and(|due_at| at > due_at);
        let from = Self::new(new, at, last_run.filter(|_| was_overdue)).from;
        Self { set_at: at, from: from.or(Some(at)) }
    }

    fn not_before(self, time: Timestamp) -> Timestamp {
        self.from.map_or(time, |from| from.max(time))
    }

    fn due_at(self, schedule: &Schedule, last_run: Option<Timestamp>) -> Option<Timestamp> {
        let early = if schedule.rhythm.timezone().is_some() { EARLY } else { Duration::ZERO };
        let after = self.not_before(last_run.map_or(self.set_at, |run| run + early));
        Some(schedule.rhythm.next_after(after)? + schedule.start_within)
    }
}

/// One schedule with its runs. It can be asked about any time from when it was made up to
/// [`Self::listed_until`].
#[derive(Clone, Debug, PartialEq)]
pub struct Timetable {
    pub schedule: Arc<Schedule>,
    pub counting: Counting,
    window: Duration,
    made_at: Timestamp,
    /// The due times of a cron line. An interval has none here, since its own depend on the runs.
    due_times: Arc<[Timestamp]>,
    /// Sorted: all since the window's start, and the latest before it.
    runs: Vec<Timestamp>,
    gaps: Vec<DueTimes>,
}

impl Timetable {
    /// `runs` must have all that are in the window at `now` or later, and the latest before it.
    pub fn new(
        schedule: Schedule,
        counting: Counting,
        window: Duration,
        now: Timestamp,
        runs: Vec<Timestamp>,
    ) -> Self {
        let rhythm = &schedule.rhythm;
        let due_times = match rhythm {
            Rhythm::Every(_) => Arc::default(),
            Rhythm::Cron { .. } => {
                let start = now - window.min(rhythm.period() * MAX_PERIODS);
                let first = rhythm.next_after(counting.not_before(Timestamp(start.0 - 1)));
                let all = iter::successors(first, |at| rhythm.next_after(*at));
                all.take_while(|at| *at <= now + AHEAD).collect()
            }
        };
        let (schedule, gaps) = (schedule.into(), Vec::new());
        Self { schedule, counting, window, made_at: now, due_times, runs: Vec::new(), gaps }
            .with_runs(runs)
    }

    /// The same schedule with other runs, in any order.
    pub fn with_runs(&self, mut runs: Vec<Timestamp>) -> Self {
        // This sort is linear on what is sorted but for its end, which is the usual case.
        runs.sort();
        runs.drain(..runs.partition_point(|run| *run < self.window_start()).saturating_sub(1));
        let set_at = self.counting.set_at;
        let start = self.counting.not_before(runs.first().map_or(set_at, |run| set_at.min(*run)));
        let Schedule { rhythm, start_within, .. } = &*self.schedule;
        let gaps = match rhythm {
            Rhythm::Every(interval) => interval_gaps(*interval, *start_within, start, &runs),
            Rhythm::Cron { .. } => {
                let unserved = unserved(&self.due_times, *start_within, &runs);
                in_even_steps(unserved.into_iter().filter(|due| *due > start))
            }
        };
        let (schedule, due_times) = (Arc::clone(&self.schedule), Arc::clone(&self.due_times));
        Self { schedule, due_times, runs, gaps, ..*self }
    }

    /// The start of the window when it was made.
    pub fn window_start(&self) -> Timestamp {
        self.made_at - self.window
    }

    pub fn made_at(&self) -> Timestamp {
        self.made_at
    }

    /// `None` for an interval, whose last gap has no end.
    pub fn listed_until(&self) -> Option<Timestamp> {
        self.schedule.rhythm.timezone().map(|_| self.made_at + AHEAD)
    }

    pub fn runs(&self) -> &[Timestamp] {
        &self.runs
    }

    /// In order, with those that are not yet overdue.
    pub fn gaps(&self) -> &[DueTimes] {
        &self.gaps
    }

    /// A start that lies in the future is no run yet.
    pub fn last_run_at(&self, now: Timestamp) -> Option<Timestamp> {
        self.runs[..self.runs.partition_point(|run| *run <= now)].last().copied()
    }

    /// When the run after the latest is overdue to start.
    pub fn due_at(&self, now: Timestamp) -> Option<Timestamp> {
        self.counting.due_at(&self.schedule, self.last_run_at(now))
    }

    /// Whether a due time was missed, and no run has started since.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.due_at(now).is_some_and(|due_at| now > due_at)
    }

    /// The times at which a due time is in the window, and past its limit.
    pub fn judged(&self, now: Timestamp) -> RangeInclusive<Timestamp> {
        now - self.window..=Timestamp((now - self.schedule.start_within).0 - 1)
    }

    /// The due times in the window that were missed, in order.
    pub fn misses(&self, now: Timestamp) -> impl DoubleEndedIterator<Item = DueTimes> + use<'_> {
        self.gaps_within(self.judged(now))
    }

    pub fn gaps_within(
        &self,
        times: RangeInclusive<Timestamp>,
    ) -> impl DoubleEndedIterator<Item = DueTimes> + use<'_> {
        let (from, to) = times.into_inner();
        let later = &self.gaps[self.gaps.partition_point(|gap| gap.last < from)..];
        let near = &later[..later.partition_point(|gap| gap.first <= to)];
        near.iter().filter_map(move |gap| gap.within(from, to))
    }
}

/// After each run, one is due at every interval until the next has started.
fn interval_gaps(
    interval: Duration,
    start_within: Duration,
    start: Timestamp,
    runs: &[Timestamp],
) -> Vec<DueTimes> {
    let (step_us, limit_us) = (micros(interval), (Timestamp(0) + start_within).0);
    let (mut gaps, mut previous) = (Vec::new(), start);
    for next in runs[runs.partition_point(|run| *run <= start)..].iter().chain([&END_OF_TIME]) {
        let (first, last) = (Timestamp(previous.0 + step_us), Timestamp(next.0 - limit_us - 1));
        if first <= last {
            gaps.extend(DueTimes { first, last, step_us }.within(first, last));
        }
        previous = *next;
    }
    gaps
}

/// The due times that no run serves. A run serves the latest one that is still waiting, since
/// otherwise a `start_within` longer than the period would let every run stand in for the one before.
fn unserved(due_times: &[Timestamp], start_within: Duration, runs: &[Timestamp]) -> Vec<Timestamp> {
    let (mut waiting, mut later) = (Vec::new(), runs);
    for (at, due) in due_times.iter().enumerate() {
        waiting.push(*due);
        later = &later[later.partition_point(|run| *run < *due - EARLY)..];
        let end = due_times.get(at + 1).map_or(END_OF_TIME, |next| *next - EARLY);
        for run in later.iter().take_while(|run| **run < end) {
            if waiting.pop_if(|due| *run <= *due + start_within).is_none() {
                break;
            }
        }
    }
    waiting
}

/// Joins sorted times into gaps.
fn in_even_steps(times: impl Iterator<Item = Timestamp>) -> Vec<DueTimes> {
    let mut gaps: Vec<DueTimes> = Vec::new();
    for time in times {
        match gaps.last_mut() {
            Some(gap) if gap.first == gap.last || time.0 - gap.last.0 == gap.step_us => {
                (gap.step_us, gap.last) = (time.0 - gap.last.0, time);
            }
            _ => gaps.push(DueTimes { first: time, last: time, step_us: 1 }),
        }
    }
    gaps
}
