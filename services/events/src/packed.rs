//! An event's fields as bytes, for a store's own use.
//!
//! Each field is its number, a length and its value. A store can therefore copy, compare and skip
//! values without building them. Fields are numbered by their places, so only a build with the same
//! fields can read the bytes.

use serde::{Serialize, Serializer};

use crate::event::Fields;
use crate::{Event, EventType, Field, Shape, Text, Timestamp, Value};

/// A length from this on takes four more bytes.
const LONG: u8 = u8::MAX;

/// Appends `bytes` after their length.
#[inline]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_length(bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// Takes what [`put_bytes`] wrote from the front of `bytes`.
#[inline]
pub fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match *bytes.split_off_first()? {
        LONG => u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize,
        short => short.into(),
    };
    bytes.split_off(..length)
}

#[inline]
fn put_length(length: usize, out: &mut Vec<u8>) {
    out.push(length.min(LONG.into()) as u8);
    if length >= LONG.into() {
        out.extend(u32::try_from(length).expect("a value is under 4 GiB").to_le_bytes());
    }
}

fn put_texts<'a>(texts: impl Iterator<Item = &'a Text> + Clone, out: &mut Vec<u8>) {
    let size = |text: &Text| text.len() + if text.len() < LONG.into() { 1 } else { 5 };
    put_length(texts.clone().map(size).sum(), out);
    texts.for_each(|text| put_bytes(text.as_bytes(), out));
}

fn texts(all: &[u8]) -> impl Iterator<Item = &str> {
    // Short lengths are ASCII, so one check mostly does for all the texts.
    let (checked, mut rest) = (str::from_utf8(all).ok(), all);
    std::iter::from_fn(move || {
        let text = take_bytes(&mut rest)?;
        let end = all.len() - rest.len();
        checked.map_or_else(|| str::from_utf8(text).ok(), |all| all.get(end - text.len()..end))
    })
}

fn pairs(bytes: &[u8]) -> impl Iterator<Item = (&str, &str)> {
    let mut texts = texts(bytes);
    std::iter::from_fn(move || texts.next().zip(texts.next()))
}

/// One field of an event, with its value still packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackedField<'a> {
    pub field: Field,
    /// A text's own bytes, if the value is one.
    pub value: &'a [u8],
}

impl<'a> PackedField<'a> {
    /// The fields that [`Event::pack_fields`] wrote.
    #[inline]
    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> + Clone {
        std::iter::from_fn(move || {
            let field = Field::ALL[usize::from(*bytes.split_off_first()?)];
            Some(Self { field, value: take_bytes(&mut bytes)? })
        })
    }

    #[inline]
    fn unpack(self) -> Option<Value> {
        let bytes = self.value;
        Some(match self.field.shape() {
            Shape::Surface | Shape::Id | Shape::Text | Shape::Choice(_) => {
                Value::Text(Text::from_utf8(bytes).ok()?)
            }
            Shape::Time => Value::Time(Timestamp(i64::from_le_bytes(bytes.try_into().ok()?))),
            Shape::Flag => Value::Flag(bytes == [1]),
            Shape::Count => Value::Count(u16::from_le_bytes(bytes.try_into().ok()?)),
            Shape::Ids => Value::Ids(texts(bytes).map(Text::from).collect()),
            Shape::Labels => {
                let mut rest = bytes;
                let texts = std::iter::from_fn(|| take_bytes(&mut rest)).count();
                let mut labels = Vec::with_capacity(texts / 2);
                labels.extend(pairs(bytes).map(|(key, value)| (key.into(), value.into())));
                Value::Labels(labels.into())
            }
        })
    }
}

/// The value's JSON form.
impl Serialize for PackedField<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.field.shape() {
            Shape::Id | Shape::Text => str::from_utf8(self.value).ok().serialize(serializer),
            Shape::Labels => serializer.collect_map(pairs(self.value)),
            _ => self.unpack().serialize(serializer),
        }
    }
}

impl Event {
    pub fn pack_fields(&self, out: &mut Vec<u8>) {
        for (field, value) in &self.fields {
            out.push(*field as u8);
            match value {
                Value::Text(text) => put_bytes(text.as_bytes(), out),
                Value::Time(time) => put_bytes(&time.0.to_le_bytes(), out),
                Value::Flag(flag) => put_bytes(&[u8::from(*flag)], out),
                Value::Count(count) => put_bytes(&count.to_le_bytes(), out),
                Value::Ids(ids) => put_texts(ids.iter(), out),
                Value::Labels(labels) => put_texts(labels.iter().flat_map(|(k, v)| [k, v]), out),
            }
        }
    }

    /// An event whose fields are yet to be unpacked.
    #[inline]
    pub fn bare(job_id: &str, event_type: EventType, occurred_at: Timestamp) -> Self {
        Self { occurred_at, event_type, job_id: job_id.into(), fields: Fields::new(), stated: 0 }
    }

    /// Adds the next of the fields that were packed. No reading rule is applied again.
    #[inline]
    pub fn unpack_field(&mut self, packed: PackedField<'_>) -> Option<()> {
        self.stated |= 1 << packed.field as u8;
        packed.unpack().map(|value| self.fields.push((packed.field, value)))
    }
}
