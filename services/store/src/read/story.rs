//! A job's events in the order of their times, however many it has.

use std::collections::BTreeMap;

use lasthop_events::{Event, EventType, Timestamp};
use serde_json::Value;

use crate::state::entries::Logged;

/// A longer story keeps its first and its last half of this many events.
const MAX_STORY_EVENTS: usize = 10_000;
/// And each half gives up events from the middle to stay within this.
const MAX_HALF_BYTES: usize = 8 << 20;

/// By time; at one instant, in the order in which things happen to a job.
type Place = (Timestamp, EventType, i64);

#[derive(Default)]
struct Half {
    events: BTreeMap<Place, Logged>,
    bytes: usize,
}

impl Half {
    fn insert(&mut self, logged: Logged) {
        self.bytes += logged.event.footprint();
        let place = (logged.event.occurred_at(), logged.event.event_type(), logged.seq);
        self.events.insert(place, logged);
    }

    fn spill(&mut self, latest: bool) -> Option<Logged> {
        if self.events.len() <= MAX_STORY_EVENTS / 2 && self.bytes <= MAX_HALF_BYTES {
            return None;
        }
        let (_, logged) = if latest { self.events.pop_last() } else { self.events.pop_first() }?;
        self.bytes -= logged.event.footprint();
        Some(logged)
    }
}

#[derive(Default)]
pub(crate) struct Story {
    first: Half,
    last: Half,
    pub(crate) total: u64,
}

impl Story {
    pub(crate) fn add(&mut self, logged: Logged) {
        self.total += 1;
        self.first.insert(logged);
        while let Some(later) = self.first.spill(true) {
            self.last.insert(later);
        }
        while self.last.spill(false).is_some() {}
    }

    pub(crate) fn into_json(mut self) -> serde_json::Result<Value> {
        #[derive(serde::Serialize)]
        struct Told {
            #[serde(flatten)]
            event: Event,
            received_at: Timestamp,
        }
        self.first.events.append(&mut self.last.events);
        let told =
            |Logged { event, received_at, .. }| serde_json::to_value(Told { event, received_at });
        self.first.events.into_values().map(told).collect()
    }
}
