//! Which missed runs one receiver has heard of.
//!
//! A job's alert fires for as long as its cause lasts. A miss is sent once, even if a later run had
//! started before Lasthop could know of it, so the receiver remembers which due times it has had.

use std::collections::BTreeMap;

use lasthop_events::Timestamp;
use lasthop_verdict::{DueTimes, Timetable};
use serde::{Deserialize, Serialize};

use crate::source::StateChange;

/// Beyond this many for one schedule, the two oldest spans become one.
const MAX_SPANS: usize = 500;

/// Some missed due times of one schedule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Misses {
    pub(crate) count: u64,
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
}

impl Misses {
    /// `None` if there is no gap. They must be in order.
    pub(crate) fn of(gaps: &[DueTimes]) -> Option<Self> {
        let count = gaps.iter().map(|gap| gap.count()).sum();
        Some(Self { count, first: gaps.first()?.first, last: gaps.last()?.last })
    }
}

/// The misses of one schedule that have been in a notification. The store keeps this as JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Notified {
    pub(crate) job_name: String,
    /// Sorted and apart, each from its first time to its last.
    spans: Vec<(Timestamp, Timestamp)>,
}

/// By job name.
pub(crate) type AllNotified = BTreeMap<String, Notified>;

impl Notified {
    pub(crate) fn new(job_name: &str) -> Self {
        Self { job_name: job_name.to_owned(), spans: Vec::new() }
    }

    /// The misses that are in no span.
    pub(crate) fn lacks(&self, timetable: &Timetable, now: Timestamp) -> Vec<DueTimes> {
        let ((mut from, to), mut new) = (timetable.judged(now).into_inner(), Vec::new());
        for (first, last) in &self.spans {
            new.extend(timetable.gaps_within(from..=to.min(Timestamp(first.0 - 1))));
            from = from.max(Timestamp(last.0 + 1));
        }
        new.extend(timetable.gaps_within(from..=to));
        new
    }

    pub(crate) fn add(&mut self, gaps: &[DueTimes], timetable: &Timetable, now: Timestamp) {
        // An interval's due times move when the start of the run before them is reported late. With
        // this margin they are still the same misses.
        let margin = timetable.schedule.rhythm.period() / 2;
        let mut all = std::mem::take(&mut self.spans);
        all.extend(gaps.iter().map(|gap| (gap.first - margin, gap.last + margin)));
        all.sort_unstable();
        let window_start = *timetable.judged(now).start();
        for (first, last) in all.into_iter().filter(|(_, last)| *last >= window_start) {
            match self.spans.last_mut() {
                Some((_, end)) if first <= *end => *end = last.max(*end),
                _ => self.spans.push((first, last)),
            }
        }
        if let Some(excess) = self.spans.len().checked_sub(MAX_SPANS) {
            self.spans[excess].0 = self.spans[0].0;
            self.spans.drain(..excess);
        }
    }

    /// Its id in the store, which no notification has.
    pub(crate) fn id(&self) -> String {
        format!("missed/{}", self.job_name)
    }

    pub(crate) fn to_change(&self) -> StateChange {
        (self.id(), Some(serde_json::to_string(self).expect("strings are always JSON")))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use lasthop_verdict::{Counting, Rhythm, Schedule};

    use super::*;

    fn minute(number: i64) -> Timestamp {
        Timestamp(number * 60_000_000)
    }

    fn every_ten_minutes(runs: impl IntoIterator<Item = i64>) -> Timetable {
        let (rhythm, labels) = (Rhythm::Every(Duration::from_secs(600)), BTreeMap::new());
        let schedule = Schedule { start_within: rhythm.default_start_within(), rhythm, labels };
        let (counting, window) = (Counting { set_at: minute(0), from: None }, 100 * 86_400);
        let runs = runs.into_iter().map(minute).collect();
        Timetable::new(schedule, counting, Duration::from_secs(window), minute(0), runs)
    }

    /// The minutes of the misses that are new, which then are not.
    fn take_new(notified: &mut Notified, timetable: &Timetable, now: i64) -> Vec<i64> {
        let new = notified.lacks(timetable, minute(now));
        notified.add(&new, timetable, minute(now));
        *notified = serde_json::from_str(&notified.to_change().1.unwrap()).unwrap();
        new.into_iter().flat_map(DueTimes::times).map(|at| at.0 / 60_000_000).collect()
    }

    #[test]
    fn each_miss_is_new_once_in_whatever_order_it_comes_to_light() {
        let notified = &mut Notified::new("a");
        assert_eq!(take_new(notified, &every_ten_minutes([0, 10, 20, 30, 50]), 70), [40, 60]);
        assert_eq!(take_new(notified, &every_ten_minutes([0, 10, 20, 30, 50]), 76), [70]);
        assert_eq!(take_new(notified, &every_ten_minutes([0, 20, 30, 50]), 76), [10]);
        assert!(take_new(notified, &every_ten_minutes([0, 20, 28, 50]), 76).is_empty());
    }

    #[test]
    fn many_misses_take_bounded_room_and_none_is_new_again() {
        let (notified, timetable) =
            (&mut Notified::new("a"), every_ten_minutes((0..2000).map(|n| 20 * n)));
        assert_eq!(take_new(notified, &timetable, 40_000).len(), 2000);
        assert_eq!(notified.spans.len(), MAX_SPANS);
        assert_eq!(take_new(notified, &timetable, 40_006), [40_000]);
    }
}
