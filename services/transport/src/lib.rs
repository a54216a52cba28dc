//! What the two ends of a Kafka topic must agree on, and the clients that both of them use.
//!
//! A producer and the consumer have to reach a cluster with the same safe settings, put a job on the
//! same partition, and mean the same by each record header. All of that is in [`kafka`], so neither
//! end depends on the other. Both also talk to a schema [`Registry`], over the client in [`http`].
//!
//! ```text
//! lasthop-producer ──► topic, partition and headers ──► lasthop-kafka
//!        └── registers schemas ──► Registry ◄── fetches schemas ──┘
//! ```

mod error;
pub mod http;
pub mod kafka;
mod registry;

pub use error::Error;
pub use registry::Registry;
