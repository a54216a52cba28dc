//! Read access to a store, from any thread, while it is being written.

use std::sync::Arc;
use std::time::Duration;

use crate::Ledger;
use crate::error::{Doing, Result};
use crate::store::{DATABASE_FILE, Shared, WAL_FILE};

#[derive(Clone)]
pub struct Reader {
    pub(crate) shared: Arc<Shared>,
}

/// The store as of its last commit.
#[derive(Clone, Debug)]
pub struct Status {
    pub ledger: Ledger,
    /// Jobs whose newest events are stored but not yet in their verdict.
    pub stale_jobs: usize,
    /// For how long there have been such jobs.
    pub stale_for: Duration,
    /// Since the store was opened.
    pub commits: u64,
    pub commit_time: Duration,
}

impl Reader {
    /// Never waits for a commit.
    pub fn status(&self) -> Status {
        let committed = self.shared.committed.lock().clone();
        let stale = self.shared.stale.lock();
        Status {
            ledger: committed.ledger,
            stale_jobs: stale.ids.len(),
            stale_for: stale.since.map(|since| since.elapsed()).unwrap_or_default(),
            commits: committed.commits,
            commit_time: committed.commit_time,
        }
    }

    pub fn is_stale(&self, job_id: &str) -> bool {
        self.shared.stale.lock().ids.contains(job_id)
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

    /// The size of the database file and its write-ahead log.
    pub fn bytes_on_disk(&self) -> u64 {
        let size = |name: &str| self.shared.dir.join(name).metadata().map_or(0, |file| file.len());
        size(DATABASE_FILE) + size(WAL_FILE)
    }
}
