//! Lets a shard tell the others which receipts it has found jobs for, at least once.

use crate::admin::Admin;
use crate::db::columns;
use crate::error::{Doing, Result};

/// Their fingerprints fit a default broker's record.
const MATCHES_AT_ONCE: usize = 50_000;

impl Admin {
    /// Hands `tell` some fingerprints, and forgets them if it returns true. Says whether that
    /// leaves more.
    pub fn tell_of_matches(&self, tell: impl FnOnce(&[u64]) -> bool) -> Result<bool> {
        let db = self.reader.db.connect()?;
        let read = || {
            let mut statement =
                db.prepare(&format!("FROM matches_to_tell LIMIT {MATCHES_AT_ONCE}"))?;
            let rows = statement.query_map([], |row| <(i64, u64)>::try_from(row))?;
            rows.collect::<duckdb::Result<(Vec<_>, Vec<_>)>>()
        };
        let (seqs, fingerprints) = read().doing("read the matched receipts")?;
        if seqs.is_empty() || !tell(&fingerprints) {
            return Ok(false);
        }
        self.reader
            .db
            .transact(|db| columns::change(db, "DELETE FROM matches_to_tell", "seq", &seqs))?;
        Ok(fingerprints.len() == MATCHES_AT_ONCE)
    }
}
