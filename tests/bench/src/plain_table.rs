//! A DuckDB table of events in plain columns, as anyone would write it who only wants to keep them.
//!
//! It has `type`, `job_id`, `occurred_at` and a column for each field that some event has stated.
//! Columns of nothing but nulls would slow the rival and lower the ceiling, and so flatter Lasthop.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use duckdb::arrow::array::{
    ArrayBuilder, ArrayRef, BooleanBuilder, RecordBatch, StringBuilder,
    TimestampMicrosecondBuilder, UInt16Builder,
};
use duckdb::arrow::datatypes::DataType;
use duckdb::{Config, Connection, Transaction};
use lasthop_events::{Event, Field, Shape, Value};

/// DuckDB writes a whole row group straight to its file, past the write-ahead log.
pub const ROW_GROUP: usize = 122_880;
const FIXED_COLUMNS: usize = 3;

/// Gathers events into Arrow batches. A field keeps its column's place from one batch to the next.
#[derive(Default)]
pub struct Rows {
    types: StringBuilder,
    job_ids: StringBuilder,
    times: TimestampMicrosecondBuilder,
    columns: Vec<(Field, Column)>,
}

enum Column {
    /// Labels and lists of ids are kept as JSON, which DuckDB appends faster than a map or a list.
    Text(StringBuilder),
    Time(TimestampMicrosecondBuilder),
    Flag(BooleanBuilder),
    Count(UInt16Builder),
}

impl Rows {
    pub fn len(&self) -> usize {
        self.types.len()
    }

    pub fn push(&mut self, event: &Event) -> Result<()> {
        let row = self.len();
        self.types.append_value(event.event_type().name());
        self.job_ids.append_value(event.job_id());
        self.times.append_value(event.occurred_at().0);
        for (field, value) in event.fields() {
            let known = self.columns.iter().position(|(own, _)| own == field);
            let place = known.unwrap_or_else(|| {
                self.columns.push((*field, Column::new(field.shape())));
                self.columns.len() - 1
            });
            self.columns[place].1.set(row, value)?;
        }
        Ok(())
    }

    /// Gives the rows so far, and starts the next batch.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        let rows = self.len();
        let fixed: [(&str, ArrayRef); FIXED_COLUMNS] = [
            ("type", Arc::new(self.types.finish())),
            ("job_id", Arc::new(self.job_ids.finish())),
            ("occurred_at", Arc::new(self.times.finish())),
        ];
        let others = self.columns.iter_mut().map(|(field, it)| (field.name(), it.finish(rows)));
        Ok(RecordBatch::try_from_iter(fixed.into_iter().chain(others))?)
    }
}

impl Column {
    fn new(shape: Shape) -> Self {
        match shape {
            Shape::Time => Self::Time(Default::default()),
            Shape::Flag => Self::Flag(Default::default()),
            Shape::Count => Self::Count(Default::default()),
            _ => Self::Text(Default::default()),
        }
    }

    fn set(&mut self, row: usize, value: &Value) -> Result<()> {
        self.pad_to(row);
        match (self, value) {
            (Self::Text(column), Value::Text(text)) => column.append_value(text),
            (Self::Text(column), other) => column.append_value(serde_json::to_string(other)?),
            (Self::Time(column), Value::Time(time)) => column.append_value(time.0),
            (Self::Flag(column), Value::Flag(flag)) => column.append_value(*flag),
            (Self::Count(column), Value::Count(count)) => column.append_value(*count),
            _ => unreachable!("a value has its field's shape"),
        }
        Ok(())
    }

    /// Adds nulls for the events that did not state this field.
    fn pad_to(&mut self, rows: usize) {
        match self {
            Self::Text(column) => column.append_nulls(rows - column.len()),
            Self::Time(column) => column.append_nulls(rows - column.len()),
            Self::Flag(column) => column.append_nulls(rows - column.len()),
            Self::Count(column) => column.append_nulls(rows - column.len()),
        }
    }

    fn finish(&mut self, rows: usize) -> ArrayRef {
        self.pad_to(rows);
        match self {
            Self::Text(column) => Arc::new(column.finish()),
            Self::Time(column) => Arc::new(column.finish()),
            Self::Flag(column) => Arc::new(column.finish()),
            Self::Count(column) => Arc::new(column.finish()),
        }
    }
}

pub struct Table {
    pub connection: Connection,
    columns: usize,
}

impl Table {
    pub fn create(file: &Path, settings: Config) -> Result<Self> {
        let connection = Connection::open_with_flags(file, settings)?;
        connection.execute_batch(
            "CREATE TABLE events (type VARCHAR, job_id VARCHAR, occurred_at TIMESTAMP)",
        )?;
        Ok(Self { connection, columns: FIXED_COLUMNS })
    }

    /// Appends a batch from [`Rows`] in a transaction, which the caller commits.
    pub fn append(&mut self, batch: RecordBatch) -> Result<Transaction<'_>> {
        for column in &batch.schema().fields()[self.columns..] {
            let (name, of_type) = (column.name(), sql_type(column.data_type()));
            self.connection.execute_batch(&format!("ALTER TABLE events ADD {name} {of_type}"))?;
        }
        self.columns = batch.num_columns();
        let transaction = self.connection.transaction()?;
        let mut appender = transaction.appender("events")?;
        appender.append_record_batch(batch)?;
        appender.flush()?;
        drop(appender);
        Ok(transaction)
    }

    pub fn count(&self) -> Result<i64> {
        Ok(self.connection.query_row("SELECT count(*) FROM events", [], |row| row.get(0))?)
    }
}

fn sql_type(of: &DataType) -> &'static str {
    match of {
        DataType::Timestamp(..) => "TIMESTAMP",
        DataType::Boolean => "BOOLEAN",
        DataType::UInt16 => "USMALLINT",
        _ => "VARCHAR",
    }
}

#[cfg(test)]
mod tests {
    use lasthop_events::{Draft, EventType};

    use super::*;

    #[test]
    fn a_field_that_first_comes_in_a_later_batch_gets_a_column() {
        let seen = |job: &str| Draft::new(EventType::Seen, job);
        let batches = [
            vec![seen("a"), seen("b").with(Field::Surface, "sms"), seen("c")],
            vec![seen("d").with(Field::Actor, "ann"), seen("e").with(Field::Surface, "mail")],
        ];
        let mut table = Table::create(Path::new(":memory:"), Config::default()).unwrap();
        let mut rows = Rows::default();
        for batch in batches {
            batch.into_iter().for_each(|draft| rows.push(&draft.build().unwrap()).unwrap());
            table.append(rows.finish().unwrap()).unwrap().commit().unwrap();
        }
        let all = "SELECT string_agg(concat(job_id, '/', surface, '/', actor), ' ') FROM events";
        let all: String = table.connection.query_row(all, [], |row| row.get(0)).unwrap();
        assert_eq!(all, "a// b/sms/ c// d//ann e/mail/");
    }
}
