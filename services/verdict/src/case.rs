//! The part of the verdict that needs the settings and the time.
//!
//! The view `verdicts` in `queries/schema/views.sql` says the same for SQL, and the store's tests
//! hold the two together.

use lasthop_events::{Text, Timestamp};

use crate::{DeadlineTable, Facts, Finding, Findings, Handoff, MAX_NAME_BYTES, Reason, Stage};

/// The few of a job's [`Facts`] that it is judged and counted by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    pub surface: Text,
    /// The job's name, unless that is too long to have settings.
    pub job_name: Option<Text>,
    pub stage: Stage,
    pub reason: Option<Reason>,
    pub findings: Findings,
    pub handoff: Handoff,
    pub is_question: bool,
    pub copies_whole: bool,
    pub confirmed: bool,
    pub dismissed: bool,
    /// When it finished, or else was last heard of.
    pub dated_at: Timestamp,
    pub delivered_at: Option<Timestamp>,
    pub seen_at: Option<Timestamp>,
    pub leased_at: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub state: &'static str,
    pub due_at: Option<Timestamp>,
    pub overdue: bool,
    pub orphan: bool,
    pub findings: Findings,
}

impl Case {
    pub fn of(facts: &Facts<'_>, handoff: Handoff) -> Self {
        Self {
            surface: facts.surface.into(),
            job_name: facts.job_name.filter(|name| name.len() <= MAX_NAME_BYTES).map(Text::from),
            stage: facts.stage,
            reason: facts.reason,
            findings: facts.findings,
            handoff,
            is_question: facts.is_question,
            copies_whole: facts.copies_whole,
            confirmed: facts.confirmed_by.is_some(),
            dismissed: facts.dismissed_at.is_some(),
            dated_at: facts.finished_at.or(facts.last_heard_at).expect("a job has an event"),
            delivered_at: facts.delivered_at,
            seen_at: facts.seen_at,
            leased_at: facts.leased_at,
            deadline: facts.deadline,
        }
    }

    pub fn judge(&self, table: &DeadlineTable, now: Timestamp) -> Verdict {
        let deadlines = table.of(&self.surface, self.job_name.as_deref());
        let deliver_by = self.deadline.unwrap_or(self.dated_at + deadlines.deliver_within);
        let due_at = match self.stage {
            Stage::Unmatched | Stage::Exempt | Stage::Seen => None,
            Stage::Unfinished => {
                self.deadline.or(self.leased_at.map(|at| at + deadlines.finish_within))
            }
            Stage::NeverDelivered => Some(deliver_by),
            Stage::DeliveredNotSeen => {
                self.delivered_at.zip(deadlines.see_within).map(|(at, within)| at + within)
            }
        };
        let past_due = due_at.is_some_and(|due_at| now > due_at);
        let overdue = past_due && !self.dismissed;
        let (mut findings, handoff) = (self.findings, self.handoff);
        let late = self.copies_whole && self.delivered_at > Some(deliver_by);
        findings.add_if(Finding::LateDelivery, late && self.stage.is_owed());
        let unchecked = handoff.needs_unsound || handoff.needs_missing;
        findings.add_if(Finding::UncheckedHandoff, unchecked);
        Verdict {
            state: match self.stage {
                Stage::Unfinished if past_due => "abandoned",
                Stage::Unfinished => "running",
                stage => stage.name(),
            },
            due_at,
            overdue,
            orphan: overdue && self.stage == Stage::NeverDelivered,
            findings,
        }
    }
}
