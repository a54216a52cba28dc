//! Reads all that is stored, a little at a time, to find damage before someone needs what it hides.

use std::ops::Range;

use duckdb::Connection;

use crate::admin::Admin;
use crate::db::columns::ROW_GROUP;
use crate::error::{Doing, Error, Result};
use crate::projection::checkpoint::TABLES;

/// A part takes a core from the events that arrive meanwhile, so each is short.
const ROWS_AT_ONCE: i64 = ROW_GROUP / 8;
const STATE_BYTES_AT_ONCE: u64 = if cfg!(test) { 1 << 10 } else { 4 << 20 };

impl Admin {
    /// Notes damage to the log, and asks for a rebuild if anything derived is damaged. It calls
    /// `go_on` between its parts, and stops if that returns false.
    pub(crate) fn check(&self, go_on: &mut dyn FnMut() -> bool) -> Result<()> {
        let published = &self.reader.published;
        for table in tables(&self.reader.db.connect()?)? {
            if let Some(rows) = self.find_damage(&table, 0, go_on)? {
                let what = self.describe(&table, &rows);
                match TABLES.contains(&table.as_str()) {
                    true => published.mend(Error::Damaged(format!("{what} cannot be read"))),
                    false => self.reader.log.note_damage(&what),
                };
            }
        }
        let (state, mut from) = (published.state()?, 0);
        while from < state.length && go_on() {
            let checked = state.store.check(from, STATE_BYTES_AT_ONCE, state.length);
            from = checked.map_err(|error| published.mend(error))?;
        }
        Ok(())
    }

    /// Deletes the events and the messages that cannot be read, and with them the others of their
    /// row groups.
    pub(crate) fn drop_damaged_events(&self) -> Result<()> {
        for table in ["event_log", "messages"] {
            let mut from = 0;
            while let Some(rows) = self.find_damage(table, from, &mut || true)? {
                tracing::warn!("going on without {}", self.describe(table, &rows));
                self.reader.log.change(|db, state| {
                    state.own_completeness.note_lost_records(self.reader.db.clock.now());
                    let delete = format!("DELETE {}", rows_of(table, &rows));
                    db.execute_batch(&delete).doing("delete the damaged events")
                })?;
                self.reader.published.ask_for_rebuild("damaged events were deleted");
                from = rows.end;
            }
        }
        Ok(())
    }

    /// The first row group from this row on that cannot be read.
    fn find_damage(
        &self,
        table: &str,
        from: i64,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<Option<Range<i64>>> {
        let last = self.number(&format!("SELECT max(rowid) FROM {table}"))?.unwrap_or(-1);
        for first in (from..=last).step_by(ROWS_AT_ONCE as usize).take_while(|_| go_on()) {
            let rows = rows_of(table, &(first..first + ROWS_AT_ONCE));
            match self.number(&format!("SELECT max(hash(*COLUMNS(*)) >> 1)::BIGINT {rows}")) {
                Err(Error::Damaged(_)) => {
                    let group = first - first % ROW_GROUP;
                    return Ok(Some(group..group + ROW_GROUP));
                }
                other => other?,
            };
        }
        Ok(None)
    }

    fn describe(&self, table: &str, rows: &Range<i64>) -> String {
        let seq = |end| self.number(&format!("SELECT {end}(seq) {}", rows_of(table, rows)));
        match (table, ["min", "max"].map(seq)) {
            ("event_log", [Ok(Some(from)), Ok(Some(to))]) => {
                format!("the events from seq {from} to {to}")
            }
            _ => format!("some rows of the table {table}"),
        }
    }

    fn number(&self, query: &str) -> Result<Option<i64>> {
        let read =
            |db: &Connection| db.query_row(query, [], |row| row.get(0)).doing("check the store");
        let _memory = self.reader.db.memory.reserve();
        read(&self.reader.db.connect()?).map_err(Error::blame_bad_block)
    }
}

fn rows_of(table: &str, Range { start, end }: &Range<i64>) -> String {
    format!("FROM {table} WHERE rowid >= {start} AND rowid < {end}")
}

/// Those of a rebuild are left out, since they may go at any time.
fn tables(db: &Connection) -> Result<Vec<String>> {
    let query = "SELECT table_name FROM duckdb_tables()
                 WHERE database_name = current_database() AND NOT starts_with(table_name, 'next_')";
    let names = db.prepare(query).and_then(|mut it| it.query_map([], |row| row.get(0))?.collect());
    names.doing("list the store's tables")
}
