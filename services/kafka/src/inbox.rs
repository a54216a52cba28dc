//! Turns a record of the topic of messages into events, rejects and messages for the projector.

use lasthop_events::messages::{Content, Envelope, Message, PassedEvent};
use lasthop_events::{
    Batch, Cause, FollowedTopic, Position, ReadError, Reading, Rejected, Shard, Timestamp,
};
use lasthop_transport::kafka::headers;

use crate::forwarding;

pub(crate) struct Inbox<'a> {
    pub shard: &'a Shard,
    /// The positions in the topic of messages.
    pub followed: &'a mut FollowedTopic,
    /// Where the record stands in that topic.
    pub at: Position,
    pub now: Timestamp,
    pub batch: &'a mut Batch,
}

impl Inbox<'_> {
    pub(crate) fn take_all(mut self, mut value: &[u8]) {
        while !value.is_empty() {
            let Some(envelope) = Envelope::take(&mut value) else {
                let Position { topic, partition, offset } = &self.at;
                tracing::warn!(
                    "{topic}/{partition}@{offset} is not a message that this release knows, so \
                     verdicts may be wrong: let only Lasthop write there, and upgrade every shard"
                );
                self.batch.anomalies.skipped_records += 1;
                return;
            };
            self.take(envelope);
        }
    }

    fn take(&mut self, envelope: Envelope) {
        let is_news = envelope.is_news_to(self.shard);
        match envelope.message {
            Message::Forwarded { origin, content } => {
                if forwarding::take(&origin, self.at.partition, self.followed) && is_news {
                    let (topic, partition, offset) =
                        (origin.topic.into(), origin.partition, origin.offset);
                    self.take_forwarded(content, Position { topic, partition, offset });
                }
            }
            _ if !is_news => {}
            Message::Copy(event) => self.accept_again(&event, None),
            Message::Moved(event) => self.accept_again(&event, Some(self.at.clone())),
            _ => self.batch.messages.push(envelope),
        }
    }

    fn take_forwarded(&mut self, content: Content, origin: Position) {
        match content {
            Content::Event { event, unknown_fields } => {
                if let Some(reading) = self.read(&event) {
                    let reading = Reading { unknown_fields, ..reading };
                    self.batch.accept(reading, self.now, Some(self.at.clone()));
                }
            }
            Content::Reject { about, payload, schema_id, job_ids } => {
                match headers::read_rejected(&about, &payload, self.now, origin) {
                    Some(rejected) => {
                        self.batch.reject(Rejected { schema_id, job_ids, ..rejected })
                    }
                    None => self.batch.anomalies.skipped_records += 1,
                }
            }
            Content::ErasedReceipts(fingerprints) => {
                self.batch.erasure.receipts.extend(fingerprints)
            }
        }
    }

    fn accept_again(&mut self, event: &PassedEvent, position: Option<Position>) {
        if let Some(reading) = self.read(event) {
            self.batch.accept_again(reading.event, self.now, position);
        }
    }

    /// An event that passed elsewhere can be refused here, as by an older release or a slow clock.
    fn read(&mut self, event: &PassedEvent) -> Option<Reading> {
        let rejection = match event.read(self.now) {
            Ok(reading) => return Some(reading),
            Err(ReadError::Rejected(rejection)) => rejection,
            Err(ReadError::TryAgain(why)) => Cause::Malformed.because(why),
        };
        let Position { topic, partition, offset } = &self.at;
        let source = format!("kafka {topic}/{partition}@{offset}");
        let rejected = Rejected::new(rejection, event.record(self.now), source);
        self.batch.reject(Rejected { position: Some(self.at.clone()), ..rejected });
        None
    }
}
