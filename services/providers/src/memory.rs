//! What a hook must remember from one request to the next, in a SQLite file of its own.
//!
//! Some webhooks make sense only beside an earlier one: a late bounce does not name its message,
//! and a read receipt names only the last message that it covers. A gateway has no store in which
//! to look that up, so the hook keeps it. Keys are stored as hashes, and values hold only ids,
//! times and codes, so the file has no message's text and nobody's address.

use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

/// How long to wait for another gateway that shares the file.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// An entry gets a new `rowid` when it is written, so the lowest is the stalest.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS entries (map TEXT, key INTEGER, value TEXT, UNIQUE (map, key));
    CREATE INDEX IF NOT EXISTS entries_by_age ON entries (map);
    CREATE TABLE IF NOT EXISTS sizes (map TEXT PRIMARY KEY, entries INTEGER);";

pub(crate) type MemoryError = Box<dyn std::error::Error + Send + Sync>;

/// One kind of entry. Beyond its capacity, those that were written longest ago are forgotten.
pub(crate) struct Map {
    pub(crate) name: &'static str,
    pub(crate) capacity: u32,
}

pub struct Memory(Mutex<Connection>);

impl Memory {
    pub(crate) fn open(file: &Path) -> Result<Self, MemoryError> {
        file.parent().map(std::fs::create_dir_all).transpose()?;
        Self::new(Connection::open(file)?)
    }

    /// For a provider that has nothing to remember, and so needs no disk.
    pub(crate) fn without_file() -> Result<Self, MemoryError> {
        Self::new(Connection::open_in_memory()?)
    }

    fn new(connection: Connection) -> Result<Self, MemoryError> {
        connection.busy_timeout(LOCK_WAIT)?;
        connection.execute_batch(SCHEMA)?;
        Ok(Self(Mutex::new(connection)))
    }

    /// Runs `work` in one transaction. If any look-up or write failed, its result is thrown away,
    /// since it may rest on an entry that only seemed to be absent.
    pub(crate) fn update<T>(
        &self,
        work: impl FnOnce(&mut Entries<'_>) -> T,
    ) -> Result<T, MemoryError> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut entries = Entries { transaction, error: None };
        let result = work(&mut entries);
        entries.error.map_or(Ok(()), Err)?;
        entries.transaction.commit()?;
        Ok(result)
    }
}

pub(crate) struct Entries<'a> {
    transaction: Transaction<'a>,
    /// The first error, which fails the whole update.
    error: Option<MemoryError>,
}

impl Entries<'_> {
    /// The default value if there is no such entry.
    pub(crate) fn get<T: DeserializeOwned + Default>(&mut self, map: &Map, key: &[&str]) -> T {
        self.run(|db| {
            let select = "SELECT value FROM entries WHERE map = ? AND key = ?";
            let json: Option<String> =
                db.query_row(select, params![map.name, hash(key)], |row| row.get(0)).optional()?;
            Ok(json.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
        })
    }

    pub(crate) fn put(&mut self, map: &Map, key: &[&str], value: &impl Serialize) {
        self.run(|db| {
            let (name, key, json) = (map.name, hash(key), serde_json::to_string(value)?);
            let replaced =
                db.execute("DELETE FROM entries WHERE map = ? AND key = ?", params![name, key])?;
            db.execute("INSERT INTO entries VALUES (?, ?, ?)", params![name, key, json])?;
            if replaced == 0 { grow(db, map) } else { Ok(()) }
        })
    }

    fn run<T: Default>(&mut self, work: impl FnOnce(&Connection) -> Result<T, MemoryError>) -> T {
        if self.error.is_some() {
            return T::default();
        }
        work(&self.transaction).unwrap_or_else(|error| {
            self.error = Some(error);
            T::default()
        })
    }
}

/// Counts a new entry, or makes room for it. The size is kept because counting takes a scan.
fn grow(db: &Connection, map: &Map) -> Result<(), MemoryError> {
    let count = "INSERT INTO sizes VALUES (?1, 1)
                 ON CONFLICT (map) DO UPDATE SET entries = entries + 1 WHERE entries < ?2";
    if db.execute(count, params![map.name, map.capacity])? == 0 {
        let evict = "DELETE FROM entries
                     WHERE rowid = (SELECT rowid FROM entries WHERE map = ? ORDER BY rowid LIMIT 1)";
        db.execute(evict, [map.name])?;
    }
    Ok(())
}

/// Stands for these texts, so that they can be compared without being stored.
pub(crate) fn hash(texts: &[&str]) -> i64 {
    let framed = |hasher: Sha256, text: &&str| {
        hasher.chain_update((text.len() as u64).to_le_bytes()).chain_update(text)
    };
    let digest = texts.iter().fold(Sha256::new(), framed).finalize();
    i64::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: Map = Map { name: "small", capacity: 2 };
    const OTHER: Map = Map { name: "other", capacity: 2 };

    #[test]
    fn a_full_map_forgets_only_its_stalest_entry() {
        let memory = Memory::without_file().unwrap();
        let put = |map, key, value: u8| memory.update(|it| it.put(map, &[key], &value)).unwrap();
        let get = |map, key| memory.update(|it| it.get::<u8>(map, &[key])).unwrap();
        put(&OTHER, "a", 9);
        for (key, value) in [("a", 1), ("b", 2), ("a", 3), ("c", 4)] {
            put(&SMALL, key, value);
        }
        assert_eq!(["a", "b", "c"].map(|key| get(&SMALL, key)), [3, 0, 4]);
        put(&SMALL, "d", 5);
        assert_eq!(["a", "c", "d"].map(|key| get(&SMALL, key)), [0, 4, 5]);
        assert_eq!(get(&OTHER, "a"), 9);
    }

    #[test]
    fn an_entry_that_cannot_be_read_fails_the_update_and_undoes_it() {
        let memory = Memory::without_file().unwrap();
        memory.update(|it| it.put(&SMALL, &["a"], &"text")).unwrap();
        let failed = memory.update(|it| {
            it.put(&SMALL, &["b"], &1);
            it.get::<u8>(&SMALL, &["a"])
        });
        assert!(failed.is_err());
        assert_eq!(memory.update(|it| it.get::<u8>(&SMALL, &["b"])).unwrap(), 0);
    }
}
