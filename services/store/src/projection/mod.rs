//! The projection: all that is derived from the log.
//!
//! ```text
//! log ─► feed ─► step ─► state store ─► look-ups
//!                 │ ▲
//!                 ├─┘ messages between jobs
//!                 └─► flush ─┬─► job rows, with the checkpoint ─► SQL
//!                            ├─► outbox ─► other shards
//!                            └─► aggregates and schedules ─► /metrics
//! ```
//!
//! A projector follows the log with a checkpoint of its own. While it keeps up, the feed hands it each
//! append in memory. Otherwise it reads the log. A step folds the jobs that some events touch, and
//! look-ups see that at once. A flush then commits the rows of one or more steps.
//!
//! A rebuild is a second projector that starts from nothing, and takes the place of the first once it
//! has caught up.

pub(crate) mod checkpoint;
pub(crate) mod current;
pub(crate) mod feed;
mod flush;
mod job_rows;
mod messages;
mod pacing;
pub(crate) mod projector;
mod rebuild;
mod receipts;
pub(crate) mod remote;
pub(crate) mod settings;
mod step;
pub(crate) mod unmatched_rows;
pub(crate) mod view;
