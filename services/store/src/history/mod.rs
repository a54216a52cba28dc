//! The log again, arranged by job, since DuckDB cannot fetch a few scattered rows quickly.
//!
//! It is one file that is only appended to. Each record points to the one before it of the same
//! job, and an index in memory points to each job's latest. The file is synced before DuckDB
//! commits, and the ledger says how far it reaches, so the two always agree after a crash. If they
//! do not, it is made again from the log.

pub(crate) mod file;
mod index;
pub(crate) mod reading;
pub(crate) mod record;
pub(crate) mod tail;
