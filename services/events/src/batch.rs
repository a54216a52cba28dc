//! What every source hands to the store, to be committed whole or not at all.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::messages::Envelope;
use crate::{
    Event, Following, Operation, Reading, Rejected, Text, Timestamp, Warning, WarningKind,
};

/// Where a record stands in Kafka.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub topic: Text,
    pub partition: i32,
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Accepted {
    pub event: Event,
    pub received_at: Timestamp,
    pub position: Option<Position>,
}

/// Counts of what leaves no row behind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Anomalies {
    /// Records that Kafka deleted before they were read.
    pub skipped_records: u64,
    /// Events that a shard read from another partition than their own, and passed on.
    pub wrong_partition_records: u64,
    pub tombstones: u64,
    pub unknown_fields: BTreeMap<String, u64>,
}

impl Anomalies {
    /// Names beyond this many are counted as `other`, since each becomes a metric label.
    pub const MAX_FIELD_NAMES: usize = 50;

    pub fn count_unknown_field(&mut self, name: &str, times: u64) {
        if let Some(count) = self.unknown_fields.get_mut(name) {
            *count += times;
        } else {
            let name =
                if self.unknown_fields.len() < Self::MAX_FIELD_NAMES { name } else { "other" };
            *self.unknown_fields.entry(name.to_owned()).or_default() += times;
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.skipped_records += other.skipped_records;
        self.wrong_partition_records += other.wrong_partition_records;
        self.tombstones += other.tombstones;
        for (name, times) in &other.unknown_fields {
            self.count_unknown_field(name, *times);
        }
    }
}

/// What is to be forgotten for good. It has only hashes, so that it can itself be kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Erasure {
    pub jobs: Vec<ErasedJob>,
    /// Their fingerprints.
    pub receipts: Vec<u64>,
}

/// A job to erase, and the little of it that other jobs' verdicts go on depending on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErasedJob {
    /// The hash of its id.
    pub key: [u8; 16],
    /// From when a job that needs it could rely on it, in microseconds. `None` if it had no events.
    pub sound_at: Option<i64>,
    /// The hash of the id of the parent that it was owed to.
    pub parent: Option<[u8; 16]>,
}

impl Erasure {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.receipts.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Batch {
    events: Vec<Accepted>,
    rejects: Vec<Rejected>,
    /// Each with its event's place in `events`, in that order.
    warnings: Vec<(usize, Warning)>,
    event_bytes: usize,
    other_bytes: usize,
    pub anomalies: Anomalies,
    /// Up to when Kafka had already deleted events when the store began to read a partition.
    pub unread_until: Option<Timestamp>,
    /// What other shards have told this one of their jobs.
    pub messages: Vec<Envelope>,
    pub erasure: Erasure,
    pub operations: Vec<Operation>,
    /// The positions after this batch, if it came from Kafka.
    pub following: Option<Following>,
    /// Those after the batch before it, if its source has made one.
    pub follows: Option<Following>,
}

impl Batch {
    pub fn with_capacity(events: usize) -> Self {
        Self { events: Vec::with_capacity(events), ..Self::default() }
    }

    #[inline]
    pub fn accept(&mut self, reading: Reading, received_at: Timestamp, position: Option<Position>) {
        let (event, place) = (reading.event, self.events.len());
        for name in &reading.unknown_fields {
            self.anomalies.count_unknown_field(name, 1);
            self.warn(place, Warning::unknown_field(name));
        }
        Warning::check_times(&event, received_at, |warning| self.warn(place, warning));
        self.accept_again(event, received_at, position);
    }

    /// Takes an event that another shard has accepted, and so has warned of already.
    #[inline]
    pub fn accept_again(
        &mut self,
        event: Event,
        received_at: Timestamp,
        position: Option<Position>,
    ) {
        self.event_bytes += event.footprint() + size_of::<Accepted>() - size_of::<Event>();
        if self.events.capacity() == 0 {
            // Most requests hold one event.
            self.events.reserve_exact(1);
        }
        self.events.push(Accepted { event, received_at, position });
    }

    fn warn(&mut self, place: usize, warning: Warning) {
        self.other_bytes += size_of::<(usize, Warning)>() + warning.field.len();
        self.warnings.push((place, warning));
    }

    pub fn reject(&mut self, rejected: Rejected) {
        let ids = rejected.job_ids.iter().map(|id| size_of::<Text>() + id.len()).sum::<usize>();
        let text = rejected.source.len() + rejected.rejection.message.len() + ids;
        self.other_bytes += size_of::<Rejected>() + rejected.payload.len() + text;
        self.rejects.push(rejected);
    }

    pub fn events(&self) -> &[Accepted] {
        &self.events
    }

    pub fn into_events(self) -> Vec<Accepted> {
        self.events
    }

    /// The warnings stay, and still count by the places of these.
    pub fn take_events(&mut self) -> Vec<Accepted> {
        self.event_bytes = 0;
        std::mem::take(&mut self.events)
    }

    pub fn rejects(&self) -> &[Rejected] {
        &self.rejects
    }

    /// What looks mistaken, each with its event's place in [`events`](Self::events), in order.
    pub fn warnings(&self) -> &[(usize, Warning)] {
        &self.warnings
    }

    /// Each event, with the names of the fields that were ignored in it.
    pub fn with_unknown_fields(&self) -> impl Iterator<Item = (&Event, Vec<&str>)> {
        let all = self.warnings.iter();
        let mut unknown = all.filter(|(_, it)| it.kind == WarningKind::UnknownField).peekable();
        self.events.iter().enumerate().map(move |(place, accepted)| {
            let own = std::iter::from_fn(|| unknown.next_if(|(at, _)| *at == place));
            (&accepted.event, own.map(|(_, it)| it.field.as_str()).collect())
        })
    }

    pub fn drop_rejects(&mut self) {
        self.rejects.clear();
    }

    /// Drops the events that fail the test, and their warnings.
    pub fn retain(&mut self, keep: impl Fn(&Event) -> bool) {
        let mut kept = 0..;
        let places: Vec<Option<usize>> =
            self.events.iter().map(|one| keep(&one.event).then(|| kept.next())?).collect();
        self.warnings.retain_mut(|(place, _)| places[*place].map(|new| *place = new).is_some());
        self.events.retain(|one| keep(&one.event));
    }

    /// How many events and rejects the batch holds.
    pub fn records(&self) -> usize {
        self.events.len() + self.rejects.len()
    }

    /// About how much memory the batch holds.
    pub fn footprint(&self) -> usize {
        let Erasure { jobs, receipts } = &self.erasure;
        let hashes = size_of_val(&jobs[..]) + 8 * receipts.len() + size_of_val(&self.messages[..]);
        let named = self.operations.iter().map(|it| it.job_hashes.len() + it.reject_ids.len());
        self.event_bytes + self.other_bytes + hashes + 64 * named.sum::<usize>()
    }
}

impl FromIterator<Event> for Batch {
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        let (mut batch, now) = (Self::default(), Timestamp::now());
        for event in events {
            batch.accept(Reading { event, unknown_fields: Vec::new() }, now, None);
        }
        batch
    }
}
