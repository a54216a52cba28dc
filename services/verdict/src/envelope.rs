//! What a job says of itself, and the address that follows from it.

use std::collections::BTreeMap;

use lasthop_events::{Event, EventType, Field, MAX_EVENT_BYTES, Text, Timestamp, Value};

use crate::agree;

/// These come together from one event, so that a worker cannot move the target that it was
/// launched with. They tie in this order.
const ROUTE: [Field; 5] = [
    Field::OriginSurface,
    Field::OriginThread,
    Field::ParentId,
    Field::FinalSurface,
    Field::FinalThread,
];

/// Starts before finishes, then by time.
type Rank = (bool, Timestamp);

fn ranked<'a>(events: &[&'a Event]) -> impl Iterator<Item = (Rank, &'a Event)> {
    events.iter().filter_map(|event| match event.event_type() {
        EventType::JobStarted => Some(((false, event.occurred_at()), *event)),
        EventType::JobFinished => Some(((true, event.occurred_at()), *event)),
        _ => None,
    })
}

/// Each field of the job's starts and finishes, from the first that states it.
pub(crate) struct Envelope<'a>([Option<&'a Value>; Field::ALL.len()]);

impl<'a> Envelope<'a> {
    pub(crate) fn of(events: &[&'a Event]) -> Self {
        let mut values = [None; Field::ALL.len()];
        let mut ranks = [(false, Timestamp(0)); Field::ALL.len()];
        for (rank, event) in ranked(events) {
            for (field, value) in event.fields() {
                let slot = *field as usize;
                if values[slot].is_none_or(|held| (rank, value) < (ranks[slot], held)) {
                    (ranks[slot], values[slot]) = (rank, Some(value));
                }
            }
        }
        let route = ranked(events)
            .map(|(rank, event)| (rank, ROUTE.map(|field| event.get(field))))
            .filter(|(_, route)| route.iter().any(Option::is_some))
            .min();
        for (field, value) in ROUTE.into_iter().zip(route.map_or([None; 5], |(_, route)| route)) {
            values[field as usize] = value;
        }
        Self(values)
    }

    pub(crate) fn text(&self, field: Field) -> Option<&'a str> {
        self.0[field as usize]?.text()
    }

    pub(crate) fn time(&self, field: Field) -> Option<Timestamp> {
        self.0[field as usize]?.time()
    }

    pub(crate) fn flag(&self, field: Field) -> bool {
        matches!(self.0[field as usize], Some(Value::Flag(true)))
    }

    pub(crate) fn address(&self) -> Address<'a> {
        let (origin, parent) = (self.text(Field::OriginSurface), self.text(Field::ParentId));
        let surface = self.text(Field::FinalSurface).or(parent.map(|_| "agent")).or(origin);
        let thread = self
            .text(Field::FinalThread)
            .or(parent.filter(|_| surface == Some("agent")))
            .or(self.text(Field::OriginThread).filter(|_| surface == origin));
        let fallback = self.text(Field::FallbackSurface).filter(|other| Some(*other) != surface);
        Address { surface, thread, fallback }
    }
}

/// The labels of the job's starts and finishes, each key from the first that states it, for as
/// many of the first stated as fit in one event.
pub(crate) fn labels(events: &[&Event]) -> Option<Value> {
    let mut first = BTreeMap::new();
    for (rank, event) in ranked(events) {
        let Some(Value::Labels(labels)) = event.get(Field::Labels) else { continue };
        for (key, value) in labels {
            let held = first.entry(key).or_insert((rank, value));
            *held = (rank, value).min(*held);
        }
    }
    let size = |(key, (_, value)): (&&Text, &(Rank, &Text))| key.len() + value.len() + 2;
    if first.iter().map(size).sum::<usize>() > MAX_EVENT_BYTES {
        let mut by_rank: Vec<_> = first.into_iter().collect();
        by_rank.sort_by_key(|(_, (rank, _))| *rank);
        let mut bytes = 0;
        let fits = |(key, held): &(&Text, (Rank, &Text))| {
            bytes += size((key, held));
            bytes <= MAX_EVENT_BYTES
        };
        first = by_rank.into_iter().take_while(fits).collect();
    }
    let pairs = first.iter().map(|(key, (_, value))| ((*key).clone(), (*value).clone()));
    (!first.is_empty()).then(|| Value::Labels(pairs.collect()))
}

/// Where the result is owed.
pub(crate) struct Address<'a> {
    pub(crate) surface: Option<&'a str>,
    pub(crate) thread: Option<&'a str>,
    fallback: Option<&'a str>,
}

impl Address<'_> {
    /// Whether the event is at the address.
    pub(crate) fn holds(&self, event: &Event) -> bool {
        let surface = event.text(Field::Surface);
        (agree(surface, self.surface) && agree(event.text(Field::Thread), self.thread))
            || (self.fallback.is_some() && surface == self.fallback)
    }
}
