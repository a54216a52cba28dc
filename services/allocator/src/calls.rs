//! Ends a query that is inside one long call to a SQL function.
//!
//! DuckDB looks for an interrupt only between vectors, and `levenshtein` or `LIKE` can spend hours on
//! one. Meanwhile the query's transaction holds up every checkpoint. So once a budget is aborted,
//! such a call ends in the first of three ways that applies:
//!
//! 1. A call that has yet to begin throws instead.
//! 2. A call that allocates has one allocation fail, and unwinds as usual.
//! 3. A call that has computed for seconds without allocating is left by a jump from a signal
//!    handler. So long a loop holds no lock of DuckDB's or of an allocator's. The jump skips the
//!    destructors of the function's own variables, so their memory is counted as leaked.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::budget::Budget;

/// Nothing else here uses it, and a process ignores it by default.
const SIGNAL: c_int = libc::SIGURG;
/// In the thread's own CPU time, so that a thread that was only waiting is never taken for stuck.
const LONG_LOOP: Duration = Duration::from_secs(2);

static LEAKED_BYTES: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C-unwind" {
    fn lasthop_call(call: unsafe extern "C-unwind" fn(Pointer, Pointer), data: Pointer) -> bool;
    fn lasthop_jump(target: Pointer) -> !;
}

type Pointer = *mut c_void;

#[derive(Clone, Copy)]
enum Activity {
    /// The thread is inside an allocator, which may hold a lock.
    Allocating,
    /// It has allocated, or begun or ended a call, since the last signal.
    Recent,
    /// It has done none of those since its CPU clock read this.
    QuietSince(Duration),
}

thread_local! {
    /// Where to jump to leave the innermost call. It is null outside any.
    static TARGET: Cell<Pointer> = const { Cell::new(null_mut()) };
    static ACTIVITY: Cell<Activity> = const { Cell::new(Activity::Recent) };
    /// Whether an allocation has been failed since the innermost call began.
    static FAILED_ONE: Cell<bool> = const { Cell::new(false) };
}

/// At most this much memory has been lost for good, by jumping out of calls.
pub fn leaked_bytes() -> usize {
    LEAKED_BYTES.load(Relaxed)
}

/// Runs an allocator's function, out of which no jump may be made.
pub(crate) fn in_allocator<T>(function: impl FnOnce() -> T) -> T {
    ACTIVITY.set(Activity::Allocating);
    let output = function();
    ACTIVITY.set(Activity::Recent);
    output
}

/// Whether an aborted query's allocation is to fail. Only one does, since unwinding needs memory.
pub(crate) fn fails_allocation() -> bool {
    !TARGET.get().is_null() && !FAILED_ONE.replace(true)
}

/// Makes a call to a SQL function. False means that it was not completed, and the caller must throw.
pub(crate) fn call_unless_aborted(budget: &Budget, mut call: &dyn Fn()) -> bool {
    struct Outer(Pointer);
    impl Drop for Outer {
        fn drop(&mut self) {
            ACTIVITY.set(Activity::Recent);
            TARGET.set(self.0);
        }
    }
    /// A jump skips this frame, so it must own nothing that has a destructor.
    unsafe extern "C-unwind" fn enter(call: Pointer, target: Pointer) {
        ACTIVITY.set(Activity::Recent);
        FAILED_ONE.set(false);
        TARGET.set(target);
        // SAFETY: this is the pointer to `call` that is passed below.
        unsafe { (*call.cast::<&dyn Fn()>())() };
        ACTIVITY.set(Activity::Recent);
    }
    if budget.is_aborted() {
        return false;
    }
    let (_outer, used_before) = (Outer(TARGET.get()), budget.used());
    // SAFETY: `call` outlives the call.
    let completed = unsafe { lasthop_call(enter, (&raw mut call).cast()) };
    if !completed {
        LEAKED_BYTES.fetch_add((budget.used() - used_before).max(0) as usize, Relaxed);
    }
    completed
}

/// Has a thread check whether it is stuck in a call, and leave it if so.
///
/// # Safety
/// The thread has not ended.
pub(crate) unsafe fn prod(thread: libc::pthread_t) {
    static HANDLER: Once = Once::new();
    // SAFETY: the handler calls only functions that are safe in one.
    HANDLER.call_once(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = leave_if_stuck as *const () as usize;
        // The jump does not restore the signal mask, so the signal must not be blocked.
        action.sa_flags = libc::SA_RESTART | libc::SA_NODEFER;
        libc::sigaction(SIGNAL, &action, null_mut());
    });
    unsafe { libc::pthread_kill(thread, SIGNAL) };
}

extern "C-unwind" fn leave_if_stuck(_: c_int) {
    let mut clock = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `clock` is a place for the time.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut clock) };
    let now = Duration::new(clock.tv_sec as u64, clock.tv_nsec as u32);
    match ACTIVITY.get() {
        _ if TARGET.get().is_null() => {}
        Activity::Recent => ACTIVITY.set(Activity::QuietSince(now)),
        Activity::QuietSince(since) if now > since + LONG_LOOP => {
            ACTIVITY.set(Activity::Recent);
            // SAFETY: a call that is quiet has not ended, so its target is still on the stack.
            unsafe { lasthop_jump(TARGET.get()) }
        }
        Activity::QuietSince(_) | Activity::Allocating => {}
    }
}
