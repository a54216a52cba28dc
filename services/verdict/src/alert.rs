//! The kinds of alert that a receiver can ask for.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::{Case, Stage, Verdict};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr, Serialize, Deserialize,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    Orphan,
    Abandoned,
    /// This one is about a schedule, and the others are about a job.
    Missed,
    Unseen,
    Finding,
}

impl AlertKind {
    pub const ALL: [Self; 5] =
        [Self::Orphan, Self::Abandoned, Self::Missed, Self::Unseen, Self::Finding];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether a job has this kind of alert. `queries/internal/alerts.sql` says the same.
    pub fn holds(self, case: &Case, verdict: &Verdict, in_window: bool) -> bool {
        match self {
            Self::Orphan => verdict.orphan,
            Self::Abandoned => case.stage == Stage::Unfinished && verdict.overdue,
            Self::Missed => false,
            Self::Unseen => case.stage == Stage::DeliveredNotSeen && verdict.overdue && in_window,
            Self::Finding => !verdict.findings.is_empty() && !case.dismissed && in_window,
        }
    }
}
