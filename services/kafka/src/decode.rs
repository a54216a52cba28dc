//! Turns one record into an event, a reject or a count, and says what of it is another partition's.

use std::collections::BTreeMap;

use lasthop_events::avro::SchemaSource;
use lasthop_events::messages::{Content, PassedEvent};
use lasthop_events::{
    Arrival, Batch, CloudContext, MAX_EVENT_BYTES, MAX_ID_BYTES, Position, ReadError, Record,
    Rejected, Shard, Text, Timestamp, read_record,
};
use lasthop_transport::kafka::headers;

use crate::consumer::Role;
use crate::native::Message;

/// The end of the year 9999, past which a time can be neither stored nor shown.
const MAX_MILLISECONDS: i64 = 253_402_300_799_999;

const SCHEMA_ID_HEADER: &[u8] = b"__value_schema_id";

/// Where a record comes from.
pub(crate) struct Source {
    /// Static, so that each record's position shares it without allocating.
    pub topic: &'static str,
    pub identity: String,
    pub role: Role,
    /// `None` unless the store is one.
    pub shard: Option<Shard>,
}

/// What has to be forwarded, each with the partition that it goes to.
pub(crate) type Misplaced = Vec<(i32, Content)>;

/// Adds the record to the batch, unless it is misplaced. An error says why it cannot be read yet, and
/// changes nothing.
pub(crate) fn decode(
    message: &Message,
    source: &Source,
    received_at: Timestamp,
    schemas: &mut dyn SchemaSource,
    last_conditional: &mut Option<i64>,
    batch: &mut Batch,
) -> Result<Misplaced, String> {
    let (topic, partition, offset) = (source.topic, message.partition(), message.offset());
    let position = || Position { topic: Text::const_new(topic), partition, offset };
    let (mut refusal, mut unknown_fields, mut schema_id, mut cloud) = (None, None, None, None);
    let (payload, mut is_conditional) = (message.payload().unwrap_or_default(), false);
    let mut sent_by = None;
    for (name, value) in message.headers() {
        if name == headers::SENT_BY.as_bytes() {
            sent_by = headers::read_sent_by(value);
        } else if name == headers::OPERATION.as_bytes()
            && let Some(operation) = headers::read_operation(payload)
        {
            batch.operations.push(operation);
            return Ok(Vec::new());
        } else if name == headers::MATCHES.as_bytes() {
            return Ok(Vec::new());
        } else if name == headers::ERASED_JOBS.as_bytes() {
            batch.erasure.jobs.extend(headers::read_erased_jobs(value, payload));
            return Ok(Vec::new());
        } else if name == headers::ERASED_RECEIPTS.as_bytes() {
            let erased: Vec<_> = headers::read_fingerprints(payload).collect();
            batch.erasure.receipts.extend(&erased);
            // Any shard may have one of those receipts, or a copy.
            let others = source.shard.iter().flat_map(Shard::all).filter(|to| *to != partition);
            return Ok(others.map(|to| (to, Content::ErasedReceipts(erased.clone()))).collect());
        } else if name == headers::CONDITIONAL.as_bytes() {
            is_conditional = true;
            // The record is dropped if its writer had not read the last conditional one.
            let read = headers::read_position(value);
            let read = read.filter(|it| it.log == source.identity && it.partition == partition);
            if read.zip(*last_conditional).is_some_and(|(it, last)| last >= it.next_offset) {
                *last_conditional = Some(offset);
                return Ok(Vec::new());
            }
        } else if name == headers::REJECTED.as_bytes() {
            refusal = Some(value);
        } else if name == headers::UNKNOWN_FIELDS.as_bytes() {
            unknown_fields = Some(value);
        } else if name == SCHEMA_ID_HEADER {
            schema_id = Some(value);
        } else if name == b"ce_specversion" && cloud.is_none() {
            cloud = CloudContext::from_kafka(|name| message.header(name));
        }
    }
    let carried = |header| headers::read_rejected(header, payload, received_at, position());
    let mut misplaced = Vec::new();
    if let Some(rejected) = refusal.and_then(carried) {
        misplaced = copies(&rejected, source, partition);
        batch.reject(rejected);
    } else if message.payload().is_none() && cloud.is_none() {
        batch.anomalies.tombstones += 1;
    } else {
        let default_time = match message.milliseconds() {
            ..0 => received_at,
            time => Timestamp(time.min(MAX_MILLISECONDS) * 1_000),
        };
        let arrival = Arrival { received_at, default_time };
        let record = Record { payload, cloud: cloud.as_ref(), schema_id, topic, arrival };
        match read_record(record, schemas) {
            Ok(mut reading) => {
                if let Some(header) = unknown_fields {
                    reading.unknown_fields.extend(headers::read_unknown_fields(header));
                }
                if let Some(name) = sent_by {
                    reading.event.set_sent_by(name);
                }
                let home = source.shard.as_ref().map(|shard| shard.home_of_event(&reading.event));
                match home.filter(|home| *home != partition) {
                    None => batch.accept(reading, received_at, Some(position())),
                    Some(home) => {
                        let (event, unknown_fields) =
                            (PassedEvent::of(&reading.event), reading.unknown_fields);
                        misplaced.push((home, Content::Event { event, unknown_fields }));
                        batch.anomalies.wrong_partition_records += 1;
                    }
                }
            }
            Err(ReadError::Rejected(rejection)) => {
                let place = format!("kafka {topic}/{partition}@{offset}");
                let mut rejected = Rejected::new(rejection, record, place);
                if rejected.job_ids.is_empty() {
                    rejected.job_ids = record.job_ids(schemas);
                }
                if rejected.job_ids.is_empty() && source.role == Role::Events {
                    rejected.job_ids.extend(key_as_job_id(message));
                }
                misplaced = copies(&rejected, source, partition);
                batch.reject(Rejected { position: Some(position()), ..rejected });
            }
            Err(ReadError::TryAgain(why)) => return Err(why),
        }
    }
    if is_conditional {
        *last_conditional = Some(offset);
    }
    Ok(misplaced)
}

/// A reject stays where it was read. The shard of each job that it names gets a copy, which holds
/// off that job's claims.
fn copies(rejected: &Rejected, source: &Source, partition: i32) -> Misplaced {
    let Some(shard) = &source.shard else { return Vec::new() };
    let mut by_home = BTreeMap::<i32, Vec<Text>>::new();
    for job_id in &rejected.job_ids {
        by_home.entry(shard.home_of(job_id)).or_default().push(job_id.clone());
    }
    by_home.remove(&partition);
    // With this much it is still too large to be an event, if it was.
    let cut = |bytes: &[u8]| bytes[..bytes.len().min(MAX_EVENT_BYTES + 1)].to_vec();
    let copy = |(home, job_ids): (i32, Vec<Text>)| {
        let (about, payload) = (headers::write_rejected(rejected), cut(&rejected.payload));
        (
            home,
            Content::Reject {
                about,
                payload,
                schema_id: rejected.schema_id.as_deref().map(cut),
                job_ids,
            },
        )
    };
    by_home.into_iter().map(copy).collect()
}

fn key_as_job_id(message: &Message) -> Option<Text> {
    let key = str::from_utf8(message.key()?).ok()?.trim();
    (1..=MAX_ID_BYTES).contains(&key.len()).then(|| key.into())
}
