//! Shares DuckDB's one pool of memory between queries and the store's own work, which comes first.
//!
//! A write that runs out of memory can leave DuckDB unusable, so it must not find the pool taken.
//! The limit is raised when a write overlaps a query. Queries may use that room for what can be
//! evicted, and are stopped if they take it for what cannot.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use duckdb::Connection;
use parking_lot::{Condvar, Mutex, MutexGuard};

/// How many times the usual limit there is while the limit is raised.
const OVERDRAFT: u64 = 2;
/// How long a write waits for queries that have been told to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(10);

const NOT_CACHE: &str = "tag NOT IN ('BASE_TABLE', 'OVERFLOW_STRINGS')";
/// Such as the state of `list()`. What sorts and joins pin is bounded for each query instead.
const UNEVICTABLE: &str = "tag = 'ALLOCATOR'";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Limit {
    Usual,
    Raised,
    /// DuckDB's own, which is most of the machine's.
    Lifted,
}

struct State {
    db: Connection,
    usual_mib: u64,
    limit: Limit,
    queries: usize,
    reservations: usize,
    /// How many reservations are waiting for queries to stop. No query starts meanwhile.
    waiting: usize,
}

impl State {
    /// False if more than that is in use, or the pool is too full to run even this statement.
    fn set(&mut self, limit: Limit) -> bool {
        let statement = match limit {
            _ if limit == self.limit => return true,
            Limit::Usual => format!("SET memory_limit = '{}MiB'", self.usual_mib),
            Limit::Raised => format!("SET memory_limit = '{}MiB'", self.usual_mib * OVERDRAFT),
            Limit::Lifted => "RESET memory_limit".to_owned(),
        };
        self.db.execute_batch(&statement).map(|()| self.limit = limit).is_ok()
    }

    /// Whether this kind of memory is known to be within the usual limit.
    fn fits(&self, kind: &str) -> bool {
        let used = format!(
            "SELECT (sum(memory_usage_bytes) >> 20)::UBIGINT FROM duckdb_memory() WHERE {kind}"
        );
        self.db.query_row(&used, [], |row| row.get(0)).is_ok_and(|mib: u64| mib <= self.usual_mib)
    }

    /// Goes back to the usual limit, unless that would spill a running query's data to disk:
    /// DuckDB then takes seconds over it, and the next write would wait.
    fn relax(&mut self) {
        let raised_in_vain = self.limit > Limit::Usual && self.reservations == 0;
        if raised_in_vain && (self.queries == 0 || self.fits(NOT_CACHE)) {
            self.set(Limit::Usual);
        }
    }
}

pub(crate) struct Memory {
    state: Mutex<State>,
    changed: Condvar,
    /// A running query stops when this changes.
    stops: AtomicU64,
}

/// Room for a write or a count, until it is dropped.
pub(crate) struct Reservation<'a>(&'a Memory);

impl Memory {
    /// A database is opened with its limit lifted, since its write-ahead log may need as much to
    /// be replayed as it did to be written.
    pub(crate) fn of_opened(db: Connection, usual_mib: u64) -> Self {
        let mut state =
            State { db, usual_mib, limit: Limit::Lifted, queries: 0, reservations: 0, waiting: 0 };
        state.relax();
        Self { state: Mutex::new(state), changed: Condvar::new(), stops: AtomicU64::new(0) }
    }

    /// Raises the limit, stopping the queries if it cannot be done beside them.
    fn raise(&self, state: &mut MutexGuard<'_, State>, limit: Limit) {
        let began = Instant::now();
        state.waiting += 1;
        while state.limit < limit
            && !state.set(limit)
            && state.queries > 0
            && began.elapsed() < STOP_TIMEOUT
        {
            self.stop_queries();
            self.changed.wait_for(state, POLL);
        }
        state.waiting -= 1;
        self.changed.notify_all();
    }

    /// Returns the count of stops that the query on this connection starts under.
    pub(crate) fn begin_query(&self, db: &Connection) -> u64 {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |now| now.waiting > 0);
        let pinned = format!("SET operator_memory_limit = '{}MiB'", state.usual_mib / 2);
        db.execute_batch(&pinned).unwrap_or_default();
        if state.reservations > 0 {
            self.raise(&mut state, Limit::Raised);
        }
        state.queries += 1;
        self.stops.load(Ordering::Relaxed)
    }

    /// Whether a query that began under this count of stops must end. Ask often.
    pub(crate) fn must_stop(&self, stops: u64) -> bool {
        let state = self.state.try_lock().filter(|state| state.limit > Limit::Usual);
        if state.is_some_and(|state| !state.fits(UNEVICTABLE)) {
            self.stop_queries();
        }
        self.stops.load(Ordering::Relaxed) != stops
    }

    pub(crate) fn end_query(&self) {
        let mut state = self.state.lock();
        state.queries -= 1;
        state.relax();
        self.changed.notify_all();
    }

    pub(crate) fn stop_queries(&self) {
        self.stops.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn reserve(&self) -> Reservation<'_> {
        let mut state = self.state.lock();
        state.reservations += 1;
        if state.queries > 0 {
            self.raise(&mut state, Limit::Raised);
        }
        Reservation(self)
    }
}

impl Reservation<'_> {
    /// Stops the queries, and takes all the memory there is.
    pub(crate) fn take_everything(&self) {
        self.0.stop_queries();
        self.0.raise(&mut self.0.state.lock(), Limit::Lifted);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.reservations -= 1;
        state.relax();
    }
}
