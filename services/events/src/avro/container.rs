//! Reads events from an Avro container file.

use std::io::Read;

use apache_avro::{Reader, Schema};

use super::{foreign, limit_allocation, malformed};
use crate::{Reading, Receipt, Rejection};

/// The first bytes of a container file.
pub const MAGIC: &[u8] = b"Obj\x01";

/// Yields each record's event, or its rejection and a rendering of the record. The file's schema
/// may be one event type or a union of several. After damage to the file itself, which is
/// yielded as a rejection too, nothing more can be read.
pub struct Container<R> {
    records: Reader<'static, R>,
    schema: Schema,
    receipt: Receipt,
}

impl<R: Read> Container<R> {
    pub fn new(source: R, receipt: Receipt) -> Result<Self, Rejection> {
        limit_allocation();
        let records = Reader::new(source).map_err(malformed)?;
        Ok(Self { schema: records.writer_schema().clone(), records, receipt })
    }
}

impl<R: Read> Iterator for Container<R> {
    type Item = Result<Reading, (Rejection, Vec<u8>)>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = match self.records.next()? {
            Ok(record) => record,
            Err(error) => return Some(Err((malformed(error), Vec::new()))),
        };
        let read = foreign::draft(record.clone(), &self.schema, None);
        Some(read.and_then(|draft| draft.finish(self.receipt)).map_err(|rejection| {
            let json = serde_json::Value::try_from(record).unwrap_or_default();
            (rejection, json.to_string().into_bytes())
        }))
    }
}
