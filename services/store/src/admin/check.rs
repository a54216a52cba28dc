//! Reads all that is stored, a little at a time, to find damage before someone needs what it hides.

use duckdb::Connection;

use crate::admin::Admin;
use crate::db::columns::ROW_GROUP;
use crate::error::{Doing, Error, Result};
use crate::projection::checkpoint::TABLES;
use crate::read::query::Limits;

const STATE_BYTES_AT_ONCE: u64 = if cfg!(test) { 1 << 10 } else { 16 << 20 };

impl Admin {
    /// Notes damage to the log, and asks for a rebuild if anything derived is damaged. It calls
    /// `go_on` between its parts, and stops if that returns false.
    pub(crate) fn check(&self, go_on: &mut dyn FnMut() -> bool) -> Result<()> {
        let published = &self.reader.published;
        for table in self.reader.watched(Limits::NONE, tables)? {
            if let Some(what) = self.check_table(&table, go_on)? {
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

    /// Says which rows cannot be read, if any.
    fn check_table(&self, table: &str, go_on: &mut dyn FnMut() -> bool) -> Result<Option<String>> {
        let number = |query: String| {
            let read =
                |db: &Connection| db.query_row(&query, [], |row| row.get::<_, Option<i64>>(0));
            let number = self.reader.watched(Limits::NONE, |db| read(db).doing("check the store"));
            number.map_err(Error::blame_bad_block)
        };
        let Some(last) = number(format!("SELECT max(rowid) FROM {table}"))? else {
            return Ok(None);
        };
        for first in (0..=last).step_by(ROW_GROUP as usize).take_while(|_| go_on()) {
            let rows =
                format!("FROM {table} WHERE rowid >= {first} AND rowid < {}", first + ROW_GROUP);
            match number(format!("SELECT max(hash(*COLUMNS(*)) >> 1)::BIGINT {rows}")) {
                Err(Error::Damaged(_)) => {}
                other => {
                    other?;
                    continue;
                }
            }
            let seqs = ["min", "max"].map(|end| number(format!("SELECT {end}(seq) {rows}")));
            return Ok(Some(match (table, seqs) {
                ("event_log", [Ok(Some(from)), Ok(Some(to))]) => {
                    format!("some of the events from seq {from} to {to}")
                }
                _ => format!("some rows of the table {table}"),
            }));
        }
        Ok(None)
    }
}

/// Those of a rebuild are left out, since they may go at any time.
fn tables(db: &Connection) -> Result<Vec<String>> {
    let query = "SELECT table_name FROM duckdb_tables()
                 WHERE database_name = current_database() AND NOT starts_with(table_name, 'next_')";
    let names = db.prepare(query).and_then(|mut it| it.query_map([], |row| row.get(0))?.collect());
    names.doing("list the store's tables")
}
