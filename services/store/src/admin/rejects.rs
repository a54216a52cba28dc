//! Replays and discards rejects.

use std::collections::BTreeSet;

use duckdb::Connection;
use lasthop_events::avro::SchemaSource;
use lasthop_events::messages::Outgoing;
use lasthop_events::{Batch, ReadError, Reading, Shard, Timestamp, read_record};
use serde::{Deserialize, Serialize};

use crate::admin::Admin;
use crate::admin::operator::Operator;
use crate::db::columns::among;
use crate::error::{Doing, Error, Result};
use crate::log::operations;
use crate::log::rejects::{self, Kept};
use crate::projection::remote::Remote;
use crate::read::query::Limits;

/// The outcome of a replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replayed {
    pub accepted: u64,
    pub discarded: u64,
    pub still_rejected: u64,
}

impl Admin {
    /// Reads every reject again, on this thread, since a registry may be slow. One that now passes is
    /// appended to the log. `discard` then deletes those that were tried in vain, and none that came
    /// meanwhile.
    ///
    /// A reject holds off a resend of its job, so it is deleted only once the job's verdict has the
    /// event. If a replay is interrupted between the two, the next one repeats the event, harmlessly.
    pub fn replay(
        &self,
        registry: &mut dyn SchemaSource,
        discard: bool,
        by: &mut Operator,
    ) -> Result<Replayed> {
        let (log, projection) = (&self.reader.log, &self.projection);
        let (end, now, mut replayed) =
            (log.state().next_reject_id, self.reader.db.clock.now(), Replayed::default());
        projection.when_caught_up(|_| Ok(()))?;
        let shard = log.state().shard();
        for first in (0..end).step_by(rejects::PAGE as usize) {
            let (mut batch, mut ids) = (Batch::default(), Vec::new());
            let mut out = Outgoing::default();
            for kept in self.reader.runner().watched(Limits::NONE, |db| rejects::page(db, first))? {
                let Some(reading) = read_again(&kept, now, registry)? else { continue };
                ids.push(kept.id);
                let is_copy =
                    |it: &Shard| kept.position.as_ref().is_some_and(|at| !it.owns(at.partition));
                replayed.accepted += u64::from(!shard.as_ref().is_some_and(is_copy));
                match shard.as_ref().filter(|it| !it.owns(it.home_of_event(&reading.event))) {
                    Some(shard) => Remote { shard, out: &mut out }.hand_over(&reading.event),
                    None => batch.accept(reading, now, kept.position),
                }
            }
            let records = out.into_records();
            if !records.is_empty() {
                log.outbox
                    .note_commit(self.reader.db.transact(|db| log.outbox.append(db, &records))?);
            }
            if !ids.is_empty() {
                let describe = |db: &Connection| self.operations_on_rejects(db, "replay", &ids, by);
                let rows = self.reader.runner().watched(Limits::NONE, describe)?;
                batch.operations.clone_from(&rows);
                log.append_with(
                    vec![batch.into()],
                    // A replay shows no producer at work.
                    |before, after| after.last_event_at = before.last_event_at,
                    |appended| projection.feed.push(appended),
                )?;
                by.recorded.extend(rows);
                projection.when_caught_up(|_| Ok(()))?;
                log.change(|db, state| rejects::delete(db, state, &ids))?;
            }
        }
        if discard {
            replayed.discarded =
                self.discard_found(by, |db| rejects::ids(db, &format!("id < {end}")))?;
        }
        Ok(Replayed { still_rejected: log.state().rejects_listed(), ..replayed })
    }

    /// Deletes these rejects, or with `None` all, and says how many they were.
    pub fn discard(&self, ids: Option<Vec<i64>>, by: &mut Operator) -> Result<u64> {
        // An event that was sent again in a reject's place must be in the verdicts before that goes.
        self.projection.when_caught_up(|_| Ok(()))?;
        let Some(ids) = ids else { return self.discard_found(by, |db| rejects::ids(db, "true")) };
        let listed = self.listed_among(&ids)?;
        if let Some(id) = ids.iter().find(|id| !listed.contains(id)) {
            return Err(no_such_reject(*id));
        }
        let own = format!("id IN (SELECT own_id FROM listed_rejects WHERE {})", among("id", &ids));
        self.discard_found(by, |db| rejects::ids(db, &own))
    }

    /// Those of these ids under which the store lists a reject.
    pub fn listed_among(&self, ids: &[i64]) -> Result<BTreeSet<i64>> {
        let query = format!("SELECT id FROM listed_rejects WHERE {}", among("id", ids));
        let found = self
            .reader
            .db
            .connect()?
            .prepare(&query)
            .and_then(|mut it| it.query_map([], |row| row.get(0))?.collect());
        found.doing("find the rejects")
    }

    /// One transaction deletes them and records who did.
    fn discard_found(
        &self,
        by: &mut Operator,
        find: impl Fn(&Connection) -> Result<Vec<i64>>,
    ) -> Result<u64> {
        let (count, rows) = self.reader.log.change(|db, state| {
            let ids = find(db)?;
            let rows = self.operations_on_rejects(db, "discard", &ids, by)?;
            operations::append(db, &rows)?;
            let listed = state.rejects_listed();
            rejects::delete(db, state, &ids)?;
            Ok((listed - state.rejects_listed(), rows))
        })?;
        by.recorded.extend(rows);
        Ok(count)
    }

    /// Deletes the rejects from before retention's cut-off. Unlike an operator who discards one,
    /// retention cannot know that none is still needed.
    pub(super) fn drop_rejects(&self, cutoff: Timestamp) -> Result<()> {
        let condition = format!("received_at < make_timestamptz({})", cutoff.0);
        self.reader.log.change(|db, state| {
            if rejects::delete(db, state, &rejects::ids(db, &condition)?)? > 0 {
                state.own_completeness.note_drop(cutoff);
            }
            Ok(())
        })
    }
}

pub fn no_such_reject(id: i64) -> Error {
    Error::Invalid(format!(
        "there is no reject {id}, so none was discarded: `lasthop rejects` lists them"
    ))
}

/// The reject's event, if it now passes and its token could have sent it. Otherwise a token could
/// get any event in by dating it so far ahead that it passes only later.
fn read_again(
    kept: &Kept,
    now: Timestamp,
    registry: &mut dyn SchemaSource,
) -> Result<Option<Reading>> {
    let mut reading = match read_record(kept.record(now), registry) {
        Ok(reading) => reading,
        Err(ReadError::Rejected(_)) => return Ok(None),
        Err(error) => return Err(error).doing("replay the rejects"),
    };
    let event = &mut reading.event;
    let passes =
        kept.principal()?.is_none_or(|it| it.lacks(event).is_none() && it.stamp(event).is_ok());
    Ok(passes.then_some(reading))
}
