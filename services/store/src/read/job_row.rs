//! A job's row as the view `jobs` has it, made from its facts and not by SQL.

use lasthop_events::{Timestamp, Value};
use lasthop_verdict::{Facts, Finding, Reason, Verdict};
use serde::Serialize;

/// Its fields are the view's columns in order, less `last_seq`.
#[derive(Clone, Debug, Serialize)]
pub struct JobRow {
    pub job_id: String,
    pub id: String,
    pub job_name: Option<String>,
    pub kind: &'static str,
    pub summary: Option<String>,
    pub parent_id: Option<String>,
    pub surface: String,
    pub thread: Option<String>,
    pub origin_surface: Option<String>,
    pub work_surface: Option<String>,
    pub dry_run: bool,
    pub owed: bool,
    pub outcome: Option<String>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub delivered_at: Option<Timestamp>,
    pub seen_at: Option<Timestamp>,
    pub due_at: Option<Timestamp>,
    pub dismissed_at: Option<Timestamp>,
    pub state: &'static str,
    pub reason: Option<&'static str>,
    pub next_action: &'static str,
    pub overdue: bool,
    pub findings: Vec<&'static str>,
    pub result_ref: Option<String>,
    pub labels: Option<Value>,
    pub depends_on: Option<Vec<String>>,
    pub orphan: bool,
    pub in_window: bool,
    pub confirmed_by: Option<String>,
}

impl JobRow {
    pub(super) fn new(
        job_id: &str,
        facts: &Facts<'_>,
        verdict: &Verdict,
        next_action: &'static str,
        in_window: bool,
    ) -> Self {
        let own = |text: Option<&str>| text.map(str::to_owned);
        let depends_on: Vec<_> = facts.depends_on.iter().copied().map(str::to_owned).collect();
        Self {
            job_id: job_id.to_owned(),
            id: job_id.to_owned(),
            job_name: own(facts.job_name),
            kind: if facts.is_question { "question" } else { "task" },
            summary: own(facts.summary),
            parent_id: own(facts.parent_id),
            surface: facts.surface.to_owned(),
            thread: own(facts.thread),
            origin_surface: own(facts.origin_surface),
            work_surface: own(facts.work_surface),
            dry_run: facts.dry_run,
            owed: facts.stage.is_owed(),
            outcome: own(facts.outcome),
            started_at: facts.started_at,
            finished_at: facts.finished_at,
            delivered_at: facts.delivered_at,
            seen_at: facts.seen_at,
            due_at: verdict.due_at,
            dismissed_at: facts.dismissed_at,
            state: verdict.state,
            reason: facts.reason.map(Reason::name),
            next_action,
            overdue: verdict.overdue,
            findings: verdict.findings.iter().map(Finding::name).collect(),
            result_ref: own(facts.result_ref),
            labels: facts.labels.as_deref().cloned(),
            depends_on: Some(depends_on).filter(|ids| !ids.is_empty()),
            orphan: verdict.orphan,
            in_window,
            confirmed_by: own(facts.confirmed_by),
        }
    }
}
