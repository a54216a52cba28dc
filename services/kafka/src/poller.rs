//! Fetches the cluster's metadata twice a second, and whenever a read needs the log's end. It has
//! a thread of its own, so that a slow broker never holds up the reading of records.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{mem, thread};

use lasthop_events::{Following, Shard};
use lasthop_transport::kafka::{TopicKind, create_topic};
use rdkafka::{Offset, TopicPartitionList};

use crate::compaction::Compaction;
use crate::consumer::Role;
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
    /// Whether the topic of messages has a shorter retention than the events; `None` until it is asked.
    pub messages_expire_sooner: Option<bool>,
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

    /// Describes each topic and its companions. Creates the first, if it may, and a shard's topic of
    /// messages, unless the store has read that.
    fn describe_topics(
        &mut self,
        committed: &Following,
    ) -> Result<Vec<(String, Description)>, String> {
        let (admin, subscription, stop) =
            (self.admin, self.subscription, self.progress.stop_flag());
        let mut names = subscription.topics.clone();
        names.extend(subscription.companions());
        // A request that names a topic twice is refused.
        let mut named = BTreeSet::new();
        names.retain(|name| named.insert(name.clone()));
        let mut described = admin.describe(&names, stop)?;
        if self.may_create && matches!(described[0], Description::Missing) {
            let config = subscription.config.clone().topic(&names[0]);
            create_topic(&config, &TopicKind::Log).map_err(|error| error.to_string())?;
            described = admin.describe(&names, stop)?;
        }
        self.may_create &= matches!(described[0], Description::Refused(_));
        if let Some(name) = subscription.messages_topic()
            && (subscription.accept_new_log || !committed.topics.contains_key(&name))
            && let [Description::Found { partitions, .. }, .., Description::Missing] = described[..]
        {
            let partitions = partitions.try_into().unwrap_or(i32::MAX);
            let kind = TopicKind::Messages { partitions, retention_ms: self.longest_retention() };
            let config = subscription.config.clone().topic(name);
            create_topic(&config, &kind).map_err(|error| error.to_string())?;
            described = admin.describe(&names, stop)?;
        }
        Ok(names.into_iter().zip(described).collect())
    }

    /// In milliseconds; `None` if it cannot be read.
    fn retention_of(&self, topic: &str) -> Option<i64> {
        let setting = self.admin.setting(topic, "retention.ms", self.progress.stop_flag());
        setting.ok()??.parse().ok()
    }

    /// Of the topics of events. Kafka's -1 is for ever.
    fn longest_retention(&self) -> Option<i64> {
        let all = self.subscription.topics.iter().filter_map(|name| self.retention_of(name));
        all.max_by_key(|it| it.cast_unsigned())
    }

    /// If they do, a new store would read events without the messages that go with them.
    fn messages_expire_sooner(&mut self, topic: &str) -> bool {
        let ask = || {
            let both = self.retention_of(topic).zip(self.longest_retention());
            both.is_some_and(|(own, events)| own.cast_unsigned() < events.cast_unsigned())
        };
        let sooner = self.messages_expire_sooner.unwrap_or_else(ask);
        if self.messages_expire_sooner.replace(sooner).is_none() && sooner {
            tracing::warn!("raise the retention.ms of Kafka topic {topic} to that of the events");
        }
        sooner
    }

    /// `committed` are the store's positions from before this poll.
    fn poll(&mut self, committed: &Following) -> Result<Metadata, String> {
        let (began, stop) = (Instant::now(), self.progress.stop_flag());
        let (admin, subscription) = (self.admin, self.subscription);
        let cluster_id = admin.cluster_id(stop)?;
        let described = self.describe_topics(committed)?;
        let mut metadata = Metadata {
            began,
            cluster_id,
            topics: [].into(),
            whole: true,
            fault: None,
            log_size: 0,
        };
        let count = match described[0].1 {
            Description::Found { partitions, .. } => partitions.try_into().ok(),
            _ => None,
        };
        let shard = subscription.partitions.clone().zip(count);
        let shard = shard.map(|(partitions, count)| Shard { partitions, count });
        let owns =
            |at: &i32| shard.as_ref().map_or(subscription.partitions.is_none(), |it| it.owns(*at));
        let (mut ours, mut sources) = (Vec::new(), Vec::new());
        for (name, description) in &described {
            let role = subscription.role_of(name);
            let is_for_receipts = role == Role::Receipts;
            let was_read = committed.topics.get(name).is_some_and(|it| !it.next_offsets.is_empty());
            match description {
                Description::Found { id, partitions } => {
                    let (id, partitions) = (id.clone(), *partitions);
                    let all = || (0..).take(partitions).map(|at| (name.as_str(), at));
                    ours.extend(all().filter(|(_, at)| owns(at)));
                    sources.extend(all().filter(|_| shard.is_some() && role != Role::Messages));
                    let (compacted, held) = (self.compaction.of(name, admin, stop)?, [].into());
                    let is_needed_whole =
                        role == Role::Messages && self.messages_expire_sooner(name);
                    let topic =
                        TopicMetadata { id, partitions, compacted, role, is_needed_whole, held };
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
        let ends = admin.offsets(&sources, Edge::End, stop)?;
        metadata.log_size = ends.into_iter().map(i64::unsigned_abs).sum();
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
            let is_ours =
                |at: &i32| metadata.topics.get(name).is_some_and(|it| it.held.contains_key(at));
            for (partition, next) in topic.next_offsets.iter().filter(|(at, _)| is_ours(at)) {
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
