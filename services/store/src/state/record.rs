//! A record of the state store, and its bytes.

use xxhash_rust::xxh3::xxh3_64;

use crate::key::Key;

/// A checksum, the length, the kind, the key and the previous record's offset.
pub(crate) const HEADER_BYTES: usize = 4 + 4 + 1 + 16 + 8;
const NO_PREVIOUS: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Adds to the records before it.
    Delta,
    /// Repeats what the records before it mean for the verdict, so that a fold need not read them.
    Snapshot,
    /// Replaces the records before it. If it is empty, the key is gone.
    Reset,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Record<'a> {
    pub(crate) kind: Kind,
    pub(crate) key: Key,
    pub(crate) previous: Option<u64>,
    pub(crate) body: &'a [u8],
}

impl<'a> Record<'a> {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        let length = u32::try_from(self.length()).expect("a record is under 4 GiB");
        out.extend([0; 4]);
        out.extend(length.to_le_bytes());
        out.push(self.kind as u8);
        out.extend(self.key.0);
        out.extend(self.previous.unwrap_or(NO_PREVIOUS).to_le_bytes());
        out.extend(self.body);
        let (checksum, checked) = out[start..].split_at_mut(4);
        checksum.copy_from_slice(&checksum_of(checked));
    }

    /// The length of the record that `bytes` start with, by its own word.
    pub(crate) fn length_of(bytes: &[u8]) -> Option<usize> {
        let length = u32::from_le_bytes(*bytes.get(4..)?.first_chunk()?) as usize;
        (length >= HEADER_BYTES).then_some(length)
    }

    /// The record that `bytes` start with; `None` if it is damaged.
    pub(crate) fn read(bytes: &'a [u8]) -> Option<Self> {
        let (checksum, checked) = bytes.get(..Self::length_of(bytes)?)?.split_first_chunk()?;
        let (kind, rest) = checked[4..].split_first()?;
        let (key, rest) = rest.split_first_chunk()?;
        let (previous, body) = rest.split_first_chunk()?;
        (*checksum == checksum_of(checked)).then_some(Self {
            kind: *[Kind::Delta, Kind::Snapshot, Kind::Reset].get(usize::from(*kind))?,
            key: Key(*key),
            previous: Some(u64::from_le_bytes(*previous)).filter(|at| *at != NO_PREVIOUS),
            body,
        })
    }

    pub(crate) fn length(&self) -> usize {
        HEADER_BYTES + self.body.len()
    }

    /// The offset of the record before it, if that still counts.
    pub(crate) fn earlier(&self) -> Option<u64> {
        self.previous.filter(|_| self.kind != Kind::Reset)
    }

    pub(crate) fn is_tombstone(&self) -> bool {
        self.kind == Kind::Reset && self.body.is_empty()
    }
}

fn checksum_of(bytes: &[u8]) -> [u8; 4] {
    (xxh3_64(bytes) as u32).to_le_bytes()
}
