//! The hashes by which the store knows jobs, messages and receipts.

use lasthop_events::{Event, Field};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::Xxh3;

/// Stands for a job's id, or for a message. The hash is cryptographic so that nobody can make two
/// jobs one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Key(pub(crate) [u8; 16]);

impl Key {
    pub(crate) fn of_job(job_id: &str) -> Self {
        let hash = Sha256::digest(job_id);
        Self(std::array::from_fn(|at| hash[at]))
    }

    /// Two keys for a message. No text has the byte that parts its names, so neither is a job's.
    pub(crate) fn of_message(surface: &str, message_id: &str) -> [Self; 2] {
        let hash = Sha256::new_with_prefix(surface).chain_update([0xFF]).chain_update(message_id);
        let hash = hash.finalize();
        [0, 16].map(|half| Self(std::array::from_fn(|at| hash[half + at])))
    }

    pub(crate) fn child(self, branch: u8) -> Self {
        let hash = Sha256::new_with_prefix([0xFE, branch]).chain_update(self.0).finalize();
        Self(std::array::from_fn(|at| hash[at]))
    }

    /// Its first half. `queries/find.sql` and the views work out the same from a text.
    pub(crate) fn short(self) -> u64 {
        u64::from_be_bytes(std::array::from_fn(|at| self.0[at]))
    }
}

/// The same for a receipt's repeats, on every shard and in every release.
pub(crate) fn fingerprint(receipt: &Event) -> u64 {
    let mut hash = Xxh3::new();
    hash.update(&receipt.occurred_at().0.to_le_bytes());
    let names = [Field::Surface, Field::MessageId, Field::Thread, Field::Witness];
    let texts = names.map(|field| receipt.text(field).unwrap_or_default());
    for text in texts.into_iter().chain([receipt.event_type().name()]) {
        hash.update(text.as_bytes());
        hash.update(&[0xFF]);
    }
    hash.digest()
}
