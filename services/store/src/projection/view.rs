//! What readers see of the projection, and how they wait for it.

use std::sync::Arc;

use lasthop_events::{Clock, Timestamp};
use serde::Serialize;
use tokio::sync::watch;

use crate::aggregates::losses::Proven;
use crate::aggregates::sums::Rules;
use crate::aggregates::totals::Counts;
use crate::aggregates::updating::Aggregates;
use crate::db::database::Database;
use crate::error::{Error, Result};
use crate::log::append::Log;
use crate::log::state::LogOffset;
use crate::schedules::Schedules;
use crate::settings::Settings;
use crate::state::file::StateStore;
use crate::state::reading::{Records, UpTo};

/// A rebuild that is due or under way.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rebuild {
    pub cause: String,
    /// How many of the log's events it has projected.
    pub events_done: u64,
    pub events_total: u64,
}

impl Rebuild {
    /// From 0 to 1.
    pub fn share_done(&self) -> f64 {
        self.events_done as f64 / self.events_total.max(1) as f64
    }
}

impl std::fmt::Display for Rebuild {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let percent = (self.share_done() * 100.0).floor();
        write!(f, "the verdicts are being rebuilt ({percent}% done), because {}", self.cause)
    }
}

/// The state store as one step left it.
#[derive(Clone)]
pub(crate) struct StateView {
    pub(crate) store: Arc<StateStore>,
    pub(crate) length: u64,
}

impl StateView {
    pub(crate) fn records(&self) -> UpTo<'_, StateStore> {
        self.store.up_to(self.length)
    }
}

#[derive(Clone, Default)]
pub(crate) struct View {
    /// `None` until a rebuild has made one.
    pub(crate) state: Option<StateView>,
    /// How much of the log the state store has.
    pub(crate) projected: LogOffset,
    /// How much of it the rows have.
    pub(crate) flushed: LogOffset,
    /// False while the rows are those of other rules.
    pub(crate) has_rows: bool,
    /// Whether the rows are of a store that matches receipts, as one does from its first.
    pub(crate) has_receipts: bool,
    /// Set while no projector follows the log, until a rebuild ends.
    pub(crate) is_halted: bool,
    pub(crate) rebuild: Option<Rebuild>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) schedules: Schedules,
    /// As in the table `clock`.
    pub(crate) as_of: Option<Timestamp>,
    pub(crate) clock: Clock,
}

impl View {
    /// The time at which jobs are judged.
    pub(crate) fn now(&self) -> Timestamp {
        self.as_of.unwrap_or_else(|| self.clock.now())
    }

    /// Says why there is no answer yet.
    pub(crate) fn unavailable(&self) -> Error {
        let rebuild = self.rebuild.as_ref().map(Rebuild::to_string);
        Error::Unavailable(rebuild.unwrap_or_else(|| "the verdicts are being rebuilt".to_owned()))
    }
}

/// What the projector writes and readers read.
pub(crate) struct Published {
    pub(crate) view: watch::Sender<View>,
    pub(crate) aggregates: Aggregates,
}

impl Published {
    pub(crate) fn view(&self) -> View {
        self.view.borrow().clone()
    }

    pub(crate) fn state(&self) -> Result<StateView> {
        let view = self.view.borrow();
        view.state.clone().ok_or_else(|| view.unavailable())
    }

    pub(crate) fn check_rows(&self) -> Result<()> {
        let view = self.view.borrow();
        if view.has_rows { Ok(()) } else { Err(view.unavailable()) }
    }

    /// `None` while there are no rows to count until a rebuild ends.
    pub(crate) fn count(
        &self,
        db: &Database,
        log: &Log,
        proven: Option<Proven<'_>>,
    ) -> Result<Option<Counts>> {
        if !self.view.borrow().has_rows {
            return Ok(None);
        }
        let judging = || {
            let view = self.view();
            (Rules::of(&view.settings, &log.state()), view.now())
        };
        let counts = self.aggregates.count(db, judging, proven);
        match counts.map_err(|error| self.mend(Error::blame_bad_block(error))) {
            Err(Error::Unavailable(_)) => Ok(None),
            counts => counts.map(Some),
        }
    }

    /// Does nothing if a rebuild is due already.
    pub(crate) fn ask_for_rebuild(&self, cause: &str) {
        self.view.send_modify(|view| {
            let due = || Rebuild { cause: cause.to_owned(), events_done: 0, events_total: 0 };
            view.rebuild.get_or_insert_with(due);
        });
    }

    /// Has a rebuild mend the damage that an error tells of, if it tells of any.
    pub(crate) fn mend(&self, error: Error) -> Error {
        let Error::Damaged(damage) = error else { return error };
        if self.view.borrow().rebuild.is_none() {
            tracing::warn!("{damage}: it will be made again from the log");
        }
        self.ask_for_rebuild(&damage);
        self.view.borrow().unavailable()
    }
}
