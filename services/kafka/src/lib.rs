//! Lasthop's Kafka consumer, which turns the records of its topics into batches of events.
//!
//! It joins no consumer group, since a rebalance would split one job's history over two stores. It
//! assigns its partitions itself, and each batch carries the offsets that follow it. The store
//! commits those with the events, which is what makes reading exactly-once.
//!
//! One thread reads records. Another polls the cluster's metadata, to notice a topic that was
//! replaced or cut short, and to learn where the log ends. [`Progress`] sets that against the
//! store's offsets, and so says whether the store has caught up.
//!
//! A shard also reads its partitions of the topic of messages, and writes to that topic whatever it
//! has read that is another partition's.
//!
//! ```text
//! brokers ─┬─► fetcher ─► reader ─► decode ─► batch ─► Sink
//!          │                ▲                           │ committed offsets
//!          └─► poller ─► metadata ─────► Progress ◄─────┘
//! ```

mod compacted;
mod compaction;
mod consumer;
mod cursor;
mod decode;
mod error;
mod forwarding;
mod group_offsets;
mod identity;
mod inbox;
mod metadata;
mod native;
mod poller;
mod progress;
mod reader;
mod throttled;

pub use compacted::{CompactedTopic, Entry};
pub use consumer::{Consumer, Sink, Subscription};
pub use error::Error;
pub use progress::{Lag, Progress};
pub use throttled::ThrottledWarning;
