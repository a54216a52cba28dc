//! Reads a Kafka record in whichever of the supported encodings it has.

use crate::avro::{self, SchemaSource};
use crate::rejection::check_size;
use crate::{CloudContext, ReadError, Reading, Receipt, json};

/// What a reader needs of a record.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub payload: &'a [u8],
    /// Set if the record's headers make it a binary-mode CloudEvent.
    pub cloud: Option<&'a CloudContext>,
    pub receipt: Receipt,
}

/// Tells the encodings apart by their first bytes: no JSON text starts as either Avro form does.
pub fn read_record(
    record: Record<'_>,
    registry: &mut dyn SchemaSource,
) -> Result<Reading, ReadError> {
    let Record { payload, cloud, receipt } = record;
    check_size(payload.len())?;
    let draft = match (payload, cloud) {
        ([0xC3, 0x01, rest @ ..], _) => avro::read_single_object(rest, cloud)?,
        ([0, rest @ ..], _) => avro::read_confluent(rest, cloud, registry)?,
        (_, Some(cloud)) => return Ok(cloud.read(payload, receipt)?),
        (_, None) => return Ok(json::read(payload, receipt)?),
    };
    Ok(draft.finish(receipt)?)
}
