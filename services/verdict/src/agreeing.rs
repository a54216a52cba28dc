//! Finds the events whose place and id agree with another's, without comparing every pair.

use std::collections::BTreeMap;

use lasthop_events::{Event, Field, Timestamp};

/// What an event is filed under for one field: its own value, and also `Any`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slot<'a> {
    Any,
    Exactly(Option<&'a str>),
}

/// The times of some events, by surface, thread and one id field.
pub(crate) struct Agreeing<'a> {
    fields: [Field; 3],
    times: BTreeMap<[Slot<'a>; 3], Vec<Timestamp>>,
}

impl<'a> Agreeing<'a> {
    pub(crate) fn on(id: Field, events: impl Iterator<Item = &'a Event>) -> Self {
        let fields = [Field::Surface, Field::Thread, id];
        let mut times = BTreeMap::<_, Vec<_>>::new();
        for event in events {
            for key in keys(fields.map(|field| [Slot::Any, Slot::Exactly(event.text(field))])) {
                times.entry(key).or_default().push(event.occurred_at());
            }
        }
        times.values_mut().for_each(|times| times.sort_unstable());
        Self { fields, times }
    }

    /// The time of the earliest event, not before `from`, that agrees with `other` on all three.
    pub(crate) fn earliest(&self, other: &'a Event, from: Timestamp) -> Option<Timestamp> {
        if self.times.is_empty() {
            return None;
        }
        let wanted = self.fields.map(|field| match other.text(field) {
            None => [Slot::Any; 2],
            stated => [Slot::Exactly(stated), Slot::Exactly(None)],
        });
        keys(wanted)
            .filter_map(|key| self.times.get(&key))
            .filter_map(|times| times.get(times.partition_point(|time| *time < from)).copied())
            .min()
    }
}

/// Every way to pick one of two slots for each field.
fn keys(choices: [[Slot<'_>; 2]; 3]) -> impl Iterator<Item = [Slot<'_>; 3]> {
    (0..8).map(move |picks| [0, 1, 2].map(|field| choices[field][(picks >> field) & 1]))
}
