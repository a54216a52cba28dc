//! Joins Kafka to the service: posted events go to the topic, and the topic goes to the store.

use std::collections::BTreeSet;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, panic};

use anyhow::Result;
use lasthop_events::{Batch, Event, Following};
use lasthop_kafka::{Consumer, Lag, Progress, Sink};
use lasthop_producer::partition_of;
use lasthop_producer::v2::KafkaProducer;
use lasthop_server::{Appending, Log, SharedLog, Upstream, UpstreamStatus};
use lasthop_store::{Admin, Reader, Writer};
use lasthop_transport::kafka::headers::ReadPosition;
use tokio_util::sync::{CancellationToken, DropGuard};

const TELL_EVERY: Duration = Duration::from_millis(500);

/// The partitions of a shard, sorted.
#[derive(Clone)]
pub struct Partitions(pub Vec<i32>);

impl Partitions {
    pub fn parse(list: &str) -> Result<Self, &'static str> {
        let mut partitions = BTreeSet::new();
        for part in list.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse::<u16>(), last.trim().parse::<u16>()) {
                (Ok(first), Ok(last)) if first <= last => partitions.extend(first..=last),
                _ => return Err("expected numbers and ranges, such as 0-3,7"),
            }
        }
        Ok(Self(partitions.into_iter().map(i32::from).collect()))
    }
}

/// One spelling for each set, since replicas are recognised by it.
impl fmt::Display for Partitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(i32::to_string).collect::<Vec<_>>().join(","))
    }
}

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
}

impl Sink for StoreSink {
    fn submit(&self, batch: Batch) -> bool {
        self.writer.submit(batch).is_ok()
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

/// Has a shard tell the one that lists unmatched receipts which it has jobs for. What is not told
/// by the time that the service stops is told after its next start.
pub fn tell_of_matches(
    store: Admin,
    producer: KafkaProducer,
    stop: CancellationToken,
) -> JoinHandle<()> {
    thread::spawn(move || {
        let mut last_problem = None;
        while !stop.is_cancelled() {
            let mut sent = Ok(());
            let more = store.tell_of_matches(|fingerprints| {
                sent = producer.send_matches(fingerprints);
                sent.is_ok()
            });
            let problem = sent.err().map(|it| it.to_string());
            let problem = problem.or(more.as_ref().err().map(ToString::to_string));
            if let (Some(problem), None) = (&problem, &last_problem) {
                tracing::warn!("this shard's receipts are listed as unmatched for now: {problem}");
            }
            last_problem = problem;
            if !more.unwrap_or(false) {
                thread::sleep(TELL_EVERY);
            }
        }
    })
}
