//! Follows one job's records back through the history.

use crate::error::Result;
use crate::history::file::History;
use crate::history::record::{JobKey, Record};

pub(crate) trait Records {
    /// The offsets of which one is the job's latest record, if it has any.
    fn candidates(&self, key: JobKey) -> Vec<u64>;

    fn read<'b>(&self, offset: u64, buffer: &'b mut Vec<u8>) -> Result<Record<'b>>;

    /// Records from this offset on are passed over.
    fn end(&self) -> u64 {
        u64::MAX
    }

    /// Hands `each` the job's records, latest first, for as long as it returns true. Gives the
    /// offset of the latest.
    fn walk(
        &self,
        key: JobKey,
        buffer: &mut Vec<u8>,
        mut each: impl FnMut(&Record<'_>) -> Result<bool>,
    ) -> Result<Option<u64>> {
        for mut latest in self.candidates(key) {
            let mut record = self.read(latest, buffer)?;
            if record.key != key {
                continue;
            }
            while latest >= self.end() {
                let Some(previous) = record.previous else { return Ok(None) };
                (latest, record) = (previous, self.read(previous, buffer)?);
            }
            while let (true, Some(earlier)) = (each(&record)?, record.earlier()) {
                record = self.read(earlier, buffer)?;
            }
            return Ok(Some(latest));
        }
        Ok(None)
    }
}

/// The history as it was at some length.
pub(crate) struct UpTo<'a> {
    pub(super) history: &'a History,
    pub(super) length: u64,
}

impl Records for UpTo<'_> {
    fn candidates(&self, key: JobKey) -> Vec<u64> {
        self.history.candidates(key)
    }

    fn read<'b>(&self, offset: u64, buffer: &'b mut Vec<u8>) -> Result<Record<'b>> {
        self.history.read(offset, buffer)
    }

    fn end(&self) -> u64 {
        self.length
    }
}
