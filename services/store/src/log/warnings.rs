//! Keeps count of accepted events that look mistaken, so that no reader misses them.

use std::collections::BTreeSet;
use std::time::Duration;

use lasthop_events::{Anomalies, Timestamp, Warning, WarningKind};
use serde::{Deserialize, Serialize};

/// The events that look mistaken in one way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WarningCount {
    pub kind: String,
    pub field: String,
    pub message: String,
    pub events: u64,
    /// When the latest was received.
    pub last_at: Timestamp,
    /// The latest one's job.
    pub job_id: String,
}

/// A warning stands for a window after its latest event, which is as long as that is counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Warnings {
    counts: Vec<WarningCount>,
    window: Duration,
    pub(crate) expected_fields: BTreeSet<String>,
}

impl Warnings {
    pub fn standing(&self, now: Timestamp) -> impl Iterator<Item = &WarningCount> {
        self.counts.iter().filter(move |count| count.last_at + self.window >= now)
    }

    pub(crate) fn configure(&mut self, window: Duration, expected_fields: &BTreeSet<String>) {
        (self.window, self.expected_fields) = (window, expected_fields.clone());
        let unknown = WarningKind::UnknownField.name();
        self.counts.retain(|it| it.kind != unknown || !self.expected_fields.contains(&it.field));
    }

    pub(crate) fn clear(&mut self) {
        self.counts.clear();
    }

    /// The warnings stand, but name no such job.
    pub(crate) fn forget(&mut self, is_such: impl Fn(&str) -> bool) {
        let named = self.counts.iter_mut().filter(|count| is_such(&count.job_id));
        named.for_each(|count| "(erased)".clone_into(&mut count.job_id));
    }

    pub(crate) fn count(&mut self, warning: &Warning, job_id: &str, received_at: Timestamp) {
        let (kind, unknown) = (warning.kind.name(), warning.kind == WarningKind::UnknownField);
        if unknown && self.expected_fields.contains(warning.field.as_str()) {
            return;
        }
        self.counts.retain(|count| count.last_at + self.window >= received_at);
        let find =
            |field: &str| self.counts.iter().position(|c| c.field == field && c.kind == kind);
        // Each name becomes a metric label.
        let crowded = unknown && self.counts.len() >= Anomalies::MAX_FIELD_NAMES;
        let known = find(&warning.field).or_else(|| find("other").filter(|_| crowded));
        let place = known.unwrap_or_else(|| {
            let (field, message) = match crowded {
                true => ("other", "yet other fields were ignored: check their spelling".to_owned()),
                false => (warning.field.as_str(), warning.to_string()),
            };
            let (kind, field, last_at) = (kind.to_owned(), field.to_owned(), received_at);
            let job_id = String::new();
            self.counts.push(WarningCount { kind, field, message, events: 0, last_at, job_id });
            self.counts.len() - 1
        });
        let count = &mut self.counts[place];
        count.events += 1;
        count.last_at = count.last_at.max(received_at);
        job_id.clone_into(&mut count.job_id);
    }
}
