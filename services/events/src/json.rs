//! Reads one event from JSON, plain or as a CloudEvent. An [`Event`](crate::Event) serializes to it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::rejection::check_size;
use crate::{Arrival, Cause, CloudContext, Draft, Input, Reading, Rejection};

/// The named values of an object, in the order written.
pub type Pairs<'a> = Vec<(Cow<'a, str>, Input<'a>)>;

/// Reads a JSON object as an event. One that has `specversion` is a structured CloudEvent.
pub fn read(bytes: &[u8], arrival: Arrival) -> Result<Reading, Rejection> {
    check_size(bytes.len())?;
    draft(bytes)?.finish(arrival)
}

pub(crate) fn draft(bytes: &[u8]) -> Result<Draft, Rejection> {
    let object = Object::parse(bytes)?;
    match object.get("specversion") {
        Some(_) => CloudContext::read_structured(&object),
        None => Draft::from_pairs(object.pairs(true)?),
    }
}

/// The named values of a JSON object, with no reading rule applied.
pub fn pairs(bytes: &[u8]) -> Result<Pairs<'_>, Rejection> {
    Object::parse(bytes)?.pairs(true)
}

/// An object whose values are still text, so that numbers keep every digit and nesting that no
/// field can hold is never descended into.
pub(crate) struct Object<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Object<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Rejection> {
        serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))
            .map_err(|error| Cause::Malformed.because(format!("not a JSON object: {error}")))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.0.iter().rev().find(|(key, _)| key == name).map(|(_, raw)| *raw)
    }

    fn pairs(self, outer: bool) -> Result<Pairs<'a>, Rejection> {
        let pair = |(name, raw): (Cow<'a, str>, &'a RawValue)| match input(raw, outer) {
            Ok(value) => Ok((name, value)),
            Err(error) => Err(Cause::Malformed.because(format!("{name}: {error}"))),
        };
        self.0.into_iter().map(pair).collect()
    }
}

/// `outer` is whether a list or an object may stand here.
pub(crate) fn input(raw: &RawValue, outer: bool) -> Result<Input<'_>, Rejection> {
    let text = raw.get();
    let malformed = |error: serde_json::Error| Cause::Malformed.because(error.to_string());
    Ok(match text.as_bytes().first() {
        Some(b'"') => Input::Text(serde_json::from_str::<Key>(text).map_err(malformed)?.0),
        Some(b'[') if outer => {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(malformed)?;
            Input::List(items.into_iter().map(|raw| input(raw, false)).collect::<Result<_, _>>()?)
        }
        Some(b'{') if outer => Input::Map(Object::parse(text.as_bytes())?.pairs(false)?),
        Some(b'[' | b'{') => Input::Unusable,
        Some(b't') => Input::Flag(true),
        Some(b'f') => Input::Flag(false),
        Some(b'n') | None => Input::Null,
        Some(_) => Input::Number(text.into()),
    })
}

/// A string that is borrowed unless it has escapes.
#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;

        impl<'de> Visitor<'de> for Entries {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object with a type")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut entries = Vec::with_capacity(8);
                while let Some((Key(name), raw)) = map.next_entry()? {
                    entries.push((name, raw));
                }
                Ok(Object(entries))
            }
        }

        deserializer.deserialize_map(Entries)
    }
}
