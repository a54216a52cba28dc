//! The counts that the metrics export.

use std::collections::BTreeMap;
use std::time::Duration;

use lasthop_events::Timestamp;
use lasthop_verdict::{AlertKind, Finding, Reason};
use serde::{Deserialize, Serialize};

/// The upper bounds of the latency histograms' buckets, in seconds.
pub const LATENCY_BOUNDS: [u32; 9] = [1, 5, 15, 60, 300, 900, 3600, 21_600, 86_400];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// Not cumulative. The last is for what is past every bound.
    pub buckets: [u64; LATENCY_BOUNDS.len() + 1],
    pub micros: i128,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SurfaceCounts {
    /// In the order of [`Self::RESULT_STATES`].
    pub results: [u64; 3],
    /// How many of the delivered results have a witness.
    pub confirmed: u64,
    /// In the order of [`Reason::UNDELIVERED`].
    pub orphans: [u64; Reason::UNDELIVERED.len()],
    /// In the same order.
    pub newest_orphan_due_at: [Option<Timestamp>; Reason::UNDELIVERED.len()],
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

impl SurfaceCounts {
    pub const RESULT_STATES: [&str; 3] = ["never_delivered", "delivered_not_seen", "seen"];
    pub const KINDS: [&str; 2] = ["task", "question"];
    pub const UNFINISHED_STATES: [&str; 2] = ["running", "abandoned"];
}

#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    /// The time at which the jobs were judged.
    pub now: Timestamp,
    pub window: Duration,
    pub surfaces: BTreeMap<String, SurfaceCounts>,
    pub unmatched: u64,
    /// By surface, within the window.
    pub unmatched_receipts: BTreeMap<String, u64>,
    /// Jobs whose handoff this shard sees only one end of.
    pub unjudged_handoffs: u64,
    /// For each kind of alert, a number that grows whenever the jobs that have it may have changed.
    pub alert_versions: [u64; AlertKind::ALL.len()],
    /// How long the counting took, less the wait for a commit to end.
    pub cost: Duration,
}
