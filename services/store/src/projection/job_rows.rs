//! Changes the `job_rows` table. A job's row is known by its `row_number`.

use std::collections::BTreeMap;
use std::sync::Arc;

use duckdb::Connection;
use duckdb::arrow::array::{ArrayRef, BooleanArray, Int64Array, StringArray, UInt32Array};
use duckdb::arrow::datatypes::UInt64Type;
use foldhash::HashMap;
use lasthop_events::{Timestamp, comparable_thread};
use lasthop_verdict::{Facts, Finding, Handoff, Reason, Stage};

use serde::Serializer;

use crate::db::builders::{Column, JobIds, Texts};
use crate::db::{columns, new_rows};
use crate::error::{Doing, Error, Result};
use crate::key::Key;
use crate::projection::checkpoint::Generation;

/// Only so many of the latest rows are updated in place. DuckDB's cost for that grows with how far the
/// rows are spread, and would in the end pass that of replacing them.
pub(super) const RECENT_ROWS: i64 = if cfg!(test) { 100 } else { 32 * columns::ROW_GROUP };
/// What a row takes besides its text.
const FIXED_BYTES: usize = 160;

/// What a row has besides the job's facts.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    /// Rises with each row that is written.
    pub(super) number: i64,
    pub(super) last_seq: i64,
    pub(super) key: Key,
    pub(super) job_id: &'a str,
    /// Its partition, if the store is a shard.
    pub(super) home: Option<i32>,
    pub(super) handoff: Handoff,
}

/// What changes in the row of a job that has been seen, if nothing else has happened to it.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    pub(super) seen_at: Timestamp,
    pub(super) last_seq: i64,
}

/// The columns of a new row that a later step may change before it is appended.
struct Narrow {
    number: i64,
    last_seq: i64,
    stage: Stage,
    seen_at: Option<Timestamp>,
    flags: u32,
    is_obsolete: bool,
}

/// Rows to append, rows to delete, and narrow columns to update.
#[derive(Default)]
pub(super) struct RowChanges {
    obsolete: Vec<i64>,
    handoffs: HashMap<i64, Handoff>,
    sightings: HashMap<i64, Sighting>,
    /// In the order of their numbers.
    added: Vec<Narrow>,
    job_ids: JobIds,
    /// In the order of the table, less the narrow columns.
    texts: [Texts; 12],
    times: [Column<i64>; 7],
    confirmed_by: Texts,
    /// Of the id, and of the thread.
    keys: [Column<u64>; 2],
    other_threads: Texts,
    /// `first_event_at` and `looked_at`. Only an undelivered job's advice reads them.
    gap_times: [Column<i64>; 2],
    bytes: usize,
    /// For the labels, and for the details.
    buffers: [Vec<u8>; 2],
}

impl RowChanges {
    /// A row that is yet to be appended. Changing it here spares DuckDB a change to rows that it has
    /// just been given, after which it would write them all twice.
    fn unwritten(&mut self, number: i64) -> Option<&mut Narrow> {
        let place = usize::try_from(number - self.added.first()?.number).ok()?;
        self.added.get_mut(place).filter(|row| row.number == number)
    }

    pub(super) fn remove(&mut self, number: Option<i64>) {
        match number.and_then(|number| self.unwritten(number)) {
            Some(row) => row.is_obsolete = true,
            None => self.obsolete.extend(number),
        }
    }

    pub(super) fn set_handoff(&mut self, number: i64, handoff: Handoff) {
        match self.unwritten(number) {
            Some(row) => row.flags = row.flags & !HANDOFF_FLAGS | handoff_flags(handoff),
            None => drop(self.handoffs.insert(number, handoff)),
        }
    }

    pub(super) fn set_seen(&mut self, number: i64, sighting: Sighting) {
        match self.unwritten(number) {
            Some(row) => {
                (row.stage, row.seen_at) = (Stage::Seen, Some(sighting.seen_at));
                row.last_seq = sighting.last_seq;
            }
            None => drop(self.sightings.insert(number, sighting)),
        }
    }

    pub(super) fn add(&mut self, row: Row<'_>, facts: &Facts<'_>) -> Result<()> {
        let Row { number, last_seq, key, job_id, home, handoff } = row;
        let (stage, seen_at) = (facts.stage, facts.seen_at);
        let flags = handoff_flags(handoff)
            | own_flags(facts)
            | home.unwrap_or(0).unsigned_abs() << HOME_SHIFT;
        self.added.push(Narrow { number, last_seq, stage, seen_at, flags, is_obsolete: false });
        self.job_ids.push(job_id, 1);
        let names = || facts.findings.iter().map(Finding::name).collect::<Vec<_>>().join(",");
        let findings = (!facts.findings.is_empty()).then(names);
        let listed = Some(&facts.depends_on).filter(|ids| !ids.is_empty());
        let depends_on = listed.map(serde_json::to_string).transpose().doing("encode a list")?;
        let [labels, buffer] = &mut self.buffers;
        labels.clear();
        facts
            .labels
            .iter()
            .try_for_each(|it| serde_json::to_writer(&mut *labels, it))
            .doing("encode labels")?;
        let texts = [
            facts.reason.map(Reason::name).map(str::as_bytes),
            facts.outcome.map(str::as_bytes),
            findings.as_deref().map(str::as_bytes),
            Some(facts.surface.as_bytes()),
            facts.thread.map(str::as_bytes),
            facts.job_name.map(str::as_bytes),
            facts.parent_id.map(str::as_bytes),
            depends_on.as_deref().map(str::as_bytes),
            details(facts, buffer)?,
            facts.summary.map(str::as_bytes),
            facts.result_ref.map(str::as_bytes),
            Some(&labels[..]).filter(|json| !json.is_empty()),
        ];
        let times = [
            facts.started_at,
            facts.finished_at,
            facts.delivered_at,
            facts.dismissed_at,
            facts.last_heard_at,
            facts.leased_at,
            facts.deadline,
        ];
        self.bytes += FIXED_BYTES + job_id.len();
        self.bytes += texts.iter().flatten().map(|text| text.len()).sum::<usize>();
        self.texts.iter_mut().zip(texts).for_each(|(column, text)| column.push(text));
        for (column, time) in self.times.iter_mut().zip(times) {
            column.push(time.map(|time| time.0));
        }
        self.confirmed_by.push(facts.confirmed_by.map(str::as_bytes));
        let thread = facts.thread.map(comparable_thread);
        self.keys[0].push(Some(key.short()));
        self.keys[1].push(thread.map(|thread| Key::of_job(&thread).short()));
        let threads = match facts.other_threads.as_deref() {
            Some([]) => None,
            listed => {
                let listed = listed.into_iter().flatten().map(|it| comparable_thread(it));
                Some(serde_json::to_string(&listed.collect::<Vec<_>>()).doing("encode a list")?)
            }
        };
        self.bytes += threads.as_ref().map_or(0, String::len);
        self.other_threads.push(threads.as_deref().map(str::as_bytes));
        let undelivered = Some(facts).filter(|it| it.stage == Stage::NeverDelivered);
        self.gap_times[0].push(undelivered.map(|it| it.first_event_at.0));
        self.gap_times[1].push(undelivered.and_then(|it| Some(it.looked_at?.0)));
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many rows it appends.
    pub(super) fn len(&self) -> usize {
        self.added.iter().filter(|row| !row.is_obsolete).count()
    }

    pub(super) fn finish(mut self) -> Result<FinishedRows> {
        for number in &self.obsolete {
            self.handoffs.remove(number);
            self.sightings.remove(number);
        }
        let added = || self.added.iter();
        let last_seqs = Int64Array::from_iter_values(added().map(|row| row.last_seq));
        let mut rows: Vec<ArrayRef> = vec![Arc::new(last_seqs)];
        rows.extend(self.job_ids.finish()?);
        rows.push(Arc::new(StringArray::from_iter_values(added().map(|row| row.stage.name()))));
        for column in self.texts {
            rows.push(column.finish()?);
        }
        let mut seen = Column::with_capacity(self.added.len());
        added().for_each(|row| seen.push(row.seen_at.map(|time| time.0)));
        let [started, finished_at, delivered, later @ ..] = self.times.map(Column::finish_times);
        rows.extend([started, finished_at, delivered, seen.finish_times()]);
        rows.extend(later);
        rows.extend([
            Arc::new(UInt32Array::from_iter_values(added().map(|row| row.flags))) as ArrayRef,
            Arc::new(Int64Array::from_iter_values(added().map(|row| row.number))),
            self.confirmed_by.finish()?,
        ]);
        rows.extend(self.keys.map(Column::finish::<UInt64Type>));
        rows.push(self.other_threads.finish()?);
        rows.extend(self.gap_times.map(Column::finish_times));
        rows.push(Arc::new(BooleanArray::from_iter(added().map(|row| Some(row.is_obsolete)))));
        let mut handoffs = BTreeMap::<Handoff, Vec<i64>>::new();
        self.handoffs.into_iter().for_each(|(row, to)| handoffs.entry(to).or_default().push(row));
        let mut sightings = Vec::from_iter(self.sightings);
        sightings.sort_unstable_by_key(|(number, _)| *number);
        Ok(FinishedRows { obsolete: self.obsolete, rows, handoffs, sightings })
    }
}

/// The bits of the column `flags` that other jobs decide. `queries/schema/projection.sql` names each bit.
const HANDOFF_FLAGS: u32 = 0b11;
/// The upper half of `flags` is the job's partition.
const HOME_SHIFT: u32 = 16;

fn handoff_flags(handoff: Handoff) -> u32 {
    bits(&[handoff.needs_unsound, handoff.needs_missing])
}

fn own_flags(facts: &Facts<'_>) -> u32 {
    let flags = [
        facts.is_question,
        facts.dry_run,
        facts.may_retry,
        facts.has_address,
        facts.copies_whole,
        facts.landed_home,
        facts.origin_surface == Some(facts.surface),
        facts.owed_to_parent,
        facts.lossy_reporting,
    ];
    bits(&flags) << HANDOFF_FLAGS.count_ones()
}

/// The first is the lowest.
fn bits(flags: &[bool]) -> u32 {
    flags.iter().rfold(0, |bits, flag| bits << 1 | u32::from(*flag))
}

pub(super) struct FinishedRows {
    obsolete: Vec<i64>,
    /// The table's columns, and then one that says whether the row is obsolete already.
    rows: Vec<ArrayRef>,
    handoffs: BTreeMap<Handoff, Vec<i64>>,
    /// In the order of the table. DuckDB may update in this order, and takes ten times as long in another.
    sightings: Vec<(i64, Sighting)>,
}

impl FinishedRows {
    /// The rows that change with no new event.
    pub(super) fn with_new_handoffs(&self) -> impl Iterator<Item = i64> {
        self.handoffs.values().flatten().copied()
    }

    pub(super) fn append(&self, db: &Connection, generation: Generation) -> Result<()> {
        if self.rows[0].is_empty() {
            return Ok(());
        }
        let (table, is_obsolete) =
            (generation.table("job_rows"), format!("c{}", self.rows.len() - 1));
        let insert = format!(
            "INSERT INTO {table} SELECT * EXCLUDE ({is_obsolete}) FROM new_rows() WHERE NOT {is_obsolete}"
        );
        new_rows::execute(db, &insert, self.rows.clone()).map(drop).doing("append the jobs' rows")
    }

    pub(super) fn change(&self, db: &Connection, generation: Generation) -> Result<()> {
        let table = generation.table("job_rows");
        let change = |statement: String, numbers: &[i64]| {
            one_for_each(columns::change(db, &statement, "row_number", numbers)?, numbers.len())
        };
        change(format!("DELETE FROM {table}"), &self.obsolete)?;
        for (handoff, numbers) in &self.handoffs {
            let (own, new) = (!HANDOFF_FLAGS, handoff_flags(*handoff));
            change(format!("UPDATE {table} SET flags = (flags & {own}) | {new}"), numbers)?;
        }
        one_for_each(self.set_seen(db, &table)?, self.sightings.len())
    }

    /// Says how many rows it changed.
    fn set_seen(&self, db: &Connection, table: &str) -> Result<usize> {
        let numbers = || self.sightings.iter().map(|(number, _)| *number);
        let Some((first, last)) = numbers().next().zip(numbers().next_back()) else { return Ok(0) };
        let rows: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_iter_values(numbers())),
            columns::times(self.sightings.iter().map(|(_, it)| it.seen_at.0)),
            Arc::new(Int64Array::from_iter_values(
                self.sightings.iter().map(|(_, it)| it.last_seq),
            )),
        ];
        let update = format!(
            "UPDATE {table} SET stage = 'seen', seen_at = new_time, last_seq = new_seq
             FROM new_rows() AS sightings (number, new_time, new_seq)
             WHERE row_number = number AND row_number BETWEEN {first} AND {last}"
        );
        new_rows::execute(db, &update, rows).doing("note that jobs were seen")
    }
}

/// Every job in the state store has exactly one row.
fn one_for_each(rows: usize, jobs: usize) -> Result<()> {
    match rows == jobs {
        true => Ok(()),
        false => Err(Error::Damaged(format!("the store had {rows} rows for {jobs} jobs"))),
    }
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Detail<'a> {
    Text(&'a str),
    List(&'a [&'a str]),
}

/// What is short and no count reads, and so need not have a column, as a JSON object in `buffer`.
fn details<'b>(facts: &Facts<'_>, buffer: &'b mut Vec<u8>) -> Result<Option<&'b [u8]>> {
    let other_origin = facts.origin_surface.filter(|origin| *origin != facts.surface);
    let strayed = !facts.strayed_to.is_empty();
    let details = [
        ("origin_surface", other_origin.map(Detail::Text)),
        ("work_surface", facts.work_surface.map(Detail::Text)),
        ("fallback_surface", facts.fallback_surface.map(Detail::Text)),
        ("strayed_to", strayed.then(|| Detail::List(&facts.strayed_to))),
    ];
    if details.iter().all(|(_, detail)| detail.is_none()) {
        return Ok(None);
    }
    buffer.clear();
    let stated = details.into_iter().filter_map(|(name, detail)| Some((name, detail?)));
    serde_json::Serializer::new(&mut *buffer).collect_map(stated).doing("encode details")?;
    Ok(Some(buffer))
}
