//! Reads events back from the log.

use std::collections::BTreeMap;

use duckdb::Connection;
use duckdb::arrow::array::{Array, AsArray, RecordBatch};
use duckdb::arrow::datatypes::Int64Type;
use foldhash::HashMap;
use lasthop_events::{Arrival, Draft, Event, EventType, Text, Timestamp, json};
use lasthop_verdict::drop_superseded;

use crate::db::columns::{self, among};
use crate::error::{Doing, Result};
use crate::jobs::index::{JobIndex, job_key, seqs_in};
use crate::store::Shared;
use crate::tables::event_log::column_fields;

/// How much of several jobs' events is held at once.
const MAX_BYTES: usize = if cfg!(test) { 256 << 10 } else { 64 << 20 };

/// An event as it stands in the log.
pub(crate) struct Logged {
    pub(crate) seq: i64,
    pub(crate) received_at: Timestamp,
    pub(crate) event: Event,
}

/// Hands `each` the events that meet a SQL condition, in no promised order, for as long as it
/// returns true.
pub(crate) fn scan(
    db: &Connection,
    condition: &str,
    mut each: impl FnMut(Logged) -> bool,
) -> Result<()> {
    let query = format!(
        "SELECT seq, epoch_us(occurred_at), epoch_us(received_at), type_number::BIGINT,
                coalesce(job_text, job_uuid::VARCHAR), details,
                surface, thread, job_name, message_id
         FROM event_log WHERE {condition}"
    );
    let mut statement = db.prepare(&query).doing("read the log")?;
    columns::stream(&mut statement, [], |rows| {
        for row in 0..rows.num_rows() {
            if !each(restore(rows, row)?) {
                return Ok(false);
            }
        }
        Ok(true)
    })
}

fn restore(rows: &RecordBatch, row: usize) -> Result<Logged> {
    let number = |column: usize| rows.column(column).as_primitive::<Int64Type>().value(row);
    let text = |column: usize| {
        let texts = rows.column(column).as_string::<i32>();
        texts.is_valid(row).then(|| texts.value(row))
    };
    let event_type = EventType::ALL[number(3) as usize];
    let mut draft = Draft::new(event_type, text(4)).at(Timestamp(number(1)));
    for (column, field) in (6..).zip(column_fields(event_type)) {
        draft.set(field, text(column).into());
    }
    if let Some(details) = text(5) {
        for (name, value) in json::pairs(details.as_bytes()).doing("parse a stored event")? {
            draft.set_named(&name, value);
        }
    }
    let event = draft.finish(Arrival::at(Timestamp(number(1)))).doing("read a stored event")?.event;
    Ok(Logged { seq: number(0), received_at: Timestamp(number(2)), event })
}

/// Conditions on the log that together cover these jobs' events, each within one run of segments.
/// They go by key, so a reader must still compare ids.
pub(crate) fn locate<'a>(index: &JobIndex, job_ids: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut by_segment = BTreeMap::<u32, Vec<u64>>::new();
    for key in job_ids.map(job_key) {
        index.segments(key).for_each(|segment| by_segment.entry(segment).or_default().push(key));
    }
    let by_segment: Vec<_> = by_segment.into_iter().collect();
    let condition = |run: &[(u32, Vec<u64>)]| {
        let seqs = seqs_in(run[0].0, run[run.len() - 1].0);
        let mut keys: Vec<u64> = run.iter().flat_map(|(_, keys)| keys).copied().collect();
        keys.sort_unstable();
        keys.dedup();
        let keys = among("job_key", "UBIGINT", &keys);
        format!("seq BETWEEN {} AND {} AND {keys}", seqs.start(), seqs.end())
    };
    by_segment.chunk_by(|a, b| a.0 + 1 == b.0).map(condition).collect()
}

/// What the log holds of one job.
#[derive(Default)]
pub(crate) struct History {
    /// Less those that are superseded.
    pub(crate) events: Vec<Event>,
    /// Of all its events.
    pub(crate) seqs: Vec<i64>,
}

impl History {
    fn push(&mut self, logged: Logged) {
        self.seqs.push(logged.seq);
        self.events.push(logged.event);
        if self.events.len() >= 64 && self.events.len() == self.events.capacity() {
            drop_superseded(&mut self.events);
            // Room to double, so that a job of other events is not sifted again at each push.
            self.events.reserve(self.events.len());
        }
    }

    pub(crate) fn last_seq(&self) -> i64 {
        self.seqs.iter().copied().max().unwrap_or_default()
    }
}

/// Gathers events by job.
#[derive(Default)]
pub(crate) struct Histories {
    by_job: HashMap<Text, History>,
    bytes: usize,
}

impl Histories {
    pub(crate) fn add(&mut self, logged: Logged) {
        self.bytes += logged.event.footprint();
        self.by_job.entry(logged.event.job_id().into()).or_default().push(logged);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    /// In the order of the jobs' last events.
    pub(crate) fn into_sorted(self) -> Vec<History> {
        let mut histories: Vec<_> = self.by_job.into_values().collect();
        histories.sort_by_cached_key(History::last_seq);
        histories
    }
}

/// Hands `each` the events of these jobs, for as long as it returns true. Says whether it did.
pub(crate) fn scan_jobs(
    db: &Connection,
    shared: &Shared,
    job_ids: &[&str],
    mut each: impl FnMut(Logged) -> bool,
) -> Result<bool> {
    let wanted: foldhash::HashSet<&str> = job_ids.iter().copied().collect();
    let conditions = locate(&shared.index(), job_ids.iter().copied());
    let mut going = true;
    for condition in conditions {
        scan(db, &condition, |logged| {
            going = !wanted.contains(logged.event.job_id()) || each(logged);
            going
        })?;
        if !going {
            break;
        }
    }
    Ok(going)
}
