//! The log: all that the store has been told, and all that it cannot make again.
//!
//! It holds the events, the rejects, the erasures, the operators' acts, other shards' messages, and
//! how far Kafka has been read. One transaction appends them together, which is all there is to
//! exactly-once: the offsets move if and only if the events are stored. The log knows nothing of
//! verdicts. Those are projected from it.

pub(crate) mod append;
pub(crate) mod commit_marker;
pub(crate) mod erasures;
pub(crate) mod events;
pub(crate) mod messages;
pub(crate) mod operations;
pub(crate) mod outbox;
pub(crate) mod packed;
pub(crate) mod rejects;
pub(crate) mod state;
pub(crate) mod warnings;
