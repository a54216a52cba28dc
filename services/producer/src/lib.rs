//! Sends Lasthop events to a Lasthop server or straight to Kafka.
//!
//! ```no_run
//! use lasthop_producer::{Draft, EventType, Field, KafkaConfig, KafkaProducer};
//!
//! let producer = KafkaProducer::new(KafkaConfig::new("localhost:9092"))?;
//! let finished =
//!     Draft::new(EventType::JobFinished, "r-1").with(Field::OriginSurface, "panel").build()?;
//! producer.send(&[finished])?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! After an error some of the events may have arrived. Send them all again: repeats are harmless.

mod endpoint;
mod error;
mod http;
pub mod kafka;
mod registry;

#[doc(hidden)]
pub use endpoint::agent_config;
pub use error::Error;
pub use http::{HttpProducer, Outcome, Refusal};
pub use kafka::{DEFAULT_TOPIC, KafkaConfig, KafkaProducer, Pending, partition_of};
pub use lasthop_events::{Batch, Draft, Event, EventType, Field, Rejection, Timestamp};
pub use registry::Registry;
