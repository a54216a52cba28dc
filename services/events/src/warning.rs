//! What looks mistaken in an event that the rules accept.

use std::fmt;
use std::time::Duration;

use strum::IntoStaticStr;

use crate::{Event, EventType, Text, Timestamp};

/// The verdict's own allowance for clocks that disagree.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);
/// The year 2000. Any length of time up to 30 years, given in seconds, reads as earlier than this.
const ANCIENT: Timestamp = Timestamp(946_684_800_000_000);
const DISTANT: Duration = Duration::from_secs(366 * 86_400);

/// The closed set of kinds, used as a metric label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum WarningKind {
    UnknownField,
    ClockAhead,
    AncientTime,
    DistantDeadline,
}

impl WarningKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    pub kind: WarningKind,
    pub field: Text,
}

impl Warning {
    pub(crate) fn unknown_field(name: &str) -> Self {
        Self { kind: WarningKind::UnknownField, field: name.into() }
    }

    /// Hands `each` what is doubtful about the event's times.
    pub(crate) fn check_times(event: &Event, received_at: Timestamp, mut each: impl FnMut(Self)) {
        let mut warn = |kind, field| each(Self { kind, field: Text::const_new(field) });
        let occurred_at = event.occurred_at();
        // A start may be booked ahead.
        let may_be_ahead = event.event_type() == EventType::JobStarted;
        if occurred_at < ANCIENT {
            warn(WarningKind::AncientTime, "occurred_at");
        } else if occurred_at > received_at + CLOCK_TOLERANCE && !may_be_ahead {
            warn(WarningKind::ClockAhead, "occurred_at");
        }
        for (field, value) in event.fields() {
            match value.time() {
                Some(time) if time < ANCIENT => warn(WarningKind::AncientTime, field.name()),
                Some(time) if time > occurred_at.max(received_at) + DISTANT => {
                    warn(WarningKind::DistantDeadline, field.name());
                }
                _ => {}
            }
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = &self.field;
        match self.kind {
            WarningKind::UnknownField => write!(
                f,
                "{field:?} is not a field of its event's type, and was ignored: check its spelling"
            ),
            WarningKind::ClockAhead => write!(
                f,
                "{field} is over a minute in the future, which can hide an orphan: check the \
                 producer's clock and time zone"
            ),
            WarningKind::AncientTime => {
                write!(f, "{field} is before the year 2000: give a point in time, not a duration")
            }
            WarningKind::DistantDeadline => write!(
                f,
                "{field} is over a year away, and nothing is overdue until then: check its unit"
            ),
        }
    }
}
