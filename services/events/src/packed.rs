//! An event's most compact form, for a store's own use. It leaves out the job's id, and numbers
//! types and fields by their places, so only a build with the same ones can read it.

use serde::{Deserialize, Serialize};

use crate::event::Fields;
use crate::{Event, EventType, Field, Shape, Timestamp, Value};

fn put(out: &mut Vec<u8>, value: &impl Serialize) {
    postcard::to_io(value, out).expect("a Vec takes any value of known length");
}

fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

impl Event {
    pub fn pack(&self, out: &mut Vec<u8>) {
        put(out, &(self.event_type as u8, self.occurred_at.0, self.fields.len()));
        for (field, value) in &self.fields {
            out.push(*field as u8);
            match value {
                Value::Text(text) => put(out, text),
                Value::Time(time) => put(out, &time.0),
                Value::Flag(flag) => put(out, flag),
                Value::Count(count) => put(out, count),
                Value::Ids(ids) => put(out, ids),
                Value::Labels(labels) => put(out, labels),
            }
        }
    }

    /// Takes what [`pack`](Self::pack) wrote from the front of `bytes`, and applies no reading rule.
    pub fn unpack(job_id: &str, bytes: &mut &[u8]) -> Option<Self> {
        let (event_type, occurred_at, count): (u8, i64, usize) = take(bytes)?;
        let mut fields = Fields::with_capacity(count.min(Field::ALL.len()));
        for _ in 0..count {
            let field = *Field::ALL.get(usize::from(take::<u8>(bytes)?))?;
            let value = match field.shape() {
                Shape::Surface | Shape::Id | Shape::Text | Shape::Choice(_) => {
                    Value::Text(take(bytes)?)
                }
                Shape::Time => Value::Time(Timestamp(take(bytes)?)),
                Shape::Flag => Value::Flag(take(bytes)?),
                Shape::Count => Value::Count(take(bytes)?),
                Shape::Ids => Value::Ids(take(bytes)?),
                Shape::Labels => Value::Labels(take(bytes)?),
            };
            fields.push((field, value));
        }
        let event_type = *EventType::ALL.get(usize::from(event_type))?;
        Some(Self {
            occurred_at: Timestamp(occurred_at),
            event_type,
            job_id: job_id.into(),
            fields,
        })
    }
}
