//! One job's verdict and story, from its history. Only its rejects need DuckDB.

use std::sync::Arc;

use duckdb::Connection;
use lasthop_verdict::{Doubt, Facts, Finding, Reason, Trouble};
use serde_json::{Map, Value, json};

use crate::error::{Doing, Result};
use crate::history::file::History;
use crate::history::reading::Records;
use crate::history::record::Key;
use crate::jobs::past::{self, Past};
use crate::jobs::refold::Folded;
use crate::read::query::fetch;
use crate::read::story::Story;
use crate::{Ledger, Limits, Reader};

pub struct FoundJob {
    /// Its row from `jobs`, with `rejects`, `events_total` and `events`.
    pub row: Map<String, Value>,
    pub last_seq: i64,
    pub troubles: Vec<Trouble>,
    /// How many rejects name no job, and so may be about this one.
    pub nameless_rejects: u64,
    pub doubt: Option<Doubt>,
    /// If it is misrouted, a surface and a thread to which it went.
    pub stray: [Option<String>; 2],
    /// Whether a failure at its address is permanent.
    pub failed_for_good: bool,
}

/// A job that has events, as of one commit.
pub(crate) struct LookUp {
    pub(crate) past: Past,
    /// The latest that name it.
    pub(crate) rejects: Vec<Value>,
    nameless_rejects: u64,
    history: Arc<History>,
    length: u64,
}

impl Reader {
    /// `None` if the store has no verdict on the job.
    pub fn job(&self, job_id: &str, limits: Limits) -> Result<Option<FoundJob>> {
        let job_id = job_id.trim();
        let Some(found) = self.look_up(job_id, limits)? else { return Ok(None) };
        let facts = &found.past.facts();
        let ((mut row, troubles), mut story) =
            (self.row(job_id, facts, &found.past), Story::default());
        past::each_event(&found.history.up_to(found.length), job_id, |logged| story.add(logged))?;
        row.insert("rejects".to_owned(), found.rejects.into());
        row.insert("events_total".to_owned(), story.total.into());
        row.insert("events".to_owned(), story.into_json().doing("encode the job's events")?);
        Ok(Some(FoundJob {
            row,
            last_seq: found.past.last_seq,
            troubles,
            nameless_rejects: found.nameless_rejects,
            doubt: facts.doubt,
            stray: facts.stray.unwrap_or_default().map(|it| it.map(str::to_owned)),
            failed_for_good: facts.failed_for_good,
        }))
    }

    pub(crate) fn look_up(&self, job_id: &str, limits: Limits) -> Result<Option<LookUp>> {
        let any_rejects = self.shared.committed.lock().ledger.rejects_kept > 0;
        // The history is read at least as far as the rejects were, so that one being replayed is
        // found as a reject or as its event.
        let with_length =
            |db: &Connection| Ok((rejects(db, job_id, limits)?, Ledger::load(db)?.history.length));
        let history = self.shared.history();
        let ((rejects, nameless_rejects), length) =
            if any_rejects { self.watched(limits, with_length)? } else { Default::default() };
        let length = length.max(history.committed_length());
        let past = Past::read(&history.up_to(length), Key::of_job(job_id), &mut Vec::new())?;
        let found = LookUp { past, rejects, nameless_rejects, history, length };
        Ok(Some(found).filter(|it| !it.past.events.is_empty()))
    }

    /// As the view `jobs` has it, less `last_seq`, and the job's troubles.
    pub(crate) fn row(
        &self,
        job_id: &str,
        facts: &Facts<'_>,
        past: &Past,
    ) -> (Map<String, Value>, Vec<Trouble>) {
        let case = Folded::of(Key::of_job(job_id), facts, &past.notes).case;
        let (settings, committed) = (self.shared.settings(), self.shared.committed.lock());
        let (now, is_shard) = (committed.now(), committed.ledger.is_shard());
        drop(committed);
        let verdict = case.judge(&settings.deadlines, is_shard, now);
        let in_window = case.dated_at >= now - settings.window;
        let Value::Object(row) = json!({
            "job_id": job_id,
            "id": job_id,
            "job_name": facts.job_name,
            "kind": if facts.is_question { "question" } else { "task" },
            "summary": facts.summary,
            "parent_id": facts.parent_id,
            "surface": facts.surface,
            "thread": facts.thread,
            "origin_surface": facts.origin_surface,
            "work_surface": facts.work_surface,
            "dry_run": facts.dry_run,
            "owed": facts.stage.is_owed(),
            "outcome": facts.outcome,
            "started_at": facts.started_at,
            "finished_at": facts.finished_at,
            "delivered_at": facts.delivered_at,
            "seen_at": facts.seen_at,
            "due_at": verdict.due_at,
            "dismissed_at": facts.dismissed_at,
            "state": verdict.state,
            "reason": facts.reason.map(Reason::name),
            "next_action": verdict.next_action,
            "overdue": verdict.overdue,
            "findings": verdict.findings.iter().map(Finding::name).collect::<Vec<_>>(),
            "result_ref": facts.result_ref,
            "labels": facts.labels,
            "depends_on": Some(&facts.depends_on).filter(|ids| !ids.is_empty()),
            "orphan": verdict.orphan,
            "in_window": in_window,
            "confirmed_by": facts.confirmed_by,
        }) else {
            unreachable!("it is an object")
        };
        (row, Trouble::ALL.into_iter().filter(|it| it.holds(&case, &verdict, in_window)).collect())
    }
}

/// The latest rejects that name the job, and how many rejects name no job at all.
fn rejects(db: &Connection, job_id: &str, limits: Limits) -> Result<(Vec<Value>, u64)> {
    let naming = "SELECT id, received_at, source, cause, error FROM rejected
                  WHERE id IN (SELECT unnest(max(reject_id, 20)) FROM rejected_jobs WHERE job_id = ?)
                  ORDER BY id DESC";
    let nameless =
        "SELECT (SELECT count(*) FROM rejected) - count(DISTINCT reject_id) FROM rejected_jobs";
    Ok((
        fetch(db, naming, [job_id], limits)?.objects().map(Value::Object).collect(),
        db.query_row(nameless, [], |row| row.get(0)).doing("count the rejects")?,
    ))
}
