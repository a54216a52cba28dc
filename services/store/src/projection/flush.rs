//! Commits what some steps have changed, together with the checkpoint that they reached.

use std::sync::Arc;

use duckdb::Connection;
use lasthop_events::messages::Outgoing;
use lasthop_events::{Shard, Text};
use lasthop_verdict::{Facts, Links};

use crate::aggregates::job::Job;
use crate::aggregates::removed;
use crate::aggregates::updating::Change;
use crate::db::columns::{self, ROW_GROUP};
use crate::db::database::{Database, Writing};
use crate::error::{Error, Result};
use crate::key::Key;
use crate::log::append::Log;
use crate::projection::checkpoint::{Checkpoint, Generation};
use crate::projection::job_rows::{Row, RowChanges};
use crate::projection::unmatched_rows::UnmatchedChanges;
use crate::projection::view::{Published, StateView};
use crate::schedules::Runs;
use crate::state::stored::StoredJob;

/// How much of rows is held at once, since a small event can change a large row.
const MAX_ROW_BYTES: usize = if cfg!(test) { 16 << 10 } else { 96 << 20 };
const MAX_OUTGOING_BYTES: usize = 32 << 20;
const MAX_EVENTS: usize = 5 * ROW_GROUP as usize;
/// So many events at once are part of a backlog.
pub(super) const BACKLOG_EVENTS: usize = if cfg!(test) { 15 } else { 20_000 };

/// What the steps since the last flush have changed.
#[derive(Default)]
pub(super) struct Unflushed {
    pub(super) events: usize,
    pub(super) rows: RowChanges,
    /// The jobs whose rows did not fit. The flush makes those from the state store, a few at a time.
    more_rows: Vec<Text>,
    pub(super) unmatched: UnmatchedChanges,
    /// The events that erasures and retention have removed.
    pub(super) deleted_events: Vec<i64>,
    pub(super) changes: Vec<Change>,
    /// The jobs that erasures and retention have removed.
    pub(super) removed: Vec<Job>,
    pub(super) removed_rows: Vec<i64>,
    pub(super) runs: Runs,
    /// The messages for other shards.
    pub(super) outgoing: Outgoing,
}

impl Unflushed {
    pub(super) fn add_row(&mut self, row: Row<'_>, facts: &Facts<'_>) -> Result<()> {
        if self.rows.bytes() < MAX_ROW_BYTES {
            return self.rows.add(row, facts);
        }
        self.more_rows.push(row.job_id.into());
        Ok(())
    }

    /// Whether it must be flushed before the next step. DuckDB writes a whole row group once, with no
    /// write-ahead log.
    pub(super) fn is_full(&self) -> bool {
        self.rows.len() >= ROW_GROUP as usize
            || self.rows.bytes() >= MAX_ROW_BYTES
            || self.events >= MAX_EVENTS
            || self.outgoing.bytes() >= MAX_OUTGOING_BYTES
    }
}

pub(super) struct Flush {
    pub(super) generation: Generation,
    pub(super) unflushed: Unflushed,
    /// The one in the table, and the one to put there.
    pub(super) checkpoints: [Checkpoint; 2],
    pub(super) state: StateView,
    pub(super) shard: Option<Shard>,
}

impl Flush {
    pub(super) fn commit(self, db: &Database, log: &Log, published: &Published) -> Result<()> {
        let Self { generation, unflushed, checkpoints: [old, new], state, shard } = self;
        state.store.sync().and_then(|()| db.faults.after("sync the state store"))?;
        db.allow_vacuum(unflushed.events < BACKLOG_EVENTS);
        let Unflushed {
            rows,
            more_rows,
            unmatched,
            deleted_events,
            changes,
            removed,
            removed_rows,
            runs,
            outgoing,
            ..
        } = unflushed;
        let (rows, changes, view) = (rows.finish()?, Arc::new(changes), published.view());
        // The counters must hear of a removal once. A rebuild tells them only of those that the current
        // projector, having stopped, will never carry out.
        let tells_counters = generation == Generation::Current
            || view.is_halted && new.offset.next_erasure > view.flushed.next_erasure;
        let (outgoing, shard) = (outgoing.into_records(), shard.as_ref());
        // The publisher finds any other change by the row's `last_seq`.
        let mut unpublished = removed_rows;
        unpublished.extend(rows.with_new_handoffs());
        let write = |connection: &Connection| {
            old.advance(connection, generation, &new)?;
            rows.append(connection, generation)?;
            append_from_state(connection, generation, &state, &more_rows, shard)?;
            if log.state().published.is_some() {
                let (id, table) = (log.outbox.new_id(), generation.table("job_rows"));
                let queue = format!(
                    "INSERT INTO unpublished SELECT {id}, coalesce(job_text, job_uuid::VARCHAR) FROM {table}"
                );
                columns::change(connection, &queue, "row_number", &unpublished)?;
            }
            rows.change(connection, generation)?;
            unmatched.apply(connection, generation, shard)?;
            let outbox_end = log.outbox.append(connection, &outgoing)?;
            columns::change(connection, "DELETE FROM event_log", "seq", &deleted_events)?;
            db.faults.after("write the jobs' rows")?;
            runs.keep_dropped(connection)?;
            if tells_counters {
                removed::add(connection, &removed, &view.settings, view.now())?;
            }
            let messages = old.offset.next_message..new.offset.next_message;
            let advance = || {
                let runs = runs.with_remote(connection, &view.settings, messages)?;
                view.schedules.advance(connection, &runs, view.now())
            };
            Ok(((generation == Generation::Current).then(advance).transpose()?, outbox_end))
        };
        let (schedules, outbox_end) = db.transact_as(
            Writing::Other,
            |connection| write(connection).map_err(Error::blame_bad_block),
            |commit| match generation {
                Generation::Current => published.aggregates.commit(Some(&changes), commit),
                Generation::Next => commit(),
            },
        )?;
        log.outbox.note_commit(outbox_end);
        if let Some(schedules) = schedules {
            published.view.send_modify(|view| {
                (view.flushed, view.schedules) = (new.offset, schedules);
                view.has_receipts = new.has_receipts;
            });
        }
        Ok(())
    }
}

fn append_from_state(
    db: &Connection,
    generation: Generation,
    state: &StateView,
    job_ids: &[Text],
    shard: Option<&Shard>,
) -> Result<()> {
    let mut job_ids = job_ids.iter().peekable();
    while job_ids.peek().is_some() {
        let mut rows = RowChanges::default();
        while let Some(job_id) = job_ids.next_if(|_| rows.bytes() < MAX_ROW_BYTES) {
            let key = Key::of_job(job_id);
            let job = StoredJob::read(&state.records(), key)?.expect("the job has an event");
            let facts = job.facts();
            let handoff = Links::of(key, &facts, Key::of_job).handoff(job.link_states());
            let (last_seq, home) = (job.last_seq(), shard.map(|it| it.home_of(job_id)));
            rows.add(Row { number: job.row, last_seq, key, job_id, home, handoff }, &facts)?;
        }
        rows.finish()?.append(db, generation)?;
    }
    Ok(())
}
