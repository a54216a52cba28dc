//! The log's erasures, in the table `erased`.
//!
//! An erasure holds only hashes, so it can be kept for good. What it names is dropped if it comes
//! later, and the projector removes what came earlier. So its place in the log does not matter.

use std::ops::Range;
use std::sync::Arc;

use duckdb::Connection;
use duckdb::arrow::array::{ArrayRef, BinaryArray, Int64Array, UInt64Array};
use foldhash::HashSet;
use lasthop_events::{ErasedJob, Erasure};

use crate::db::columns;
use crate::error::{Doing, Result};
use crate::key::{Key, fingerprint};
use crate::log::packed::PackedEvent;

/// What erasures have named.
#[derive(Default)]
pub(crate) struct Erased {
    jobs: HashSet<Key>,
    receipts: HashSet<u64>,
}

impl Erased {
    pub(crate) fn has_job(&self, job_id: &str) -> bool {
        !self.jobs.is_empty() && self.jobs.contains(&Key::of_job(job_id))
    }

    pub(crate) fn has(&self, event: PackedEvent<'_>) -> bool {
        match event.job_id {
            "" => {
                !self.receipts.is_empty() && self.receipts.contains(&fingerprint(&event.unpack()))
            }
            job_id => self.has_job(job_id),
        }
    }

    pub(crate) fn covers(&self, Erasure { jobs, receipts }: &Erasure) -> bool {
        jobs.iter().all(|job| self.jobs.contains(&Key(job.key)))
            && receipts.iter().all(|receipt| self.receipts.contains(receipt))
    }

    /// Takes in these erasures, and gives what was new in them.
    pub(crate) fn add<'a>(&mut self, erasures: impl IntoIterator<Item = &'a Erasure>) -> Erasure {
        let mut new = Erasure::default();
        for Erasure { jobs, receipts } in erasures {
            new.jobs.extend(jobs.iter().filter(|job| self.jobs.insert(Key(job.key))));
            new.receipts.extend(receipts.iter().filter(|receipt| self.receipts.insert(**receipt)));
        }
        new
    }
}

/// Gives each receipt and each job a row, numbered from `first_id`.
pub(crate) fn append(db: &Connection, first_id: i64, erasure: &Erasure) -> Result<()> {
    let receipts = erasure.receipts.iter().map(|receipt| (None, Some(*receipt)));
    let rows = receipts.chain(erasure.jobs.iter().map(|job| (Some(job), None)));
    let (jobs, receipts): (Vec<Option<&ErasedJob>>, Vec<_>) = rows.unzip();
    let all = || jobs.iter().copied();
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from_iter_values(first_id..first_id + jobs.len() as i64)),
        Arc::new(all().map(|job| Some(job?.key)).collect::<BinaryArray>()),
        Arc::new(UInt64Array::from(receipts)),
        Arc::new(all().map(|job| job?.sound_at).collect::<Int64Array>()),
        Arc::new(all().map(|job| job?.parent).collect::<BinaryArray>()),
    ];
    columns::append(db, "erased", columns)
}

/// The rows with these numbers, as one erasure.
pub(crate) fn read(db: &Connection, ids: Range<i64>) -> Result<Erasure> {
    let read = || {
        let mut statement = db.prepare(
            "SELECT job_key, fingerprint, sound_at, parent_key FROM erased WHERE id >= ? AND id < ?",
        )?;
        let (mut rows, mut erasure) = (statement.query([ids.start, ids.end])?, Erasure::default());
        while let Some(row) = rows.next()? {
            let (key, fingerprint, sound_at, parent): (_, Option<u64>, _, _) = row.try_into()?;
            let [key, parent] = [key, parent].map(|it: Option<Vec<u8>>| it?.try_into().ok());
            erasure.jobs.extend(key.map(|key| ErasedJob { key, sound_at, parent }));
            erasure.receipts.extend(fingerprint);
        }
        Ok::<_, duckdb::Error>(erasure)
    };
    read().doing("read what was erased")
}
