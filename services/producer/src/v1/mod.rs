//! The first interface, as thin wrappers of [`v2`](crate::v2). Nothing is ever added to it.

mod events;
mod names;
mod producers;

pub use events::{Batch, Draft, Event};
pub use names::{EventType, Field};
pub use producers::{HttpProducer, KafkaProducer};
