//! Writes events to the `event_log` table, and reads them back.

use duckdb::Connection;
use duckdb::arrow::array::{
    Array, ArrayRef, AsArray, Int32Builder, Int64Builder, RecordBatch, StringBuilder,
    TimestampMicrosecondBuilder, UInt8Builder,
};
use duckdb::arrow::datatypes::Int64Type;
use lasthop_events::{Arrival, Draft, EventType, Field, Position, Timestamp, json};
use serde::Serializer;

use crate::Ledger;
use crate::db::columns::{self, JobIds, finished};
use crate::error::{Doing, Result};
use crate::jobs::entries::Logged;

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
pub(crate) struct LogRows<'a> {
    ledger: &'a Ledger,
    seqs: Int64Builder,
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

impl<'a> LogRows<'a> {
    /// `ledger` is as it will be after these rows.
    pub(crate) fn with_capacity(rows: usize, ledger: &'a Ledger) -> Self {
        Self {
            ledger,
            seqs: Int64Builder::with_capacity(rows),
            job_ids: JobIds::with_capacity(rows),
            types: UInt8Builder::with_capacity(rows),
            times: std::array::from_fn(|_| TimestampMicrosecondBuilder::with_capacity(rows)),
            fields: std::array::from_fn(|_| columns::texts(rows)),
            details: columns::texts(rows),
            partitions: std::array::from_fn(|_| Int32Builder::with_capacity(rows)),
            offsets: Int64Builder::with_capacity(rows),
            buffer: Vec::new(),
        }
    }

    pub(crate) fn add<'e>(
        &mut self,
        job_id: &str,
        events: impl ExactSizeIterator<Item = (&'e Logged, Option<&'e Position>)>,
    ) -> Result<()> {
        self.job_ids.push(job_id, events.len())?;
        for (Logged { seq, received_at, event }, at) in events {
            self.seqs.append_value(*seq);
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
            self.partitions[0].append_option(at.and_then(|at| self.ledger.topic_number(&at.topic)));
            self.partitions[1].append_option(at.map(|at| at.partition));
            self.offsets.append_option(at.map(|at| at.offset));
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Vec<ArrayRef> {
        let mut rows = vec![finished(self.seqs)];
        rows.extend(self.job_ids.finish());
        rows.push(finished(self.types));
        rows.extend(self.times.map(columns::in_utc));
        rows.extend(self.fields.map(finished));
        rows.push(finished(self.details));
        rows.extend(self.partitions.map(finished));
        rows.push(finished(self.offsets));
        rows
    }
}

/// Hands `each` the events from this `seq` on, in order, for as long as it returns true.
pub(crate) fn scan(db: &Connection, from: i64, mut each: impl FnMut(Logged) -> bool) -> Result<()> {
    // The table is in the order of `seq`, and DuckDB keeps that without a sort.
    let query = format!(
        "SELECT seq, epoch_us(occurred_at), epoch_us(received_at), type_number::BIGINT,
                coalesce(job_text, job_uuid::VARCHAR), details,
                surface, thread, job_name, message_id
         FROM event_log WHERE seq >= {from}"
    );
    let (mut statement, mut next) = (db.prepare(&query).doing("read the log")?, from);
    columns::stream(&mut statement, [], |rows| {
        for row in 0..rows.num_rows() {
            let logged = restore(rows, row)?;
            assert!(logged.seq >= next, "the log is in the order of seq");
            next = logged.seq + 1;
            if !each(logged) {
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
