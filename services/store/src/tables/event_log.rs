//! Builds rows for the `event_log` table.

use std::sync::Arc;

use duckdb::arrow::array::{
    ArrayBuilder, ArrayRef, Int32Builder, Int64Array, Int64Builder, StringBuilder,
    TimestampMicrosecondBuilder, UInt8Builder, UInt64Builder,
};
use lasthop_events::{Accepted, EventType, Field};
use serde::Serializer;

use crate::Ledger;
use crate::db::columns::{self, JobIds, finished};
use crate::error::{Doing, Result};

/// The fields that an event of this type keeps in the columns `surface`, `thread`, `job_name` and
/// `message_id`. The rest go to `details`, so the commonest events need no JSON.
pub(crate) fn column_fields(event_type: EventType) -> [Field; 4] {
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
