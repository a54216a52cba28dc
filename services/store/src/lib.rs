//! Lasthop's store: a log of events in DuckDB, and the verdicts that are projected from it.
//!
//! ```text
//! batches ─► queue ─► append ─► log ─► project ─► state store ─► look-ups and claims
//!                                         └─► flush ─┬─► job rows ───► SQL and the page
//!                                                    └─► aggregates ─► /metrics
//! ```
//!
//! A batch is acknowledged once it is in the log. The projector follows with a checkpoint of its own,
//! and all that it writes can be made again from the log.
//!
//! A [`Store`] owns the files. A command changes it directly, and a service hands it to the threads of
//! a [`Writer`]. Any number of [`Reader`]s answer queries meanwhile.
//!
//! Each module below uses only those that are listed before it.

mod error;

mod key;
mod saved;
mod settings;

mod db;

mod log;

mod state;

mod aggregates;
mod schedules;

mod projection;

mod read;
mod upgrade;

mod admin;

mod store;

mod service;
mod stopped;

#[cfg(test)]
mod tests;

pub use admin::Admin;
pub use admin::operator::Operator;
pub use admin::publishing::{Changes, Publisher};
pub use admin::rejects::{Replayed, no_such_reject};
pub use aggregates::losses::{Proven, Suspects};
pub use aggregates::totals::{
    Counts, Group, GroupCounters, GroupCounts, Histogram, LATENCY_BOUNDS,
};
pub use db::columns::literal;
pub use duckdb::arrow;
pub use error::{Error, Result};
pub use log::state::{LogOffset, LogState, Mode};
pub use log::warnings::{WarningCount, Warnings};
pub use projection::view::Rebuild;
pub use read::alerts::AlertingJob;
pub use read::catalog::CATALOG;
pub use read::claim::Claimable;
pub use read::erasable::{Erasable, Selection};
pub use read::job::{FoundJob, Reject};
pub use read::job_row::JobRow;
pub use read::named::{NamedQuery, Page};
pub use read::parts::Question;
pub use read::query::{IsCancelled, Limits};
pub use read::reader::{Reader, Reads, Status};
pub use read::result::{Rows, cell};
pub use read::snapshot::{SnapshotFormat, StagedSnapshot, publish_snapshot};
pub use schedules::Schedules;
pub use service::queue::{Outcome, Refused};
pub use service::writer::{Writer, WriterThreads};
pub use settings::{Settings, read_toml};
pub use stopped::read_stopped_store;
pub use store::{Store, StoreOptions};
