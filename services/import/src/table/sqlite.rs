//! Reads a SQLite database that its application may be writing.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use super::message::of_sqlite;
use super::{Database, Row, Scan, Table};

const LOCK_WAIT: Duration = Duration::from_secs(30);

/// All queries see one moment. Their results are copied to temporary tables, so the application's
/// writers wait only for that copy, and not for a slow server that the rows are sent to.
pub(crate) struct Sqlite(Connection);

impl Sqlite {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .map_err(of_sqlite)?;
        connection.busy_timeout(LOCK_WAIT)?;
        // Otherwise a misspelt "column" in double quotes is read as a string.
        connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        connection.execute_batch("BEGIN")?;
        let database = Self(connection);
        database.relations()?;
        Ok(database)
    }
}

impl Database for Sqlite {
    fn relations(&self) -> Result<Vec<String>> {
        let names = self.0.prepare(
            "SELECT name FROM main.sqlite_schema
             WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name",
        );
        names.and_then(|mut all| all.query_map([], |row| row.get(0))?.collect()).map_err(of_sqlite)
    }

    fn select(&self, label: &str, sql: &str) -> Result<Table<'_>> {
        let statement = self.0.prepare(sql).map_err(of_sqlite)?;
        let columns = statement.column_names().map(str::to_owned).collect();
        let name = format!("temp.lasthop_{label}");
        self.0.execute(&format!("CREATE TABLE {name} AS {sql}"), []).map_err(of_sqlite)?;
        let rows: i64 =
            self.0.query_row(&format!("SELECT count(*) FROM {name}"), [], |row| row.get(0))?;
        let source = Box::new(Selected { connection: &self.0, name });
        Ok(Table { columns, rows: rows.try_into()?, source })
    }

    fn release(&self) -> Result<()> {
        Ok(self.0.execute_batch("COMMIT")?)
    }
}

struct Selected<'a> {
    connection: &'a Connection,
    name: String,
}

impl Scan for Selected<'_> {
    fn scan(&self, each: &mut dyn FnMut(&Row) -> Result<()>) -> Result<()> {
        let mut statement = self.connection.prepare(&format!("SELECT * FROM {}", self.name))?;
        let width = statement.column_count();
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let cells = (0..width).map(|index| row.get_ref(index).map(text));
            each(&cells.collect::<Result<Vec<_>, _>>()?)?;
        }
        Ok(())
    }
}

fn text(value: ValueRef<'_>) -> Option<String> {
    Some(match value {
        ValueRef::Null => return None,
        ValueRef::Integer(number) => number.to_string(),
        // Has an exponent once it is too large to be exact, which gets it refused as an id.
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => match str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            // Such as a UUID. A lossy reading would give two jobs one id.
            Err(_) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        },
    })
}
