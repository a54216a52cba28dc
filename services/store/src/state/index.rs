//! Says where each key's latest record is, in about nine bytes a key.

use serde::{Deserialize, Serialize};

use crate::key::Key;

const OFFSET_BITS: u32 = 48;
const OFFSET_MASK: u64 = (1 << OFFSET_BITS) - 1;

/// Two bytes of a key choose a bucket. An entry is two more, its tag, and then an offset; a bucket
/// is sorted by tag. Jobs can share all four bytes, and the record tells them apart.
#[derive(Serialize, Deserialize)]
pub(crate) struct Index(Vec<Vec<u64>>);

fn bucket_and_tag(Key([a, b, c, d, ..]): Key) -> (usize, u64) {
    (u16::from_le_bytes([a, b]).into(), u64::from(u16::from_le_bytes([c, d])) << OFFSET_BITS)
}

fn guess(entries: &[u64], tag: u64) -> usize {
    (((tag >> OFFSET_BITS) * entries.len() as u64) >> 16) as usize
}

/// The place of the first entry with this tag or a greater. Tags are spread evenly, so it is near a
/// guess, where a binary search would miss the cache at each step.
fn first_from(entries: &[u64], tag: u64) -> usize {
    let guess = guess(entries, tag);
    let (before, after) = entries.split_at(guess);
    guess + after.iter().take_while(|entry| **entry < tag).count()
        - before.iter().rev().take_while(|entry| **entry >= tag).count()
}

impl Index {
    pub(crate) fn new() -> Self {
        Self(vec![Vec::new(); 1 << 16])
    }

    /// The offsets of which one is this job's, if it has any. There is seldom more than one.
    pub(crate) fn candidates(&self, key: Key) -> impl Iterator<Item = u64> {
        let (bucket, tag) = bucket_and_tag(key);
        let entries = &self.0[bucket];
        entries[first_from(entries, tag)..]
            .iter()
            .take_while(move |entry| *entry & !OFFSET_MASK == tag)
            .map(|entry| entry & OFFSET_MASK)
    }

    /// Reads the entry at which the search for each key will begin. No read depends on another, so
    /// their cache misses overlap.
    pub(crate) fn prefetch(&self, keys: impl Iterator<Item = Key>) {
        let guessed = keys.map(bucket_and_tag).filter_map(|(bucket, tag)| {
            let entries = &self.0[bucket];
            entries.get(guess(entries, tag))
        });
        std::hint::black_box(guessed.fold(0, |all, entry| all ^ entry));
    }

    /// Moves a job from one offset to another, where `None` is being absent. False if it was not
    /// at `from`.
    #[must_use]
    pub(crate) fn replace(&mut self, key: Key, from: Option<u64>, to: Option<u64>) -> bool {
        assert!(to <= Some(OFFSET_MASK), "the state store is under 256 TiB");
        let (bucket, tag) = bucket_and_tag(key);
        let entries = &mut self.0[bucket];
        let first = first_from(entries, tag);
        let Some(from) = from else {
            if entries.len() == entries.capacity() {
                // Doubling would waste a third of the index.
                entries.reserve_exact(4 + entries.len() / 8);
            }
            to.into_iter().for_each(|to| entries.insert(first, tag | to));
            return true;
        };
        let Some(at) = (first..entries.len()).find(|at| entries[*at] == tag | from) else {
            return false;
        };
        match to {
            Some(to) => entries[at] = tag | to,
            None => drop(entries.remove(at)),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn jobs_that_share_a_tag_each_keep_their_offset() {
        let (mut random, mut index) = (fastrand::Rng::with_seed(1), Index::new());
        let mut truth = BTreeMap::new();
        for offset in 0..20_000 {
            let key = Key(std::array::from_fn(|at| if at < 6 { random.u8(..3) } else { 0 }));
            let to = (random.u8(..5) > 0).then_some(offset);
            assert!(index.replace(key, truth.remove(&key), to));
            truth.extend(to.map(|to| (key, to)));
        }
        for (key, offset) in &truth {
            assert!(index.candidates(*key).any(|candidate| candidate == *offset));
            assert!(!index.replace(*key, Some(20_000), None));
        }
        assert_eq!(index.0.iter().flatten().count(), truth.len());
    }
}
