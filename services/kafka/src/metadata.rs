//! The cluster's metadata at one moment: its id, its topics, and the offsets that they hold.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use lasthop_events::{FollowedTopic, Following};

use crate::consumer::Role;

#[derive(Clone, Debug)]
pub(crate) struct Metadata {
    /// When the first question was asked: every answer is at least this new.
    pub began: Instant,
    pub cluster_id: String,
    /// The followed topics that exist.
    pub topics: BTreeMap<String, TopicMetadata>,
    /// Whether every followed topic exists. A topic of receipts that was never read need not.
    pub whole: bool,
    /// Why reading this log to its end would not be enough, if it would not.
    pub fault: Option<String>,
    /// For a shard, the sum of the ends of all partitions of events and receipts, whoever owns them.
    /// It was taken before the offsets in `topics`.
    pub log_size: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct TopicMetadata {
    pub id: Option<String>,
    pub partitions: usize,
    pub compacted: bool,
    pub role: Role,
    /// Whether a store that meets it for the first time lacks whatever retention has taken of it.
    pub is_needed_whole: bool,
    /// The offsets that each of our partitions holds, those of open transactions included.
    pub held: BTreeMap<i32, Range<i64>>,
}

impl TopicMetadata {
    /// Whether a partition ends before an offset that had been read when this was fetched.
    pub(crate) fn ends_before(&self, followed: &FollowedTopic) -> bool {
        let mut positions = followed.next_offsets.iter();
        positions.any(|(at, next)| self.held.get(at).is_some_and(|held| *next > held.end))
    }
}

impl Metadata {
    /// How many offsets lie between these positions and the end of the log. `None` if they are
    /// positions in another log, or part of the log is missing.
    pub(crate) fn lag(&self, positions: &Following) -> Option<u64> {
        if !self.whole || self.cluster_id != positions.cluster_id {
            return None;
        }
        let mut lag = 0;
        for (name, topic) in &self.topics {
            let followed = match positions.topics.get(name) {
                // The first receipt has just made it.
                None if topic.role == Role::Receipts => None,
                followed => Some(followed.filter(|it| it.id == topic.id)?),
            };
            for (partition, held) in &topic.held {
                let next =
                    followed.and_then(|it| it.next_offsets.get(partition)).copied().unwrap_or(0);
                lag += u64::try_from(held.end - next).unwrap_or(0);
            }
        }
        Some(lag)
    }
}

#[cfg(test)]
impl Metadata {
    /// A cluster `c` with one topic `t`, whose partitions hold these offsets.
    pub(crate) fn of(id: &str, held: &[(i64, i64)]) -> Self {
        let partitions = held.len();
        let held = (0..).zip(held.iter().map(|(start, end)| *start..*end)).collect();
        let (id, compacted, role) = (Some(id.to_owned()), false, Role::Events);
        let topic = TopicMetadata { id, partitions, compacted, role, is_needed_whole: false, held };
        let topics = [("t".to_owned(), topic)].into();
        Self {
            began: Instant::now(),
            cluster_id: "c".to_owned(),
            topics,
            whole: true,
            fault: None,
            log_size: 0,
        }
    }

    /// The positions of a store that has read it all.
    pub(crate) fn read_to_the_end(&self) -> Following {
        let followed = |topic: &TopicMetadata| FollowedTopic {
            id: topic.id.clone(),
            next_offsets: topic.held.iter().map(|(at, held)| (*at, held.end)).collect(),
            ..FollowedTopic::default()
        };
        let topics = self.topics.iter().map(|(name, topic)| (name.clone(), followed(topic)));
        Following {
            cluster_id: "c".to_owned(),
            partitions: None,
            topics: topics.collect(),
            rereading: false,
        }
    }
}
