//! The counts that the metrics export.

use std::collections::BTreeMap;
use std::time::Duration;

use lasthop_events::{Text, Timestamp};
use lasthop_verdict::{AlertKind, Finding, Reason};
use serde::{Deserialize, Serialize};

use crate::aggregates::losses::Suspects;

/// The upper bounds of the latency histograms' buckets, in seconds.
pub const LATENCY_BOUNDS: [u32; 9] = [1, 5, 15, 60, 300, 900, 3600, 21_600, 86_400];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// Not cumulative. The last is for what is past every bound.
    pub buckets: [u64; LATENCY_BOUNDS.len() + 1],
    pub micros: i128,
}

/// The jobs that are counted together: those with one surface and the same values of the labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    pub surface: String,
    /// None has an empty value, which Prometheus takes for no label at all.
    pub labels: BTreeMap<String, String>,
}

impl Group {
    pub fn new<'a>(surface: &str, labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let stated = labels.into_iter().filter(|(_, value)| !value.is_empty());
        let labels = stated.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Self { surface: surface.to_owned(), labels }
    }
}

/// These only rise. They are stored as JSON, and a count that is missing is 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupCounters {
    /// By reason.
    pub orphaned: BTreeMap<Text, u64>,
    /// By kind.
    pub abandoned: BTreeMap<Text, u64>,
    /// Those that were missed, and those that were met.
    pub deadlines: [u64; 2],
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupCounts {
    /// In the order of [`Self::RESULT_STATES`].
    pub results: [u64; 3],
    /// How many of the delivered results have a witness.
    pub confirmed: u64,
    /// In the order of [`Reason::UNDELIVERED`].
    pub orphans: [u64; Reason::UNDELIVERED.len()],
    pub newest_orphan_due_at: Option<Timestamp>,
    /// Never later than now.
    pub newest_delivery_at: Option<Timestamp>,
    pub oldest_orphan_finished_at: Option<Timestamp>,
    /// By [`Self::KINDS`], then [`Self::UNFINISHED_STATES`].
    pub unfinished: [[u64; 2]; 2],
    pub unseen_overdue: u64,
    /// In the order of [`Finding::ALL`].
    pub findings: [u64; Finding::ALL.len()],
    pub to_deliver: Histogram,
    pub to_see: Histogram,
}

impl GroupCounts {
    pub const RESULT_STATES: [&str; 3] = ["never_delivered", "delivered_not_seen", "seen"];
    pub const KINDS: [&str; 2] = ["task", "question"];
    pub const UNFINISHED_STATES: [&str; 2] = ["running", "abandoned"];
}

#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    /// The time at which the jobs were judged.
    pub now: Timestamp,
    pub window: Duration,
    /// The names in `[metrics] labels`.
    pub labels: Vec<String>,
    pub groups: BTreeMap<Group, GroupCounts>,
    pub counters: BTreeMap<Group, GroupCounters>,
    /// Empty unless the count was allowed to move the counters.
    pub suspects: Suspects,
    pub unmatched: u64,
    /// By surface, within the window.
    pub unmatched_receipts: BTreeMap<String, u64>,
    /// For each kind of alert, a number that grows whenever the jobs that have it may have changed.
    pub alert_versions: [u64; AlertKind::ALL.len()],
    /// How long the counting took, less the wait for a commit to end.
    pub cost: Duration,
}
