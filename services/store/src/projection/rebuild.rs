//! Derives a new projection from the log, beside the current one, and then swaps the two.
//!
//! Events are taken meanwhile, and the current projection goes on answering if it can. Nothing is
//! destroyed until its replacement is whole. An interrupted rebuild goes on from its checkpoint.

use duckdb::Connection;
use parking_lot::MutexGuard;

use crate::db::database::Writing;
use crate::error::{Doing, Result};
use crate::projection::checkpoint::{Checkpoint, Generation, TABLES};
use crate::projection::current::Projection;
use crate::projection::feed::Backlog;
use crate::projection::projector::{Projector, Surroundings};
use crate::saved;
use crate::schedules::Schedules;
use crate::state::file::{self, StateStore};

const NEXT_TABLES: &str = include_str!("../../../../queries/schema/projection.sql");
/// The current projector waits while the rebuild projects its last events, up to so many.
const LAST_EVENTS: i64 = if cfg!(test) { 10 } else { 20_000 };
/// What stores of formats 1 and 2 had in place of the state store.
const OLD_FILES: [&str; 3] = ["lasthop.history", "lasthop.history.index", "lasthop.history.new"];

impl Projection {
    /// Runs the rebuild that is due, if there is one, until it ends or it `must_stop`.
    pub(crate) fn rebuild(&self, must_stop: &dyn Fn() -> bool) -> Result<()> {
        let Surroundings { db, log, published } = &self.around;
        let _rebuilding = self.rebuilding.lock();
        let Some(due) = published.view().rebuild else { return Ok(()) };
        let is_new = log.state().next_seq == 0;
        if !is_new {
            tracing::info!("deriving every verdict again from the log, because {}", due.cause);
        }
        match self.build_next(must_stop) {
            Ok(true) if !is_new => tracing::info!("the verdicts are rebuilt"),
            Ok(_) => {}
            Err(error) => {
                // Half a projection may be what has filled the disk, or be damaged itself.
                file::remove(&Generation::Next.state_file(&db.place.dir))?;
                db.transact(|db| {
                    each_table(db, |table| format!("DROP TABLE IF EXISTS next_{table}"))
                })?;
                return Err(error);
            }
        }
        Ok(())
    }

    /// Holds off any rebuild until this is dropped. `None` if one has begun and is not over.
    pub(crate) fn without_rebuild(&self) -> Result<Option<MutexGuard<'_, ()>>> {
        let guard = self.rebuilding.lock();
        Ok(Checkpoint::load(&self.around.db.connect()?, Generation::Next)?
            .is_none()
            .then_some(guard))
    }

    /// Says whether it got to the end.
    fn build_next(&self, must_stop: &dyn Fn() -> bool) -> Result<bool> {
        let Surroundings { log, published, .. } = &self.around;
        let mut next = self.next_projector()?;
        loop {
            let (done, end) = (next.checkpoint().offset, log.state().end());
            published.view.send_modify(|view| {
                if let Some(rebuild) = &mut view.rebuild {
                    (rebuild.events_done, rebuild.events_total) = (done.events(), end.events());
                }
            });
            if must_stop() {
                return next.flush().map(|()| false);
            } else if end.next_seq - done.next_seq > LAST_EVENTS {
                next.step_from_log(end.next_seq)?;
            } else {
                next.follow(Backlog::in_the_log(end)).and_then(|()| next.flush())?;
                return self.swap(next).map(|()| true);
            }
        }
    }

    fn next_projector(&self) -> Result<Projector> {
        let db = &self.around.db;
        if let Some(checkpoint) = Checkpoint::load(&db.connect()?, Generation::Next)?
            && let Some(projector) = Projector::resume(&self.around, Generation::Next, checkpoint)?
        {
            return Ok(projector);
        }
        let checkpoint = db.transact(|db| {
            db.execute_batch(NEXT_TABLES).doing("begin a rebuild")?;
            Checkpoint::begin(db)
        })?;
        StateStore::create(&Generation::Next.state_file(&db.place.dir))?;
        let projector = Projector::resume(&self.around, Generation::Next, checkpoint)?;
        Ok(projector.expect("an empty state store goes with the first checkpoint"))
    }

    fn swap(&self, mut next: Projector) -> Result<()> {
        let Surroundings { db, log, published } = &self.around;
        let mut current = self.projector.lock();
        next.follow(Backlog::in_the_log(log.state().end())).and_then(|()| next.flush())?;
        // A schedule may have been added since the rebuild passed its runs.
        next.announce_runs(&published.view(), |_| true)?;
        drop(current.take());
        let halt = |_: &_| published.view.send_modify(|view| view.is_halted = true);
        let schedules = self.rename_next().inspect_err(halt)?;
        next.promote();
        let (state, offset) = (Some(next.state()), next.checkpoint().offset);
        let has_receipts = next.checkpoint().has_receipts;
        *current = Some(next);
        published.view.send_modify(|view| {
            (view.state, view.projected, view.flushed) = (state, offset, offset);
            (view.has_rows, view.is_halted, view.rebuild) = (true, false, None);
            (view.schedules, view.has_receipts) = (schedules, has_receipts);
        });
        OLD_FILES.iter().try_for_each(|name| saved::remove(&db.place.dir.join(name)))
    }

    /// Gives the next projection's tables and file the names of the current one's. A crash between the
    /// two costs another rebuild, and nothing else.
    fn rename_next(&self) -> Result<Schedules> {
        let Surroundings { db, published, .. } = &self.around;
        let (view, dir) = (published.view(), &db.place.dir);
        let write = |db: &Connection| {
            each_table(db, |table| {
                format!("DROP TABLE {table}; ALTER TABLE next_{table} RENAME TO {table}")
            })?;
            Schedules::set(db, &view.settings, view.clock.now(), view.now())
        };
        let schedules = db.transact_as(Writing::Tables, write, |commit| {
            published.aggregates.commit(None, commit)
        })?;
        db.faults.after("commit a rebuild").map_err(|error| db.note_failure(error))?;
        file::replace(&Generation::Current.state_file(dir), &Generation::Next.state_file(dir))?;
        Ok(schedules)
    }
}

fn each_table(db: &Connection, statement: impl Fn(&str) -> String) -> Result<()> {
    db.execute_batch(&TABLES.map(statement).join(";")).doing("replace the projection's tables")
}
