//! Changes the `job_rows` table. A job's row is known by its `last_seq`.

use std::collections::BTreeMap;
use std::sync::Arc;

use duckdb::Connection;
use duckdb::arrow::array::{
    ArrayRef, BooleanArray, BooleanBuilder, Int64Array, StringBuilder, TimestampMicrosecondBuilder,
};
use foldhash::HashMap;
use lasthop_verdict::{Facts, Finding, Handoff, Reason};

use crate::db::columns::{self, JobIds, finished};
use crate::error::{Doing, Error, Result};
use crate::tables::event_log;

/// What a row takes besides its text.
const FIXED_BYTES: usize = 160;

/// Rows to delete, rows to append, and handoffs to set.
pub(crate) struct RowChanges {
    obsolete: Vec<i64>,
    handoffs: HashMap<i64, Handoff>,
    /// The new rows' `last_seq`, and their handoffs unless they were set again.
    added: Vec<(i64, Handoff)>,
    job_ids: JobIds,
    /// In the order of the table.
    texts: [StringBuilder; 13],
    times: [TimestampMicrosecondBuilder; 8],
    traits: [BooleanBuilder; 7],
    bytes: usize,
    buffer: Vec<u8>,
}

impl RowChanges {
    pub(crate) fn with_capacity(rows: usize) -> Self {
        Self {
            obsolete: Vec::new(),
            handoffs: HashMap::default(),
            added: Vec::with_capacity(rows),
            job_ids: JobIds::with_capacity(rows),
            texts: std::array::from_fn(|_| columns::texts(rows)),
            times: std::array::from_fn(|_| TimestampMicrosecondBuilder::with_capacity(rows)),
            traits: std::array::from_fn(|_| BooleanBuilder::with_capacity(rows)),
            bytes: 0,
            buffer: Vec::new(),
        }
    }

    pub(crate) fn remove(&mut self, last_seq: Option<i64>) {
        self.obsolete.extend(last_seq);
    }

    pub(crate) fn set_handoff(&mut self, last_seq: i64, handoff: Handoff) {
        self.handoffs.insert(last_seq, handoff);
    }

    pub(crate) fn add(
        &mut self,
        last_seq: i64,
        job_id: &str,
        facts: &Facts<'_>,
        handoff: Handoff,
    ) -> Result<()> {
        self.added.push((last_seq, handoff));
        self.job_ids.push(job_id, 1)?;
        let names = || facts.findings.iter().map(Finding::name).collect::<Vec<_>>().join(",");
        let findings = (!facts.findings.is_empty()).then(names);
        let listed = Some(&facts.depends_on).filter(|ids| !ids.is_empty());
        let depends_on = listed.map(serde_json::to_string).transpose().doing("encode a list")?;
        let labels = facts.labels.as_ref().map(serde_json::to_string).transpose();
        let labels = labels.doing("encode labels")?;
        let texts = [
            Some(facts.stage.name()),
            facts.reason.map(Reason::name),
            facts.outcome,
            findings.as_deref(),
            Some(facts.surface),
            facts.thread,
            facts.job_name,
            facts.parent_id,
            depends_on.as_deref(),
            event_log::object(details(facts), &mut self.buffer)?,
            facts.summary,
            facts.result_ref,
            labels.as_deref(),
        ];
        let times = [
            facts.started_at,
            facts.finished_at,
            facts.delivered_at,
            facts.seen_at,
            facts.dismissed_at,
            facts.last_heard_at,
            facts.leased_at,
            facts.deadline,
        ];
        let traits = [
            facts.is_question,
            facts.dry_run,
            facts.may_retry,
            facts.has_address,
            facts.copies_whole,
            facts.landed_home,
            facts.origin_surface == Some(facts.surface),
        ];
        self.bytes += FIXED_BYTES + job_id.len();
        self.bytes += texts.iter().flatten().map(|text| text.len()).sum::<usize>();
        self.texts.iter_mut().zip(texts).for_each(|(column, text)| column.append_option(text));
        for (column, time) in self.times.iter_mut().zip(times) {
            column.append_option(time.map(|time| time.0));
        }
        self.traits.iter_mut().zip(traits).for_each(|(column, holds)| column.append_value(holds));
        Ok(())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn finish(mut self) -> FinishedRows {
        for (last_seq, handoff) in &mut self.added {
            *handoff = self.handoffs.remove(last_seq).unwrap_or(*handoff);
        }
        for last_seq in &self.obsolete {
            self.handoffs.remove(last_seq);
        }
        let last_seqs = Int64Array::from_iter_values(self.added.iter().map(|(seq, _)| *seq));
        let mut rows: Vec<ArrayRef> = vec![Arc::new(last_seqs)];
        rows.extend(self.job_ids.finish());
        rows.extend(self.texts.map(finished));
        rows.extend(self.times.map(columns::in_utc));
        rows.extend(self.traits.map(finished));
        for column in 0..HANDOFF_COLUMNS.len() {
            let values = self.added.iter().map(|(_, handoff)| Some(flags(*handoff)[column]));
            rows.push(Arc::new(values.collect::<BooleanArray>()));
        }
        let mut handoffs = BTreeMap::<Handoff, Vec<i64>>::new();
        self.handoffs.into_iter().for_each(|(seq, to)| handoffs.entry(to).or_default().push(seq));
        FinishedRows { obsolete: self.obsolete, rows, handoffs }
    }
}

const HANDOFF_COLUMNS: [&str; 3] = ["needs_unsound", "needs_missing", "parent_missing"];

fn flags(handoff: Handoff) -> [bool; 3] {
    [handoff.needs_unsound, handoff.needs_missing, handoff.parent_missing]
}

pub(crate) struct FinishedRows {
    obsolete: Vec<i64>,
    rows: Vec<ArrayRef>,
    handoffs: BTreeMap<Handoff, Vec<i64>>,
}

impl FinishedRows {
    pub(crate) fn apply(&self, db: &Connection) -> Result<()> {
        change_each(db, "DELETE FROM job_rows", &self.obsolete)?;
        columns::append(db, "job_rows", self.rows.clone())?;
        self.handoffs.iter().try_for_each(|(handoff, last_seqs)| {
            let pairs = HANDOFF_COLUMNS.iter().zip(flags(*handoff));
            let set: Vec<_> = pairs.map(|(column, holds)| format!("{column} = {holds}")).collect();
            change_each(db, &format!("UPDATE job_rows SET {}", set.join(", ")), last_seqs)
        })
    }
}

/// Every job in the history has exactly one row.
fn change_each(db: &Connection, statement: &str, last_seqs: &[i64]) -> Result<()> {
    match columns::change(db, statement, "last_seq", last_seqs)? {
        rows if rows == last_seqs.len() => Ok(()),
        rows => {
            let jobs = last_seqs.len();
            let cause = format!("the store has {rows} rows for {jobs} jobs: run `lasthop rebuild`");
            Err(Error::Failed { doing: "change the jobs' rows".to_owned(), cause: cause.into() })
        }
    }
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Detail<'a> {
    Text(&'a str),
    List(&'a [&'a str]),
}

/// What is short and no count reads, and so need not have a column.
fn details<'a>(facts: &'a Facts<'_>) -> impl Iterator<Item = (&'static str, Detail<'a>)> {
    let other_origin = facts.origin_surface.filter(|origin| *origin != facts.surface);
    let strayed = !facts.strayed_to.is_empty();
    let details = [
        ("origin_surface", other_origin.map(Detail::Text)),
        ("work_surface", facts.work_surface.map(Detail::Text)),
        ("fallback_surface", facts.fallback_surface.map(Detail::Text)),
        ("strayed_to", strayed.then(|| Detail::List(&facts.strayed_to))),
    ];
    details.into_iter().filter_map(|(name, detail)| Some((name, detail?)))
}
