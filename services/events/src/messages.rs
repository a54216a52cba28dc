//! What shards tell each other, through the topic `TOPIC.messages`.
//!
//! A message is addressed from one partition to another, and never to a shard. So it means the same
//! however the partitions are shared out. Every replica of a shard sends its own copy, and sends it
//! again after a crash or a rebuild. Each kind is therefore safe to get twice, or late.
//!
//! Topics and stores outlive releases, so these forms never change. A new kind goes at the end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::avro::{self, NoRegistry};
use crate::{
    Arrival, Event, Field, ReadError, Reading, Record, Shard, Text, Timestamp, read_record,
};

/// A Kafka record of messages ends once it is this large, which leaves room under a broker's limit.
const RECORD_BYTES: usize = 256 * 1024;

/// The first half of the SHA-256 of a job's id.
pub type JobHash = [u8; 16];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    /// The partition of the job, the receipt or the record that it is about.
    pub from: i32,
    pub message: Message,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// From when a job could be relied on, for its parent or for a job that watches it.
    Soundness {
        to: JobHash,
        job: JobHash,
        /// It grows with the job's events, so a replica that lags cannot undo what another has said.
        version: u32,
        is_your_child: bool,
        sound_at: i64,
    },
    /// The watcher lists the job in `depends_on`, and wants its soundness from now on. `home` is the
    /// job's partition.
    Watch {
        job: JobHash,
        home: i32,
        watcher: JobHash,
    },
    /// A job has sent a chat or mail message, and wants a copy of each receipt for it.
    Sent(Sending),
    /// That job is gone: erased, or else `expired` under retention.
    Unsent {
        sending: Sending,
        expired: bool,
    },
    Run(Run),
    /// A receipt, for the shard of a job that sent its message.
    Copy(PassedEvent),
    /// An event that was found in a store which does not own it.
    Moved(PassedEvent),
    /// What a record held that was read from the wrong partition.
    Forwarded {
        origin: Origin,
        content: Content,
    },
}

/// A job, and a chat or mail message that it sent. It has only hashes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sending {
    pub job: u64,
    pub message: [[u8; 16]; 2],
    pub thread: Option<u64>,
}

/// A job whose name has a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub job: u64,
    /// As in [`Message::Soundness`].
    pub version: u32,
    /// Its name, and when it ran in microseconds. `None` if it does not count as a run.
    pub ran: Option<(Text, i64)>,
}

/// Where a forwarded record was read. By this its owner takes it once, however often it comes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub topic: String,
    /// Tells the topic from an earlier one of the same name.
    pub topic_id: Option<String>,
    pub partition: i32,
    pub offset: i64,
    /// No record between this offset and `offset` goes to the same partition.
    pub after: i64,
    /// The record's time in Kafka.
    pub timestamp_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Event {
        event: PassedEvent,
        unknown_fields: Vec<Text>,
    },
    /// A copy of a reject, for the shard of jobs that it names. `about` is its Kafka header.
    Reject {
        about: Vec<u8>,
        payload: Vec<u8>,
        schema_id: Option<Vec<u8>>,
        job_ids: Vec<Text>,
    },
    /// The fingerprints of receipts that have been erased.
    ErasedReceipts(Vec<u64>),
}

/// An event that has passed the rules once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PassedEvent {
    avro: Vec<u8>,
    sent_by: Option<Text>,
}

impl PassedEvent {
    pub fn of(event: &Event) -> Self {
        let mut avro = Vec::new();
        avro::write(event, None, &mut avro);
        Self { avro, sent_by: event.text(Field::SentBy).map(Text::from) }
    }

    pub fn record(&self, received_at: Timestamp) -> Record<'_> {
        Record::new(&self.avro, Arrival::at(received_at))
    }

    pub fn read(&self, received_at: Timestamp) -> Result<Reading, ReadError> {
        let mut reading = read_record(self.record(received_at), &mut NoRegistry)?;
        self.sent_by.iter().for_each(|name| reading.event.set_sent_by(name));
        Ok(reading)
    }
}

impl Envelope {
    /// A shard that owns the sender's partition knows for itself how the jobs there stand. It still
    /// has to answer a request from there, since a shard that overlaps it may own only the asker.
    pub fn is_news_to(&self, shard: &Shard) -> bool {
        let is_known = match &self.message {
            Message::Soundness { .. } | Message::Run(_) | Message::Copy(_) => true,
            Message::Forwarded { content, .. } => !matches!(content, Content::Event { .. }),
            _ => false,
        };
        !is_known || !shard.owns(self.from)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        postcard::to_io(self, out).expect("memory takes any bytes");
    }

    /// Takes the first from the front of these bytes. `None` if they are not one.
    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        let envelope;
        (envelope, *bytes) = postcard::take_from_bytes(bytes).ok()?;
        Some(envelope)
    }
}

/// Envelopes on their way out, packed into the values of Kafka records.
#[derive(Clone, Debug, Default)]
pub struct Outgoing {
    /// By partition, the value that is being filled.
    open: BTreeMap<i32, Vec<u8>>,
    full: Vec<(i32, Vec<u8>)>,
    bytes: usize,
}

impl Outgoing {
    pub fn add(&mut self, to: i32, envelope: &Envelope) {
        let value = self.open.entry(to).or_default();
        let before = value.len();
        envelope.write(value);
        self.bytes += value.len() - before;
        if value.len() >= RECORD_BYTES {
            self.full.extend(self.open.remove_entry(&to));
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Each with its partition. Those of one partition are in the order in which they were added.
    pub fn into_records(mut self) -> Vec<(i32, Vec<u8>)> {
        self.full.extend(self.open);
        self.full
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_forms_never_change() {
        let sending = Sending { job: 3, message: [[4; 16], [5; 16]], thread: Some(6) };
        let event = || PassedEvent { avro: vec![7], sent_by: Some("t".into()) };
        let forwarded = |content| {
            let (topic, topic_id) = ("e".into(), Some("i".into()));
            let origin =
                Origin { topic, topic_id, partition: 1, offset: 9, after: 8, timestamp_ms: 7 };
            Message::Forwarded { origin, content }
        };
        let (about, payload, job_ids) = (vec![1], vec![2], vec!["j".into()]);
        let (to, job) = ([1; 16], [2; 16]);
        let messages = [
            Message::Soundness { to, job, version: 3, is_your_child: true, sound_at: -4 },
            Message::Watch { job, home: 2, watcher: to },
            Message::Sent(sending),
            Message::Unsent { sending, expired: true },
            Message::Run(Run { job: 1, version: 2, ran: Some(("n".into(), 3)) }),
            Message::Copy(event()),
            Message::Moved(event()),
            forwarded(Content::Event { event: event(), unknown_fields: vec!["u".into()] }),
            forwarded(Content::Reject { about, payload, schema_id: None, job_ids }),
            forwarded(Content::ErasedReceipts(vec![5])),
        ];
        let (envelopes, mut bytes) =
            (messages.map(|message| Envelope { from: 1, message }), vec![]);
        envelopes.iter().for_each(|it| it.write(&mut bytes));
        assert_eq!((bytes.len(), murmur2::murmur2(&bytes, 0)), (223, 1_247_786_777));
        let mut rest = &bytes[..];
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| Envelope::take(&mut rest))), envelopes);
    }
}
