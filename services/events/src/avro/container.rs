//! Reads events from an Avro container file.
//!
//! apache-avro's own reader takes an empty block, or a cut within a block's count, for the end of
//! the file, and drops the records that a block does not count. So the header and the blocks are
//! read here, each as the Avro datum that it is.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::sync::LazyLock;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use apache_avro::{Codec, Schema};

use super::{foreign, limit_allocation, malformed};
use crate::rejection::quoted;
use crate::{Arrival, Cause, Reading, Rejection};

/// The first bytes of a container file.
pub const MAGIC: &[u8] = b"Obj\x01";

static METADATA: LazyLock<Schema> = LazyLock::new(|| Schema::map(Schema::Bytes).build());

/// Yields each record's event, or its rejection and a rendering of the record. The file's schema
/// may be one event type or a union of several. After damage to the file itself, which is
/// yielded as a rejection too, nothing more can be read.
pub struct Container<R> {
    source: BufReader<R>,
    schema: Schema,
    codec: Codec,
    marker: [u8; 16],
    block: Cursor<Vec<u8>>,
    /// How many records the block has yet to give.
    remaining: i64,
    damaged: bool,
    arrival: Arrival,
}

impl<R: Read> Container<R> {
    pub fn new(source: R, arrival: Arrival) -> Result<Self, Rejection> {
        limit_allocation();
        let mut source = BufReader::new(source);
        if fixed::<4>(&mut source)? != MAGIC {
            return Err(damage("it does not start as one"));
        }
        let Avro::Map(metadata) = datum(&METADATA, &mut source)? else { unreachable!("a map") };
        let bytes = |key: &str| match metadata.get(key) {
            Some(Avro::Bytes(bytes)) => Some(&bytes[..]),
            _ => None,
        };
        let schema = bytes("avro.schema").and_then(|bytes| str::from_utf8(bytes).ok());
        let schema = schema.ok_or_else(|| damage("it has no schema"))?;
        let codec = String::from_utf8_lossy(bytes("avro.codec").unwrap_or(b"null"));
        Ok(Self {
            schema: Schema::parse_str(schema).map_err(malformed)?,
            codec: codec.parse().map_err(|_| not_built_in(&codec))?,
            marker: fixed(&mut source)?,
            source,
            block: Cursor::default(),
            remaining: 0,
            damaged: false,
            arrival,
        })
    }

    fn next_record(&mut self) -> Result<Option<Avro>, Rejection> {
        while self.remaining == 0 {
            if self.block.position() < self.block.get_ref().len() as u64 {
                return Err(damage("a block holds more than the records that it counts"));
            }
            if self.source.fill_buf().map_err(damage)?.is_empty() {
                return Ok(None);
            }
            self.next_block()?;
        }
        self.remaining -= 1;
        datum(&self.schema, &mut self.block).map(Some)
    }

    fn next_block(&mut self) -> Result<(), Rejection> {
        let count = datum(&Schema::Long, &mut self.source)?;
        let data = datum(&Schema::Bytes, &mut self.source)?;
        let (Avro::Long(count), Avro::Bytes(mut data)) = (count, data) else {
            unreachable!("a long and bytes")
        };
        if fixed(&mut self.source)? != self.marker {
            return Err(damage("a block does not end with the file's marker"));
        }
        self.codec.decompress(&mut data).map_err(malformed)?;
        // An event takes at least a byte.
        if !(0..=data.len() as i64).contains(&count) {
            return Err(damage(format!("a block of {} bytes counts {count} records", data.len())));
        }
        (self.remaining, self.block) = (count, Cursor::new(data));
        Ok(())
    }
}

impl<R: Read> Iterator for Container<R> {
    type Item = Result<Reading, (Rejection, Vec<u8>)>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.damaged {
            return None;
        }
        let record = match self.next_record() {
            Ok(record) => record?,
            Err(rejection) => {
                self.damaged = true;
                return Some(Err((rejection, Vec::new())));
            }
        };
        let read = foreign::draft(record.clone(), &self.schema, None);
        Some(read.and_then(|draft| draft.finish(self.arrival)).map_err(|rejection| {
            let json = serde_json::Value::try_from(record).unwrap_or_default();
            (rejection, json.to_string().into_bytes())
        }))
    }
}

fn datum(schema: &Schema, source: &mut impl Read) -> Result<Avro, Rejection> {
    let reader = GenericDatumReader::builder(schema).build().map_err(malformed)?;
    reader.read_value(source).map_err(malformed)
}

fn fixed<const N: usize>(source: &mut impl Read) -> Result<[u8; N], Rejection> {
    let mut bytes = [0; N];
    source.read_exact(&mut bytes).map_err(damage)?;
    Ok(bytes)
}

fn not_built_in(codec: &str) -> Rejection {
    Cause::Malformed.because(format!(
        "the codec {} is not built in; write the file with one that is: null, deflate, snappy or \
         zstandard",
        quoted(codec)
    ))
}

fn damage(problem: impl std::fmt::Display) -> Rejection {
    Cause::Malformed.because(format!("not a whole Avro container: {problem}"))
}
