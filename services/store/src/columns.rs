//! Moves rows to and from DuckDB a column at a time.

use std::fmt::Display;

use duckdb::arrow::array::{ArrayRef, RecordBatch, TimestampMicrosecondBuilder};
use duckdb::{Connection, Params, Statement};

use crate::error::{Doing, Result};

/// A builder for a `TIMESTAMPTZ` column.
pub(crate) fn times(capacity: usize) -> TimestampMicrosecondBuilder {
    TimestampMicrosecondBuilder::with_capacity(capacity).with_timezone("+00:00")
}

/// Appends rows, given as all the table's columns in order.
pub(crate) fn append(db: &Connection, table: &str, columns: Vec<ArrayRef>) -> Result<()> {
    if columns[0].is_empty() {
        return Ok(());
    }
    let doing = format!("append to {table}");
    let unnamed = columns.into_iter().map(|column| ("", column, true));
    let rows = RecordBatch::try_from_iter_with_nullable(unnamed).doing(&doing)?;
    let mut appender = db.appender(table).doing(&doing)?;
    // Dropping the appender would flush too, but hide the error.
    appender.append_record_batch(rows).and_then(|()| appender.flush()).doing(&doing)
}

/// Hands a query's rows to `each` as they come, for as long as it returns true.
pub(crate) fn stream(
    statement: &mut Statement<'_>,
    params: impl Params,
    mut each: impl FnMut(&RecordBatch) -> Result<bool>,
) -> Result<()> {
    // The crate's own iterator panics on an error, where `step` returns it.
    drop(statement.stream_arrow(params).doing("run a query")?);
    while let Some(rows) = statement.step().doing("run a query")? {
        if !each(&rows.into())? {
            break;
        }
    }
    Ok(())
}

/// A condition that `column` is one of some numbers.
pub(crate) fn among<T: Display>(column: &str, kind: &str, numbers: &[T]) -> String {
    let list = numbers.iter().map(T::to_string).collect::<Vec<_>>().join(",");
    match numbers {
        [only] => format!("{column} = {only}"),
        // One string is far quicker to parse and bind than a constant for each number.
        _ => format!("{column} IN (SELECT unnest('[{list}]'::{kind}[]))"),
    }
}

/// `text` as a SQL string literal.
pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
