//! A query's result, and its JSON and CSV forms.

use std::io;

use duckdb::arrow::array::{Array, AsArray, RecordBatch};
use duckdb::arrow::datatypes::{DataType, Schema, TimeUnit, TimestampMicrosecondType};
use duckdb::arrow::util::display::array_value_to_string;
use lasthop_events::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::error::{Doing, Result};

/// About what one value takes in memory as JSON, however short its text is.
const VALUE_BYTES: usize = 32;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Rows {
    pub columns: Vec<String>,
    /// Each a JSON array, which takes a tenth of the memory of parsed values.
    rows: Vec<Box<RawValue>>,
    /// Whether the query has rows after these.
    pub more: bool,
    /// The parameters whose value no job has, which is why there are no rows.
    #[serde(default)]
    pub unseen: Vec<String>,
}

impl Rows {
    pub fn new(columns: &[&str], rows: impl IntoIterator<Item = Vec<Value>>) -> Self {
        Self {
            columns: columns.iter().map(|column| (*column).to_owned()).collect(),
            rows: rows.into_iter().filter_map(|row| to_raw_value(&row).ok()).collect(),
            ..Self::default()
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Adds the next page of the same query.
    pub fn extend(&mut self, mut next: Self) {
        self.rows.append(&mut next.rows);
        (self.columns, self.more, self.unseen) = (next.columns, next.more, next.unseen);
    }

    pub fn values(&self) -> impl Iterator<Item = Vec<Value>> {
        // A row nested too deeply to parse stays whole, as text.
        let parse = |row: &str| serde_json::from_str(row).unwrap_or_else(|_| vec![row.into()]);
        self.rows.iter().map(move |row| parse(row.get()))
    }

    pub fn objects(&self) -> impl Iterator<Item = Map<String, Value>> {
        self.values().map(|row| self.columns.iter().cloned().zip(row).collect())
    }

    /// Writes one array of row objects.
    pub fn write_json(&self, out: impl io::Write) -> io::Result<()> {
        Ok(serde_json::Serializer::new(out).collect_seq(self.objects())?)
    }

    /// Writes CSV that a spreadsheet can open without running any of it as a formula.
    pub fn write_csv(&self, out: impl io::Write) -> io::Result<()> {
        let defused = |text: &str| {
            let formula = text.starts_with(['\t', '\r', '\n'])
                || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
            format!("{}{text}", if formula { "'" } else { "" })
        };
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(self.columns.iter().map(|column| defused(column)))?;
        for row in self.values() {
            csv.write_record(row.iter().map(|value| match value {
                Value::Null => String::new(),
                Value::String(text) => defused(text),
                other => other.to_string(),
            }))?;
        }
        csv.flush()
    }

    pub(crate) fn with_columns(self, schema: &Schema, more: bool) -> Self {
        Self { columns: schema.fields().iter().map(|it| it.name().clone()).collect(), more, ..self }
    }

    /// Adds one row of `batch`, and returns its size.
    pub(crate) fn push(&mut self, batch: &RecordBatch, row: usize) -> Result<usize> {
        let values: Result<Vec<_>> =
            batch.columns().iter().map(|column| cell(column, row)).collect();
        let raw = to_raw_value(&values?).doing("encode a row")?;
        let bytes = raw.get().len();
        self.rows.push(raw);
        Ok(bytes)
    }
}

/// Whether a row is within `bytes`, with each of its values counted as at least [`VALUE_BYTES`].
pub(crate) fn fits(batch: &RecordBatch, row: usize, bytes: usize) -> bool {
    bytes == usize::MAX
        || batch.columns().iter().try_fold(bytes, |room, it| room_after(it, row, room)).is_some()
}

/// What is left of `room` after one value, or `None` if it does not fit.
fn room_after(column: &dyn Array, row: usize, room: usize) -> Option<usize> {
    let left = room.checked_sub(VALUE_BYTES)?;
    let text = |bytes: usize| room.checked_sub(bytes.max(VALUE_BYTES));
    let items =
        |all: &dyn Array| (0..all.len()).try_fold(left, |room, at| room_after(all, at, room));
    match column.data_type() {
        _ if column.is_null(row) => Some(left),
        DataType::Utf8 => text(column.as_string::<i32>().value(row).len()),
        DataType::Binary => text(column.as_binary::<i32>().value(row).len()),
        DataType::List(_) => items(&column.as_list::<i32>().value(row)),
        DataType::FixedSizeList(..) => items(&column.as_fixed_size_list().value(row)),
        DataType::Map(..) => items(&column.as_map().value(row)),
        DataType::Struct(fields) => {
            let mut members = fields.iter().zip(column.as_struct().columns());
            members.try_fold(left, |room, (field, member)| {
                room_after(member, row, room.checked_sub(field.name().len())?)
            })
        }
        DataType::Union(..) => room_after(&column.as_union().value(row), 0, left),
        // An enum's label is stored once, however many values have it.
        DataType::Dictionary(..) => {
            text(array_value_to_string(column, row).map_or(0, |it| it.len()))
        }
        _ => Some(left),
    }
}

/// One value, as JSON.
pub fn cell(column: &dyn Array, row: usize) -> Result<Value> {
    if column.is_null(row) || column.data_type() == &DataType::Null {
        return Ok(Value::Null);
    }
    let text = || array_value_to_string(column, row).doing("show a value: cast it to VARCHAR");
    let items = |list: &dyn Array| (0..list.len()).map(|item| cell(list, item)).collect();
    Ok(match column.data_type() {
        DataType::Boolean => column.as_boolean().value(row).into(),
        DataType::Utf8 => column.as_string::<i32>().value(row).into(),
        DataType::Binary => {
            let bytes = column.as_binary::<i32>().value(row);
            std::str::from_utf8(bytes)
                .map_or_else(|_| bytes.escape_ascii().to_string().into(), Into::into)
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            Timestamp(column.as_primitive::<TimestampMicrosecondType>().value(row))
                .to_string()
                .into()
        }
        DataType::Timestamp(_, None) => format!("{}Z", text()?).into(),
        DataType::List(_) => return items(&column.as_list::<i32>().value(row)),
        DataType::FixedSizeList(..) => return items(&column.as_fixed_size_list().value(row)),
        DataType::Struct(fields) => {
            let members = fields.iter().zip(column.as_struct().columns());
            return members.map(|(field, member)| Ok((field.name(), cell(member, row)?))).collect();
        }
        DataType::Map(..) => {
            let entries = column.as_map().value(row);
            let entry = |at: usize| {
                let key = array_value_to_string(entries.column(0), at).doing("show a map's key")?;
                Ok((key, cell(entries.column(1), at)?))
            };
            return (0..entries.len()).map(entry).collect();
        }
        numeric if numeric.is_numeric() => number(text()?),
        _ => text()?.into(),
    })
}

/// A JSON number, or a string where that would lose an integer's digits or has no spelling.
fn number(text: String) -> Value {
    match text.parse::<serde_json::Number>() {
        Ok(number) if !number.is_f64() || text.contains(['.', 'e']) => number.into(),
        _ => text.into(),
    }
}
