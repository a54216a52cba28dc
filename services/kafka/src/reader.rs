//! The loop that reads records into batches.

use std::mem;
use std::thread;
use std::time::{Duration, Instant};

use lasthop_events::avro::{NoRegistry, SchemaSource};
use lasthop_events::messages::Outgoing;
use lasthop_events::{
    Batch, Clock, FollowedTopic, Following, LastRecord, Position, Shard, Text, Timestamp,
};

use crate::consumer::Role;
use crate::cursor::{Cursor, Diverged};
use crate::decode::{Source, decode};
use crate::inbox::Inbox;
use crate::metadata::{Metadata, TopicMetadata};
use crate::native::{Fetched, Fetcher, Message, TopicHandle};
use crate::throttled::ThrottledWarning;
use crate::{Error, Progress, Sink, Subscription, forwarding, identity};

/// A batch ends at every multiple of this many records, even if another ended shortly before, so
/// that in a backlog the store can commit whole row groups.
const BATCH_RECORDS: usize = 1_024;
const BATCH_BYTES: usize = 8 * 1024 * 1024;
/// How long an idle reader waits before it looks for new metadata, or a request to stop.
const IDLE: Duration = Duration::from_millis(100);
/// The same, before the first metadata, without which nothing is read.
const STARTING: Duration = Duration::from_millis(10);
/// How long a batch may wait for the rest of a backlog.
const BACKLOG_LINGER: Duration = Duration::from_millis(500);
/// Between tries of the schema registry, or of forwarding.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

struct Topic {
    handle: TopicHandle,
    source: Source,
    compacted: bool,
    /// There is one for each partition. Those of other shards are never started.
    cursors: Vec<Cursor>,
}

pub(crate) struct Reader<'a, S> {
    subscription: &'a Subscription,
    progress: &'a Progress,
    sink: &'a S,
    clock: Clock,
    schemas: Box<dyn SchemaSource>,
    topics: Vec<Topic>,
    /// The positions, whose offsets are brought up to date with each batch.
    following: Following,
    /// The positions that the last batch carried.
    submitted: Option<Following>,
    submitted_at: Instant,
    batch: Batch,
    /// The misplaced records among those that the batch's offsets cover.
    outgoing: Outgoing,
    /// How many records came since the last multiple of `BATCH_RECORDS`, even if they gave no event.
    taken: usize,
    /// Whether the sink has yet to hear of a change in `following` or the cursors.
    moved: bool,
    metadata_at: Option<Instant>,
    warning: ThrottledWarning,
}

impl<'a, S: Sink> Reader<'a, S> {
    pub(crate) fn new(
        subscription: &'a Subscription,
        following: Following,
        progress: &'a Progress,
        sink: &'a S,
        clock: Clock,
    ) -> Self {
        let schemas: Box<dyn SchemaSource> = match subscription.registry.clone() {
            Some(registry) => Box::new(registry),
            None => Box::new(NoRegistry),
        };
        Self {
            subscription,
            progress,
            sink,
            clock,
            schemas,
            topics: Vec::new(),
            following,
            submitted: None,
            submitted_at: Instant::now(),
            batch: Batch::default(),
            outgoing: Outgoing::default(),
            taken: 0,
            moved: false,
            metadata_at: None,
            warning: ThrottledWarning::default(),
        }
    }

    pub(crate) fn run(mut self, mut fetcher: Fetcher) -> Result<(), Error> {
        let mut timeout = Duration::ZERO;
        while !self.progress.stopping() {
            fetcher.drain_logs();
            if let Some(metadata) =
                self.progress.latest().filter(|s| Some(s.began) > self.metadata_at)
            {
                self.adopt(&metadata, &mut fetcher)?;
            }
            let messages = fetcher.fetch(timeout);
            let now = self.clock.now();
            for message in messages {
                if !self.take(message, now) {
                    break;
                }
            }
            timeout = match messages.is_empty() {
                false => Duration::ZERO,
                true if self.metadata_at.is_none() => STARTING,
                true => IDLE,
            };
            if messages.is_empty() && !self.expects_more() {
                self.submit_batch();
            }
        }
        self.submit_batch();
        Ok(())
    }

    /// Whether the batch should wait for records that the brokers are known to have. In a backlog the
    /// fetched ones often run out for a moment, and a short batch would have the store commit at once.
    fn expects_more(&self) -> bool {
        let cursors = self.topics.iter().flat_map(|topic| &topic.cursors);
        let lag: i64 = cursors.map(|it| (it.known_end - it.next).max(0)).sum();
        lag >= BATCH_RECORDS as i64 && self.submitted_at.elapsed() < BACKLOG_LINGER
    }

    /// Adds a message to the batch. It is false if the consumer was stopped first, and then no later
    /// message may be taken either.
    #[inline]
    fn take(&mut self, message: &Message, now: Timestamp) -> bool {
        let kind = message.kind();
        if let Fetched::Failure(cause) = &kind {
            self.warning.log(format_args!("cannot fetch from Kafka, and will retry: {cause}"));
        }
        let Some(index) = self.topics.iter().position(|it| it.handle == message.topic()) else {
            return true;
        };
        let partition = usize::try_from(message.partition()).unwrap_or(usize::MAX);
        let topic = &mut self.topics[index];
        let Some(cursor) = topic.cursors.get_mut(partition).filter(|it| it.halt.is_none()) else {
            return true;
        };
        let (offset, records_before) = (message.offset(), self.batch.records());
        let record = LastRecord { offset, checksum: message.checksum() };
        let (next, last) = match kind {
            Fetched::Record if cursor.is_new(record) => {
                let gap = if topic.compacted { offset.abs_diff(cursor.next) } else { 0 };
                if self.read(message, index, partition, now).is_err()
                    && !self.wait_for_registry(message, index, partition)
                {
                    return false;
                }
                self.batch.anomalies.skipped_records += gap;
                (offset + 1, Some(record))
            }
            // Markers and aborted records are never delivered, so only this moves us past them.
            Fetched::End if cursor.is_new_end(offset) => (offset, cursor.last),
            Fetched::Record | Fetched::End => {
                self.update_stalled();
                return true;
            }
            // librdkafka may go on past what it could not read; we start again before it.
            Fetched::OutOfRange | Fetched::Failure(_) => {
                cursor.halt(matches!(kind, Fetched::OutOfRange).then_some(offset));
                self.update_stalled();
                return true;
            }
        };
        let cursor = &mut self.topics[index].cursors[partition];
        (cursor.next, cursor.last) = (next, last);
        if let Some(found_at) = cursor.found_trimmed_at.take_if(|_| last.is_some()) {
            // The deleted records were older than this one.
            let written_at = Some(Timestamp(message.milliseconds().saturating_mul(1000)));
            let until = written_at.filter(|at| at.0 > 0).map_or(found_at, |at| at.min(found_at));
            self.batch.unread_until = self.batch.unread_until.max(Some(until));
        }
        self.moved = true;
        // Most records from other shards hold no event. If they counted, no batch would be whole.
        self.taken += match self.topics[index].source.role {
            Role::Messages => self.batch.records().saturating_sub(records_before),
            Role::Events | Role::Receipts => 1,
        };
        if self.taken >= BATCH_RECORDS
            || self.batch.footprint() + self.outgoing.bytes() >= BATCH_BYTES
        {
            self.submit_batch();
        }
        true
    }

    /// Adds what a record holds to the batch, or to what is to be forwarded. An error says why it
    /// cannot be read yet, and changes nothing.
    #[inline]
    fn read(
        &mut self,
        message: &Message,
        topic: usize,
        partition: usize,
        now: Timestamp,
    ) -> Result<(), String> {
        let Self { topics, schemas, following, batch, outgoing, .. } = self;
        let Topic { source, cursors, .. } = &mut topics[topic];
        let at = || Position {
            topic: Text::const_new(source.topic),
            partition: message.partition(),
            offset: message.offset(),
        };
        if let (Role::Messages, Some(shard)) = (source.role, &source.shard) {
            let followed = following.topics.get_mut(source.topic).expect("it was adopted");
            Inbox { shard, followed, at: at(), now, batch }
                .take_all(message.payload().unwrap_or_default());
            return Ok(());
        }
        let last_conditional = &mut cursors[partition].last_conditional;
        for misplaced in decode(message, source, now, &mut **schemas, last_conditional, batch)? {
            let followed = following.topics.get_mut(source.topic).expect("it was adopted");
            forwarding::forward((at(), message.milliseconds()), misplaced, followed, outgoing);
        }
        Ok(())
    }

    /// Tries the record until it can be read. False if the consumer was stopped first.
    #[cold]
    fn wait_for_registry(&mut self, message: &Message, topic: usize, partition: usize) -> bool {
        self.progress.set_stalled(true);
        self.submit_batch();
        let mut warning = ThrottledWarning::default();
        while !self.progress.stopping() {
            match self.read(message, topic, partition, self.clock.now()) {
                Ok(()) => {
                    warning.clear("the schema registry answers again");
                    return true;
                }
                Err(why) => warning.log(format_args!("waiting for the schema registry: {why}")),
            }
            thread::sleep(RETRY_PAUSE);
        }
        false
    }

    /// Sends the misplaced records, for as long as that takes. False if the consumer was stopped first,
    /// and then the batch must never be submitted.
    fn forward(&mut self) -> bool {
        if self.outgoing.bytes() == 0 {
            return true;
        }
        let (records, mut warning) =
            (self.outgoing.clone().into_records(), ThrottledWarning::default());
        while let Err(why) = self.sink.forward(&records) {
            if self.progress.stopping() {
                return false;
            }
            self.progress.set_stalled(true);
            warning
                .log(format_args!("cannot pass records on to their shards, and will retry: {why}"));
            thread::sleep(RETRY_PAUSE);
        }
        warning.clear("records are passed on to their shards again");
        self.outgoing = Outgoing::default();
        true
    }

    fn submit_batch(&mut self) {
        if !mem::take(&mut self.moved) || !self.forward() {
            return;
        }
        for topic in &self.topics {
            if let Some(followed) = self.following.topics.get_mut(topic.source.topic) {
                followed.next_offsets.extend((0..).zip(topic.cursors.iter().map(|it| it.next)));
                let lasts = (0..).zip(&topic.cursors).filter_map(|(at, it)| Some((at, it.last?)));
                followed.last_records.extend(lasts);
                let claims = (0..)
                    .zip(&topic.cursors)
                    .filter_map(|(at, it)| Some((at, it.last_conditional?)));
                followed.last_claims.extend(claims);
            }
        }
        let next = if self.taken == BATCH_RECORDS {
            Batch::with_capacity(BATCH_RECORDS)
        } else {
            Batch::default()
        };
        let mut batch = mem::replace(&mut self.batch, next);
        batch.following = Some(self.following.clone());
        batch.follows = self.submitted.replace(self.following.clone());
        self.taken %= BATCH_RECORDS;
        if !self.sink.submit(batch) {
            self.progress.stop();
        }
        self.submitted_at = Instant::now();
    }

    /// Checks that the log is still ours, and starts the partitions that are new or were halted.
    fn adopt(&mut self, metadata: &Metadata, fetcher: &mut Fetcher) -> Result<(), Error> {
        // A shard cannot tell where a record belongs until it knows all of its topics.
        if self.subscription.partitions.is_some() && !metadata.whole {
            return Ok(());
        }
        let first = self.metadata_at.replace(metadata.began).is_none();
        let (subscription, accept) = (self.subscription, first && self.subscription.accept_new_log);
        let has_begun = self.following.cluster_id == metadata.cluster_id;
        identity::check_cluster(&mut self.following, metadata, accept)?;
        identity::check_growth(subscription, &self.following, metadata, accept)?;
        identity::check_shard(subscription, metadata)?;
        let is_gone = |name: &str| {
            subscription.role_of(name) == Role::Receipts && !metadata.topics.contains_key(name)
        };
        self.following.topics.retain(|name, _| !(accept && is_gone(name)));
        let lacks_start = |topic: &TopicMetadata| has_begun && !accept || topic.is_needed_whole;
        for (name, _) in metadata.topics.iter().filter(|(_, topic)| lacks_start(topic)) {
            // It is newer than the store, or needed whole, so whatever retention has taken of it is a gap.
            let from_the_start =
                || FollowedTopic { next_offsets: [(0, 0)].into(), ..Default::default() };
            self.following.topics.entry(name.clone()).or_insert_with(from_the_start);
        }
        for (name, found) in &metadata.topics {
            let index = self.adopt_topic(name, metadata, fetcher)?;
            self.resume(index, found, metadata.began, fetcher)?;
        }
        self.following.rereading &= !metadata.whole;
        self.update_stalled();
        Ok(())
    }

    fn update_stalled(&self) {
        let mut cursors = self.topics.iter().flat_map(|topic| &topic.cursors);
        self.progress.set_stalled(cursors.any(Cursor::is_stalled));
    }

    fn adopt_topic(
        &mut self,
        name: &str,
        metadata: &Metadata,
        fetcher: &mut Fetcher,
    ) -> Result<usize, Error> {
        let found = &metadata.topics[name];
        let known = self.topics.iter().position(|topic| topic.source.topic == name);
        let followed = self.following.topics.entry(name.to_owned()).or_default();
        identity::check_topic(self.subscription, name, followed, found, known.is_none())?;
        let identity = self.following.identity_of(name);
        let followed = self.following.topics.entry(name.to_owned()).or_default();
        if known.is_none() {
            if self.following.rereading && followed.last_records.is_empty() {
                followed.next_offsets.values_mut().for_each(|next| *next = 0);
            }
            let handle = fetcher.open(name).map_err(|cause| Error::read(name, cause))?;
            let shard = self.subscription.partitions.clone().map(|partitions| {
                let count = metadata.topics[&self.subscription.topics[0]].partitions;
                Shard { partitions, count: count.try_into().unwrap_or(u32::MAX) }
            });
            let source =
                Source { topic: name.to_owned().leak(), identity, role: found.role, shard };
            self.topics.push(Topic { handle, source, compacted: false, cursors: Vec::new() });
        }
        let index = known.unwrap_or(self.topics.len() - 1);
        self.topics[index].compacted = found.compacted;
        let cursors = &mut self.topics[index].cursors;
        if cursors.len() < followed.next_offsets.len() {
            let (ours, all) = (found.held.len(), found.partitions);
            tracing::info!("reading {ours} of the {all} partitions of Kafka topic {name}");
            for (partition, next) in followed.next_offsets.iter().skip(cursors.len()) {
                let due = found.held.contains_key(partition).then_some(metadata.began);
                let mut cursor =
                    Cursor::new(*next, followed.last_records.get(partition).copied(), due);
                cursor.last_conditional = followed.last_claims.get(partition).copied();
                cursors.push(cursor);
            }
        }
        Ok(index)
    }

    fn resume(
        &mut self,
        index: usize,
        found: &TopicMetadata,
        fetched_at: Instant,
        fetcher: &mut Fetcher,
    ) -> Result<(), Error> {
        let topic = &mut self.topics[index];
        let name = topic.source.topic;
        for (partition, cursor) in (0..).zip(&mut topic.cursors) {
            let Some(held) = found.held.get(&partition) else { continue };
            cursor.known_end = held.end;
            if cursor.halt.is_none_or(|halt| halt.since > fetched_at) {
                continue;
            }
            self.moved = true;
            if found.role == Role::Events && cursor.last.is_none() && held.start > 0 {
                cursor.found_trimmed_at.get_or_insert(self.clock.now());
            }
            match cursor.resume(held, found.compacted) {
                Ok(0) => {}
                Ok(missed) => {
                    tracing::warn!(
                        "Kafka deleted {missed} records of {name}/{partition} before they were \
                         read, so verdicts may be wrong: raise the topic's retention"
                    );
                    self.batch.anomalies.skipped_records += missed;
                }
                Err(Diverged) => {
                    let followed = self.following.topics.entry(name.to_owned()).or_default();
                    followed.id = Some(identity::DIVERGED.to_owned());
                    self.submit_batch();
                    return Err(Error::OtherLog(identity::diverged(name)));
                }
            }
            let started = fetcher.start(topic.handle, partition, cursor.start());
            started.map_err(|cause| Error::read(name, cause))?;
        }
        Ok(())
    }
}
