//! A value as a producer gave it, and the rules that turn it into a field's value.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::event::spells;
use crate::rejection::quoted;
use crate::{Cause, MAX_ID_BYTES, Rejection, Shape, Text, Timestamp, Value};

const MAX_SURFACE_BYTES: usize = 64;
const MAX_PARTS: u16 = 1_000;

/// An unchecked value from any format.
#[derive(Clone, Debug, PartialEq)]
pub enum Input<'a> {
    Null,
    Text(Cow<'a, str>),
    /// Kept as written, so that no digit of a long id is lost.
    Number(Cow<'a, str>),
    Flag(bool),
    Time(Timestamp),
    List(Vec<Input<'a>>),
    Map(Vec<(Cow<'a, str>, Input<'a>)>),
    /// Something that no field can hold, such as bytes or a list in a list.
    Unusable,
}

impl<'a> Input<'a> {
    pub fn is_absent(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Text(text) => text.trim().is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Map(entries) => entries.is_empty(),
            _ => false,
        }
    }

    /// The value of a field of this shape, or `None` if it is absent. An error does not yet
    /// name the field.
    pub(crate) fn read(self, shape: Shape) -> Result<Option<Value>, Rejection> {
        if self.is_absent() {
            return Ok(None);
        }
        Ok(Some(match shape {
            Shape::Surface => Value::Text(self.surface()?),
            Shape::Id => Value::Text(self.id()?),
            Shape::Text => Value::Text(self.words()?.into()),
            Shape::Time => Value::Time(self.time()?),
            Shape::Flag => Value::Flag(self.flag()?),
            Shape::Count => Value::Count(self.count()?),
            Shape::Choice(symbols) => Value::Text(self.choice(symbols)?),
            Shape::Ids => return self.ids(),
            Shape::Labels => return self.labels(),
        }))
    }

    fn expected(&self, what: &str) -> Rejection {
        let given = match self {
            Self::Text(text) => quoted(text),
            Self::Number(number) => quoted(number).replace('"', ""),
            Self::Flag(flag) => flag.to_string(),
            Self::Time(time) => time.to_string(),
            Self::List(_) => "a list".to_owned(),
            Self::Map(_) => "an object".to_owned(),
            Self::Null | Self::Unusable => "this kind of value".to_owned(),
        };
        Cause::InvalidField.because(format!("expected {what}, not {given}"))
    }

    pub(crate) fn words(self) -> Result<Cow<'a, str>, Rejection> {
        match self {
            Self::Text(text) | Self::Number(text) => Ok(text),
            other => Err(other.expected("a string")),
        }
    }

    fn trimmed<T: for<'t> From<&'t str>>(self, limit: usize) -> Result<T, Rejection> {
        // 1.5e18 has already lost digits, and would silently name another job or thread.
        if matches!(&self, Self::Number(number) if number.contains(['.', 'e', 'E'])) {
            return Err(self.expected("a string or an integer"));
        }
        let text = self.words()?;
        let trimmed = text.trim();
        within(trimmed, limit)?;
        Ok(trimmed.into())
    }

    pub(crate) fn id<T: for<'t> From<&'t str>>(self) -> Result<T, Rejection> {
        self.trimmed(MAX_ID_BYTES)
    }

    fn surface(self) -> Result<Text, Rejection> {
        let surface: Text = self.trimmed(MAX_SURFACE_BYTES)?;
        if surface.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
            return Ok(surface);
        }
        let surface = surface.to_lowercase();
        within(&surface, MAX_SURFACE_BYTES)?;
        Ok(surface)
    }

    pub(crate) fn time(self) -> Result<Timestamp, Rejection> {
        match &self {
            Self::Time(time) => Timestamp::checked(time.0)
                .ok_or_else(|| self.expected("a time in the years 1 to 9999")),
            Self::Text(text) | Self::Number(text) => {
                // JSON writers may spell a float with an exponent.
                let plain = (matches!(self, Self::Number(_)) && text.contains(['e', 'E']))
                    .then(|| text.parse::<f64>().unwrap_or(f64::NAN).to_string());
                plain.as_deref().unwrap_or(text).parse().map_err(|problem| {
                    Cause::InvalidField.because(format!("{} is {problem}", quoted(text)))
                })
            }
            _ => Err(self.expected("a time")),
        }
    }

    fn flag(self) -> Result<bool, Rejection> {
        match &self {
            Self::Flag(flag) => Ok(*flag),
            Self::Text(t) | Self::Number(t) if spells(t, "1") || spells(t, "true") => Ok(true),
            Self::Text(t) | Self::Number(t) if spells(t, "0") || spells(t, "false") => Ok(false),
            _ => Err(self.expected("true, false, 1 or 0")),
        }
    }

    fn count(self) -> Result<u16, Rejection> {
        let count = match &self {
            Self::Text(text) | Self::Number(text) => {
                let text = text.trim();
                text.strip_suffix(".0").unwrap_or(text).parse().ok()
            }
            _ => None,
        };
        count
            .filter(|count| (1..=MAX_PARTS).contains(count))
            .ok_or_else(|| self.expected("a whole number from 1 to 1000"))
    }

    fn choice(self, symbols: &'static [&'static str]) -> Result<Text, Rejection> {
        symbols
            .iter()
            .find(|symbol| matches!(&self, Self::Text(text) if spells(text, symbol)))
            .map(|symbol| Text::const_new(symbol))
            .ok_or_else(|| self.expected(&format!("one of {}", symbols.join(", "))))
    }

    fn ids(self) -> Result<Option<Value>, Rejection> {
        let Self::List(items) = self else { return Err(self.expected("a list of ids")) };
        let ids: Box<[Text]> = items
            .into_iter()
            .filter(|id| !id.is_absent())
            .map(Self::id)
            .collect::<Result<_, _>>()?;
        Ok((!ids.is_empty()).then_some(Value::Ids(ids)))
    }

    fn labels(self) -> Result<Option<Value>, Rejection> {
        let Self::Map(entries) = self else { return Err(self.expected("an object of strings")) };
        let mut labels = Vec::<(Text, Text)>::with_capacity(entries.len());
        for (key, value) in entries.into_iter().filter(|(_, value)| !value.is_absent()) {
            let value = match value {
                Self::Flag(flag) => flag.to_string().into(),
                other => other.words()?,
            };
            labels.push((key.into(), value.into()));
        }
        if !labels.is_sorted_by(|a, b| a.0 < b.0) {
            // Of two with one key, the later holds.
            labels.reverse();
            labels.sort_by(|a, b| a.0.cmp(&b.0));
            labels.dedup_by(|a, b| a.0 == b.0);
        }
        Ok((!labels.is_empty()).then(|| Value::Labels(labels.into())))
    }
}

fn within(text: &str, limit: usize) -> Result<(), Rejection> {
    if text.len() > limit {
        let bytes = text.len();
        return Err(Cause::TooLarge.because(format!("{bytes} bytes, over the limit of {limit}")));
    }
    Ok(())
}

impl<'a> From<&'a str> for Input<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a String> for Input<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Input<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<i64> for Input<'_> {
    fn from(number: i64) -> Self {
        Self::Number(number.to_string().into())
    }
}

impl From<bool> for Input<'_> {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<Timestamp> for Input<'_> {
    fn from(time: Timestamp) -> Self {
        Self::Time(time)
    }
}

impl<'a, T: Into<Input<'a>>> From<Option<T>> for Input<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a, T: Into<Input<'a>>> From<Vec<T>> for Input<'a> {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<'a, K: Into<Cow<'a, str>>, V: Into<Input<'a>>> From<BTreeMap<K, V>> for Input<'a> {
    fn from(entries: BTreeMap<K, V>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}
