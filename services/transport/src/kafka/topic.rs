//! Names Lasthop's topics, and makes them.

use std::time::Duration;

use lasthop_events::{MESSAGES_SUFFIX, RECEIPTS_SUFFIX};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;

use super::{KafkaConfig, Logger};
use crate::Error;

/// Divides evenly among 1, 2, 3, 4, 6 or 12 shards.
const PARTITIONS: i32 = 12;
const CLUSTER_DEFAULT: TopicReplication<'_> = TopicReplication::Fixed(-1);
const TIMEOUT: Duration = Duration::from_secs(8);

/// Where the receipts go that belong with a topic of events.
pub fn receipts_topic(events_topic: &str) -> String {
    format!("{events_topic}{RECEIPTS_SUFFIX}")
}

/// Where its shards send each other messages.
pub fn messages_topic(events_topic: &str) -> String {
    format!("{events_topic}{MESSAGES_SUFFIX}")
}

/// Where its shards say that they are alive.
pub fn shards_topic(events_topic: &str) -> String {
    format!("{events_topic}.shards")
}

/// What a topic is for, which decides how it is made.
#[derive(Clone, Debug)]
pub enum TopicKind {
    /// Events or receipts. Compaction would keep only the last event of each job.
    Log,
    /// A new store needs the messages for as long as it can read the events, and so for their
    /// `retention_ms`, if that is known.
    Messages { partitions: i32, retention_ms: Option<i64> },
    /// One partition, since every node reads all of it. Short segments keep that quick, and what no
    /// node has written for a week is deleted.
    Shards,
    /// The latest row of each job. A record stays for a day before it may be compacted away, so a
    /// reader that is less far behind misses no removal. A segment is closed within a day.
    Verdicts,
}

impl TopicKind {
    fn layout(&self) -> (i32, Vec<(&'static str, String)>) {
        let policy = |name: &str| ("cleanup.policy", name.to_owned());
        let segments = |milliseconds: u32| ("segment.ms", milliseconds.to_string());
        match self {
            Self::Log => (PARTITIONS, vec![policy("delete")]),
            Self::Messages { partitions, retention_ms } => {
                let time = retention_ms.map(|it| ("retention.ms", it.to_string()));
                let any_size = ("retention.bytes", "-1".to_owned());
                (*partitions, [policy("delete"), any_size].into_iter().chain(time).collect())
            }
            Self::Shards => {
                let week = ("retention.ms", "604800000".to_owned());
                (1, vec![policy("compact,delete"), segments(600_000), week])
            }
            Self::Verdicts => {
                let day = ("min.compaction.lag.ms", "86400000".to_owned());
                (PARTITIONS, vec![policy("compact"), segments(86_400_000), day])
            }
        }
    }
}

/// Creates the configured topic. It is no error if someone else just did.
pub fn create_topic(config: &KafkaConfig, kind: &TopicKind) -> Result<(), Error> {
    let admin: AdminClient<Logger> = config.client(&[])?;
    let (partitions, settings) = kind.layout();
    let topic = NewTopic::new(&config.topic, partitions, CLUSTER_DEFAULT);
    let topic = settings.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
    let options =
        AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT));
    let results = pollster::block_on(admin.create_topics([&topic], &options));
    for result in results.map_err(|error| config.failure("create", error))? {
        match result {
            Ok(name) => tracing::info!("created Kafka topic {name} with {partitions} partitions"),
            Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
            Err((_, code)) => return Err(config.failure("create", code)),
        }
    }
    Ok(())
}
