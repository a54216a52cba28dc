//! Sends Lasthop events to a Lasthop server or straight to Kafka.
//!
//! A [`Draft`] becomes an [`Event`] once it passes the rules that the service applies. Either producer
//! then sends it, and returns when it is durable. [`HttpProducer`] can also claim the right to send a
//! job's result, and record that someone has looked for one.
//!
//! ```text
//! Draft ─► Event ─┬─► HttpProducer ──► JSON ─► lasthop serve, or lasthop gateway
//!                 └─► KafkaProducer ─► Avro ─► the topic
//! ```
//!
//! ```no_run
//! use lasthop_producer::KafkaConfig;
//! use lasthop_producer::v2::{Draft, EventType, Field, KafkaProducer};
//!
//! let producer = KafkaProducer::new(KafkaConfig::new("localhost:9092"))?;
//! let finished =
//!     Draft::new(EventType::JobFinished, "r-1").with(Field::OriginSurface, "sms").build()?;
//! let bounce = Draft::receipt(EventType::DeliveryFailed, "sms", "SM1").build()?;
//! producer.send(&[finished, bounce])?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! After an error some of the events may have arrived. Send them all again: repeats are harmless.

mod claim;
mod http;
mod kafka;
mod pending;
mod reconcile;
mod records;

/// The events, and the ways to send them. The crate's root has the same items. Their enums are not
/// exhaustive, so a release can add to them.
pub mod v2 {
    pub use lasthop_events::{Draft, Event, EventType, Field};

    pub use crate::claim::{Claim, Denial, Grant};
    pub use crate::http::HttpProducer;
    pub use crate::kafka::KafkaProducer;
    pub use crate::reconcile::{Look, Reconciled, ReconciledJob};
}

pub use http::{Outcome, Refusal};
pub use lasthop_events::{Rejection, Timestamp, partition_of};
pub use lasthop_transport::kafka::{DEFAULT_TOPIC, KafkaConfig};
pub use lasthop_transport::{Error, Registry};
pub use pending::Pending;
#[doc(hidden)]
pub use records::{RawRecord, RecordProducer};
pub use v2::*;
