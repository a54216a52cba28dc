//! Writes events to the `event_log` table and reads them back.

use std::collections::BTreeMap;
use std::sync::Arc;

use duckdb::Connection;
use duckdb::arrow::array::{
    Array, AsArray, Int32Builder, Int64Array, Int64Builder, RecordBatch, StringBuilder,
    UInt64Builder,
};
use duckdb::arrow::datatypes::Int64Type;
use foldhash::HashMap;
use lasthop_events::{Accepted, Draft, Event, EventType, Field, Receipt, Timestamp, json};
use lasthop_verdict::drop_superseded;
use serde::Serializer;

use crate::columns::{self, among};
use crate::error::{Doing, Result};
use crate::index::{JobIndex, job_key, seqs_in};

/// The two fields that an event of this type keeps in the `surface` and `thread` columns. The
/// rest go to `details`, so the commonest events need no JSON.
fn place_fields(event_type: EventType) -> [Field; 2] {
    match event_type {
        EventType::JobStarted | EventType::JobFinished => {
            [Field::OriginSurface, Field::OriginThread]
        }
        _ => [Field::Surface, Field::Thread],
    }
}

/// Appends events, each with its job's key, numbering them from `first_seq`.
pub(crate) fn append<'a>(
    db: &Connection,
    first_seq: i64,
    count: usize,
    events: impl Iterator<Item = (u64, &'a Accepted)>,
) -> Result<()> {
    let text = |bytes: usize| StringBuilder::with_capacity(count, count * bytes);
    let (mut ids, mut types, mut topics) = (text(36), text(12), text(0));
    let (mut surfaces, mut threads, mut details) = (text(8), text(0), text(0));
    let (mut occurred, mut received) = (columns::times(count), columns::times(count));
    let mut keys = UInt64Builder::with_capacity(count);
    let mut partitions = Int32Builder::with_capacity(count);
    let mut offsets = Int64Builder::with_capacity(count);
    let mut buffer = Vec::new();
    for (key, Accepted { event, received_at, position }) in events {
        keys.append_value(key);
        ids.append_value(event.job_id());
        types.append_value(event.event_type().name());
        occurred.append_value(event.occurred_at().0);
        received.append_value(received_at.0);
        let place = place_fields(event.event_type());
        surfaces.append_option(event.text(place[0]));
        threads.append_option(event.text(place[1]));
        let rest = event.fields().iter().filter(|(field, _)| !place.contains(field));
        details
            .append_option(object(rest.map(|(field, value)| (field.name(), value)), &mut buffer)?);
        topics.append_option(position.as_ref().map(|at| &at.topic));
        partitions.append_option(position.as_ref().map(|at| at.partition));
        offsets.append_option(position.as_ref().map(|at| at.offset));
    }
    columns::append(
        db,
        "event_log",
        vec![
            Arc::new(Int64Array::from_iter_values(first_seq..first_seq + count as i64)),
            Arc::new(keys.finish()),
            Arc::new(ids.finish()),
            Arc::new(types.finish()),
            Arc::new(occurred.finish()),
            Arc::new(received.finish()),
            Arc::new(surfaces.finish()),
            Arc::new(threads.finish()),
            Arc::new(details.finish()),
            Arc::new(topics.finish()),
            Arc::new(partitions.finish()),
            Arc::new(offsets.finish()),
        ],
    )
}

/// A JSON object of the entries, written in `buffer`, or `None` if there are none.
pub(crate) fn object<V: serde::Serialize>(
    entries: impl Iterator<Item = (&'static str, V)>,
    buffer: &mut Vec<u8>,
) -> Result<Option<&str>> {
    let mut entries = entries.peekable();
    if entries.peek().is_none() {
        return Ok(None);
    }
    buffer.clear();
    serde_json::Serializer::new(&mut *buffer).collect_map(entries).doing("encode details")?;
    std::str::from_utf8(buffer).map(Some).doing("encode details")
}

/// An event as it stands in the log.
pub(crate) struct Logged {
    pub(crate) seq: i64,
    pub(crate) received_at: Timestamp,
    pub(crate) event: Event,
}

/// Hands `each` the events that meet a SQL condition, in no promised order.
pub(crate) fn scan(db: &Connection, condition: &str, mut each: impl FnMut(Logged)) -> Result<()> {
    let query = format!(
        "SELECT seq, epoch_us(occurred_at), epoch_us(received_at), enum_code(type)::BIGINT,
                job_id, surface, thread, details
         FROM event_log WHERE {condition}"
    );
    let mut statement = db.prepare(&query).doing("read the log")?;
    columns::stream(&mut statement, [], |rows| {
        for row in 0..rows.num_rows() {
            each(restore(rows, row)?);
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
    let [surface, thread] = place_fields(event_type);
    let mut draft = Draft::new(event_type, text(4))
        .at(Timestamp(number(1)))
        .with(surface, text(5))
        .with(thread, text(6));
    if let Some(details) = text(7) {
        for (name, value) in json::pairs(details.as_bytes()).doing("parse a stored event")? {
            draft.set_named(&name, value);
        }
    }
    let event = draft.finish(Receipt::at(Timestamp(number(1)))).doing("read a stored event")?.event;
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
    pub(crate) fn push(&mut self, logged: Logged) {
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

/// The histories of these jobs, in the order of their last events.
pub(crate) fn histories(
    db: &Connection,
    index: &JobIndex,
    job_ids: &[&str],
) -> Result<Vec<History>> {
    let mut found: HashMap<&str, History> =
        job_ids.iter().map(|job_id| (*job_id, History::default())).collect();
    for condition in locate(index, job_ids.iter().copied()) {
        scan(db, &condition, |logged| {
            if let Some(history) = found.get_mut(logged.event.job_id()) {
                history.push(logged);
            }
        })?;
    }
    let mut histories: Vec<_> = found.into_values().filter(|job| !job.seqs.is_empty()).collect();
    histories.sort_by_cached_key(History::last_seq);
    Ok(histories)
}
