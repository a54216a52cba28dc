//! Read access to a store, from any thread, while it is being written.

use std::sync::Arc;
use std::time::Duration;

use crate::error::{Doing, Result};
use crate::history::file::HISTORY_FILE;
use crate::shared::{Committed, Shared};
use crate::store::{DATABASE_FILE, WAL_FILE};
use crate::{Counts, Ledger, Schedules};

#[derive(Clone)]
pub struct Reader {
    pub(crate) shared: Arc<Shared>,
}

/// The store as of its last commit.
#[derive(Clone, Debug)]
pub struct Status {
    pub ledger: Ledger,
    pub schedules: Schedules,
    /// For how long there have been stale jobs.
    pub stale_for: Duration,
    /// Since the store was opened.
    pub commits: u64,
    pub commit_time: Duration,
}

impl Reader {
    /// Never waits for a commit.
    pub fn status(&self) -> Status {
        let Committed { ledger, schedules, commits, commit_time, stale_since, .. } =
            self.shared.committed.lock().clone();
        Status {
            ledger,
            schedules,
            stale_for: stale_since.map(|at| at.elapsed()).unwrap_or_default(),
            commits,
            commit_time,
        }
    }

    /// The metrics' counts, as of one moment that is no earlier than the call. Called often, it
    /// costs what has changed since.
    pub fn count(&self) -> Result<Counts> {
        self.shared.census.count(&self.shared)
    }

    /// Whether DuckDB answers now.
    pub fn ping(&self) -> Result<()> {
        self.shared.connect()?.execute_batch("SELECT count(*) FROM clock").doing("read the store")
    }

    /// An error only after a fatal one, from which DuckDB does not recover.
    pub fn check_alive(&self) -> Result<()> {
        self.ping().or_else(|error| {
            if error.to_string().contains("invalidated") { Err(error) } else { Ok(()) }
        })
    }

    /// The size of the database, its write-ahead log and the history.
    pub fn bytes_on_disk(&self) -> u64 {
        let size = |name: &str| self.shared.dir.join(name).metadata().map_or(0, |file| file.len());
        size(DATABASE_FILE) + size(WAL_FILE) + size(HISTORY_FILE)
    }
}
