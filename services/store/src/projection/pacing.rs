//! Says when the next flush is due. A flush costs much the same however little it holds, so it pays to
//! let a few steps gather.

use std::time::{Duration, Instant};

use crate::db::columns::ROW_GROUP;
use crate::log::state::Mode;
use crate::projection::flush::BACKLOG_EVENTS;

/// After a flush, the next waits this many times as long as that took, up to `LONGEST_REST`.
const REST: u32 = 3;
const LONGEST_REST: Duration = Duration::from_millis(50);

/// How long a flush waits for the next step of a backlog, and how long since the last flush in all.
struct Patience {
    for_a_step: Duration,
    in_all: Duration,
}

/// Many events at once only suggest that more will come.
const FOR_A_BURST: Patience =
    Patience { for_a_step: Duration::from_millis(300), in_all: Duration::from_millis(2_500) };
/// The consumer sends a whole row group only while the brokers have more, so more is sure to come,
/// though slowly on a busy machine. `in_all` is half of what a request waits for the rows.
const FOR_KAFKA: Patience =
    Patience { for_a_step: Duration::from_secs(4), in_all: Duration::from_secs(10) };

pub(super) struct Pacing {
    flush_began: Instant,
    rested_at: Instant,
    /// Until when a backlog's next step is awaited.
    awaits_until: Instant,
}

impl Pacing {
    pub(super) fn new(now: Instant) -> Self {
        Self { flush_began: now, rested_at: now, awaits_until: now }
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        now >= self.rested_at.max(self.awaits_until)
    }

    /// Notes a step, by the number of events in each of its appends.
    pub(super) fn stepped(&mut self, mode: Option<Mode>, appends: &[usize], now: Instant) {
        let until = |it: Patience| (now + it.for_a_step).min(self.flush_began + it.in_all);
        if mode == Some(Mode::Kafka) {
            let last = appends.iter().rfind(|events| **events > 0);
            let has_more = last.is_some_and(|events| *events >= ROW_GROUP as usize);
            self.awaits_until = if has_more { until(FOR_KAFKA) } else { now };
        } else if appends.iter().sum::<usize>() >= BACKLOG_EVENTS {
            self.awaits_until = until(FOR_A_BURST);
        }
    }

    pub(super) fn began_flush(&mut self, now: Instant) {
        self.flush_began = now;
    }

    pub(super) fn ended_flush(&mut self, at: Instant) {
        self.rested_at = at + ((at - self.flush_began) * REST).min(LONGEST_REST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: usize = ROW_GROUP as usize;

    fn after(start: Instant, millis: u64) -> Instant {
        start + Duration::from_millis(millis)
    }

    #[test]
    fn a_slow_backlog_from_kafka_gathers_steps_but_not_for_ever() {
        let start = Instant::now();
        let mut pacing = Pacing::new(start);
        for millis in [3_000, 6_000, 9_000] {
            pacing.stepped(Some(Mode::Kafka), &[WHOLE, 0], after(start, millis));
            assert!(!pacing.is_due(after(start, (millis + 3_000).min(9_999))));
        }
        assert!(pacing.is_due(after(start, 10_000)));
    }

    #[test]
    fn the_last_step_of_a_backlog_from_kafka_is_flushed_at_once() {
        let start = Instant::now();
        let mut pacing = Pacing::new(start);
        pacing.stepped(Some(Mode::Kafka), &[WHOLE], after(start, 100));
        pacing.stepped(Some(Mode::Kafka), &[WHOLE, 7], after(start, 200));
        assert!(pacing.is_due(after(start, 200)));
    }

    #[test]
    fn a_burst_waits_briefly_and_a_single_event_does_not() {
        let start = Instant::now();
        let mut pacing = Pacing::new(start);
        pacing.stepped(None, &[1], start);
        assert!(pacing.is_due(start));
        pacing.stepped(None, &[BACKLOG_EVENTS], start);
        assert!(!pacing.is_due(after(start, 299)) && pacing.is_due(after(start, 300)));
    }
}
