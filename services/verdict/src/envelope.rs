//! What a job says of itself, and the address that follows from it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use lasthop_events::{Event, EventType, Field, MAX_EVENT_BYTES, Text, Timestamp, Value};

use crate::agree;
use crate::report::Report;
use crate::tries::Tries;

/// These come together from one event, so that a worker cannot move the target that it was
/// launched with. They tie in this order.
const ROUTE: [Field; 5] = [
    Field::OriginSurface,
    Field::OriginThread,
    Field::ParentId,
    Field::FinalSurface,
    Field::FinalThread,
];

const FAILURE_ROUTE: [Field; 2] = [Field::FailureSurface, Field::FailureThread];
/// These are about one try's result, so a superseded finish does not give them.
const OF_RESULT: [Field; 2] = [Field::Summary, Field::ResultRef];

/// Starts before finishes, then by time.
type Rank = (bool, Timestamp);

fn ranked<'a>(events: &[&'a Event]) -> impl Iterator<Item = (Rank, &'a Event)> {
    events.iter().filter_map(|event| match event.event_type() {
        EventType::JobStarted => Some(((false, event.occurred_at()), *event)),
        EventType::JobFinished => Some(((true, event.occurred_at()), *event)),
        _ => None,
    })
}

/// The values of these fields, from the first event that states any of them.
fn together<'a, const N: usize>(events: &[&'a Event], fields: [Field; N]) -> [Option<&'a str>; N] {
    let stated = ranked(events).map(|(rank, event)| (rank, fields.map(|field| event.text(field))));
    let first = stated.filter(|(_, values)| values.iter().any(Option::is_some)).min();
    first.map_or([None; N], |(_, values)| values)
}

/// The surface and the thread that a [`ROUTE`] leads to.
fn destination(route: [Option<&str>; 5]) -> (Option<&str>, Option<&str>) {
    let [origin, origin_thread, parent, final_surface, final_thread] = route;
    let surface = final_surface.or(parent.map(|_| "agent")).or(origin);
    let thread = final_thread
        .or(parent.filter(|_| surface == Some("agent")))
        .or(origin_thread.filter(|_| surface == origin));
    (surface, thread)
}

/// Each field of the job's starts and finishes, from the first that states it.
pub(crate) struct Envelope<'a> {
    /// Those that come together are not to be read from here.
    values: [Option<&'a Value>; Field::ALL.len()],
    pub(crate) origin_surface: Option<&'a str>,
    pub(crate) parent_id: Option<&'a str>,
    /// Where a success is owed.
    surface: Option<&'a str>,
    thread: Option<&'a str>,
}

impl<'a> Envelope<'a> {
    pub(crate) fn of(events: &[&'a Event], tries: &Tries) -> Self {
        let mut values = [None; Field::ALL.len()];
        let mut ranks = [(false, Timestamp(0)); Field::ALL.len()];
        for (rank, event) in ranked(events) {
            let superseded = tries.is_superseded(event);
            for (field, value) in event.fields() {
                let (slot, counts) = (*field as usize, !(superseded && OF_RESULT.contains(field)));
                if counts && values[slot].is_none_or(|held| (rank, value) < (ranks[slot], held)) {
                    (ranks[slot], values[slot]) = (rank, Some(value));
                }
            }
        }
        let route @ [origin_surface, _, parent_id, ..] = together(events, ROUTE);
        let (surface, thread) = destination(route);
        let narrowing = ranked(events).filter_map(|(rank, event)| {
            let (own_surface, thread) = destination(ROUTE.map(|field| event.text(field)));
            Some((rank, thread.filter(|_| own_surface == surface)?))
        });
        let thread = thread.or_else(|| surface.and(narrowing.min()).map(|(_, thread)| thread));
        Self { values, origin_surface, parent_id, surface, thread }
    }

    pub(crate) fn text(&self, field: Field) -> Option<&'a str> {
        self.values[field as usize]?.text()
    }

    pub(crate) fn time(&self, field: Field) -> Option<Timestamp> {
        self.values[field as usize]?.time()
    }

    pub(crate) fn flag(&self, field: Field) -> bool {
        matches!(self.values[field as usize], Some(Value::Flag(true)))
    }

    /// Whether its parent waits for it, wherever a failure is to be told.
    pub(crate) fn is_owed_to_parent(&self) -> bool {
        self.parent_id.is_some() && self.surface == Some("agent") && self.thread == self.parent_id
    }

    /// `failed` is whether the job ended failed or incomplete.
    pub(crate) fn address(&self, events: &[&'a Event], failed: bool) -> Address<'a> {
        let (surface, thread) = match failed.then(|| together(events, FAILURE_ROUTE)) {
            None | Some([None, None]) => (self.surface, self.thread),
            Some([surface, thread]) => (surface.or(self.surface), thread),
        };
        let fallback = self.text(Field::FallbackSurface).filter(|other| Some(*other) != surface);
        Address { surface, thread, fallback }
    }
}

/// The labels of the job's starts and finishes, each key from the first that states it, for as
/// many of the first stated as fit in one event.
pub(crate) fn labels<'a>(events: &[&'a Event]) -> Option<Cow<'a, Value>> {
    let mut stated = ranked(events).filter_map(|(_, event)| event.get(Field::Labels));
    let one = stated.next()?;
    if stated.all(|other| other == one) {
        return Some(Cow::Borrowed(one));
    }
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
    Some(Cow::Owned(Value::Labels(pairs.collect())))
}

/// Where the result is owed.
pub(crate) struct Address<'a> {
    pub(crate) surface: Option<&'a str>,
    pub(crate) thread: Option<&'a str>,
    fallback: Option<&'a str>,
}

impl Address<'_> {
    /// Whether the report is at the address.
    pub(crate) fn holds(&self, report: &Report<'_>) -> bool {
        self.is_owed(report) || self.is_fallback(report)
    }

    /// Whether the report agrees with the owed surface and thread.
    pub(crate) fn is_owed(&self, report: &Report<'_>) -> bool {
        agree(report.surface, self.surface) && agree(report.thread, self.thread)
    }

    pub(crate) fn is_fallback(&self, report: &Report<'_>) -> bool {
        self.fallback.is_some() && report.surface == self.fallback
    }
}
