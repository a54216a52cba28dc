//! What to do about a job. A claim is decided by the same rules, so the two cannot disagree.
//!
//! The view `verdicts` in `queries/schema/views.sql` says the same for SQL, and the store's tests
//! hold the two together.

use lasthop_events::Timestamp;

use crate::{Case, Completeness, DeadlineTable, Facts, Gap, Handoff, Reason, Stage};

/// All that advice depends on, besides the job's own events.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub deadlines: &'a DeadlineTable,
    pub completeness: Completeness,
    /// Whether a reject names the job.
    pub is_rejected: bool,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Advice {
    pub next_action: &'static str,
    /// Set when `next_action` is `reconcile` for this cause alone.
    pub gap: Option<Gap>,
}

impl Context<'_> {
    /// When a send of this job that began at `began_at` has landed, if it ever does.
    pub(crate) fn landed_by(&self, facts: &Facts<'_>, began_at: Timestamp) -> Timestamp {
        began_at + self.deadlines.of(facts.surface, facts.job_name).deliver_within
    }

    /// The time from which it is safe to look: no send is then under way that Lasthop knows of, nor
    /// one whose claim it may have lost.
    pub fn may_look_at(&self, facts: &Facts<'_>) -> Option<Timestamp> {
        let lost_at = self.completeness.records_lost_at.filter(|at| facts.first_event_at < *at);
        facts.last_sent_at.max(lost_at).map(|at| self.landed_by(facts, at))
    }
}

pub fn advise(facts: &Facts<'_>, context: &Context<'_>) -> Advice {
    let verdict = Case::of(facts, Handoff::default()).judge(context.deadlines, context.now);
    let overdue_since = verdict.due_at.filter(|_| verdict.overdue);
    let next_action = match (facts.stage, overdue_since) {
        _ if facts.dismissed_at.is_some() => "none",
        (Stage::Unmatched, _) | (Stage::Unfinished, Some(_)) => "inspect",
        (Stage::Unfinished | Stage::NeverDelivered, None) => "wait",
        (Stage::DeliveredNotSeen, Some(_)) => "remind",
        (Stage::NeverDelivered, Some(due_at)) => {
            let reject = context.is_rejected.then_some(Gap::Reject);
            let gap = reject.or(context.completeness.gap(facts, due_at, context.now));
            if gap.is_some() && is_sendable(facts) {
                return Advice { next_action: "reconcile", gap };
            }
            remedy(facts)
        }
        (Stage::Exempt | Stage::Seen | Stage::DeliveredNotSeen, _) => "none",
    };
    Advice { next_action, gap: None }
}

/// Whether the result is owed and, if its events tell of every send, sending it makes no double.
pub(crate) fn is_sendable(facts: &Facts<'_>) -> bool {
    facts.dismissed_at.is_none() && matches!(remedy(facts), "deliver" | "retry")
}

fn remedy(facts: &Facts<'_>) -> &'static str {
    match facts.reason {
        Some(Reason::Unknown) => "reconcile",
        Some(Reason::RelayedApproval) => "ask_directly",
        Some(Reason::Misrouted | Reason::NotAttempted) => "deliver",
        Some(Reason::SendFailed) if facts.may_retry => "retry",
        _ => "escalate",
    }
}
