//! A job with its receipts, for whoever only reads it.

use lasthop_events::Event;
use lasthop_verdict::{Facts, fold};

use crate::error::Result;
use crate::key::Key;
use crate::state::job::{Chain, JobState, LinkStates};
use crate::state::reading::Records;
use crate::state::receipts::{ReceiptFinder, Receipts};

pub(crate) struct StoredJob {
    /// The number of its row.
    pub(crate) row: i64,
    pub(crate) receipts: Receipts,
    state: JobState,
}

impl StoredJob {
    /// `None` if the job has no events.
    pub(crate) fn read(store: &impl Records, key: Key) -> Result<Option<Self>> {
        let mut state = JobState::default();
        state.load(&Chain::since_snapshot(store, key, &mut Vec::new())?)?;
        let receipts = ReceiptFinder::default().of(store, &state.events)?;
        Ok(state.row.map(|row| Self { row, receipts, state }))
    }

    /// Its own events, less the old heartbeats, and its receipts.
    pub(crate) fn events(&self) -> (Vec<&Event>, Vec<&Event>) {
        (self.state.events.iter().collect(), self.receipts.events())
    }

    pub(crate) fn facts(&self) -> Facts<'_> {
        let (events, receipts) = self.events();
        fold(&events, &receipts)
    }

    pub(crate) fn link_states(&self) -> &LinkStates {
        &self.state.link_states
    }

    /// Of its events and receipts.
    pub(crate) fn last_seq(&self) -> i64 {
        self.receipts.last_seq(self.state.last_seq)
    }
}
