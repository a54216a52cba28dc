//! Turns one record into an event, a reject or a count.

use std::panic::{self, AssertUnwindSafe};

use lasthop_events::avro::SchemaSource;
use lasthop_events::{
    Batch, Cause, CloudContext, Position, ReadError, Receipt, Record, Rejected, Text, Timestamp,
    read_record,
};
use lasthop_producer::kafka::headers;
use lasthop_producer::partition_of;

use crate::native::Message;

/// The end of the year 9999, past which a time can be neither stored nor shown.
const MAX_MILLISECONDS: i64 = 253_402_300_799_999;

/// Where a record comes from.
pub(crate) struct Origin {
    /// Static, so that each record's position shares it without allocating.
    pub topic: &'static str,
    /// For a shard, how many partitions the topic has.
    pub sharded_over: Option<u32>,
}

/// Adds the record to the batch. An error says why it cannot be read yet, and adds nothing.
pub(crate) fn decode(
    message: &Message,
    origin: &Origin,
    received_at: Timestamp,
    schemas: &mut dyn SchemaSource,
    batch: &mut Batch,
) -> Result<(), String> {
    let (topic, partition, offset) = (origin.topic, message.partition(), message.offset());
    let position = || Position { topic: Text::const_new(topic), partition, offset };
    let (mut refusal, mut unknown_fields, mut cloud) = (None, None, None);
    for (name, value) in message.headers() {
        if name == headers::REJECTED.as_bytes() {
            refusal = Some(value);
        } else if name == headers::UNKNOWN_FIELDS.as_bytes() {
            unknown_fields = Some(value);
        } else if name == b"ce_specversion" && cloud.is_none() {
            cloud = cloud_context(message);
        }
    }
    let payload = message.payload().unwrap_or_default();
    let carried = |note| headers::read_rejected(note, payload, received_at, position());
    if let Some(rejected) = refusal.and_then(carried) {
        batch.reject(rejected);
    } else if message.payload().is_none() && cloud.is_none() {
        batch.oddities.tombstones += 1;
    } else {
        let default_time = match message.milliseconds() {
            ..0 => received_at,
            time => Timestamp(time.min(MAX_MILLISECONDS) * 1_000),
        };
        let receipt = Receipt { received_at, default_time };
        let record = Record { payload, cloud: cloud.as_ref(), receipt };
        // A record that makes a codec panic would otherwise stop the service at every start.
        let read = panic::catch_unwind(AssertUnwindSafe(|| read_record(record, schemas)))
            .unwrap_or_else(|_| Err(Cause::Malformed.because("the decoder failed on it").into()));
        match read {
            Ok(reading) => {
                if let Some(count) = origin.sharded_over {
                    let due = partition_of(reading.event.job_id(), count);
                    batch.oddities.wrong_partition_records +=
                        u64::from(due != partition.unsigned_abs());
                }
                batch.accept(reading, received_at, Some(position()));
            }
            Err(ReadError::Rejected(rejection)) => batch.reject(Rejected {
                rejection,
                payload: payload.to_vec(),
                cloud,
                receipt,
                source: format!("kafka {topic}/{partition}@{offset}"),
                position: Some(position()),
            }),
            Err(ReadError::TryAgain(why)) => return Err(why),
        }
    }
    if let Some(header) = unknown_fields {
        for (name, times) in headers::read_unknown_fields(header) {
            batch.oddities.count_unknown_field(&name, times.into());
        }
    }
    Ok(())
}

fn cloud_context(message: &Message) -> Option<CloudContext> {
    CloudContext::from_headers(|attribute| {
        let is_it = |name: &[u8]| name.strip_prefix(b"ce_") == Some(attribute.as_bytes());
        let (_, value) = message.headers().filter(|(name, _)| is_it(name)).last()?;
        String::from_utf8(value.to_vec()).ok()
    })
}
