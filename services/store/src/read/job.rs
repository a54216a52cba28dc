//! One job's verdict and story, from the state store. Only its rejects need DuckDB.

use std::sync::Arc;

use duckdb::Connection;
use lasthop_events::Timestamp;
use lasthop_verdict::{AlertKind, Case, Completeness, Context, Doubt, Facts, Gap, Links, advise};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Doing, Result};
use crate::key::Key;
use crate::log::append::Log;
use crate::projection::view::StateView;
use crate::read::job_row::JobRow;
use crate::read::query::{Limits, Runner, fetch};
use crate::read::story::Story;
use crate::settings::Settings;
use crate::state::job::each_event;
use crate::state::stored::StoredJob;

/// Input that was refused, and that names a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reject {
    pub id: i64,
    pub received_at: String,
    pub source: String,
    pub cause: String,
    pub error: String,
}

pub struct FoundJob {
    pub row: JobRow,
    /// The latest that name it.
    pub rejects: Vec<Reject>,
    pub events_total: u64,
    /// A list of its first and last events, in the order of their times.
    pub events: Value,
    pub last_seq: i64,
    pub alerts: Vec<AlertKind>,
    pub judged_at: Timestamp,
    /// The earliest time at which a look can prove that its sends have not arrived.
    pub may_look_at: Option<Timestamp>,
    pub doubt: Option<Doubt>,
    /// Why it is not to be sent, although its events allow that.
    pub gap: Option<Gap>,
    pub fallback_surface: Option<String>,
    /// If it is misrouted, a surface and a thread to which it went.
    pub stray: [Option<String>; 2],
    /// Whether a failure at its address is permanent.
    pub failed_for_good: bool,
}

/// A job that has events, as of one step of the projector.
pub(crate) struct LookUp {
    pub(crate) job: StoredJob,
    /// The latest that name it.
    pub(crate) rejects: Vec<Reject>,
    state: StateView,
    settings: Arc<Settings>,
    completeness: Completeness,
    /// When it is judged.
    pub(crate) now: Timestamp,
}

impl LookUp {
    /// `None` if the store has no verdict on the job.
    pub(super) fn of(
        runner: Runner<'_>,
        log: &Log,
        job_id: &str,
        limits: Limits,
    ) -> Result<Option<Self>> {
        // A replayed reject is deleted only once its event has been projected. So the rejects are read
        // first, and it is found as the one or the other.
        let (before, may_be_rejected) = (log.state(), log.rejected_jobs.read().may_have(job_id));
        let rejects = match may_be_rejected {
            true => runner.watched(limits, |db| rejects(db, job_id, limits))?,
            false => Vec::new(),
        };
        let published = runner.published;
        let (state, view) = (published.state()?, published.view());
        let job = StoredJob::read(&state.records(), Key::of_job(job_id));
        let Some(job) = job.map_err(|error| published.mend(error))? else { return Ok(None) };
        // A replay closes a gap and retention opens one, so either side of the reading may be the one
        // that goes with it.
        let completeness = before.completeness().with(log.state().completeness());
        let (now, settings) = (view.now(), view.settings);
        Ok(Some(Self { job, rejects, state, settings, completeness, now }))
    }

    /// Judges the job, and reads its events.
    pub(super) fn with_story(&self, job_id: &str) -> Result<FoundJob> {
        let (facts, context) = (&self.job.facts(), self.context());
        let ((row, alerts), mut story) = (self.row(job_id, facts), Story::default());
        each_event(&self.state.records(), Key::of_job(job_id), job_id, |logged| story.add(logged))?;
        self.job.receipts.iter().for_each(|receipt| story.add(receipt.clone()));
        Ok(FoundJob {
            row,
            rejects: self.rejects.clone(),
            events_total: story.total,
            events: story.into_json().doing("encode the job's events")?,
            last_seq: self.job.last_seq(),
            alerts,
            judged_at: self.now,
            may_look_at: context.may_look_at(facts),
            doubt: facts.doubt,
            gap: advise(facts, &context).gap,
            fallback_surface: facts.fallback_surface.map(str::to_owned),
            stray: facts.stray.unwrap_or_default().map(|it| it.map(str::to_owned)),
            failed_for_good: facts.failed_for_good,
        })
    }

    pub(crate) fn context(&self) -> Context<'_> {
        let (deadlines, is_rejected) = (&self.settings.deadlines, !self.rejects.is_empty());
        Context { deadlines, completeness: self.completeness, is_rejected, now: self.now }
    }

    /// Its row, and the alerts that it has.
    pub(crate) fn row(&self, job_id: &str, facts: &Facts<'_>) -> (JobRow, Vec<AlertKind>) {
        let links = Links::of(Key::of_job(job_id), facts, Key::of_job);
        let case = Case::of(facts, links.handoff(self.job.link_states()));
        let verdict = case.judge(&self.settings.deadlines, self.now);
        let in_window = case.dated_at >= self.now - self.settings.window;
        let next_action = advise(facts, &self.context()).next_action;
        let row = JobRow::new(job_id, facts, &verdict, next_action, in_window);
        (
            row,
            AlertKind::ALL.into_iter().filter(|it| it.holds(&case, &verdict, in_window)).collect(),
        )
    }
}

/// The latest rejects that name the job.
fn rejects(db: &Connection, job_id: &str, limits: Limits) -> Result<Vec<Reject>> {
    let naming = "SELECT id, received_at, source, cause, error FROM listed_rejects
                  WHERE own_id IN (SELECT unnest(max(reject_id, 20)) FROM rejected_jobs WHERE job_id = ?)
                  ORDER BY own_id DESC";
    let rows = fetch(db, naming, [job_id], limits)?;
    rows.objects().map(|row| Reject::deserialize(row).doing("read the rejects")).collect()
}
