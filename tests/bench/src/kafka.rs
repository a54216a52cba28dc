//! Fills a topic with the workload, and measures how fast a topic can be read at all.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use lasthop_events::{Field, avro};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::{Value as Json, json};

use crate::workload::Workload;

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Topic {
    #[arg(long)]
    brokers: String,
    /// A topic that exists, as must NAME.receipts if the workload has any
    #[arg(long = "topic")]
    name: String,
}

/// Lost records are not noticed here: the driver compares the topic's size with the workload's.
pub fn produce(topic: &Topic, mut workload: Workload) -> Result<Json> {
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", &topic.brokers)
        .set("partitioner", "murmur2_random")
        .set("compression.type", "lz4")
        .set("enable.idempotence", "true")
        .set("linger.ms", "50")
        .set("delivery.report.only.error", "true")
        .create()?;
    let (mut payload, mut events) = (Vec::new(), 0u64);
    let receipts = format!("{}.receipts", topic.name);
    for event in &mut workload {
        events += 1;
        payload.clear();
        avro::write(&event, None, &mut payload);
        let (name, key) = match event.text(Field::MessageId).filter(|_| event.is_receipt()) {
            Some(message_id) => (&receipts, message_id),
            None => (&topic.name, event.job_id()),
        };
        let mut record = BaseRecord::to(name).key(key).payload(&payload);
        // The queue empties at the latest when its records time out.
        while let Err((error, unsent)) = producer.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return Err(error).with_context(|| format!("produce to {}", topic.name));
            }
            producer.poll(Duration::from_millis(5));
            record = unsent;
        }
    }
    producer.flush(TIMEOUT).with_context(|| format!("flush the records of {}", topic.name))?;
    let mut truth = workload.truth();
    truth["events"] = events.into();
    Ok(truth)
}

pub fn discard(topic: &Topic) -> Result<Json> {
    let (started, mut events) = (Instant::now(), 0u64);
    read_to_end(topic, |_| {
        events += 1;
        Ok(())
    })?;
    Ok(json!({"events": events, "seconds": started.elapsed().as_secs_f64()}))
}

/// Hands `each` every record of the topic, from its beginning.
pub fn read_to_end(
    topic: &Topic,
    mut each: impl FnMut(&BorrowedMessage<'_>) -> Result<()>,
) -> Result<()> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", &topic.brokers)
        .set("group.id", "bench")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("enable.partition.eof", "true")
        // By default a full queue stops fetching for a second, which would be all that is measured.
        .set("fetch.queue.backoff.ms", "5")
        .set("fetch.wait.max.ms", "10")
        .create()?;
    let metadata = consumer
        .fetch_metadata(Some(&topic.name), TIMEOUT)
        .with_context(|| format!("list the partitions of {}", topic.name))?;
    let mut partitions = TopicPartitionList::new();
    for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
        partitions.add_partition_offset(&topic.name, partition.id(), Offset::Beginning)?;
    }
    consumer.assign(&partitions)?;
    let mut unfinished = partitions.count();
    while unfinished > 0 {
        match consumer.poll(TIMEOUT) {
            Some(Ok(message)) => each(&message)?,
            Some(Err(KafkaError::PartitionEOF(_))) => unfinished -= 1,
            Some(Err(error)) => return Err(error).with_context(|| format!("read {}", topic.name)),
            None => bail!("read {}: nothing came for {TIMEOUT:?}; is the broker up?", topic.name),
        }
    }
    Ok(())
}
