//! The fold: the set of one job's events in, its facts out. No I/O, no clock and no settings.
//!
//! What needs the time, a setting or another job is left to the views in `queries/schema/views.sql`.
//! No rule here depends on the order of the events or on repeats, and none is quadratic.

mod agreeing;
mod attempts;
mod copies;
mod envelope;
mod facts;
mod fold;

pub use facts::{Facts, Finding, Findings, Reason, Stage};
pub use fold::{drop_superseded, fold};

/// Raise this when the fold gives other facts for the same events: stores then rebuild on opening.
pub const FOLD_VERSION: u32 = 2;

use lasthop_events::{Event, EventType};

/// The events of one type.
fn of<'a>(events: &[&'a Event], wanted: EventType) -> impl Iterator<Item = &'a Event> + Clone {
    events.iter().copied().filter(move |event| event.event_type() == wanted)
}

/// Two values agree when they are equal or either is absent.
fn agree(a: Option<&str>, b: Option<&str>) -> bool {
    a.is_none() || b.is_none() || a == b
}
