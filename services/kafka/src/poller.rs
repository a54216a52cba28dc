//! Fetches the cluster's metadata twice a second, and whenever a read needs the log's end. It has
//! a thread of its own, so that a slow broker never holds up the reading of records.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{mem, thread};

use lasthop_events::Following;
use lasthop_transport::kafka::create_topic;
use rdkafka::{Offset, TopicPartitionList};

use crate::compaction::Compaction;
use crate::group_offsets::GroupOffsets;
use crate::metadata::{Metadata, TopicMetadata};
use crate::native::{Admin, Description, Edge};
use crate::throttled::ThrottledWarning;
use crate::{Progress, Sink, Subscription, identity};

const POLL_EVERY: Duration = Duration::from_millis(500);
/// The least time between two polls, however many reads ask for one.
const LEAST_REST: Duration = Duration::from_millis(5);
const PUBLISH_EVERY: Duration = Duration::from_secs(5);
/// A new topic has no leaders for a moment, which deserves no warning.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Poller<'a> {
    pub admin: &'a Admin,
    pub group_offsets: &'a GroupOffsets,
    pub subscription: &'a Subscription,
    pub progress: &'a Progress,
    /// Whether the first topic may be created. One that the store has read is not: a new one
    /// would hide that it was deleted.
    pub may_create: bool,
    pub compaction: Compaction,
    pub warned_of_refusal: bool,
}

impl Poller<'_> {
    pub(crate) fn run(mut self, sink: &impl Sink) {
        let mut warning = ThrottledWarning::default();
        let (mut published, mut well_at) = (Instant::now(), Instant::now());
        self.progress.set_poller(thread::current());
        while !self.progress.stopping() {
            let committed = sink.committed().unwrap_or_default();
            let problem = match self.poll(&committed) {
                Ok(metadata) => {
                    if published.elapsed() >= PUBLISH_EVERY {
                        published = Instant::now();
                        self.publish(&metadata, &committed);
                    }
                    let fault = metadata.fault.clone();
                    self.progress.record(metadata);
                    fault
                }
                Err(cause) => {
                    let problem = format!("waiting for Kafka: {cause}");
                    self.progress.forget(problem.clone());
                    if !self.progress.stopping() {
                        self.admin.find_controller();
                    }
                    Some(problem)
                }
            };
            match problem {
                None => {
                    well_at = Instant::now();
                    warning.clear("Kafka answers, and every topic is in order");
                }
                Some(_) if well_at.elapsed() < GRACE || self.progress.stopping() => {}
                Some(problem) => warning.log(format_args!("{problem}")),
            }
            thread::sleep(LEAST_REST);
            thread::park_timeout(POLL_EVERY);
        }
    }

    /// Describes each topic and its receipts' topic. Creates the first, if it may.
    fn describe_topics(&mut self) -> Result<Vec<(String, Description)>, String> {
        let (admin, subscription, stop) =
            (self.admin, self.subscription, self.progress.stop_flag());
        let mut names = subscription.topics.clone();
        names.extend(subscription.receipts_topics());
        // A request that names a topic twice is refused.
        let mut named = BTreeSet::new();
        names.retain(|name| named.insert(name.clone()));
        let mut described = admin.describe(&names, stop)?;
        if self.may_create && matches!(described[0], Description::Missing) {
            let config = subscription.config.clone().topic(&names[0]);
            create_topic(&config).map_err(|error| error.to_string())?;
            described = admin.describe(&names, stop)?;
        }
        self.may_create &= matches!(described[0], Description::Refused(_));
        Ok(names.into_iter().zip(described).collect())
    }

    /// `committed` are the store's positions from before this poll.
    fn poll(&mut self, committed: &Following) -> Result<Metadata, String> {
        let (began, stop) = (Instant::now(), self.progress.stop_flag());
        let (admin, subscription) = (self.admin, self.subscription);
        let cluster_id = admin.cluster_id(stop)?;
        let described = self.describe_topics()?;
        let mut metadata =
            Metadata { began, cluster_id, topics: [].into(), whole: true, fault: None };
        let mut ours = Vec::new();
        for (name, description) in &described {
            let is_for_receipts = subscription.is_for_receipts(name);
            let was_read = committed.topics.get(name).is_some_and(|it| !it.next_offsets.is_empty());
            match description {
                Description::Found { id, partitions } => {
                    let (id, partitions) = (id.clone(), *partitions);
                    let all = (0..).take(partitions).filter(|at| subscription.owns(name, *at));
                    ours.extend(all.map(|at| (name.as_str(), at)));
                    let (compacted, held) = (self.compaction.of(name, admin, stop)?, [].into());
                    let topic = TopicMetadata { id, partitions, compacted, is_for_receipts, held };
                    metadata.topics.insert(name.clone(), topic);
                }
                Description::Missing if is_for_receipts && !was_read => {}
                Description::Missing => {
                    metadata.whole = false;
                    let fault = format!("Kafka has no topic {name}: create it, or correct --topic");
                    metadata.fault.get_or_insert(fault);
                }
                // Those who use no receipts need no right to their topic.
                Description::Refused(cause) if is_for_receipts && !was_read => {
                    if !mem::replace(&mut self.warned_of_refusal, true) {
                        tracing::warn!("receipts would go unread: {cause}. To use any, allow Read");
                    }
                }
                Description::Refused(cause) => return Err(cause.clone()),
            }
        }
        let starts = admin.offsets(&ours, Edge::Start, stop)?;
        let ranges = starts.into_iter().zip(admin.offsets(&ours, Edge::End, stop)?);
        for ((name, partition), (start, end)) in ours.into_iter().zip(ranges) {
            metadata.topics.entry(name.to_owned()).and_modify(|topic| {
                topic.held.insert(partition, start..end);
            });
        }
        let mut faults = metadata.topics.iter().filter_map(|(name, it)| fault(name, it, committed));
        metadata.fault = metadata.fault.or_else(|| faults.next());
        Ok(metadata)
    }

    fn publish(&self, metadata: &Metadata, committed: &Following) {
        if metadata.lag(committed).is_none() {
            return;
        }
        let mut offsets = TopicPartitionList::new();
        for (name, topic) in &committed.topics {
            for (partition, next) in
                topic.next_offsets.iter().filter(|it| self.subscription.owns(name, *it.0))
            {
                let _ = offsets.add_partition_offset(name, *partition, Offset::Offset(*next));
            }
        }
        self.group_offsets.publish(&offsets);
    }
}

fn fault(name: &str, found: &TopicMetadata, committed: &Following) -> Option<String> {
    if found.compacted {
        return Some(format!(
            "Kafka topic {name} is compacted, which keeps only the last event of each job: set \
             its cleanup.policy to delete"
        ));
    }
    let followed = committed.topics.get(name).filter(|followed| followed.id == found.id)?;
    found.ends_before(followed).then(|| identity::diverged(name))
}
