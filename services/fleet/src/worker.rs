//! The thread that does a node's part: it sends the outbox, runs [rounds](crate::rounds), takes up its
//! duty and writes heartbeats. Only a write to Kafka ever holds it up.

use std::error::Error;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use lasthop_events::Following;
use lasthop_kafka::ThrottledWarning;
use lasthop_producer::RecordProducer;
use lasthop_store::{Admin, LogOffset, Status};
use lasthop_verdict::Completeness;
use tokio_util::sync::CancellationToken;

use crate::fleet::{Duty, Fleet};
use crate::heartbeat::{Heartbeat, NodeState};
use crate::rounds::Levels;

const BEAT_EVERY: Duration = Duration::from_secs(1);
/// The time between the starts of two rounds, unless a request waits for them.
const ROUND_EVERY: Duration = Duration::from_millis(150);
const IDLE: Duration = Duration::from_millis(100);
/// A round is looked at ever less often, within these bounds, as it goes on.
const SHORTEST_POLL: Duration = Duration::from_millis(1);
const LONGEST_POLL: Duration = Duration::from_millis(50);
/// Sent records are deleted this often, since each deletion is a commit.
const FORGET_EVERY: Duration = Duration::from_secs(2);
/// As for a single process: the projector may be this far behind the log, and still be caught up.
const LAG_GRACE: Duration = Duration::from_secs(5);

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// What the nodes have said, this one included.
#[derive(Clone, Default, PartialEq)]
struct Heard {
    levels: Levels,
    has_receipts: bool,
    /// Of the other nodes.
    completeness: Completeness,
    /// This node's. It is given out until the round ends, by when a replayed event has been passed on.
    own_completeness: Completeness,
}

struct Round {
    began: Instant,
    heard: Heard,
    /// Once the log has all that Kafka held: the size of Kafka's log, and the end of the store's.
    stored: Option<(u64, LogOffset)>,
    /// Once the rows have it too: the end of the outbox.
    outbox_end: Option<i64>,
}

pub(crate) struct Worker {
    fleet: Fleet,
    store: Admin,
    messages: RecordProducer,
    /// The records of the outbox before the first are sent, and those before the second are deleted.
    sent: i64,
    forgotten: (i64, Instant),
    round: Option<Round>,
    /// What the last round began with, and when.
    last_round: (Heard, Instant),
    last_beat: Option<(Heartbeat, Instant)>,
    has_topic: mpsc::Sender<()>,
    has_warned_of_settings: bool,
}

impl Worker {
    /// The receiver hears once the topic of heartbeats exists.
    pub(crate) fn new(
        fleet: Fleet,
        store: Admin,
        messages: RecordProducer,
    ) -> (Self, mpsc::Receiver<()>) {
        let ((has_topic, receiver), now) = (mpsc::channel(), Instant::now());
        let worker = Self {
            fleet,
            store,
            messages,
            sent: 0,
            forgotten: (0, now),
            round: None,
            last_round: (Heard::default(), now),
            last_beat: None,
            has_topic,
            has_warned_of_settings: false,
        };
        (worker, receiver)
    }

    pub(crate) fn run(mut self, stop: &CancellationToken) {
        let (mut warning, mut is_well) = (ThrottledWarning::default(), false);
        while !stop.is_cancelled() {
            // A node whose outbox is stuck must go on saying that it is alive.
            let outcome = [self.work(), self.beat()].into_iter().collect::<Result<()>>();
            is_well = outcome.is_ok();
            match outcome {
                Ok(()) => warning.clear("this node reaches the other shards again"),
                Err(error) => warning.log(format_args!(
                    "cannot work with the other shards, and will retry: {error}"
                )),
            }
            let poll =
                |round: &Round| (round.began.elapsed() / 20).clamp(SHORTEST_POLL, LONGEST_POLL);
            if !is_well || self.sent >= self.store.outbox_end() {
                thread::park_timeout(self.round.as_ref().filter(|_| is_well).map_or(IDLE, poll));
            }
        }
        if is_well {
            // A standby then takes over at once. If this fails, it does so when the silence is noticed.
            self.fleet.0.state.lock().own.state = NodeState::Gone;
            self.beat().unwrap_or_default();
        }
    }

    fn work(&mut self) -> Result<()> {
        let status = self.store.reader.status();
        self.describe(&status);
        // Until the consumer has begun, the topic of messages may not exist.
        if status.log.shard().is_some() && self.fleet.0.progress.recent_sizes().is_some() {
            self.send_some()?;
            self.advance_round(&status)?;
            self.begin_round(&status)?;
        }
        self.take_up_duty()
    }

    /// Brings this node's heartbeat up to date, but for its levels.
    fn describe(&mut self, status: &Status) {
        let (log, shard) = (&status.log, status.log.shard());
        let following = log.following.clone().unwrap_or_default();
        let has_read = self.fleet.0.progress.lag(&following).behind.is_none();
        let is_caught_up = has_read && !status.is_halted && status.lag <= LAG_GRACE;
        let name = shard.as_ref().map(|it| name_of_log(&following, it.count)).unwrap_or_default();
        let mut state = self.fleet.0.state.lock();
        if state.own.log != name {
            (state.own.log, state.own.levels, self.round) = (name, Levels::default(), None);
        }
        state.own.state = if is_caught_up { NodeState::CaughtUp } else { NodeState::Behind };
        state.own.settings = self.store.reader.settings_hash();
        state.own.is_waiting = state.is_waiting();
        state.own.has_receipts = status.has_receipts;
        state.own.completeness = log.own_completeness.with(self.last_round.0.own_completeness);
        state.shard = shard;
    }

    fn send_some(&mut self) -> Result<()> {
        if self.sent < self.store.outbox_end() {
            let (records, next) = self.store.outgoing(self.sent)?;
            self.messages.send_to_partitions(&records)?;
            self.sent = next;
        }
        if self.forgotten.0 < self.sent && self.forgotten.1.elapsed() >= FORGET_EVERY {
            self.store.forget_sent(self.sent)?;
            self.forgotten = (self.sent, Instant::now());
        }
        Ok(())
    }

    /// Begins one if there is news to act on.
    fn begin_round(&mut self, status: &Status) -> Result<()> {
        let (state, now) = (self.fleet.0.state.lock(), Instant::now());
        let Some(shard) = state.shard.as_ref().filter(|_| self.round.is_none()) else {
            return Ok(());
        };
        let nodes = state.members.alive(&state.own.log, now);
        let others =
            nodes.clone().filter(|it| it.key() != state.own.key()).map(|it| it.completeness);
        // A node that is gone may still keep a reject.
        let has_gap = !state.layout(now).missing.is_empty();
        let lasting = if has_gap { status.log.completeness() } else { Completeness::default() };
        let heard = Heard {
            levels: Levels::of_fleet(shard, nodes.clone()),
            has_receipts: nodes.clone().any(|it| it.has_receipts),
            completeness: others.fold(lasting, Completeness::with),
            own_completeness: status.log.own_completeness,
        };
        let sizes = self.fleet.0.progress.recent_sizes().map(|[_, latest]| latest);
        let size = nodes.clone().map(|it| it.levels.size_read()).fold(sizes, Option::max);
        let has_news = heard != self.last_round.0 || size > state.own.levels.size_read();
        let is_urgent = nodes.fold(state.is_waiting(), |any, it| any || it.is_waiting);
        drop(state);
        if has_news && (is_urgent || self.last_round.1.elapsed() >= ROUND_EVERY) {
            if heard.has_receipts {
                self.store.expect_receipts()?;
            }
            self.round =
                Some(Round { began: Instant::now(), heard, stored: None, outbox_end: None });
            self.fleet.0.progress.poll_now();
        }
        Ok(())
    }

    fn advance_round(&mut self, status: &Status) -> Result<()> {
        let Some(round) = &mut self.round else { return Ok(()) };
        if let Some(following) = status.log.following.as_ref().filter(|_| round.stored.is_none()) {
            let size = self.fleet.0.progress.size_covered(following, round.began);
            round.stored = size.map(|size| (size, status.log.end()));
        }
        let Some((size, log_end)) = round.stored else { return Ok(()) };
        let has_asked = status.has_receipts || !round.heard.has_receipts;
        if status.flushed.covers(log_end) && has_asked && !status.is_halted {
            round.outbox_end.get_or_insert_with(|| self.store.outbox_end());
        }
        if round.outbox_end.is_none_or(|end| self.sent < end) {
            return Ok(());
        }
        self.store.share_completeness(round.heard.completeness)?;
        self.last_round = (round.heard.clone(), round.began);
        self.round = None;
        // The levels must not go out without what the round has found.
        self.describe(&self.store.reader.status());
        let own = &mut self.fleet.0.state.lock().own;
        own.levels = own.levels.after_round(size, &self.last_round.0.levels);
        Ok(())
    }

    /// A standby keeps its store up with the sender's notifications, and has them all before it sends.
    fn take_up_duty(&mut self) -> Result<()> {
        let (layout, before) = (self.fleet.layout(), self.fleet.duty());
        let changes = self.fleet.0.changelog.lock().take();
        for (receiver, changes) in changes.into_iter().filter(|_| before.partitions.is_empty()) {
            self.store.note_notified(&receiver, changes)?;
        }
        let partitions = layout.own_duty();
        if partitions != before.partitions {
            self.fleet.0.state.lock().duty = Duty { partitions, term: before.term + 1 };
        }
        let other = layout.alive().find(|it| it.has_other_settings && !it.is_this_node);
        if let Some(node) = other.filter(|_| !self.has_warned_of_settings) {
            tracing::warn!(
                "{} has other deadlines or schedules: give every node the same settings",
                node.url
            );
        }
        self.has_warned_of_settings = other.is_some();
        Ok(())
    }

    fn beat(&mut self) -> Result<()> {
        let own = self.fleet.0.state.lock().own.clone();
        if self
            .last_beat
            .as_ref()
            .is_none_or(|(last, at)| *last != own || at.elapsed() >= BEAT_EVERY)
        {
            self.fleet.0.heartbeats.set(&[own.to_entry()])?;
            if self.last_beat.replace((own, Instant::now())).is_none() {
                self.has_topic.send(()).unwrap_or_default();
            }
        }
        Ok(())
    }
}

/// Sizes of the log can be compared only between nodes for which this is the same.
fn name_of_log(following: &Following, partitions: u32) -> String {
    let named = following.topics.keys().filter(|name| !following.is_companion(name));
    let topics: Vec<_> = named.map(|name| following.identity_of(name)).collect();
    format!("{partitions} {}", topics.join(" "))
}
