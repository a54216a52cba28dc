//! Messages for other shards, in the table `outbox`, from when they are decided on until Kafka has them.
//!
//! They are committed with the change that caused them, so a crash can repeat one but not lose it.

use std::sync::atomic::{AtomicI64, Ordering};

use duckdb::{Connection, params};

use crate::error::{Doing, Result};

/// With a record's largest size, this bounds the memory that sending takes.
const RECORDS_AT_ONCE: usize = 48;

/// The values of Kafka records, each with the partition that it is for.
pub type Records = Vec<(i32, Vec<u8>)>;

/// Numbers the rows of `outbox` and `unpublished`. The transactions that write them take turns, so
/// rows are committed in the order of their ids.
pub(crate) struct Outbox {
    next_id: AtomicI64,
    /// Every committed row of `outbox` has a lower id.
    end: AtomicI64,
}

impl Outbox {
    pub(crate) fn open(db: &Connection) -> Result<Self> {
        let query = "SELECT coalesce(max(id) + 1, 0) FROM (SELECT id FROM outbox UNION ALL SELECT id FROM unpublished)";
        let end: i64 = db.query_row(query, [], |row| row.get(0)).doing("read the outbox")?;
        Ok(Self { next_id: end.into(), end: end.into() })
    }

    pub(crate) fn new_id(&self) -> i64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Gives what to pass to [`note_commit`](Self::note_commit).
    pub(crate) fn append(&self, db: &Connection, records: &Records) -> Result<i64> {
        let append = || {
            let (mut table, mut end) = (db.appender("outbox")?, 0);
            for (addressee, envelopes) in records {
                end = self.new_id() + 1;
                table.append_row(params![end - 1, addressee, envelopes])?;
            }
            table.flush().map(|()| end)
        };
        if records.is_empty() { Ok(0) } else { append().doing("write the outbox") }
    }

    pub(crate) fn note_commit(&self, end: i64) {
        self.end.fetch_max(end, Ordering::Release);
    }

    pub(crate) fn end(&self) -> i64 {
        self.end.load(Ordering::Acquire)
    }

    /// Some of the records from the id `from` on, and the id from which to read on.
    pub(crate) fn read(&self, db: &Connection, from: i64) -> Result<(Records, i64)> {
        let (end, mut records) = (self.end(), Records::new());
        let mut read = || {
            // The table is in the order of `id`, and DuckDB keeps that without a sort.
            let mut statement = db.prepare(&format!(
                "FROM outbox WHERE id >= ? AND id < ? LIMIT {RECORDS_AT_ONCE}"
            ))?;
            let (mut rows, mut last) = (statement.query([from, end])?, from);
            while let Some(row) = rows.next()? {
                last = row.get(0)?;
                records.push((row.get(1)?, row.get(2)?));
            }
            Ok::<_, duckdb::Error>(if records.len() == RECORDS_AT_ONCE { last + 1 } else { end })
        };
        let next = read().doing("read the outbox")?;
        Ok((records, next))
    }
}
