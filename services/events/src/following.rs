//! How far a store has read Kafka. This is committed together with what was read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Partitions, Shard};

/// Added to the name of a topic of events, these name its receipts, and the messages between its shards.
pub const RECEIPTS_SUFFIX: &str = ".receipts";
pub const MESSAGES_SUFFIX: &str = ".messages";

/// The Kafka log that a store follows, and how far it has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Following {
    pub cluster_id: String,
    /// The partitions of a shard; `None` for all.
    pub partitions: Option<Partitions>,
    pub topics: BTreeMap<String, FollowedTopic>,
    /// Set while a store that lost its positions has yet to find them. It had read from the log's
    /// start, so whatever retention has taken is a gap.
    #[serde(default)]
    pub rereading: bool,
}

impl Following {
    /// Tells a topic from any other, and so from a copy of it whose offsets differ.
    pub fn identity_of(&self, topic: &str) -> String {
        let id = self.topics.get(topic).and_then(|it| it.id.as_deref()).unwrap_or_default();
        format!("{}/{topic}/{id}", self.cluster_id)
    }

    /// `None` unless the store is a shard, and has learnt how many partitions there are.
    pub fn shard(&self) -> Option<Shard> {
        let partitions = self.partitions.clone()?;
        let named = self.topics.iter().filter(|(name, _)| !self.is_companion(name));
        let count = named.map(|(_, topic)| topic.next_offsets.len() as u32).max()?;
        (count > 0).then_some(Shard { partitions, count })
    }

    /// Whether a topic is followed only because it goes with another.
    pub fn is_companion(&self, topic: &str) -> bool {
        let of = [RECEIPTS_SUFFIX, MESSAGES_SUFFIX].map(|suffix| topic.strip_suffix(suffix));
        of.into_iter().flatten().any(|other| self.topics.contains_key(other))
    }

    /// Whether these positions are further on in the same log as `before`, and not in a new one.
    pub fn continues(&self, before: &Self) -> bool {
        let goes_on = |(name, old): (&String, &FollowedTopic)| {
            let Some(new) = self.topics.get(name) else { return false };
            let regrouped = self.partitions.is_some()
                && !self.is_companion(name)
                && (1..new.next_offsets.len()).contains(&old.next_offsets.len());
            (old.id.is_none() || new.id.is_none() || old.id == new.id)
                && old.next_offsets.iter().all(|(at, next)| new.next_offsets.get(at) >= Some(next))
                && !regrouped
        };
        before.topics.is_empty()
            || (before.cluster_id.is_empty() || before.cluster_id == self.cluster_id)
                && before.partitions == self.partitions
                && before.topics.iter().all(goes_on)
                && self
                    .topics
                    .keys()
                    .all(|it| before.topics.contains_key(it) || self.is_companion(it))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FollowedTopic {
    /// Changes when a topic is deleted and made again under its name.
    pub id: Option<String>,
    /// The next offset to read, by partition.
    pub next_offsets: BTreeMap<i32, i64>,
    #[serde(default)]
    pub last_records: BTreeMap<i32, LastRecord>,
    /// The offset of the last claim that was read, by partition, whether or not it counted.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub last_claims: BTreeMap<i32, i64>,
    /// The offset of the last record that was forwarded, by its partition and then by its owner's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub last_forwarded: BTreeMap<i32, BTreeMap<i32, i64>>,
    /// In the topic of messages: the forwarded records that have been taken, by the way that they came.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub taken: BTreeMap<String, Taken>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taken {
    /// Of the offsets at which they were first read, with both ends included.
    pub ranges: Vec<[i64; 2]>,
    /// The latest of their times in Kafka.
    pub latest_ms: i64,
}

/// The last record that was read from a partition. While the log still has it there, the offsets
/// before it name what they did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastRecord {
    pub offset: i64,
    pub checksum: u64,
}
