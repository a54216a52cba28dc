//! The table of receipts that have no job.

use std::collections::BTreeMap;
use std::sync::Arc;

use duckdb::Connection;
use duckdb::arrow::array::{
    ArrayRef, BooleanArray, Int32Array, Int64Array, StringArray, UInt64Array,
};
use lasthop_events::{Field, Shard, Text, Timestamp};
use lasthop_verdict::Message;

use crate::db::columns::{self, times};
use crate::error::{Doing, Result};
use crate::projection::checkpoint::Generation;
use crate::state::entries::Logged;

/// A row of `unmatched_rows`.
pub(crate) struct Unmatched {
    pub(crate) seq: i64,
    pub(crate) fingerprint: u64,
    pub(crate) is_repeat: bool,
    /// `occurred_at`, `received_at`.
    times: [i64; 2],
    /// `type`, `surface`, `thread`, `message_id`, `witness`.
    texts: [Option<Text>; 5],
}

impl Unmatched {
    pub(crate) fn of(receipt: &Logged, fingerprint: u64, is_repeat: bool) -> Self {
        let Logged { seq, received_at, event } = receipt;
        let [surface, thread, message_id, witness] =
            [Field::Surface, Field::Thread, Field::MessageId, Field::Witness]
                .map(|field| event.text(field).map(Text::from));
        let texts = [Some(event.event_type().name().into()), surface, thread, message_id, witness];
        let times = [event.occurred_at().0, received_at.0];
        Self { seq: *seq, fingerprint, is_repeat, times, texts }
    }

    pub(crate) fn message(&self) -> Message<'_> {
        let [_, surface, thread, message_id, _] = self.texts.each_ref().map(Option::as_deref);
        let (surface, message_id) = surface.zip(message_id).expect("a receipt names its message");
        Message { surface, message_id, thread }
    }

    /// Up to `most` that both occurred and came before `cutoff`, repeats before what they repeat.
    pub(crate) fn older_than(db: &Connection, cutoff: Timestamp, most: usize) -> Result<Vec<Self>> {
        let cutoff = format!("make_timestamptz({})", cutoff.0);
        let old = format!("occurred_at < {cutoff} AND received_at < {cutoff}");
        Self::read(db, Generation::Current, &format!("{old} ORDER BY seq DESC LIMIT {most}"))
    }

    pub(crate) fn with_fingerprints(
        db: &Connection,
        generation: Generation,
        all: &[u64],
    ) -> Result<Vec<Self>> {
        let list = serde_json::Value::from_iter(all.iter().copied());
        Self::read(db, generation, &format!("fingerprint IN (SELECT unnest('{list}'::UBIGINT[]))"))
    }

    fn read(db: &Connection, generation: Generation, which: &str) -> Result<Vec<Self>> {
        let table = generation.table("unmatched_rows");
        let read = || {
            let mut statement = db.prepare(&format!(
                "SELECT seq, fingerprint, is_repeat, epoch_us(occurred_at), epoch_us(received_at),
                        type, surface, thread, message_id, witness
                 FROM {table} WHERE {which}"
            ))?;
            let rows = statement.query_map([], |row| {
                let text =
                    |at| Ok::<_, duckdb::Error>(row.get::<_, Option<String>>(at)?.map(Text::from));
                Ok(Self {
                    seq: row.get(0)?,
                    fingerprint: row.get(1)?,
                    is_repeat: row.get(2)?,
                    times: [row.get(3)?, row.get(4)?],
                    texts: [text(5)?, text(6)?, text(7)?, text(8)?, text(9)?],
                })
            })?;
            rows.collect::<duckdb::Result<_>>()
        };
        read().doing("find the unmatched receipts")
    }
}

/// What some steps have changed.
#[derive(Default)]
pub(super) struct UnmatchedChanges {
    added: BTreeMap<i64, Unmatched>,
    removed: Vec<i64>,
}

impl UnmatchedChanges {
    pub(crate) fn add(&mut self, row: Unmatched) {
        self.added.insert(row.seq, row);
    }

    pub(crate) fn remove(&mut self, seq: i64) {
        if self.added.remove(&seq).is_none() {
            self.removed.push(seq);
        }
    }

    pub(crate) fn apply(
        &self,
        db: &Connection,
        generation: Generation,
        shard: Option<&Shard>,
    ) -> Result<()> {
        let table = generation.table("unmatched_rows");
        columns::change(db, &format!("DELETE FROM {table}"), "seq", &self.removed)?;
        if self.added.is_empty() {
            Ok(())
        } else {
            columns::append(db, &table, self.added_columns(shard))
        }
    }

    fn added_columns(&self, shard: Option<&Shard>) -> Vec<ArrayRef> {
        let all = || self.added.values();
        let mut rows: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_iter_values(all().map(|row| row.seq))),
            Arc::new(UInt64Array::from_iter_values(all().map(|row| row.fingerprint))),
            Arc::new(all().map(|row| Some(row.is_repeat)).collect::<BooleanArray>()),
        ];
        rows.extend((0..2).map(|at| times(all().map(|row| row.times[at]))));
        let texts = |at: usize| all().map(|row| row.texts[at].as_deref()).collect::<StringArray>();
        rows.extend((0..5).map(|at| Arc::new(texts(at)) as ArrayRef));
        let homes = all().map(|row| Some(shard?.home_of(row.message().message_id)));
        rows.push(Arc::new(homes.collect::<Int32Array>()));
        rows
    }
}
