//! Lasthop's events, the rules for reading them, and their JSON and Avro forms. No I/O.
//!
//! Every reader, and every producer, fills a [`Draft`]; only a draft that passes the rules
//! becomes an [`Event`].

pub mod avro;
mod batch;
mod clock;
mod cloud;
mod draft;
mod event;
mod field;
mod following;
mod input;
pub mod json;
pub mod messages;
mod operation;
pub mod packed;
mod principal;
mod record;
mod rejected;
mod rejection;
mod shard;
pub mod split;
mod thread;
mod time;
mod warning;

pub use batch::{Accepted, Anomalies, Batch, ErasedJob, Erasure, Position};
pub use clock::Clock;
pub use cloud::CloudContext;
pub use draft::{Arrival, Draft, Reading};
pub use event::{Event, EventType, Text, Value};
pub use field::{Field, Shape};
pub use following::{
    FollowedTopic, Following, LastRecord, MESSAGES_SUFFIX, RECEIPTS_SUFFIX, Taken,
};
pub use input::Input;
pub use operation::Operation;
pub use principal::{Principal, Scope};
pub use record::{Record, read_record};
pub use rejected::Rejected;
pub use rejection::{Cause, ReadError, Rejection};
pub use shard::{Partitions, Shard, partition_of};
pub use thread::{comparable_thread, is_mail_address};
pub use time::Timestamp;
pub use warning::{Warning, WarningKind};

/// The most bytes that one event may take, in any encoding.
pub const MAX_EVENT_BYTES: usize = 64 * 1024;
/// A client that has dropped events says so by finishing a job of this name, whose id begins with it.
pub const EVENTS_LOST: &str = "lasthop-events-lost";
/// Marks a `delivery_failed` whose message may have arrived all the same. Its value says why.
pub const DOUBT_LABEL: &str = "lasthop_doubt";
/// Marks a claim's attempt. Without it, to guess the id of a sender's own open attempt would pass
/// for repeating a claim.
pub const CLAIM_LABEL: &str = "lasthop_claim";
/// Marks the copy that an operator found, which may have no `actor` to tell it by.
pub const RECONCILED_LABEL: &str = "lasthop_reconciled";
/// The labels in which a reconciliation keeps what its event has no field for.
pub const RECONCILIATION_LABELS: [&str; 3] = [RECONCILED_LABEL, "message_id", "summary"];
/// The most bytes of an id or a thread.
pub const MAX_ID_BYTES: usize = 512;
