//! Shares DuckDB's one pool of memory between queries and the store's own work, which comes first.
//!
//! A write that runs out of memory can leave DuckDB unusable, so it must not find the pool taken.
//! The limit is raised for as long as a write or a count overlaps a query, and queries that then
//! cannot be brought back under the usual limit are stopped.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use duckdb::Connection;
use parking_lot::{Condvar, Mutex, MutexGuard};

/// How many times the usual limit the store's own work may have while queries run.
const OVERDRAFT: u64 = 3;
/// How long that work waits for queries that have been told to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Limit {
    Usual,
    Raised,
    /// DuckDB's own, which is most of the machine's.
    Lifted,
}

struct State {
    limit: Limit,
    queries: usize,
    /// Writes and counts under way.
    reservations: usize,
    /// How many of those are waiting for queries to stop. No query starts meanwhile.
    waiting: usize,
}

pub(crate) struct Memory {
    usual_mib: u64,
    state: Mutex<State>,
    changed: Condvar,
    /// A running query stops when this changes.
    stops: AtomicU64,
}

/// Room for a write or a count, until it is dropped.
pub(crate) struct Reservation<'a>(&'a Memory, &'a Connection);

impl Memory {
    /// A database is opened with its limit lifted, since its write-ahead log may need as much to
    /// be replayed as it did to be written.
    pub(crate) fn of_opened(db: &Connection, usual_mib: u64) -> Self {
        let state =
            Mutex::new(State { limit: Limit::Lifted, queries: 0, reservations: 0, waiting: 0 });
        let memory = Self { usual_mib, state, changed: Condvar::new(), stops: AtomicU64::new(0) };
        memory.set(db, &mut memory.state.lock(), Limit::Usual);
        memory
    }

    /// False if more than that is in use, or the pool is too full to run even this statement.
    fn set(&self, db: &Connection, state: &mut State, limit: Limit) -> bool {
        let statement = match limit {
            _ if limit == state.limit => return true,
            Limit::Usual => format!("SET memory_limit = '{}MiB'", self.usual_mib),
            Limit::Raised => format!("SET memory_limit = '{}MiB'", self.usual_mib * OVERDRAFT),
            Limit::Lifted => "RESET memory_limit".to_owned(),
        };
        db.execute_batch(&statement).map(|()| state.limit = limit).is_ok()
    }

    /// Whether over twice the usual limit is in use, leaving out the cache.
    fn is_far_overdrawn(&self, db: &Connection) -> bool {
        let used = "SELECT (sum(memory_usage_bytes) >> 20)::UBIGINT FROM duckdb_memory()
                    WHERE tag NOT IN ('BASE_TABLE', 'OVERFLOW_STRINGS')";
        db.query_row(used, [], |row| row.get(0)).is_ok_and(|mib: u64| mib > 2 * self.usual_mib)
    }

    /// Raises the limit, stopping the queries if it cannot be done beside them.
    fn raise(&self, db: &Connection, state: &mut MutexGuard<'_, State>, limit: Limit) {
        let began = Instant::now();
        state.waiting += 1;
        while state.limit < limit
            && !self.set(db, state, limit)
            && state.queries > 0
            && began.elapsed() < STOP_TIMEOUT
        {
            self.stop_queries();
            self.changed.wait_for(state, POLL);
        }
        state.waiting -= 1;
        self.changed.notify_all();
    }

    /// Returns the count of [`stops`](Self::stops) that the query starts under.
    pub(crate) fn begin_query(&self, db: &Connection) -> u64 {
        // A sort or a join then spills to disk, where it would otherwise grow into a raised limit.
        let spill = format!("SET operator_memory_limit = '{}MiB'", self.usual_mib / 2);
        db.execute_batch(&spill).unwrap_or_default();
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |now| now.waiting > 0);
        if state.reservations > 0 {
            self.raise(db, &mut state, Limit::Raised);
        }
        state.queries += 1;
        self.stops()
    }

    pub(crate) fn end_query(&self) {
        self.state.lock().queries -= 1;
        self.changed.notify_all();
    }

    pub(crate) fn stops(&self) -> u64 {
        self.stops.load(Ordering::Relaxed)
    }

    pub(crate) fn stop_queries(&self) {
        self.stops.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn reserve<'a>(&'a self, db: &'a Connection) -> Reservation<'a> {
        let mut state = self.state.lock();
        state.reservations += 1;
        if state.queries > 0 {
            self.raise(db, &mut state, Limit::Raised);
        }
        Reservation(self, db)
    }
}

impl Reservation<'_> {
    /// Stops the queries, and takes all the memory there is.
    pub(crate) fn take_everything(&self) {
        let Self(memory, db) = self;
        memory.stop_queries();
        memory.raise(db, &mut memory.state.lock(), Limit::Lifted);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let Self(memory, db) = self;
        let mut state = memory.state.lock();
        state.reservations -= 1;
        if state.reservations > 0 || state.limit == Limit::Usual {
            return;
        }
        // Lowering the limit spills to disk on this thread's time, so it must not be much.
        let greedy = state.queries > 0 && memory.is_far_overdrawn(db);
        if greedy || !memory.set(db, &mut state, Limit::Usual) {
            memory.stop_queries();
        }
    }
}
