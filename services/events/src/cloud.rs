//! CloudEvents: the event is the `data`, and three attributes stand in for fields that it lacks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::json::{self, Object, Pairs};
use crate::rejection::check_size;
use crate::{Cause, Draft, Input, Reading, Receipt, Rejection};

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
}

impl CloudContext {
    /// The context of a binary-mode message, given a look-up of its attribute headers by bare
    /// name. `None` if it is no CloudEvent.
    pub fn from_headers(header: impl Fn(&str) -> Option<String>) -> Option<Self> {
        header("specversion")?;
        Some(Self { event_type: header("type"), subject: header("subject"), time: header("time") })
    }

    /// Reads a binary-mode message whose data is JSON, or empty.
    pub fn read(&self, data: &[u8], receipt: Receipt) -> Result<Reading, Rejection> {
        check_size(data.len())?;
        self.draft(data)?.finish(receipt)
    }

    pub(crate) fn read_structured(object: &Object<'_>) -> Result<Draft, Rejection> {
        let attribute = |name: &str| {
            let value = json::input(object.get(name)?, false).ok()?;
            value.words().ok().map(String::from)
        };
        let context = Self::from_headers(attribute).unwrap_or_default();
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

    fn draft(&self, data: &[u8]) -> Result<Draft, Rejection> {
        let mut pairs = self.defaults();
        if !data.trim_ascii().is_empty() {
            let data = json::pairs(data).map_err(|e| e.cause.because(format!("data: {e}")))?;
            pairs.extend(data);
        }
        Draft::from_pairs(pairs)
    }

    pub(crate) fn defaults(&self) -> Pairs<'_> {
        let event_type = self.event_type.as_deref().and_then(|name| name.rsplit('.').next());
        vec![
            ("type".into(), Input::from(event_type)),
            ("job_id".into(), self.subject.as_deref().into()),
            ("occurred_at".into(), self.time.as_deref().into()),
        ]
    }
}
