//! A Kafka client's settings, and how Lasthop lays out its topics and records.

mod config;
pub mod headers;
mod logger;
mod topic;

pub use config::{DEFAULT_TOPIC, KafkaConfig};
pub use logger::Logger;
pub use topic::{TopicKind, create_topic, messages_topic, receipts_topic, shards_topic};
