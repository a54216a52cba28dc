//! Makes the topic, and places jobs on its partitions.

use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;

use super::{KafkaConfig, Logger};
use crate::Error;

/// Divides evenly among 1, 2, 3, 4, 6 or 12 shards.
const PARTITIONS: i32 = 12;
const CLUSTER_DEFAULT: TopicReplication<'_> = TopicReplication::Fixed(-1);
const TIMEOUT: Duration = Duration::from_secs(8);

/// The partition that Java's clients, and Lasthop's, give to this job.
pub fn partition_of(job_id: &str, partitions: u32) -> u32 {
    (murmur2::murmur2(job_id.as_bytes(), murmur2::KAFKA_SEED) & 0x7fff_ffff) % partitions
}

/// Where the receipts go that belong with a topic of events. A receipt names no job, and so no
/// partition: every shard reads all of this topic.
pub fn receipts_topic(events_topic: &str) -> String {
    format!("{events_topic}.receipts")
}

/// Creates the configured topic. It is no error if someone else just did.
pub fn create_topic(config: &KafkaConfig) -> Result<(), Error> {
    let admin: AdminClient<Logger> = config.client(&[])?;
    // Compaction would keep only the last event of each job.
    let topic =
        NewTopic::new(&config.topic, PARTITIONS, CLUSTER_DEFAULT).set("cleanup.policy", "delete");
    let options =
        AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT));
    let results = pollster::block_on(admin.create_topics([&topic], &options));
    for result in results.map_err(|error| config.failure("create", error))? {
        match result {
            Ok(name) => tracing::info!("created Kafka topic {name} with {PARTITIONS} partitions"),
            Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
            Err((_, code)) => return Err(config.failure("create", code)),
        }
    }
    Ok(())
}
