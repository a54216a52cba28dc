//! Writes events to the `event_log` table and reads them back.

use std::collections::BTreeMap;
use std::sync::Arc;

use duckdb::Connection;
use duckdb::arrow::array::{
    Array, ArrayBuilder, ArrayRef, AsArray, Int32Builder, Int64Array, Int64Builder, RecordBatch,
    StringBuilder, TimestampMicrosecondBuilder, UInt8Builder, UInt64Builder,
};
use duckdb::arrow::datatypes::Int64Type;
use foldhash::HashMap;
use lasthop_events::{Accepted, Draft, Event, EventType, Field, Receipt, Timestamp, json};
use lasthop_verdict::drop_superseded;
use serde::Serializer;

use crate::columns::{self, JobIds, among, finished};
use crate::error::{Doing, Result};
use crate::index::{JobIndex, job_key, seqs_in};
use crate::{Ledger, Store};

/// The fields that an event of this type keeps in the columns `surface`, `thread`, `job_name` and
/// `message_id`. The rest go to `details`, so the commonest events need no JSON.
fn column_fields(event_type: EventType) -> [Field; 4] {
    let [surface, thread] = match event_type {
        EventType::JobStarted | EventType::JobFinished => {
            [Field::OriginSurface, Field::OriginThread]
        }
        _ => [Field::Surface, Field::Thread],
    };
    [surface, thread, Field::JobName, Field::MessageId]
}

/// Rows to append to the log.
pub(crate) struct NewRows<'a> {
    ledger: &'a Ledger,
    keys: UInt64Builder,
    job_ids: JobIds,
    types: UInt8Builder,
    /// `occurred_at`, `received_at`.
    times: [TimestampMicrosecondBuilder; 2],
    fields: [StringBuilder; 4],
    details: StringBuilder,
    /// `topic_number`, `kafka_partition`.
    partitions: [Int32Builder; 2],
    offsets: Int64Builder,
    buffer: Vec<u8>,
}

impl<'a> NewRows<'a> {
    /// `ledger` is as it will be after these rows.
    pub(crate) fn with_capacity(rows: usize, ledger: &'a Ledger) -> Self {
        Self {
            ledger,
            keys: UInt64Builder::with_capacity(rows),
            job_ids: JobIds::with_capacity(rows),
            types: UInt8Builder::with_capacity(rows),
            times: std::array::from_fn(|_| columns::times(rows)),
            fields: std::array::from_fn(|_| StringBuilder::with_capacity(rows, rows * 8)),
            details: StringBuilder::with_capacity(rows, 0),
            partitions: std::array::from_fn(|_| Int32Builder::with_capacity(rows)),
            offsets: Int64Builder::with_capacity(rows),
            buffer: Vec::new(),
        }
    }

    /// Adds one job's events, of which there is at least one.
    pub(crate) fn add(&mut self, key: u64, events: &[&Accepted]) -> Result<()> {
        self.keys.append_value_n(key, events.len());
        self.job_ids.push(events[0].event.job_id(), events.len())?;
        for Accepted { event, received_at, position } in events {
            self.types.append_value(event.event_type() as u8);
            self.times[0].append_value(event.occurred_at().0);
            self.times[1].append_value(received_at.0);
            let own = column_fields(event.event_type());
            for (column, field) in self.fields.iter_mut().zip(own) {
                column.append_option(event.text(field));
            }
            let rest = event.fields().iter().filter(|(field, _)| !own.contains(field));
            let rest = rest.map(|(field, value)| (field.name(), value));
            self.details.append_option(object(rest, &mut self.buffer)?);
            let at = position.as_ref();
            self.partitions[0].append_option(at.and_then(|at| self.ledger.topic_number(&at.topic)));
            self.partitions[1].append_option(at.map(|at| at.partition));
            self.offsets.append_option(at.map(|at| at.offset));
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Vec<ArrayRef> {
        let end = self.ledger.next_seq;
        let seqs = Int64Array::from_iter_values(end - self.keys.len() as i64..end);
        let mut rows: Vec<ArrayRef> = vec![Arc::new(seqs), finished(self.keys)];
        rows.extend(self.job_ids.finish());
        rows.push(finished(self.types));
        rows.extend(self.times.map(finished));
        rows.extend(self.fields.map(finished));
        rows.push(finished(self.details));
        rows.extend(self.partitions.map(finished));
        rows.push(finished(self.offsets));
        rows
    }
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
        "SELECT seq, epoch_us(occurred_at), epoch_us(received_at), type_number::BIGINT,
                coalesce(job_text, job_uuid::VARCHAR), details,
                surface, thread, job_name, message_id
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
    let mut draft = Draft::new(event_type, text(4)).at(Timestamp(number(1)));
    for (column, field) in (6..).zip(column_fields(event_type)) {
        draft.set(field, text(column).into());
    }
    if let Some(details) = text(5) {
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
pub(crate) fn histories(store: &Store, job_ids: &[&str]) -> Result<Vec<History>> {
    let mut found: HashMap<&str, History> =
        job_ids.iter().map(|job_id| (*job_id, History::default())).collect();
    let conditions = locate(&store.shared.index(), job_ids.iter().copied());
    for condition in conditions {
        scan(&store.db, &condition, |logged| {
            if let Some(history) = found.get_mut(logged.event.job_id()) {
                history.push(logged);
            }
        })?;
    }
    let mut histories: Vec<_> = found.into_values().filter(|job| !job.seqs.is_empty()).collect();
    histories.sort_by_cached_key(History::last_seq);
    Ok(histories)
}
