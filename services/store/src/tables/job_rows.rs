//! Replaces jobs' rows in the `job_rows` table.

use std::collections::BTreeSet;

use duckdb::Connection;
use duckdb::arrow::array::{
    ArrayRef, Int64Builder, StringBuilder, TimestampMicrosecondBuilder, UInt8Builder,
};
use lasthop_events::Event;
use lasthop_verdict::{Facts, Reason, fold};

use crate::db::columns::{self, JobIds, finished};
use crate::error::{Doing, Result};
use crate::jobs::history::History;
use crate::tables::event_log;

/// The census counts jobs in slices of `last_seq`, and counts again only those that changed.
pub(crate) const SLICE_BITS: u32 = 17;

pub(crate) type Slices = BTreeSet<i64>;

/// Rows to delete and rows to append.
pub(crate) struct Replacement {
    obsolete: Vec<i64>,
    touched: Slices,
    last_seqs: Int64Builder,
    job_ids: JobIds,
    /// `stage`, `reason`, `outcome`.
    head: [StringBuilder; 3],
    /// `trait_bits`, `finding_bits`.
    bits: [UInt8Builder; 2],
    /// `surface`, `thread`.
    place: [StringBuilder; 2],
    times: [TimestampMicrosecondBuilder; 8],
    /// `job_name`, `parent_id`, `depends_on`, `details`, `summary`, `result_ref`, `labels`.
    tail: [StringBuilder; 7],
    buffer: Vec<u8>,
}

impl Replacement {
    pub(crate) fn for_jobs(jobs: usize) -> Self {
        let text = |_| StringBuilder::with_capacity(jobs, 0);
        Self {
            obsolete: Vec::new(),
            touched: Slices::new(),
            last_seqs: Int64Builder::with_capacity(jobs),
            job_ids: JobIds::with_capacity(jobs),
            head: std::array::from_fn(text),
            bits: std::array::from_fn(|_| UInt8Builder::with_capacity(jobs)),
            place: std::array::from_fn(text),
            times: std::array::from_fn(|_| columns::times(jobs)),
            tail: std::array::from_fn(text),
            buffer: Vec::new(),
        }
    }

    /// Deletes the row that has this `last_seq`, if one has.
    pub(crate) fn remove(&mut self, last_seq: i64) {
        self.obsolete.push(last_seq);
    }

    /// Adds the row of a job whose events, at least one, end at `last_seq`.
    pub(crate) fn add(&mut self, last_seq: i64, events: &[&Event]) -> Result<()> {
        let facts = fold(events);
        self.touched.insert(last_seq >> SLICE_BITS);
        self.last_seqs.append_value(last_seq);
        let (stage, reason) = (facts.stage.name(), facts.reason.map(Reason::name));
        self.job_ids.push(events[0].job_id(), 1)?;
        fill(&mut self.head, [Some(stage), reason, facts.outcome]);
        self.bits[0].append_value(trait_bits(&facts));
        self.bits[1].append_value(facts.findings.0);
        fill(&mut self.place, [Some(facts.surface), facts.thread]);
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
        for (column, time) in self.times.iter_mut().zip(times) {
            column.append_option(time.map(|time| time.0));
        }
        let listed =
            (!facts.depends_on.is_empty()).then(|| serde_json::to_string(&facts.depends_on));
        let depends_on = listed.transpose().doing("encode depends_on")?;
        let details = event_log::object(details(&facts), &mut self.buffer)?;
        let labels = facts.labels.as_ref().map(serde_json::to_string).transpose();
        let labels = labels.doing("encode labels")?;
        let Facts { job_name, parent_id, summary, result_ref, .. } = facts;
        let (depends_on, labels) = (depends_on.as_deref(), labels.as_deref());
        fill(
            &mut self.tail,
            [job_name, parent_id, depends_on, details, summary, result_ref, labels],
        );
        Ok(())
    }

    pub(crate) fn add_history(&mut self, history: &History) -> Result<()> {
        self.add(history.last_seq(), &history.events.iter().collect::<Vec<_>>())
    }

    pub(crate) fn finish(mut self) -> FactRows {
        self.obsolete.sort_unstable();
        let mut rows = vec![finished(self.last_seqs)];
        rows.extend(self.job_ids.finish());
        rows.extend(self.head.map(finished));
        rows.extend(self.bits.map(finished));
        rows.extend(self.place.map(finished));
        rows.extend(self.times.map(finished));
        rows.extend(self.tail.map(finished));
        FactRows { obsolete: self.obsolete, touched: self.touched, rows }
    }
}

/// A finished [`Replacement`].
pub(crate) struct FactRows {
    /// Sorted.
    obsolete: Vec<i64>,
    touched: Slices,
    rows: Vec<ArrayRef>,
}

impl FactRows {
    /// Writes the change, and adds the slices that it touched to `touched`.
    pub(crate) fn apply(&self, db: &Connection, touched: &mut Slices) -> Result<()> {
        // A run of near numbers is one scan, which DuckDB confines to their row groups.
        for run in self.obsolete.chunk_by(|a, b| b - a < 1 << SLICE_BITS) {
            columns::delete(db, "job_rows", "last_seq", run)?;
            touched.extend(run[0] >> SLICE_BITS..=run[run.len() - 1] >> SLICE_BITS);
        }
        touched.extend(&self.touched);
        columns::append(db, "job_rows", self.rows.clone())
    }
}

fn fill<const N: usize>(columns: &mut [StringBuilder; N], values: [Option<&str>; N]) {
    columns.iter_mut().zip(values).for_each(|(column, value)| column.append_option(value));
}

/// From the lowest bit up, as the view `verdicts` reads them.
fn trait_bits(facts: &Facts<'_>) -> u8 {
    let traits = [
        facts.is_question,
        facts.dry_run,
        facts.may_retry,
        facts.has_address,
        facts.copies_whole,
        facts.landed_home,
        facts.origin_surface == Some(facts.surface),
    ];
    traits.into_iter().rev().fold(0, |bits, holds| bits << 1 | u8::from(holds))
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
