//! A Kafka client's settings, and how Lasthop lays out its topics and records.

mod config;
pub mod headers;
mod logger;
mod topic;

pub use config::{DEFAULT_TOPIC, KafkaConfig};
pub use logger::Logger;
pub use topic::{create_topic, partition_of, receipts_topic};
