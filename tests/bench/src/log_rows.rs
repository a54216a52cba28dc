//! Events as rows of `event_log`, in the shape that the store gives them. The store's own builder
//! is private to it, so this must follow when that changes.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use duckdb::arrow::array::{
    ArrayRef, FixedSizeBinaryArray, Int32Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray, UInt8Array,
};
use duckdb::arrow::datatypes::{self, DataType, Schema};
use lasthop_events::{Event, EventType, Field, Timestamp};
use serde_json::{Map, Value as Json, json};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

const PARTITIONS: u64 = 4;

pub fn of(events: &[Event], first_seq: i64, from_kafka: bool) -> Result<RecordBatch> {
    let rows = by_job(events);
    let each = || rows.iter().map(|(_, event)| *event);
    let key = |event: &Event| xxh3_64(event.job_id().as_bytes());
    let uuid = |event: &Event| Uuid::try_parse(event.job_id()).ok();
    let in_utc = |times: TimestampMicrosecondArray| Arc::new(times.with_timezone("+00:00"));
    let uuids = FixedSizeBinaryArray::try_from_sparse_iter_with_size(each().map(uuid), 16)?;

    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from_iter_values(first_seq..first_seq + rows.len() as i64)),
        Arc::new(uuids),
        Arc::new(StringArray::from_iter(each().map(|e| uuid(e).is_none().then(|| e.job_id())))),
        Arc::new(UInt8Array::from_iter_values(each().map(|event| event.event_type() as u8))),
        in_utc(TimestampMicrosecondArray::from_iter_values(each().map(|e| e.occurred_at().0))),
        in_utc(TimestampMicrosecondArray::from_value(Timestamp::now().0, rows.len())),
    ];
    for column in 0..4 {
        let texts = each().map(|event| event.text(with_columns(event)[column]));
        columns.push(Arc::new(StringArray::from_iter(texts)));
    }
    let partitions = each().map(|event| from_kafka.then(|| (key(event) % PARTITIONS) as i32));
    let offsets = rows.iter().map(|(at, _)| (first_seq + *at as i64) / PARTITIONS as i64);
    columns.extend::<[ArrayRef; 4]>([
        Arc::new(StringArray::from_iter(each().map(details))),
        Arc::new(Int32Array::from_iter(each().map(|_| from_kafka.then_some(0)))),
        Arc::new(Int32Array::from_iter(partitions)),
        Arc::new(Int64Array::from_iter(offsets.map(|offset| from_kafka.then_some(offset)))),
    ]);

    // The appender goes by position, so the columns need no names.
    let fields = columns.iter().map(|column| {
        let is_uuid = matches!(column.data_type(), DataType::FixedSizeBinary(_));
        let extension = is_uuid.then(|| ("ARROW:extension:name".into(), "arrow.uuid".into()));
        datatypes::Field::new("", column.data_type().clone(), true)
            .with_metadata(extension.into_iter().collect::<HashMap<String, String>>())
    });
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns)?)
}

/// Puts each job's events together, each beside its place in the batch.
fn by_job(events: &[Event]) -> Vec<(usize, &Event)> {
    let mut firsts = HashMap::new();
    let mut rows: Vec<_> = events.iter().enumerate().collect();
    rows.sort_by_cached_key(|(at, event)| *firsts.entry(event.job_id()).or_insert(*at));
    rows
}

/// The fields that have a column of their own.
fn with_columns(event: &Event) -> [Field; 4] {
    if matches!(event.event_type(), EventType::JobStarted | EventType::JobFinished) {
        [Field::OriginSurface, Field::OriginThread, Field::JobName, Field::MessageId]
    } else {
        [Field::Surface, Field::Thread, Field::JobName, Field::MessageId]
    }
}

fn details(event: &Event) -> Option<String> {
    let others = event.fields().iter().filter(|(field, _)| !with_columns(event).contains(field));
    let object: Map<_, _> = others.map(|(of, value)| (of.name().into(), json!(value))).collect();
    (!object.is_empty()).then(|| Json::Object(object).to_string())
}
