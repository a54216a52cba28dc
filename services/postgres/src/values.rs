//! A result's columns and values, as PostgreSQL's types.

use lasthop_store::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use lasthop_store::arrow::datatypes::{
    DataType, Date32Type, IntervalMonthDayNanoType, Time64MicrosecondType, TimeUnit,
    TimestampMicrosecondType,
};
use lasthop_store::arrow::util::display::array_value_to_string;
use lasthop_store::{Error, Result, cell};
use pg_interval::Interval;
use pgwire::api::results::{DataRowEncoder, FieldInfo};
use pgwire::messages::data::DataRow;
use pgwire::types::ToSqlText;
use postgres_types::{Kind, ToSql, Type};
use rust_decimal::Decimal;
use serde_json::Value;

/// `queries/postgres/catalog.sql` gives a column the same.
pub(crate) fn type_of(own: &DataType) -> Type {
    match own {
        DataType::List(item) => types(item.data_type()).map_or(Type::JSON, |(_, array)| array),
        _ => types(own).map_or(Type::JSON, |(one, _)| one),
    }
}

/// Of one such value, and of a list of them. `None` if it is nested.
fn types(own: &DataType) -> Option<(Type, Type)> {
    Some(match own {
        DataType::Boolean => (Type::BOOL, Type::BOOL_ARRAY),
        DataType::Int8 | DataType::UInt8 | DataType::Int16 => (Type::INT2, Type::INT2_ARRAY),
        DataType::UInt16 | DataType::Int32 => (Type::INT4, Type::INT4_ARRAY),
        DataType::UInt32 | DataType::Int64 => (Type::INT8, Type::INT8_ARRAY),
        DataType::Float32 => (Type::FLOAT4, Type::FLOAT4_ARRAY),
        DataType::Float64 => (Type::FLOAT8, Type::FLOAT8_ARRAY),
        numeric if numeric.is_numeric() => (Type::NUMERIC, Type::NUMERIC_ARRAY),
        DataType::Binary => (Type::BYTEA, Type::BYTEA_ARRAY),
        DataType::Date32 => (Type::DATE, Type::DATE_ARRAY),
        DataType::Time64(TimeUnit::Microsecond) => (Type::TIME, Type::TIME_ARRAY),
        DataType::Timestamp(TimeUnit::Microsecond, None) => {
            (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY)
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY)
        }
        DataType::Interval(_) => (Type::INTERVAL, Type::INTERVAL_ARRAY),
        nested if nested.is_nested() => return None,
        _ => (Type::TEXT, Type::TEXT_ARRAY),
    })
}

pub(crate) fn encode(
    out: &mut DataRowEncoder,
    fields: &[FieldInfo],
    batch: &RecordBatch,
    row: usize,
) -> Result<DataRow> {
    for (field, column) in fields.iter().zip(batch.columns()) {
        let (kind, own) = (field.datatype(), type_of(column.data_type()));
        let fits = *kind == own || *kind == Type::TEXT;
        if !fits || (Cell { out, kind, column, row }).put().is_none() {
            let (name, kind) = (field.name(), kind.name());
            return Err(Error::Invalid(format!("a value of {name} is no {kind}: cast it")));
        }
    }
    Ok(out.take_row())
}

struct Cell<'a> {
    out: &'a mut DataRowEncoder,
    kind: &'a Type,
    column: &'a ArrayRef,
    row: usize,
}

impl Cell<'_> {
    /// `None` if the type has no such value.
    fn put(self) -> Option<()> {
        let one = if let Kind::Array(member) = self.kind.kind() { member } else { self.kind };
        let time = |all: &dyn Array, at| {
            all.as_primitive::<TimestampMicrosecondType>().value_as_datetime(at)
        };
        match *one {
            Type::BOOL => self.each(|all, at| Some(all.as_boolean().value(at))),
            Type::INT2 => self.each(number::<i16>),
            Type::INT4 => self.each(number::<i32>),
            Type::INT8 => self.each(number::<i64>),
            Type::FLOAT4 => self.each(number::<f32>),
            Type::FLOAT8 => self.each(number::<f64>),
            Type::NUMERIC => self.each(number::<Decimal>),
            Type::BYTEA => self.each(|all, at| Some(all.as_binary::<i32>().value(at).to_vec())),
            Type::DATE => self.each(|all, at| all.as_primitive::<Date32Type>().value_as_date(at)),
            Type::TIME => {
                self.each(|all, at| all.as_primitive::<Time64MicrosecondType>().value_as_time(at))
            }
            Type::TIMESTAMP => self.each(time),
            Type::TIMESTAMPTZ => self.each(|all, at| Some(time(all, at)?.and_utc())),
            Type::INTERVAL => self.each(|all, at| {
                let own = all.as_primitive::<IntervalMonthDayNanoType>().value(at);
                Some(Interval::new(own.months, own.days, own.nanoseconds / 1000))
            }),
            _ => self.each(|all, at| match cell(all, at).ok()? {
                Value::String(text) => Some(text),
                other => Some(other.to_string()),
            }),
        }
    }

    /// Writes the value, or each of a list, as `read` gives it.
    fn each<T: ToSql + ToSqlText>(
        self,
        read: impl Fn(&dyn Array, usize) -> Option<T>,
    ) -> Option<()> {
        let Self { out, kind, column, row } = self;
        let is_null = |all: &dyn Array, at| all.is_null(at) || *all.data_type() == DataType::Null;
        let read = |all: &dyn Array, at| {
            if is_null(all, at) { Some(None) } else { read(all, at).map(Some) }
        };
        if is_null(column, row) || !matches!(kind.kind(), Kind::Array(_)) {
            return out.encode_field(&read(column, row)?).ok();
        }
        let items = column.as_list::<i32>().value(row);
        let items: Option<Vec<_>> = (0..items.len()).map(|at| read(&items, at)).collect();
        out.encode_field(&items?).ok()
    }
}

fn number<T: std::str::FromStr>(all: &dyn Array, at: usize) -> Option<T> {
    array_value_to_string(all, at).ok()?.parse().ok()
}
