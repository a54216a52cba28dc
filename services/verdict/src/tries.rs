//! Tells a job's failed tries that were followed by another from the one that counts.

use lasthop_events::{Event, EventType, Field, Timestamp};

use crate::of;

/// Whether this outcome is a failure.
pub(crate) fn is_failure(outcome: Option<&str>) -> bool {
    matches!(outcome, Some("failed" | "incomplete"))
}

pub(crate) struct Tries {
    /// When the try after the last superseded finish began. Every earlier finish is superseded.
    pub(crate) restart: Option<Timestamp>,
}

impl Tries {
    pub(crate) fn of(events: &[&Event]) -> Self {
        let finishes = |failed: bool| {
            let all = of(events, EventType::JobFinished);
            all.filter(move |it| is_failure(it.text(Field::Outcome)) == failed)
                .map(Event::occurred_at)
        };
        if finishes(true).next().is_none() {
            return Self { restart: None };
        }
        let success = finishes(false).min();
        let starts = of(events, EventType::JobStarted).map(Event::occurred_at);
        let first_start = starts.clone().min();
        let new_tries = starts.filter(|at| Some(*at) > first_start).chain(success);
        let deciding_try = success.or_else(|| new_tries.clone().max());
        let superseded = finishes(true).filter(|at| Some(*at) < deciding_try).max();
        Self { restart: superseded.and_then(|last| new_tries.filter(|at| *at > last).min()) }
    }

    pub(crate) fn is_before_restart(&self, at: Timestamp) -> bool {
        Some(at) < self.restart
    }

    /// Such a finish counts for the envelope only.
    pub(crate) fn is_superseded(&self, event: &Event) -> bool {
        event.event_type() == EventType::JobFinished && self.is_before_restart(event.occurred_at())
    }
}
