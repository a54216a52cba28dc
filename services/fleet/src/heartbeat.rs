//! What a node says of itself, as JSON in the compacted topic.

use lasthop_events::{Partitions, Timestamp};
use lasthop_verdict::Completeness;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use crate::rounds::Levels;

const KEY_PREFIX: &str = "node/";

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NodeState {
    /// It has read its own partitions. Whether it has the other shards' messages is another matter.
    CaughtUp,
    #[default]
    Behind,
    /// It has stopped, or has not been heard from lately.
    Gone,
}

/// Nodes of two releases run together during an upgrade, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    pub(crate) url: String,
    pub(crate) partitions: Partitions,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) state: NodeState,
    /// Names the topics that it reads, and says how many partitions they have. Empty until it knows.
    pub(crate) log: String,
    /// A hash of the settings that its verdicts go by.
    pub(crate) settings: u64,
    /// A hash of the receivers that it has. `None` until its notifier has started.
    pub(crate) receivers: Option<u64>,
    pub(crate) levels: Levels,
    /// Whether a request is waiting there for the levels to rise, so that every node should hurry.
    pub(crate) is_waiting: bool,
    pub(crate) has_receipts: bool,
    pub(crate) completeness: Completeness,
}

impl Heartbeat {
    /// A node that restarts at the same address takes its own place.
    pub(crate) fn key(&self) -> String {
        format!("{KEY_PREFIX}{}/{}", self.partitions, self.url)
    }

    /// `None` if the record is something else.
    pub(crate) fn read(key: &str, value: Option<&[u8]>) -> Option<Self> {
        serde_json::from_slice(value.filter(|_| key.starts_with(KEY_PREFIX))?).ok()
    }

    pub(crate) fn to_entry(&self) -> (String, Option<String>) {
        (
            self.key(),
            Some(serde_json::to_string(self).expect("strings and numbers are always JSON")),
        )
    }
}
