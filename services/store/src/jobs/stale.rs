//! Jobs that are too large to refold at each of their events, which would take quadratic time.
//!
//! What comes for one is only added to its history, so a look-up has it at once. Its row, its counts
//! and its notes are *stale* until the writer settles it, in a share of its time.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Store;
use crate::error::Result;
use crate::history::record::Key;
use crate::jobs::refold::Refold;

/// What a job may cost to read, and still be refolded at once: some 1,500 events or 5,000 notes.
pub(super) const MAX_COST_BYTES: usize = if cfg!(test) { 5 << 10 } else { 128 << 10 };
/// The writer settles again only after this many times as long as it last took.
const REST: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stale {
    pub(super) key: Key,
    /// `None` if only notes have come.
    pub(super) job_id: Option<String>,
    /// The length of the history that its row goes by.
    pub(super) folded_to: u64,
}

impl Store {
    /// Brings every stale job up to date.
    pub fn settle(&mut self) -> Result<()> {
        while !self.ledger.stale.is_empty() {
            let (began, stale) = (Instant::now(), self.ledger.stale.len());
            let jobs = Refold::run(&self.shared, &self.ledger, stale, |refold| refold.settle())?;
            self.transact_with_jobs(self.ledger.clone(), jobs, |_| Ok(()))?;
            self.settle_at = Instant::now() + began.elapsed() * REST;
        }
        Ok(())
    }

    /// How long until settling is due; `None` if nothing is stale.
    pub(crate) fn until_settling(&self) -> Option<Duration> {
        let left = self.settle_at.saturating_duration_since(Instant::now());
        (!self.ledger.stale.is_empty()).then_some(left)
    }
}
