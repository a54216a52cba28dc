//! Events of the first eight types, each of which names its job.

use std::borrow::Cow;

use lasthop_events::{Cause, Input, Rejection, Timestamp, Value};
use serde::{Serialize, Serializer};

use super::{EventType, Field};
use crate::v2;

/// Collects fields, and reports the first fault when it is built.
#[derive(Clone, Debug)]
pub struct Draft(v2::Draft);

impl Draft {
    pub fn new<'a>(event_type: EventType, job_id: impl Into<Input<'a>>) -> Self {
        Self(v2::Draft::new(event_type.into(), job_id))
    }

    /// A draft of named values, `type` among them.
    pub fn from_pairs(pairs: Vec<(Cow<'_, str>, Input<'_>)>) -> Result<Self, Rejection> {
        v2::Draft::from_pairs(pairs).map(Self)
    }

    /// Sets `occurred_at`. Without it the event takes the time at which it is built.
    #[must_use]
    pub fn at<'a>(self, time: impl Into<Input<'a>>) -> Self {
        Self(self.0.at(time))
    }

    #[must_use]
    pub fn with<'a>(self, field: Field, value: impl Into<Input<'a>>) -> Self {
        Self(self.0.with(field.into(), value))
    }

    pub fn set(&mut self, field: Field, value: Input<'_>) {
        self.0.set(field.into(), value);
    }

    pub fn set_named(&mut self, name: &str, value: Input<'_>) {
        self.0.set_named(name, value);
    }

    pub fn build(self) -> Result<Event, Rejection> {
        let current = self.0.build()?;
        if current.is_receipt() {
            return Err(Cause::MissingField.because("job_id: missing"));
        }
        let event_type = EventType::of(current.event_type())
            .ok_or_else(|| Cause::UnknownType.because("type: only lasthop_producer::v2 has it"))?;
        let stated = current.fields().iter();
        let fields = stated.filter_map(|(field, value)| Some((Field::of(*field)?, value.clone())));
        Ok(Event { event_type, fields: fields.collect(), current })
    }
}

/// An event that passed the reading rules.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Event {
    pub(super) current: v2::Event,
    event_type: EventType,
    fields: Vec<(Field, Value)>,
}

impl Event {
    pub fn event_type(&self) -> EventType {
        self.event_type
    }

    pub fn job_id(&self) -> &str {
        self.current.job_id()
    }

    pub fn occurred_at(&self) -> Timestamp {
        self.current.occurred_at()
    }

    pub fn fields(&self) -> &[(Field, Value)] {
        &self.fields
    }

    pub fn get(&self, field: Field) -> Option<&Value> {
        self.current.get(field.into())
    }

    pub fn text(&self, field: Field) -> Option<&str> {
        self.current.text(field.into())
    }

    pub fn count(&self, field: Field) -> Option<u16> {
        self.current.count(field.into())
    }

    /// About how much memory the event holds.
    pub fn footprint(&self) -> usize {
        2 * self.current.footprint()
    }
}

impl From<Event> for v2::Event {
    fn from(event: Event) -> Self {
        event.current
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.current.serialize(serializer)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Accepted {
    pub event: Event,
    pub received_at: Timestamp,
}

/// Events to be sent together.
#[derive(Clone, Debug, Default)]
pub struct Batch(Vec<Accepted>);

impl Batch {
    pub fn with_capacity(events: usize) -> Self {
        Self(Vec::with_capacity(events))
    }

    pub fn events(&self) -> &[Accepted] {
        &self.0
    }

    pub fn into_events(self) -> Vec<Accepted> {
        self.0
    }

    /// Always empty, since only events can be put in.
    pub fn rejects(&self) -> &[lasthop_events::Rejected] {
        &[]
    }

    pub fn records(&self) -> usize {
        self.0.len()
    }

    pub fn footprint(&self) -> usize {
        self.0.iter().map(|accepted| accepted.event.footprint()).sum()
    }
}

impl FromIterator<Event> for Batch {
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        let received_at = Timestamp::now();
        Self(events.into_iter().map(|event| Accepted { event, received_at }).collect())
    }
}
