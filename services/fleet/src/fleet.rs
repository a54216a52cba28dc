//! A node's view of its fleet, for the routes, the health and the notifier.

use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use lasthop_events::{Partitions, Shard};
use lasthop_kafka::{CompactedTopic, Entry, Progress};
use lasthop_producer::v2::KafkaProducer;
use lasthop_producer::{KafkaConfig, RecordProducer};
use lasthop_store::Admin;
use lasthop_transport::kafka::{TopicKind, messages_topic, shards_topic};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::xxh3_64;

use crate::changelog::{Change, Changelog};
use crate::heartbeat::{Heartbeat, NodeState};
use crate::layout::{Layout, Node};
use crate::members::Members;
use crate::worker::Worker;

/// The other nodes hurry for this long after a request has asked them to.
const HURRY: Duration = Duration::from_secs(10);

/// What a node needs to take its place.
pub struct Joining {
    /// With the topic that the fleet is named after.
    pub config: KafkaConfig,
    pub producer: KafkaProducer,
    pub progress: Progress,
    pub partitions: Partitions,
    /// Where the other nodes reach this one.
    pub url: String,
}

/// The partitions whose alerts this node sends.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Duty {
    pub partitions: Partitions,
    /// Rises whenever they change. Another node may have sent notifications meanwhile.
    pub term: u64,
}

#[derive(Clone)]
pub struct Fleet(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) progress: Progress,
    pub(crate) heartbeats: RecordProducer,
    pub(crate) changelog: Mutex<Changelog>,
    pub(crate) state: Mutex<State>,
    worker: OnceLock<Thread>,
}

#[derive(Default)]
pub(crate) struct State {
    /// This node's latest, which Kafka may not have yet.
    pub(crate) own: Heartbeat,
    pub(crate) shard: Option<Shard>,
    pub(crate) members: Members,
    pub(crate) duty: Duty,
    /// The greatest size of the log that a request has waited for, and when one last did.
    wanted: Option<(u64, Instant)>,
}

impl State {
    pub(crate) fn is_waiting(&self) -> bool {
        let is_open = |(size, at): (u64, Instant)| {
            Some(size) > self.own.levels.settled() && at.elapsed() < HURRY
        };
        self.wanted.is_some_and(is_open)
    }

    pub(crate) fn layout(&self, now: Instant) -> Layout {
        let node = |(it, state): (&Heartbeat, _)| Node {
            partitions: it.partitions.clone(),
            url: it.url.clone(),
            state,
            started_at: it.started_at,
            is_this_node: (&it.url, it.started_at) == (&self.own.url, self.own.started_at),
            has_other_settings: state != NodeState::Gone && it.settings != self.own.settings,
            has_same_receivers: it.receivers.is_some() && it.receivers == self.own.receivers,
        };
        let nodes = self.members.states(&self.own.log, now).map(node).collect();
        Layout::new(self.shard.as_ref().map(|it| it.count), nodes)
    }
}

impl Fleet {
    /// Takes part until `stop` is cancelled, which it does itself if a thread of its own ends.
    pub fn join(
        Joining { config, producer, progress, partitions, url }: Joining,
        store: Admin,
        stop: &CancellationToken,
    ) -> Result<(Self, [JoinHandle<()>; 2]), lasthop_kafka::Error> {
        let (started_at, topic) = (store.reader.now(), shards_topic(config.topic_name()));
        let messages = producer.records_to(&messages_topic(config.topic_name()), None);
        let heartbeats = producer.records_to(&topic, Some(TopicKind::Shards));
        let records = CompactedTopic::new(&config.topic(topic))?;
        let changelog = Changelog::new(&partitions, format!("{url} {started_at}")).into();
        let own =
            Heartbeat { url, partitions, started_at: Some(started_at), ..Heartbeat::default() };
        let state = State { own, ..State::default() }.into();
        let fleet = Self(Arc::new(Shared {
            progress,
            heartbeats,
            changelog,
            state,
            worker: OnceLock::new(),
        }));

        let (worker, has_topic) = Worker::new(fleet.clone(), store, messages);
        let (listener, stops) = (fleet.clone(), [stop.clone(), stop.clone()]);
        let [working, listening] = stops;
        let work = thread::spawn(move || {
            let _stops_the_service = working.clone().drop_guard();
            worker.run(&working);
        });
        fleet.0.worker.get_or_init(|| work.thread().clone());
        let listen = thread::spawn(move || {
            let _stops_the_service = listening.clone().drop_guard();
            // The first heartbeat creates the topic.
            let follow =
                |()| records.follow(|| listening.is_cancelled(), |entry| listener.hear(&entry));
            if let Ok(Err(error)) = has_topic.recv().map(follow) {
                tracing::error!("{error}");
            }
        });
        Ok((fleet, [work, listen]))
    }

    fn hear(&self, &Entry { key, value, is_new }: &Entry<'_>) {
        match Heartbeat::read(key, value) {
            Some(heartbeat) => {
                self.0.state.lock().members.hear(heartbeat, is_new.then(Instant::now))
            }
            None => self.0.changelog.lock().hear(key, value),
        }
        self.wake();
    }

    fn wake(&self) {
        self.0.worker.get().into_iter().for_each(Thread::unpark);
    }

    /// The partitions that this node was given.
    pub fn partitions(&self) -> Partitions {
        self.0.state.lock().own.partitions.clone()
    }

    /// `None` until the brokers have said how many partitions there are.
    pub fn shard(&self) -> Option<Shard> {
        self.0.state.lock().shard.clone()
    }

    pub fn layout(&self) -> Layout {
        self.0.state.lock().layout(Instant::now())
    }

    /// Why a node that has read its own partitions is still not caught up, if it is not.
    pub fn behind(&self) -> Option<String> {
        let (sizes, state) = (self.0.progress.recent_sizes(), self.0.state.lock());
        let is_settled =
            sizes.is_some_and(|[earliest, _]| state.own.levels.settled() >= Some(earliest));
        let on_the_way = || "messages between the shards are still on their way".to_owned();
        state.layout(Instant::now()).gap().or_else(|| (!is_settled).then(on_the_way))
    }

    /// Whether the rows have every consequence of all that the log held at `moment`, on any partition.
    /// If not, it has the fleet hurry.
    pub fn is_settled_since(&self, moment: Instant) -> bool {
        let Some(size) = self.0.progress.size_since(moment) else { return false };
        let mut state = self.0.state.lock();
        if state.own.levels.settled() >= Some(size) {
            return true;
        }
        let before = state.wanted.map(|(size, _)| size);
        state.wanted = Some((size.max(before.unwrap_or(0)), Instant::now()));
        if before < Some(size) {
            self.wake();
        }
        false
    }

    /// Says which receivers this node has, by their keys. A node leaves its notifications only to one
    /// that has the same, or some would go unsent.
    pub fn note_receivers(&self, keys: &[&str]) {
        let hash = keys.iter().fold(0, |hash: u64, key| hash.wrapping_add(xxh3_64(key.as_bytes())));
        self.0.state.lock().own.receivers = Some(hash);
    }

    pub fn duty(&self) -> Duty {
        self.0.state.lock().duty.clone()
    }

    /// Whether this is the node that tells receivers of a gap or a witness: the one that has run longest. While Kafka
    /// is out of reach, it is the one that had when that began.
    pub fn tells_of_blind_spots(&self) -> bool {
        let state = self.0.state.lock();
        let Some(heard_at) = state.members.heard_at(&state.own.key()) else { return false };
        let layout = state.layout(heard_at);
        layout
            .alive()
            .filter(|it| it.has_same_receivers)
            .min_by_key(|it| (it.started_at, &it.url))
            .is_some_and(|it| it.is_this_node)
    }

    /// Tells this shard's standbys of changes to a receiver's notifications. It blocks until Kafka has them.
    pub fn share_notified(
        &self,
        receiver: &str,
        changes: &[Change],
    ) -> Result<(), lasthop_transport::Error> {
        let entries = self.0.changelog.lock().entries(receiver, changes);
        self.0.heartbeats.set(&entries)
    }
}
