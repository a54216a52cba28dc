//! Lasthop's DuckDB store.
//!
//! One [`Store`] owns the file and commits batches, usually on the thread of a [`Writer`]. Any
//! number of [`Reader`]s answer queries meanwhile, and a [`Census`] keeps the metrics' counts.

mod admin;
mod census;
mod columns;
mod commit;
mod counts;
mod error;
mod explain;
mod facts;
mod history;
mod index;
mod job;
mod labels;
mod ledger;
mod log;
mod memory;
mod named;
mod prepare;
mod queue;
mod reader;
mod rebuild;
mod recent;
mod rejects;
mod retention;
mod rows;
mod sandbox;
mod schema;
mod settings;
mod snapshot;
mod stale;
mod stopped;
mod store;
#[cfg(test)]
mod tests;
mod transaction;
mod warnings;
mod watchdog;
mod watermark;
mod writer;

pub use admin::{Admin, Replayed};
pub use census::Census;
pub use counts::{Counts, Histogram, LATENCY_BOUNDS, SurfaceCounts};
pub use error::{Error, Result};
pub use explain::to_the_second;
pub use ledger::{Ledger, Mode};
pub use named::{NamedQuery, Page};
pub use queue::{Outcome, Refused};
pub use reader::{Reader, Status};
pub use rows::Rows;
pub use settings::{Deadlines, Settings};
pub use snapshot::{SnapshotFormat, StagedSnapshot, publish_snapshot};
pub use store::{Store, StoreOptions};
pub use warnings::{WarningCount, Warnings};
pub use watchdog::Limits;
pub use writer::{Writer, WriterThread};
