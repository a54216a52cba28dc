//! Events as Avro: single-object encoding, the Confluent wire format and container files.

mod container;
mod foreign;
mod native;
mod schemas;

use std::fmt;
use std::sync::Arc;

use uuid::Uuid;

pub use container::{Container, MAGIC};
pub use foreign::WriterSchema;
pub use schemas::{fingerprint, schema_text};

use crate::{Cause, CloudContext, Draft, Event, ReadError, Record, Rejection};

/// How the Confluent wire format names a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SchemaId {
    /// Unique only within one of the registry's contexts.
    Number(u32),
    Guid(Uuid),
}

impl SchemaId {
    /// Reads a magic byte and an id, and gives what follows them.
    fn split(bytes: &[u8]) -> Result<(Self, &[u8]), Rejection> {
        let split = match bytes {
            [0, rest @ ..] => rest
                .split_first_chunk()
                .map(|(id, rest)| (Self::Number(u32::from_be_bytes(*id)), rest)),
            [1, rest @ ..] => {
                rest.split_first_chunk().map(|(id, rest)| (Self::Guid(Uuid::from_bytes(*id)), rest))
            }
            _ => {
                return Err(Cause::Malformed.because("the schema's id starts with neither 0 nor 1"));
            }
        };
        split.ok_or_else(cut_header)
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

/// Where the writer schemas of Confluent-framed records come from.
pub trait SchemaSource {
    /// `topic` is the record's, which tells a registry where to look.
    fn writer_schema(&mut self, id: SchemaId, topic: &str) -> Result<Arc<WriterSchema>, ReadError>;
}

/// The source to use when no registry is configured.
pub struct NoRegistry;

impl SchemaSource for NoRegistry {
    fn writer_schema(&mut self, id: SchemaId, _: &str) -> Result<Arc<WriterSchema>, ReadError> {
        let advice = "give --schema-registry, then run `lasthop replay`";
        Err(Cause::UnknownSchema.because(format!("the record needs schema {id}: {advice}")).into())
    }
}

/// Appends the event in single-object encoding, or in the Confluent wire format if its schema
/// has an id in a registry.
pub fn write(event: &Event, schema_id: Option<u32>, out: &mut Vec<u8>) {
    match schema_id {
        None => {
            out.extend([0xC3, 0x01]);
            out.extend(fingerprint(event.event_type()).to_le_bytes());
        }
        Some(id) => {
            out.push(0);
            out.extend(id.to_be_bytes());
        }
    }
    native::write(event, out);
}

/// `bytes` follow the two-byte marker.
pub(crate) fn read_single_object(
    bytes: &[u8],
    cloud: Option<&CloudContext>,
) -> Result<Draft, Rejection> {
    let (fingerprint, datum) = bytes.split_first_chunk().ok_or_else(cut_header)?;
    let fingerprint = u64::from_le_bytes(*fingerprint);
    let schema = schemas::released(fingerprint).ok_or_else(|| {
        Cause::UnknownSchema.because(format!(
            "no Lasthop schema has the fingerprint {fingerprint:#018x}: write with one from \
             schemas/, or upgrade and run `lasthop replay`"
        ))
    })?;
    schema.read(datum, cloud)
}

/// The schema's id is in the record's header, or else before its datum.
pub(crate) fn read_confluent(
    record: Record<'_>,
    registry: &mut dyn SchemaSource,
) -> Result<Draft, ReadError> {
    let (id, datum) = match record.schema_id {
        Some(header) => (SchemaId::split(header)?.0, record.payload),
        None => SchemaId::split(record.payload)?,
    };
    Ok(registry.writer_schema(id, record.topic)?.read(datum, record.cloud)?)
}

fn cut_header() -> Rejection {
    Cause::Malformed.because("the Avro header is cut short")
}

fn malformed(error: apache_avro::Error) -> Rejection {
    Cause::Malformed.because(format!("not valid Avro: {error}"))
}

/// Keeps a hostile length from allocating more than a container's block can need.
fn limit_allocation() {
    apache_avro::util::max_allocation_bytes(32 * 1024 * 1024);
}
