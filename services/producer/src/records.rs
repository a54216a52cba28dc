//! Writes records that are not events, for the service's own topics.

use std::sync::Arc;

use crate::Error;
use crate::kafka::{Connection, Topic};

#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    /// `None` leaves it to the key.
    pub partition: Option<i32>,
    pub key: Option<&'a str>,
    /// `None` makes it a tombstone.
    pub value: Option<&'a [u8]>,
}

#[derive(Clone)]
pub struct RecordProducer {
    pub(crate) connection: Arc<Connection>,
    pub(crate) topic: Arc<Topic>,
}

impl RecordProducer {
    /// Blocks until every record is acknowledged.
    pub fn send<'a>(&self, records: impl IntoIterator<Item = RawRecord<'a>>) -> Result<(), Error> {
        let (pending, mut sending) = self.connection.begin(&self.topic)?;
        for RawRecord { partition, key, value } in records {
            sending.partition = partition;
            sending.record_or_tombstone(&self.topic, key, value)?;
        }
        drop(sending);
        pending.wait()
    }

    /// Sends each value to its partition, with no key.
    pub fn send_to_partitions(&self, values: &[(i32, Vec<u8>)]) -> Result<(), Error> {
        self.send(values.iter().map(|(partition, value)| RawRecord {
            partition: Some(*partition),
            key: None,
            value: Some(value),
        }))
    }

    /// Sets each key of a compacted topic to a text, or with `None` deletes it.
    pub fn set(&self, entries: &[(String, Option<String>)]) -> Result<(), Error> {
        self.send(entries.iter().map(|(key, value)| RawRecord {
            partition: None,
            key: Some(key),
            value: value.as_deref().map(str::as_bytes),
        }))
    }
}
