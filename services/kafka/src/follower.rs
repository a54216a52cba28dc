//! Sets up the two threads that follow a log.

use std::thread;

use lasthop_events::{Batch, Following};
use lasthop_transport::Registry;
use lasthop_transport::kafka::{KafkaConfig, receipts_topic};

use crate::compaction::Compaction;
use crate::native::{Admin, Fetcher};
use crate::probe::Probe;
use crate::publisher::Publisher;
use crate::reader::Reader;
use crate::{Error, Progress, identity};

const MAX_TOPIC_BYTES: usize = 249;

/// What to follow.
#[derive(Clone, Debug)]
pub struct Subscription {
    pub config: KafkaConfig,
    /// The first is created if it is missing.
    pub topics: Vec<String>,
    /// A shard's partitions, sorted; `None` for all.
    pub partitions: Option<Vec<i32>>,
    pub registry: Option<Registry>,
    /// Whether to go on if, at the start, the log is not the one that the store has followed.
    pub accept_new_log: bool,
}

impl Subscription {
    /// The topics that go with `topics`. Each is read whole, from when it exists.
    pub(crate) fn receipts_topics(&self) -> impl Iterator<Item = String> {
        let all = self.topics.iter().map(|name| receipts_topic(name));
        all.filter(|name| name.len() <= MAX_TOPIC_BYTES && self.is_for_receipts(name))
    }

    /// Of a topic that is followed.
    pub(crate) fn is_for_receipts(&self, topic: &str) -> bool {
        !self.topics.iter().any(|name| name == topic)
    }

    pub(crate) fn owns(&self, topic: &str, partition: i32) -> bool {
        self.is_for_receipts(topic)
            || self.partitions.as_ref().is_none_or(|ours| ours.contains(&partition))
    }
}

/// Where batches go.
pub trait Sink: Sync {
    /// Takes a batch, and blocks while there is no room. False if it never will take one again.
    fn submit(&self, batch: Batch) -> bool;

    /// The positions of the last batch that is durable.
    fn committed(&self) -> Option<Following>;
}

pub struct Follower {
    subscription: Subscription,
    following: Following,
    fetcher: Fetcher,
    admin: Admin,
    publisher: Publisher,
    progress: Progress,
}

impl Follower {
    /// Checks the subscription against what the store has followed. The brokers need not be up.
    pub fn new(subscription: Subscription, stored: Option<Following>) -> Result<Self, Error> {
        Ok(Self {
            following: identity::resume(&subscription, stored)?,
            fetcher: Fetcher::new(&subscription.config)?,
            admin: Admin::new(&subscription.config)?,
            publisher: Publisher::new(&subscription.config)?,
            progress: Progress::default(),
            subscription,
        })
    }

    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// Feeds the sink until [`Progress::stop`], the sink's end, or a fault that needs an operator.
    pub fn run(self, sink: &impl Sink) -> Result<(), Error> {
        let Self { subscription, following, fetcher, admin, publisher, progress } = self;
        let first = subscription.topics.first().map(|name| &following.topics[name]);
        let may_create =
            subscription.accept_new_log || first.is_some_and(|it| it.next_offsets.is_empty());
        let probe = Probe {
            admin: &admin,
            publisher: &publisher,
            subscription: &subscription,
            progress: &progress,
            may_create,
            compaction: Compaction::default(),
            told_of_refusal: false,
        };
        thread::scope(|scope| {
            let probing = scope.spawn(|| probe.run(sink));
            let _finish = Finish(&progress, probing.thread());
            Reader::new(&subscription, following, &progress, sink).run(fetcher)
        })
    }
}

/// Ends the probe, and any claim to be caught up, even if the reader panics.
struct Finish<'a>(&'a Progress, &'a thread::Thread);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.set_stalled(true);
        self.0.stop();
        self.1.unpark();
    }
}
