//! Sets up the consumer's two threads: the reader and the metadata poller.

use std::thread;

use lasthop_events::{Batch, Clock, Following, Partitions};
use lasthop_transport::Registry;
use lasthop_transport::kafka::{KafkaConfig, messages_topic, receipts_topic};

use crate::compaction::Compaction;
use crate::group_offsets::GroupOffsets;
use crate::native::{Admin, Fetcher};
use crate::poller::Poller;
use crate::reader::Reader;
use crate::{Error, Progress, identity};

const MAX_TOPIC_BYTES: usize = 249;

/// What to follow.
#[derive(Clone, Debug)]
pub struct Subscription {
    pub config: KafkaConfig,
    /// The first topic is created if it is missing.
    pub topics: Vec<String>,
    /// A shard's partitions; `None` for all.
    pub partitions: Option<Partitions>,
    pub registry: Option<Registry>,
    /// Whether to go on if, at the start, the log is not the one that the store has followed.
    pub accept_new_log: bool,
}

/// What a followed topic holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// The user named it.
    Events,
    /// It goes with one of those, and is read from when it exists.
    Receipts,
    /// What shards send each other.
    Messages,
}

impl Subscription {
    /// The topics that are followed besides those that the user named.
    pub(crate) fn companions(&self) -> impl Iterator<Item = String> {
        let receipts = self.topics.iter().map(|name| receipts_topic(name));
        let receipts = receipts.filter(|name| name.len() <= MAX_TOPIC_BYTES);
        receipts.filter(|name| !self.topics.contains(name)).chain(self.messages_topic())
    }

    pub(crate) fn messages_topic(&self) -> Option<String> {
        self.partitions.as_ref().map(|_| messages_topic(&self.topics[0]))
    }

    pub(crate) fn role_of(&self, topic: &str) -> Role {
        if self.topics.iter().any(|name| name == topic) {
            Role::Events
        } else if self.messages_topic().is_some_and(|name| name == topic) {
            Role::Messages
        } else {
            Role::Receipts
        }
    }
}

/// Where batches go.
pub trait Sink: Sync {
    /// Takes a batch, and blocks while there is no room. False if it never will take one again.
    fn submit(&self, batch: Batch) -> bool;

    /// Writes each value to its partition of the topic of messages, and returns once Kafka has them.
    fn forward(&self, records: &[(i32, Vec<u8>)]) -> Result<(), String>;

    /// The positions of the last batch that is durable.
    fn committed(&self) -> Option<Following>;
}

pub struct Consumer {
    subscription: Subscription,
    following: Following,
    fetcher: Fetcher,
    admin: Admin,
    group_offsets: GroupOffsets,
    progress: Progress,
    clock: Clock,
}

impl Consumer {
    /// Checks the subscription against what the store has followed. The brokers need not be up.
    pub fn new(
        subscription: Subscription,
        stored: Option<Following>,
        clock: Clock,
    ) -> Result<Self, Error> {
        Ok(Self {
            following: identity::resume(&subscription, stored)?,
            fetcher: Fetcher::new(&subscription.config)?,
            admin: Admin::new(&subscription.config)?,
            group_offsets: GroupOffsets::new(&subscription.config)?,
            progress: Progress::default(),
            subscription,
            clock,
        })
    }

    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// Feeds the sink until [`Progress::stop`], the sink's end, or a fault that needs an operator.
    pub fn run(self, sink: &impl Sink) -> Result<(), Error> {
        let Self { subscription, following, fetcher, admin, group_offsets, progress, clock } = self;
        let first = subscription.topics.first().map(|name| &following.topics[name]);
        let may_create =
            subscription.accept_new_log || first.is_some_and(|it| it.next_offsets.is_empty());
        let poller = Poller {
            admin: &admin,
            group_offsets: &group_offsets,
            subscription: &subscription,
            progress: &progress,
            may_create,
            compaction: Compaction::default(),
            warned_of_refusal: false,
            messages_expire_sooner: None,
        };
        thread::scope(|scope| {
            let polling = scope.spawn(|| poller.run(sink));
            let _finish = Finish(&progress, polling.thread());
            Reader::new(&subscription, following, &progress, sink, clock).run(fetcher)
        })
    }
}

/// Ends the poller, and keeps the store from passing for caught up, even if the reader panics.
struct Finish<'a>(&'a Progress, &'a thread::Thread);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.set_stalled(true);
        self.0.stop();
        self.1.unpark();
    }
}
