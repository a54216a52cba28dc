//! Writes events to Kafka as Avro. A record's key is its job, or for a receipt its message, and a
//! send succeeds once every in-sync replica has it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, mem, panic, thread};

use lasthop_events::{Batch, Erasure, Event, EventType, Field, Timestamp, avro};
use lasthop_transport::kafka::{KafkaConfig, TopicKind, create_topic, headers, receipts_topic};
use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ThreadedProducer};
use tokio::sync::Semaphore;

use crate::Error;
use crate::pending::{Acknowledgements, DeliveryReports, Pending};
use crate::records::RecordProducer;

const DEFAULTS: [(&str, &str); 5] = [
    ("enable.idempotence", "true"),
    ("compression.type", "lz4"),
    ("message.timeout.ms", "9000"),
    ("queue.buffering.max.kbytes", "65536"),
    // Producers that disagree on the number of partitions disagree on where a job belongs.
    ("topic.metadata.refresh.interval.ms", "30000"),
];
/// How long to wait for the topic's metadata, or for room in the queue.
const TIMEOUT: Duration = Duration::from_secs(9);
/// Async sends block on the runtime's threads while the brokers are down, and must not take all.
const TURNS: usize = 64;
const TURN_TIMEOUT: Duration = Duration::from_secs(3);
/// Fits a default broker's record, and is still too large for an event when it is replayed.
const MAX_REJECT_BYTES: usize = 256 * 1024;

type Client = ThreadedProducer<DeliveryReports>;

/// Clones share one client, and any number of threads or tasks may send at once.
#[derive(Clone)]
pub struct KafkaProducer(Arc<Connection>);

pub(crate) struct Connection {
    config: Arc<KafkaConfig>,
    client: Mutex<Arc<Client>>,
    turns: Arc<Semaphore>,
    events: Topic,
    receipts: Topic,
}

pub(crate) struct Topic {
    /// The settings, with this topic's name in them.
    config: KafkaConfig,
    /// How to create it. `None` if that is another's task.
    kind: Option<TopicKind>,
    exists: AtomicBool,
    schema_ids: [OnceLock<u32>; EventType::ALL.len()],
}

impl KafkaProducer {
    /// Checks the settings. The brokers need not be up until the first send, which creates the
    /// topic if it is missing. Receipts go to `TOPIC.receipts`, which the first of them creates.
    pub fn new(config: KafkaConfig) -> Result<Self, Error> {
        Ok(Self(Arc::new(Connection {
            client: Mutex::new(Arc::new(config.client(&DEFAULTS)?)),
            turns: Arc::new(Semaphore::new(TURNS)),
            events: Topic::new(config.clone(), Some(TopicKind::Log)),
            receipts: Topic::new(
                config.clone().topic(receipts_topic(config.topic_name())),
                Some(TopicKind::Log),
            ),
            config: Arc::new(config),
        })))
    }

    /// Blocks until every event is acknowledged.
    pub fn send<'a>(&self, events: impl IntoIterator<Item = &'a Event>) -> Result<(), Error> {
        self.enqueue(events)?.wait()
    }

    /// Like [`send`](Self::send), for a batch's events, its rejects and its ignored fields.
    #[doc(hidden)]
    pub fn send_batch(&self, batch: &Batch) -> Result<(), Error> {
        self.enqueue_batch(batch)?.wait()
    }

    /// Like [`send`](Self::send), within a Tokio runtime.
    pub async fn send_async(&self, events: Vec<Event>) -> Result<(), Error> {
        self.send_batch_async(events.into_iter().collect()).await
    }

    /// Like `send_batch`, within a Tokio runtime.
    #[doc(hidden)]
    pub async fn send_batch_async(&self, batch: Batch) -> Result<(), Error> {
        self.in_turn(move |producer| producer.enqueue_batch(&batch)).await
    }

    /// Sends the event of a claim or a reconciliation. Consumers drop it if another such event has
    /// reached the partition since `position`.
    #[doc(hidden)]
    pub async fn send_conditional(
        &self,
        event: Event,
        position: headers::ReadPosition,
    ) -> Result<(), Error> {
        self.in_turn(move |producer| {
            let (pending, mut sending) = producer.begin()?;
            sending.header(headers::CONDITIONAL, &headers::write_position(&position));
            sending.partition = Some(position.partition);
            sending.event(&event).map(|()| pending)
        })
        .await
    }

    async fn in_turn(
        &self,
        enqueue: impl FnOnce(&Self) -> Result<Pending, Error> + Send + 'static,
    ) -> Result<(), Error> {
        let turn = tokio::time::timeout(TURN_TIMEOUT, Arc::clone(&self.0.turns).acquire_owned());
        let Ok(turn) = turn.await else {
            return Err(self.0.config.failure("write to", "too many sends are held up already"));
        };
        let producer = self.clone();
        let enqueue = move || {
            let _turn = turn;
            enqueue(&producer)
        };
        match tokio::task::spawn_blocking(enqueue).await {
            Ok(pending) => pending?.await,
            Err(error) if error.is_panic() => panic::resume_unwind(error.into_panic()),
            Err(cancelled) => Err(self.0.config.failure("write to", cancelled)),
        }
    }

    /// Starts a send, so that the next can be prepared meanwhile. Blocks while the queue is full.
    pub fn enqueue<'a>(
        &self,
        events: impl IntoIterator<Item = &'a Event>,
    ) -> Result<Pending, Error> {
        let (pending, mut sending) = self.begin()?;
        events.into_iter().try_for_each(|event| sending.event(event))?;
        Ok(pending)
    }

    /// Like [`enqueue`](Self::enqueue), for a whole batch.
    #[doc(hidden)]
    pub fn enqueue_batch(&self, batch: &Batch) -> Result<Pending, Error> {
        let (pending, mut sending) = self.begin()?;
        for (event, unknown) in batch.with_unknown_fields() {
            if !unknown.is_empty() {
                sending.header(headers::UNKNOWN_FIELDS, &headers::write_unknown_fields(&unknown));
            }
            sending.event(event)?;
        }
        for rejected in batch.rejects() {
            if sending.acknowledgements.failed() {
                break;
            }
            sending.header(headers::REJECTED, &headers::write_rejected(rejected));
            let (key, payload) = (rejected.job_ids.first(), &rejected.payload);
            sending.record(
                &self.0.events,
                key.map(|id| id.as_str()),
                payload.get(..MAX_REJECT_BYTES).unwrap_or(payload),
            )?;
        }
        for operation in &batch.operations {
            let (key, value) = (
                format!("lasthop-operation-{}", operation.id),
                headers::write_operation(operation),
            );
            sending.broadcast((headers::OPERATION, b"1"), &key, &value)?;
        }
        sending.erasure(&batch.erasure).map(|()| pending)
    }

    /// A producer to another topic, which shares this one's client.
    #[doc(hidden)]
    pub fn records_to(&self, topic: &str, kind: Option<TopicKind>) -> RecordProducer {
        let topic = Topic::new(KafkaConfig::clone(&self.0.config).topic(topic), kind);
        RecordProducer { connection: Arc::clone(&self.0), topic: Arc::new(topic) }
    }

    fn begin(&self) -> Result<(Pending, Sending<'_>), Error> {
        self.0.begin(&self.0.events)
    }
}

impl fmt::Debug for KafkaProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KafkaProducer").field(&self.0.config).finish()
    }
}

impl Connection {
    pub(crate) fn begin(&self, topic: &Topic) -> Result<(Pending, Sending<'_>), Error> {
        let client = self.client()?;
        topic.ensure_it_exists(&client)?;
        let (pending, acknowledgements) = Pending::new(Arc::clone(&self.config));
        let (headers, partition, bytes) = (None, None, Vec::new());
        Ok((
            pending,
            Sending { connection: self, client, acknowledgements, headers, partition, bytes },
        ))
    }

    /// An idempotent client that has met a fatal error refuses all work, so it is replaced.
    fn client(&self) -> Result<Arc<Client>, Error> {
        let mut client = self.client.lock();
        if let Some((_, reason)) = client.client().fatal_error() {
            tracing::warn!("replacing the Kafka producer after a fatal error: {reason}");
            *client = Arc::new(self.config.client(&DEFAULTS)?);
        }
        Ok(Arc::clone(&client))
    }
}

impl Topic {
    fn new(config: KafkaConfig, kind: Option<TopicKind>) -> Self {
        Self { config, kind, exists: AtomicBool::new(false), schema_ids: Default::default() }
    }

    /// Looks before it creates, since many users may write to a topic but not make one.
    fn ensure_it_exists(&self, client: &Client) -> Result<(), Error> {
        let Self { config, kind, exists, .. } = self;
        let failure =
            |cause: String| config.failure("find", client.context().logger.explain(cause));
        let mut created = None;
        while !exists.load(Ordering::Relaxed) {
            let metadata = client.client().fetch_metadata(Some(config.topic_name()), TIMEOUT);
            let metadata = metadata.map_err(|error| failure(error.to_string()))?;
            let problem = metadata.topics().first().and_then(|topic| topic.error());
            match (problem.map(RDKafkaErrorCode::from), created, kind) {
                (None, ..) => exists.store(true, Ordering::Relaxed),
                (Some(RDKafkaErrorCode::UnknownTopicOrPartition), None, Some(kind)) => {
                    create_topic(config, kind)?;
                    created = Some(Instant::now());
                }
                // News of the topic takes a moment to reach every broker.
                (_, Some(when), _) if when.elapsed() < TIMEOUT => {
                    thread::sleep(Duration::from_millis(50));
                }
                (Some(code), ..) => return Err(failure(code.to_string())),
            }
        }
        Ok(())
    }

    fn schema_id(&self, event_type: EventType) -> Result<Option<u32>, Error> {
        let Some(registry) = self.config.schema_registry() else { return Ok(None) };
        let known = &self.schema_ids[event_type as usize];
        if known.get().is_none() {
            let id = registry.register(self.config.topic_name(), event_type)?;
            known.get_or_init(|| id);
        }
        Ok(known.get().copied())
    }
}

/// One call's records, as they go into the client's queue.
pub(crate) struct Sending<'a> {
    connection: &'a Connection,
    client: Arc<Client>,
    acknowledgements: Arc<Acknowledgements>,
    /// The headers of the next record.
    headers: Option<OwnedHeaders>,
    /// `None` leaves it to the key.
    pub(crate) partition: Option<i32>,
    /// Room to encode an event in.
    bytes: Vec<u8>,
}

impl Sending<'_> {
    fn header(&mut self, key: &str, value: &[u8]) {
        let headers = self.headers.take().unwrap_or_default();
        self.headers = Some(headers.insert(Header { key, value: Some(value) }));
    }

    /// Does nothing once an earlier record has failed.
    fn event(&mut self, event: &Event) -> Result<(), Error> {
        if self.acknowledgements.failed() {
            return Ok(());
        }
        if let Some(name) = event.text(Field::SentBy) {
            self.header(headers::SENT_BY, name.as_bytes());
        }
        let mut bytes = mem::take(&mut self.bytes);
        bytes.clear();
        let (topic, key) = match event.is_receipt() {
            true => (&self.connection.receipts, event.text(Field::MessageId)),
            false => (&self.connection.events, Some(event.job_id())),
        };
        avro::write(event, topic.schema_id(event.event_type())?, &mut bytes);
        let sent = self.record(topic, key, &bytes);
        self.bytes = bytes;
        sent
    }

    /// Jobs go to every partition, so that no reader has a job's events without their erasure, even
    /// once retention has begun to take them. Each erasure has a key of its own, so that compaction keeps it.
    fn erasure(&mut self, Erasure { jobs, receipts }: &Erasure) -> Result<(), Error> {
        let key = || format!("lasthop-erasure-{}", Timestamp::now().0);
        if !receipts.is_empty() {
            self.header(headers::ERASED_RECEIPTS, b"1");
            let value = headers::write_fingerprints(receipts);
            self.record(&self.connection.receipts, Some(&key()), &value)?;
        }
        if jobs.is_empty() {
            return Ok(());
        }
        let (header, value) = headers::write_erased_jobs(jobs);
        self.broadcast((headers::ERASED_JOBS, &header), &key(), &value)
    }

    /// Sends a record to every partition of the events' topic, so that every shard reads it.
    fn broadcast(&mut self, header: (&str, &[u8]), key: &str, value: &[u8]) -> Result<(), Error> {
        let Connection { config, events, .. } = self.connection;
        let metadata = self.client.client().fetch_metadata(Some(config.topic_name()), TIMEOUT);
        let metadata = metadata.map_err(|error| config.failure("find", error))?;
        for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
            self.header(header.0, header.1);
            self.partition = Some(partition.id());
            self.record(events, Some(key), value)?;
        }
        self.partition = None;
        Ok(())
    }

    fn record(&mut self, topic: &Topic, key: Option<&str>, payload: &[u8]) -> Result<(), Error> {
        self.record_or_tombstone(topic, key, Some(payload))
    }

    pub(crate) fn record_or_tombstone(
        &mut self,
        topic: &Topic,
        key: Option<&str>,
        payload: Option<&[u8]>,
    ) -> Result<(), Error> {
        topic.ensure_it_exists(&self.client)?;
        let config = &topic.config;
        let record =
            BaseRecord::with_opaque_to(config.topic_name(), Arc::clone(&self.acknowledgements));
        let mut record = BaseRecord {
            key,
            headers: self.headers.take(),
            partition: self.partition,
            payload,
            ..record
        };
        let mut full_since = None;
        loop {
            match self.client.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused))
                    if full_since.get_or_insert_with(Instant::now).elapsed() < TIMEOUT =>
                {
                    record = refused;
                    thread::sleep(Duration::from_millis(2));
                }
                Err((error, _)) => {
                    return Err(
                        config.failure("write to", self.client.context().logger.explain(error))
                    );
                }
            }
        }
    }
}
