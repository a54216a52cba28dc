//! What other shards have told this one, in the tables `messages` and `remote_runs`.
//!
//! These are a part of the log, since a rebuild needs them and Kafka will not keep them for as long.

use std::ops::Range;
use std::sync::Arc;

use duckdb::Connection;
use duckdb::arrow::array::{
    ArrayRef, AsArray, BinaryBuilder, Int64Array, StringArray, UInt8Array, UInt32Array, UInt64Array,
};
use duckdb::arrow::datatypes::TimestampMicrosecondType;
use lasthop_events::Timestamp;
use lasthop_events::messages::{Envelope, Message, Run};

use crate::db::columns;
use crate::error::{Doing, Error, Result};
use crate::key::Key;

/// The values of the column `kind`.
const HANDOFF: u8 = 0;
const SENT: u8 = 1;
const UNSENT: u8 = 2;

/// Rows to append.
#[derive(Default)]
pub(crate) struct MessageRows {
    messages: Vec<ArrayRef>,
    runs: Vec<ArrayRef>,
}

impl MessageRows {
    pub(crate) fn new<'a>(
        first_id: i64,
        envelopes: impl Iterator<Item = &'a Envelope>,
        now: Timestamp,
    ) -> Self {
        let (mut rows, mut runs) = (Vec::new(), Vec::new());
        let (mut bodies, mut body) = (BinaryBuilder::with_capacity(0, 0), Vec::new());
        for (id, envelope) in (first_id..).zip(envelopes) {
            let (kind, job_key) = match &envelope.message {
                Message::Soundness { to: job, .. } | Message::Watch { job, .. } => {
                    (HANDOFF, Key(*job).short())
                }
                Message::Sent(sending) => (SENT, sending.job),
                Message::Unsent { sending, .. } => (UNSENT, sending.job),
                Message::Run(run) => {
                    runs.push((id, run));
                    continue;
                }
                _ => unreachable!("the consumer makes events of the others"),
            };
            rows.push((id, kind, job_key));
            body.clear();
            envelope.write(&mut body);
            bodies.append_value(&body);
        }
        if rows.is_empty() && runs.is_empty() {
            return Self::default();
        }
        let messages: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0))),
            columns::times(rows.iter().map(|_| now.0)),
            Arc::new(UInt8Array::from_iter_values(rows.iter().map(|row| row.1))),
            Arc::new(UInt64Array::from_iter_values(rows.iter().map(|row| row.2))),
            Arc::new(bodies.finish()),
        ];
        Self { messages, runs: run_columns(&runs, now) }
    }

    pub(crate) fn append(&self, db: &Connection) -> Result<()> {
        columns::append(db, "messages", self.messages.clone())?;
        columns::append(db, "remote_runs", self.runs.clone())
    }
}

fn run_columns(runs: &[(i64, &Run)], now: Timestamp) -> Vec<ArrayRef> {
    let ran = || runs.iter().map(|(_, run)| run.ran.as_ref());
    vec![
        Arc::new(Int64Array::from_iter_values(runs.iter().map(|(id, _)| *id))),
        columns::times(runs.iter().map(|_| now.0)),
        Arc::new(UInt64Array::from_iter_values(runs.iter().map(|(_, run)| run.job))),
        Arc::new(UInt32Array::from_iter_values(runs.iter().map(|(_, run)| run.version))),
        Arc::new(ran().map(|it| Some(it?.0.as_str())).collect::<StringArray>()),
        Arc::new(ran().map(|it| Some(it?.1)).collect::<Int64Array>()),
    ]
}

/// The messages with these ids, but for the runs, each with the time at which it came.
pub(crate) fn read(db: &Connection, ids: Range<i64>) -> Result<Vec<(Timestamp, Envelope)>> {
    let query = "SELECT received_at, envelope FROM messages WHERE id >= ? AND id < ?";
    let (mut statement, mut all) = (db.prepare(query).doing("read the messages")?, Vec::new());
    columns::stream(&mut statement, [ids.start, ids.end], |rows| {
        let times = rows.column(0).as_primitive::<TimestampMicrosecondType>();
        for (at, body) in times.values().iter().zip(rows.column(1).as_binary::<i32>()) {
            let envelope = Envelope::take(&mut body.unwrap_or_default());
            let unreadable = || Error::Damaged("a stored message is unreadable".to_owned());
            all.push((Timestamp(*at), envelope.ok_or_else(unreadable)?));
        }
        Ok(true)
    })?;
    Ok(all)
}

/// Deletes the projected messages that no job needs any more: the old ones for jobs that are not
/// here, and those about the sends of jobs that are gone.
pub(crate) fn drop_expired(db: &Connection, cutoff: Timestamp) -> Result<()> {
    let delete = format!(
        "DELETE FROM messages
         WHERE kind = {HANDOFF} AND id < (SELECT next_message FROM checkpoint)
             AND received_at < make_timestamptz({}) AND job_key NOT IN (SELECT job_key FROM job_rows);
         DELETE FROM messages USING (
             SELECT job_key AS gone_key, max(id) AS last_id FROM messages
             WHERE kind = {UNSENT} AND id < (SELECT next_message FROM checkpoint)
             GROUP BY job_key
         ) WHERE kind <> {HANDOFF} AND job_key = gone_key AND id <= last_id",
        cutoff.0
    );
    db.execute_batch(&delete).doing("drop old messages")
}
