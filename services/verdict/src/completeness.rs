//! What Lasthop knows that it may lack.
//!
//! "No send was reported" is evidence only while every report would have arrived. Once some may be
//! missing, a job from before then is sent again only after someone has looked for it. The view
//! `verdicts` in `queries/schema/views.sql` says the same for SQL.

use std::time::Duration;

use lasthop_events::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Facts;

/// A producer that keeps sending bad input would otherwise outdate every look before it is used.
const FRESH_LOOK: Duration = Duration::from_secs(600);

/// The latest time of each way in which events go missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Completeness {
    /// When records were found to be gone that had been acknowledged, so that claims may be among
    /// them: Kafka deleted them unread, a snapshot was restored, or a loss or a new log was accepted.
    pub records_lost_at: Option<Timestamp>,
    /// A client's last drop of events, the cut-off of retention, or where Kafka's log began for a new store.
    pub dropped_until: Option<Timestamp>,
    /// The arrival of the latest reject that is kept and names no job.
    pub nameless_reject_at: Option<Timestamp>,
}

/// Why a job's events may not tell of every send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// A reject names it.
    Reject,
    /// It began before this time, up to which events may be missing.
    MissingEvents(Timestamp),
    /// Its producer says so.
    LossyReporting,
}

impl Completeness {
    /// The time from which no event is known to be missing.
    pub fn complete_since(&self) -> Option<Timestamp> {
        self.records_lost_at.max(self.dropped_until).max(self.nameless_reject_at)
    }

    /// Combines two records, so that whatever either says may be missing still may be.
    #[must_use]
    pub fn with(self, other: Self) -> Self {
        Self {
            records_lost_at: self.records_lost_at.max(other.records_lost_at),
            dropped_until: self.dropped_until.max(other.dropped_until),
            nameless_reject_at: self.nameless_reject_at.max(other.nameless_reject_at),
        }
    }

    pub fn note_lost_records(&mut self, noticed_at: Timestamp) {
        self.records_lost_at = self.records_lost_at.max(Some(noticed_at));
    }

    pub fn note_drop(&mut self, until: Timestamp) {
        self.dropped_until = self.dropped_until.max(Some(until));
    }

    /// The gap in which another worker's claim may have been lost. However fresh, an earlier look
    /// does not close it, since that claim may have followed the look.
    pub(crate) fn gap_in_claims(&self, facts: &Facts<'_>, look: Option<Timestamp>) -> Option<Gap> {
        let is_open = |at: &Timestamp| facts.first_event_at < *at && look <= Some(*at);
        self.records_lost_at.filter(is_open).map(Gap::MissingEvents)
    }

    /// The gap in which any send of a job may have been lost, given that it was due at `due_at`.
    /// Until then its usual sender may be at work, so an earlier look proves nothing.
    pub(crate) fn gap(&self, facts: &Facts<'_>, due_at: Timestamp, now: Timestamp) -> Option<Gap> {
        let look = facts.looked_at.filter(|at| *at >= due_at);
        let is_open = |at: &Timestamp| {
            facts.first_event_at < *at && look <= Some(*at.min(&(now - FRESH_LOOK)))
        };
        (self.complete_since().filter(is_open).map(Gap::MissingEvents))
            .or(self.gap_in_claims(facts, look))
            .or((facts.lossy_reporting && look.is_none()).then_some(Gap::LossyReporting))
    }
}
