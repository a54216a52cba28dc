//! Says which segments of the log may hold a job's events, in about seven bytes a job.
//!
//! It lives in memory and is loaded from the log's `job_key` column. It may name a segment in
//! vain, which costs a read, but never misses one. DuckDB's own indexes cannot be evicted and
//! halve the append rate.

use std::ops::RangeInclusive;

use duckdb::Connection;
use duckdb::arrow::array::AsArray;
use duckdb::arrow::datatypes::{Int64Type, UInt64Type};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Doing, Result};

/// A segment is 131,072 events: about one of DuckDB's row groups, the least that it reads.
const SEGMENT_BITS: u32 = 17;
const BUCKET_BITS: u32 = 16;
const HALF_ENTRY_BITS: u32 = 24;

/// Stored in the log, so it must never change. DuckDB's `hash()` does between versions.
pub(crate) fn job_key(job_id: &str) -> u64 {
    xxh3_64(job_id.as_bytes())
}

pub(crate) fn segment_of(seq: i64) -> u32 {
    (seq >> SEGMENT_BITS) as u32
}

/// The values of `seq` in a run of segments.
pub(crate) fn seqs_in(first: u32, last: u32) -> RangeInclusive<i64> {
    i64::from(first) << SEGMENT_BITS..=((i64::from(last) + 1) << SEGMENT_BITS) - 1
}

/// 24 bits of a job's key, then 24 bits of segment: room for two trillion events.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Entry([u16; 3]);

impl Entry {
    fn new(key: u64, segment: u32) -> Self {
        let bits = key << HALF_ENTRY_BITS | u64::from(segment);
        Self([bits as u16, (bits >> 16) as u16, (bits >> 32) as u16])
    }

    fn bits(self) -> u64 {
        u64::from(self.0[0]) | u64::from(self.0[1]) << 16 | u64::from(self.0[2]) << 32
    }

    fn segment(self) -> u32 {
        (self.bits() & ((1 << HALF_ENTRY_BITS) - 1)) as u32
    }

    fn tag(self) -> u64 {
        self.bits() >> HALF_ENTRY_BITS
    }
}

/// Sorted buckets, chosen by a key's top bits.
pub(crate) struct JobIndex(Vec<Vec<Entry>>);

impl JobIndex {
    fn new() -> Self {
        Self(vec![Vec::new(); 1 << BUCKET_BITS])
    }

    pub(crate) fn load(db: &Connection) -> Result<Self> {
        let mut index = Self::new();
        let mut previous = None;
        let mut statement =
            db.prepare("SELECT job_key, seq FROM event_log").doing("index the log")?;
        crate::db::columns::stream(&mut statement, [], |rows| {
            let keys = rows.column(0).as_primitive::<UInt64Type>().values();
            let seqs = rows.column(1).as_primitive::<Int64Type>().values();
            for (key, segment) in keys.iter().copied().zip(seqs.iter().copied().map(segment_of)) {
                if previous.replace((key, segment)) != Some((key, segment)) {
                    index.with_room(key).push(Entry::new(key, segment));
                }
            }
            Ok(true)
        })?;
        for bucket in &mut index.0 {
            bucket.sort_unstable_by_key(|entry| entry.bits());
            bucket.dedup();
        }
        Ok(index)
    }

    /// Grows a bucket by an eighth, since doubling would waste a third of the index.
    fn with_room(&mut self, key: u64) -> &mut Vec<Entry> {
        let bucket = &mut self.0[(key >> (64 - BUCKET_BITS)) as usize];
        if bucket.len() == bucket.capacity() {
            bucket.reserve_exact(8 + bucket.len() / 8);
        }
        bucket
    }

    /// Records that the job has events in `segment`, and says whether it may have had any before.
    pub(crate) fn note(&mut self, key: u64, segment: u32) -> bool {
        let (entry, bucket) = (Entry::new(key, segment), self.with_room(key));
        let at = bucket.partition_point(|other| other.bits() < entry.bits());
        let neighbours = &bucket[at.saturating_sub(1)..bucket.len().min(at + 1)];
        let known = neighbours.iter().any(|other| other.tag() == entry.tag());
        if bucket.get(at) != Some(&entry) {
            bucket.insert(at, entry);
        }
        known
    }

    /// Adds what another index has of this segment and later ones.
    pub(crate) fn add_since(&mut self, other: &Self, segment: u32) {
        for (bucket, others) in self.0.iter_mut().zip(&other.0) {
            let before = bucket.len();
            bucket.extend(others.iter().filter(|entry| entry.segment() >= segment));
            if bucket.len() > before {
                bucket.sort_unstable_by_key(|entry| entry.bits());
                bucket.dedup();
            }
        }
    }

    /// In ascending order.
    pub(crate) fn segments(&self, key: u64) -> impl Iterator<Item = u32> {
        let (tag, bucket) =
            (Entry::new(key, 0).tag(), &self.0[(key >> (64 - BUCKET_BITS)) as usize]);
        bucket[bucket.partition_point(|entry| entry.tag() < tag)..]
            .iter()
            .take_while(move |entry| entry.tag() == tag)
            .map(|entry| entry.segment())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    #[test]
    fn the_stored_key_is_stable() {
        assert_eq!(job_key("r-1"), 13_142_271_281_681_540_847);
    }

    #[test]
    fn gives_back_every_segment_that_was_noted() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut index = JobIndex::new();
        let mut truth = BTreeMap::<u64, BTreeSet<u32>>::new();
        for _ in 0..20_000 {
            // Few buckets and few tags, so that they are crowded.
            let (key, segment) =
                (random.u64(..3) << 60 | random.u64(..2_000), random.u32(..50) << 18);
            assert_eq!(index.note(key, segment), truth.contains_key(&key));
            truth.entry(key).or_default().insert(segment);
        }
        for (key, segments) in truth {
            assert!(index.segments(key).eq(segments));
        }
    }
}
