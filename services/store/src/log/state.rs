//! How far the log reaches, and what it has counted. This is committed with every append.

use std::collections::BTreeMap;

use duckdb::{Connection, params};
use lasthop_events::{Anomalies, EVENTS_LOST, EventType, Following, Position, Shard, Timestamp};
use lasthop_verdict::{Completeness, is_from_a_producer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Doing, Error, Result};
use crate::log::packed::PackedBatch;
use crate::log::warnings::Warnings;

/// Where a store's events come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Embedded,
    Kafka,
}

/// A place in the log: the events, the erasures and the messages that come before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogOffset {
    pub(crate) next_seq: i64,
    pub(crate) next_erasure: i64,
    pub(crate) next_message: i64,
}

impl LogOffset {
    /// Whether all that comes before `other` also comes before this.
    pub fn covers(self, other: Self) -> bool {
        self.next_seq >= other.next_seq
            && self.next_erasure >= other.next_erasure
            && self.next_message >= other.next_message
    }

    /// How many events come before it.
    pub fn events(self) -> u64 {
        self.next_seq.unsigned_abs()
    }
}

/// The table `log_state` has it as JSON, but for what the views need, which is in `log_summary`.
/// Older formats lack some of the fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogState {
    pub mode: Option<Mode>,
    pub following: Option<Following>,
    /// Accepted events by type, since the store was made.
    pub events: BTreeMap<String, u64>,
    /// Rejects by cause, since the store was made.
    pub rejects: BTreeMap<String, u64>,
    /// The rows now in `rejected`: replay, discarding and retention lower it.
    pub rejects_kept: u64,
    /// Those of them that another shard has read, and lists. They are here to hold off claims.
    pub(crate) reject_copies: u64,
    /// Events and rejects that came after their job or receipt was erased, and were dropped.
    pub after_erasure: u64,
    #[serde(rename = "oddities")]
    pub anomalies: Anomalies,
    pub warnings: Warnings,
    /// [`completeness`](Self::completeness) adds the rejects that other shards keep.
    #[serde(skip)]
    pub own_completeness: Completeness,
    #[serde(skip)]
    pub(crate) nameless_reject_elsewhere_at: Option<Timestamp>,
    /// Whether some shard has had a receipt, so that any job may get one.
    pub expects_receipts: bool,
    /// Before this `seq`, the shard also stored the receipts on the partitions of the others.
    pub(crate) had_all_receipts_until: i64,
    pub(crate) published: Option<PublishedUpTo>,
    /// When the latest event from a job's producer was received, in microseconds. Neither a receipt
    /// nor an operator's act may hide that the producers have gone silent.
    pub last_event_at: Option<i64>,
    /// Every topic that an event came from. The log names one by its place here.
    #[serde(skip)]
    pub(crate) topics: Vec<String>,
    pub(crate) next_seq: i64,
    pub(crate) next_erasure: i64,
    pub(crate) next_message: i64,
    pub(crate) next_reject_id: i64,
    pub(crate) views_checksum: String,
}

/// How much of the jobs' rows a topic has been given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PublishedUpTo {
    pub(crate) topic: String,
    /// A hash of all that the rows were judged by.
    pub(crate) rules: u64,
    pub(crate) next_seq: i64,
    /// It knows of the jobs that fell due before this time.
    pub(crate) due_before: Option<Timestamp>,
}

/// A state, and the JSON that its table has.
pub(crate) struct StoredState {
    pub(crate) state: LogState,
    json: String,
}

impl StoredState {
    pub(crate) fn load(db: &Connection) -> Result<Self> {
        let query = "SELECT state, to_json(topics)::VARCHAR, epoch_us(records_lost_at),
                            epoch_us(dropped_until), epoch_us(nameless_reject_at),
                            epoch_us(nameless_reject_elsewhere_at)
                     FROM log_state, log_summary";
        let row = db.query_row(query, [], |row| row.try_into()).doing("read the log's state")?;
        let (json, topics, lost, dropped, nameless, elsewhere): (String, String, _, _, _, _) = row;
        let [records_lost_at, dropped_until, nameless_reject_at, nameless_reject_elsewhere_at] =
            [lost, dropped, nameless, elsewhere].map(|micros| Option::map(micros, Timestamp));
        let state = LogState {
            own_completeness: Completeness { records_lost_at, dropped_until, nameless_reject_at },
            nameless_reject_elsewhere_at,
            topics: serde_json::from_str(&topics).doing("parse the log's state")?,
            ..serde_json::from_str(&json).doing("parse the log's state")?
        };
        Ok(Self { state, json })
    }

    /// Writes `state` in place of this one, which the table must still have. So an append cannot
    /// land twice.
    pub(crate) fn replace(&self, db: &Connection, state: LogState) -> Result<Self> {
        let json = serde_json::to_string(&state).doing("encode the log's state")?;
        let update = db.prepare_cached("UPDATE log_state SET state = ? WHERE state = ?");
        let updated = update.and_then(|mut update| update.execute([&json, &self.json]));
        if updated.doing("update the log's state")? != 1 {
            return Err(Error::landed_anyway("update the log's state"));
        }
        let summary = |it: &LogState| {
            let Completeness { records_lost_at, dropped_until, nameless_reject_at } =
                it.own_completeness;
            let times = [
                records_lost_at,
                dropped_until,
                nameless_reject_at,
                it.nameless_reject_elsewhere_at,
            ];
            (times.map(|at| Some(at?.0)), it.shard().map(|it| it.partitions), it.topics.len())
        };
        if summary(&state) != summary(&self.state) {
            let ([lost, dropped, nameless, elsewhere], partitions, _) = summary(&state);
            let update = "UPDATE log_summary SET
                topics = ?::JSON::VARCHAR[], partitions = ?::JSON::INTEGER[],
                records_lost_at = make_timestamptz(?::BIGINT),
                dropped_until = make_timestamptz(?::BIGINT),
                nameless_reject_at = make_timestamptz(?::BIGINT),
                nameless_reject_elsewhere_at = make_timestamptz(?::BIGINT)";
            let topics = Value::from(state.topics.clone()).to_string();
            let partitions = partitions.map(|it| Value::from_iter(it.iter()).to_string());
            let values = params![topics, partitions, lost, dropped, nameless, elsewhere];
            db.execute(update, values).doing("update the log's summary")?;
        }
        Ok(Self { state, json })
    }
}

impl LogState {
    /// The log's end.
    pub fn end(&self) -> LogOffset {
        let Self { next_seq, next_erasure, next_message, .. } = *self;
        LogOffset { next_seq, next_erasure, next_message }
    }

    /// `None` unless the store is a shard, and has begun to read.
    pub fn shard(&self) -> Option<Shard> {
        self.following.as_ref().filter(|_| self.mode != Some(Mode::Embedded))?.shard()
    }

    /// What is known to be missing, here or on any other shard.
    pub fn completeness(&self) -> Completeness {
        let nameless_reject_at =
            self.nameless_reject_elsewhere_at.filter(|_| self.shard().is_some());
        self.own_completeness.with(Completeness { nameless_reject_at, ..Completeness::default() })
    }

    /// How many rejects this store lists. Summed over the shards, each counts once.
    pub fn rejects_listed(&self) -> u64 {
        self.rejects_kept - self.reject_copies
    }

    pub(crate) fn topic_number(&self, topic: &str) -> Option<i32> {
        self.topics.iter().position(|known| known == topic).map(|place| place as i32)
    }

    /// Moves the state past a batch's events, rejects and offsets.
    pub(crate) fn count(&mut self, packed: &PackedBatch, now: Timestamp) {
        let batch = &packed.rest;
        let shard = batch.following.as_ref().and_then(Following::shard);
        self.count_events(packed, shard.is_some());
        let is_copy = |at: &Position| shard.as_ref().is_some_and(|it| !it.owns(at.partition));
        for rejected in
            batch.rejects().iter().filter(|it| !it.position.as_ref().is_some_and(is_copy))
        {
            *self.rejects.entry(rejected.rejection.cause.name().to_owned()).or_default() += 1;
            let nameless_at = rejected.job_ids.is_empty().then_some(rejected.arrival.received_at);
            let latest = &mut self.own_completeness.nameless_reject_at;
            *latest = nameless_at.max(*latest);
        }
        for (place, warning) in batch.warnings() {
            let event = packed.events.get(*place);
            self.warnings.count(warning, event.job_id, event.stamp.received_at);
        }
        self.next_reject_id += batch.rejects().len() as i64;
        self.next_message += batch.messages.len() as i64;
        self.anomalies.add(&batch.anomalies);
        if batch.follows.is_some() {
            assert_eq!(batch.follows, self.following, "no batch is left out or stored twice");
        }
        let positions = batch.following.as_ref().zip(self.following.as_ref());
        let is_new_log = positions.is_some_and(|(after, before)| !after.continues(before));
        if is_new_log || batch.anomalies.skipped_records > 0 {
            self.own_completeness.note_lost_records(now);
        }
        if let Some(until) = batch.unread_until {
            self.own_completeness.note_drop(until);
        }
        if batch.following.is_some() {
            self.following.clone_from(&batch.following);
        }
    }

    fn count_events(&mut self, packed: &PackedBatch, is_shard: bool) {
        let mut by_type = [0; EventType::ALL.len()];
        for (event, position) in packed.events.iter().zip(&packed.positions) {
            let stamp = event.stamp;
            // A copy of a receipt has no position, and is counted by the shard that it came from.
            by_type[stamp.event_type as usize] += u64::from(position.is_some() || !is_shard);
            if stamp.event_type == EventType::JobFinished && event.job_id.starts_with(EVENTS_LOST) {
                self.own_completeness.note_drop(stamp.occurred_at);
            }
            let is_latest = Some(stamp.received_at.0) > self.last_event_at;
            if is_latest && !event.job_id.is_empty() && is_from_a_producer(&event.unpack()) {
                self.last_event_at = Some(stamp.received_at.0);
            }
            if let Some(position) = position
                && self.topic_number(&position.topic).is_none()
            {
                self.topics.push(position.topic.to_string());
            }
        }
        for (event_type, count) in EventType::ALL.iter().zip(by_type).filter(|(_, n)| *n > 0) {
            *self.events.entry(event_type.name().to_owned()).or_default() += count;
        }
        self.next_seq += packed.events.len() as i64;
    }
}
