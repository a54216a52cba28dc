//! Joins Kafka to the service: posted events go to the topic, and the topic goes to the store.

use std::panic;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use anyhow::Result;
use lasthop_events::{Batch, Event, Following};
use lasthop_kafka::{Consumer, Lag, Progress, Sink};
use lasthop_producer::v2::KafkaProducer;
use lasthop_producer::{RecordProducer, partition_of};
use lasthop_server::{Appending, Log, SharedLog, Upstream, UpstreamStatus};
use lasthop_store::{Reader, Writer};
use lasthop_transport::kafka::headers::ReadPosition;
use tokio_util::sync::DropGuard;

pub struct KafkaLog(pub KafkaProducer);

impl Log for KafkaLog {
    fn append(&self, batch: Batch) -> Appending<'_> {
        Box::pin(async { self.0.send_batch_async(batch).await.map_err(|error| error.to_string()) })
    }
}

pub struct KafkaSharedLog {
    pub producer: KafkaProducer,
    pub topic: String,
}

impl SharedLog for KafkaSharedLog {
    fn partition(&self, job_id: &str, read: &Following) -> Option<i32> {
        let count = u32::try_from(read.topics.get(&self.topic)?.next_offsets.len()).ok()?;
        (count > 0).then(|| partition_of(job_id, count).cast_signed())
    }

    fn append_in_order(&self, event: Event, partition: i32, read: &Following) -> Appending<'_> {
        let next_offset = read.topics[&self.topic].next_offsets[&partition];
        let position = ReadPosition { log: read.identity_of(&self.topic), partition, next_offset };
        Box::pin(async {
            self.producer.send_conditional(event, position).await.map_err(|it| it.to_string())
        })
    }
}

pub struct KafkaUpstream(pub Progress);

impl Upstream for KafkaUpstream {
    fn status(&self, committed: &Following) -> UpstreamStatus {
        let Lag { behind, lag_records } = self.0.lag(committed);
        UpstreamStatus { behind, lag_records }
    }

    fn look_ahead(&self) {
        self.0.poll_now();
    }

    fn covers(&self, committed: &Following, moment: Instant) -> bool {
        self.0.covers(committed, moment)
    }
}

pub struct StoreSink {
    pub writer: Writer,
    pub reader: Reader,
    /// To the topic of messages.
    pub messages: RecordProducer,
}

impl Sink for StoreSink {
    fn submit(&self, batch: Batch) -> bool {
        self.writer.submit(batch).is_ok()
    }

    fn forward(&self, records: &[(i32, Vec<u8>)]) -> Result<(), String> {
        self.messages.send_to_partitions(records).map_err(|error| error.to_string())
    }

    fn committed(&self) -> Option<Following> {
        self.reader.status().log.following.clone()
    }
}

pub struct ConsumerThread {
    progress: Progress,
    thread: JoinHandle<Result<(), lasthop_kafka::Error>>,
}

impl ConsumerThread {
    /// `stopped` is dropped when the consumer ends, so that the service ends with it.
    pub fn start(consumer: Consumer, sink: StoreSink, stopped: DropGuard) -> Result<Self> {
        let progress = consumer.progress();
        let thread = thread::Builder::new().name("consumer".to_owned()).spawn(move || {
            let _stopped = stopped;
            consumer.run(&sink)
        })?;
        Ok(Self { progress, thread })
    }

    /// Hands the writer what has been read. The error is what stopped the consumer early.
    pub fn finish(self) -> Result<(), lasthop_kafka::Error> {
        self.progress.stop();
        self.thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}
