//! Lasthop's DuckDB store.
//!
//! One [`Store`] owns the file and commits batches, usually on the thread of a [`Writer`]. Any
//! number of [`Reader`]s answer queries meanwhile.

mod admin;
mod counts;
mod db;
mod error;
mod history;
mod jobs;
mod read;
mod receipts;
mod saved;
mod schedules;
mod settings;
mod shared;
mod store;
mod tables;
#[cfg(test)]
mod tests;
mod write;

pub use admin::erasing::Selection;
pub use admin::operator::{Admin, Replayed};
pub use counts::totals::{Counts, Histogram, LATENCY_BOUNDS, SurfaceCounts};
pub use db::columns::literal;
pub use duckdb::arrow;
pub use error::{Error, Result};
pub use read::catalog::CATALOG;
pub use read::claim::Claimable;
pub use read::job::FoundJob;
pub use read::named::{NamedQuery, Page};
pub use read::query::{IsCancelled, Limits};
pub use read::reader::{Reader, Status};
pub use read::result::{Rows, cell};
pub use read::snapshot::{SnapshotFormat, StagedSnapshot, publish_snapshot};
pub use read::troubles::Troubled;
pub use schedules::Schedules;
pub use settings::{Settings, read_toml};
pub use store::{Store, StoreOptions};
pub use tables::ledger::{Ledger, Mode};
pub use tables::warnings::{WarningCount, Warnings};
pub use write::queue::{Outcome, Refused};
pub use write::writer::{Writer, WriterThread};
