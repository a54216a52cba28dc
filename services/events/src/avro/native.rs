//! Datums of Lasthop's own schemas, by position and with no `Value` between.

use std::sync::LazyLock;

use apache_avro::writer::datum::GenericDatumWriter;
use serde::ser::{Serialize, SerializeTuple, Serializer};

use super::schemas::current;
use crate::{Draft, Event, EventType, Field, Input, Shape, Timestamp, Value};

/// What follows `job_id` and `occurred_at` in a datum.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub(super) event_type: EventType,
    pub(super) fields: &'static [Field],
}

/// A shortcut for the datums that make up nearly all traffic. Most of their fields are null, which
/// costs a byte's comparison here and a walk of the schema in apache-avro. `None` leaves anything
/// unusual, and the wording of every error, to that library.
pub(super) fn read(Layout { event_type, fields }: Layout, datum: &[u8]) -> Option<Draft> {
    let mut datum = Datum(datum);
    let mut draft = Draft::new(event_type, datum.string()?);
    if datum.is_present()? {
        draft.set_named("occurred_at", Timestamp(datum.long()?).into());
    }
    for field in fields {
        if datum.is_present()? {
            draft.set(*field, datum.value(field.shape())?);
        }
    }
    datum.0.is_empty().then_some(draft)
}

/// What is left to read.
struct Datum<'a>(&'a [u8]);

impl<'a> Datum<'a> {
    /// The branch of a union of null and one other type.
    fn is_present(&mut self) -> Option<bool> {
        self.either(0, 2)
    }

    fn either(&mut self, no: u8, yes: u8) -> Option<bool> {
        let byte = *self.0.split_off_first()?;
        (byte == no || byte == yes).then_some(byte == yes)
    }

    /// A zig-zag varint of up to 63 bits.
    fn long(&mut self) -> Option<i64> {
        let mut bits = 0;
        for shift in (0..63).step_by(7) {
            let byte = *self.0.split_off_first()?;
            bits |= i64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some((bits >> 1) ^ -(bits & 1));
            }
        }
        None
    }

    fn string(&mut self) -> Option<&'a str> {
        let length = usize::try_from(self.long()?).ok()?;
        str::from_utf8(self.0.split_off(..length)?).ok()
    }

    /// An array or a map in at most one block. Each item takes a byte, which bounds the loop.
    fn items<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let count = usize::try_from(self.long()?).ok()?;
        let mut items = Vec::with_capacity(count.min(self.0.len()));
        for _ in 0..count {
            items.push(item(self)?);
        }
        (count == 0 || self.long()? == 0).then_some(items)
    }

    fn value(&mut self, shape: Shape) -> Option<Input<'a>> {
        Some(match shape {
            Shape::Surface | Shape::Id | Shape::Text | Shape::Choice(_) => self.string()?.into(),
            Shape::Time => Timestamp(self.long()?).into(),
            Shape::Flag => self.either(0, 1)?.into(),
            Shape::Count => self.long()?.into(),
            Shape::Ids => self.items(Self::string)?.into(),
            Shape::Labels => {
                Input::Map(self.items(|map| Some((map.string()?.into(), map.string()?.into())))?)
            }
        })
    }
}

pub(super) fn write(event: &Event, out: &mut Vec<u8>) {
    static WRITERS: LazyLock<Vec<GenericDatumWriter<'static>>> = LazyLock::new(|| {
        let writer = |of: &EventType| GenericDatumWriter::builder(current(*of)).build();
        EventType::ALL.iter().map(|of| writer(of).expect("the shipped schemas resolve")).collect()
    });
    WRITERS[event.event_type() as usize]
        .write_ser(out, &Positional(event))
        .expect("every event fits its schema");
}

struct Positional<'a>(&'a Event);

impl Serialize for Positional<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let event = self.0;
        let fields = event.event_type().fields();
        let mut record = serializer.serialize_tuple(2 + fields.len())?;
        record.serialize_element(event.job_id())?;
        record.serialize_element(&Some(event.occurred_at().0))?;
        for field in fields {
            match event.get(*field) {
                Some(Value::Time(time)) => record.serialize_element(&Some(time.0))?,
                value => record.serialize_element(&value)?,
            }
        }
        record.end()
    }
}
