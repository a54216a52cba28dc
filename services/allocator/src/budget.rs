//! Counts the memory that one query holds, and decides which of its allocations fail.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::calls;

/// From this size, an allocation is a query's data, and DuckDB expects that it may fail. A smaller
/// one may be made in a destructor or an error handler, so it fails only as a last resort.
const LARGE_BYTES: isize = 1 << 20;
/// How far small allocations may run past the limit. An interrupt usually ends the query first.
const GRACE_BYTES: isize = 64 << 20;

thread_local! {
    /// A plain pointer needs no destructor, and registering one would call `malloc`.
    static CURRENT: Cell<*const Budget> = const { Cell::new(ptr::null()) };
}

/// The budgets in force, where DuckDB's worker threads find them.
static IN_FORCE: Mutex<Vec<Arc<Budget>>> = Mutex::new(Vec::new());

/// The memory that C and C++ code may hold for one query, on all the threads that work for it.
pub struct Budget {
    limit: AtomicIsize,
    /// Bytes allocated less bytes freed. It is negative if the query frees what others allocated.
    used: AtomicIsize,
    /// What was in use when a small allocation last failed, or the budget was closed.
    grace_from: AtomicIsize,
    spent: AtomicBool,
    aborted: AtomicBool,
    /// The threads that are working for the query now.
    threads: Mutex<Vec<Thread>>,
    /// The address of DuckDB's `ClientContext` for the query's connection, once it is known.
    connection: AtomicUsize,
}

impl Budget {
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            limit: signed(bytes).into(),
            used: 0.into(),
            grace_from: 0.into(),
            spent: false.into(),
            aborted: false.into(),
            threads: Mutex::default(),
            connection: 0.into(),
        })
    }

    /// Runs `query` under this budget. It must use one DuckDB connection, and only read.
    pub fn enforce<T>(self: &Arc<Self>, query: impl FnOnce() -> T) -> T {
        struct Withdrawn<'a>(&'a Arc<Budget>);
        impl Drop for Withdrawn<'_> {
            fn drop(&mut self) {
                lock(&IN_FORCE).retain(|other| !Arc::ptr_eq(other, self.0));
            }
        }
        lock(&IN_FORCE).push(Arc::clone(self));
        let _guards = (Charging::to(Arc::clone(self)), Withdrawn(self));
        query()
    }

    /// Whether the query has asked for more than its limit. DuckDB swallows some errors, as in
    /// `try()`, so such a query may go on, and its result must not be believed.
    pub fn is_spent(&self) -> bool {
        self.spent.load(Relaxed)
    }

    /// Lets the query grow no further. This ends work that ignores interrupts, such as planning.
    pub fn close(&self) {
        self.grace_from.store(self.used.load(Relaxed), Relaxed);
        self.limit.store(0, Relaxed);
    }

    /// Ends the SQL function that the query is in, and fails all that follow. It is for a query
    /// that has ignored an interrupt, and must be repeated until the query has ended.
    pub fn abort(&self) {
        self.aborted.store(true, Relaxed);
        for thread in lock(&self.threads).iter() {
            // SAFETY: a thread takes itself off the list before it ends.
            unsafe { calls::prod(*thread as libc::pthread_t) };
        }
    }

    pub(crate) fn is_aborted(&self) -> bool {
        self.aborted.load(Relaxed)
    }

    pub(crate) fn used(&self) -> isize {
        self.used.load(Relaxed)
    }

    /// Whether an allocation of this size may be made now.
    pub(crate) fn allows(&self, bytes: usize) -> bool {
        if self.is_aborted() && calls::fails_allocation() {
            return false;
        }
        let (bytes, limit) = (signed(bytes), self.limit.load(Relaxed));
        let used = self.used.load(Relaxed);
        let wanted = used.saturating_add(bytes);
        if wanted > limit {
            self.spent.store(true, Relaxed);
            if bytes >= LARGE_BYTES {
                return false;
            }
            if wanted - GRACE_BYTES > limit.max(self.grace_from.load(Relaxed)) {
                // Only this one fails, because DuckDB needs memory to report the error.
                self.grace_from.store(used, Relaxed);
                return false;
            }
        }
        true
    }

    pub(crate) fn take(&self, bytes: usize) {
        self.used.fetch_add(signed(bytes), Relaxed);
    }

    pub(crate) fn give_back(&self, bytes: usize) {
        let used = self.used.fetch_sub(signed(bytes), Relaxed);
        // Otherwise each error that DuckDB swallows would let the query grow by another grace.
        if used < self.grace_from.load(Relaxed) {
            self.grace_from.store(used, Relaxed);
        }
    }

    pub(crate) fn set_connection(&self, address: usize) {
        self.connection.store(address, Relaxed);
    }

    pub(crate) fn of_connection(address: usize) -> Option<Arc<Self>> {
        let is_its = |budget: &&Arc<Self>| budget.connection.load(Relaxed) == address;
        lock(&IN_FORCE).iter().find(is_its).filter(|_| address != 0).cloned()
    }
}

/// No allocation this large can succeed, and sums of such sizes do not overflow.
fn signed(bytes: usize) -> isize {
    bytes.min(1 << 56) as isize
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A `pthread_t`, which on some systems is a pointer, and so could not be shared.
type Thread = usize;

fn this_thread() -> Thread {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as Thread }
}

/// Calls `then` with the budget that this thread is working under, if it has one.
#[inline(always)]
pub(crate) fn with_current<T>(then: impl FnOnce(&Budget) -> T) -> Option<T> {
    // SAFETY: the pointer is null, or a `Charging` on this thread keeps its budget alive.
    unsafe { CURRENT.get().as_ref() }.map(then)
}

/// Charges this thread's allocations to a budget, until it is dropped.
pub(crate) struct Charging {
    budget: Arc<Budget>,
    before: *const Budget,
}

impl Charging {
    pub(crate) fn to(budget: Arc<Budget>) -> Self {
        lock(&budget.threads).push(this_thread());
        Self { before: CURRENT.replace(Arc::as_ptr(&budget)), budget }
    }
}

impl Drop for Charging {
    fn drop(&mut self) {
        CURRENT.set(self.before);
        lock(&self.budget.threads).retain(|thread| *thread != this_thread());
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::hint::black_box;

    use super::*;

    const MIB: usize = 1 << 20;

    /// The compiler assumes that a `malloc` whose memory is unused succeeds, unless it is hidden.
    fn malloc(bytes: usize) -> Option<*mut libc::c_void> {
        // SAFETY: any size may be asked for.
        Some(black_box(unsafe { libc::malloc(bytes) })).filter(|block| !block.is_null())
    }

    fn free(block: *mut libc::c_void) {
        // SAFETY: the tests free each block from `malloc` once.
        unsafe { libc::free(block) }
    }

    #[test]
    fn a_budget_counts_what_is_held_and_binds_neither_rust_nor_other_threads() {
        let budget = Budget::new(10 * MIB);
        budget.enforce(|| {
            (0..100).for_each(|_| free(malloc(6 * MIB).unwrap()));
            let held = malloc(6 * MIB).unwrap();
            assert!(!budget.is_spent());
            assert_eq!(malloc(6 * MIB), None);
            assert!(budget.is_spent());
            assert_eq!(black_box(vec![0_u8; 20 * MIB]).len(), 20 * MIB);
            assert!(std::thread::spawn(|| malloc(20 * MIB).map(free)).join().unwrap().is_some());
            free(held);
        });
        assert!(malloc(20 * MIB).map(free).is_some());
    }

    #[test]
    fn small_allocations_fail_once_and_no_later_after_each_failure() {
        Budget::new(MIB).enforce(|| {
            for _ in 0..3 {
                let held: Vec<_> = std::iter::from_fn(|| malloc(MIB / 16)).collect();
                assert_eq!(held.len() / 16, 1 + GRACE_BYTES as usize / MIB);
                free(malloc(MIB / 16).unwrap());
                held.into_iter().for_each(free);
            }
        });
    }
}
