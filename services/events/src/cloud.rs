//! CloudEvents: the event is the `data`, and three attributes stand in for fields that it lacks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};

use crate::json::{self, Object, Pairs};
use crate::rejection::check_size;
use crate::{Arrival, Cause, Draft, Input, Reading, Rejection};

const ATTRIBUTES: [&str; 3] = ["type", "subject", "time"];

/// The attributes of a CloudEvent that Lasthop uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CloudContext {
    /// What follows its last dot is the event's `type`, as in `com.example.job_finished`.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// The `job_id`.
    pub subject: Option<String>,
    /// `occurred_at`.
    pub time: Option<String>,
    /// An attribute whose header is not UTF-8. It is kept so that a replay refuses the event too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub garbled: Option<String>,
}

impl CloudContext {
    /// The context of an HTTP request in binary mode, given a look-up of its headers.
    pub fn from_http<'a>(header: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Self> {
        let decoded = |value| percent_decode(&unquoted(value)).collect();
        Self::binary(header("content-type"), |name| header(&format!("ce-{name}")).map(decoded))
    }

    /// The same for a Kafka record, whose binding leaves values as they are.
    pub fn from_kafka<'a>(header: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Self> {
        Self::binary(header("content-type"), |name| Some(header(&format!("ce_{name}"))?.to_vec()))
    }

    /// `None` unless the message is in binary mode. The content type decides that, since a
    /// structured message may repeat its attributes as headers.
    fn binary(
        content_type: Option<&[u8]>,
        attribute: impl Fn(&str) -> Option<Vec<u8>>,
    ) -> Option<Self> {
        attribute("specversion")?;
        let content_type = content_type.unwrap_or_default().trim_ascii().to_ascii_lowercase();
        if content_type.starts_with(b"application/cloudevents") {
            return None;
        }
        let mut garbled = None;
        let [event_type, subject, time] = ATTRIBUTES.map(|name| {
            String::from_utf8(attribute(name)?).map_err(|_| garbled = Some(name.to_owned())).ok()
        });
        Some(Self { event_type, subject, time, garbled })
    }

    /// Reads a binary-mode message whose data is JSON, or empty.
    pub fn read(&self, data: &[u8], arrival: Arrival) -> Result<Reading, Rejection> {
        check_size(data.len())?;
        self.draft(data)?.finish(arrival)
    }

    pub(crate) fn read_structured(object: &Object<'_>) -> Result<Draft, Rejection> {
        let attribute = |name: &str| {
            let value = json::input(object.get(name)?, false).ok()?;
            value.words().ok().map(String::from)
        };
        let [event_type, subject, time] = ATTRIBUTES.map(attribute);
        let context = Self { event_type, subject, time, garbled: None };
        match (attribute("data_base64"), object.get("data").map(|raw| raw.get())) {
            (Some(encoded), _) => {
                let data = STANDARD.decode(encoded);
                context.draft(
                    &data.map_err(|e| Cause::Malformed.because(format!("data_base64: {e}")))?,
                )
            }
            // Some SDKs write JSON data as a string.
            (None, Some(data)) if data.starts_with('"') => {
                context.draft(attribute("data").unwrap_or_default().as_bytes())
            }
            (None, None | Some("null")) => context.draft(b""),
            (None, Some(data)) => context.draft(data.as_bytes()),
        }
    }

    pub(crate) fn draft(&self, data: &[u8]) -> Result<Draft, Rejection> {
        let mut pairs = self.defaults()?;
        if !data.trim_ascii().is_empty() {
            let data = json::pairs(data).map_err(|e| e.cause.because(format!("data: {e}")))?;
            pairs.extend(data);
        }
        Draft::from_pairs(pairs)
    }

    pub(crate) fn defaults(&self) -> Result<Pairs<'_>, Rejection> {
        if let Some(name) = &self.garbled {
            return Err(Cause::Malformed.because(format!("{name}: its header is not UTF-8")));
        }
        let event_type = self.event_type.as_deref().and_then(|name| name.rsplit('.').next());
        Ok(vec![
            ("type".into(), Input::from(event_type)),
            ("job_id".into(), self.subject.as_deref().into()),
            ("occurred_at".into(), self.time.as_deref().into()),
        ])
    }
}

/// The content of a value that is one of HTTP's quoted strings; any other value as it is.
fn unquoted(value: &[u8]) -> Vec<u8> {
    let [b'"', content @ .., b'"'] = value else { return value.to_vec() };
    let mut bytes = content.iter().copied();
    std::iter::from_fn(|| match bytes.next()? {
        b'\\' => bytes.next(),
        byte => Some(byte),
    })
    .collect()
}
