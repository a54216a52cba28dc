//! Interposes on the functions of libduckdb that a budget needs, since its C API has no such hooks.
//!
//! The library calls its own exported functions through the dynamic linker, which finds the ones
//! here first. Each does its part and calls the original. The names are those of the release that
//! `scripts/fetch-duckdb` pins. If another release renames or inlines one, the hook is never
//! called, and a case in `tests/system/store/test_readers.py` fails.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::slice;
use std::sync::LazyLock;

use crate::budget::{Budget, Charging, with_current};
use crate::calls::{call_unless_aborted, in_allocator};
use crate::stack::too_deep_at;

/// The size of a block in DuckDB's cache. Its `memory_limit` bounds these, and whichever thread
/// evicts one frees it, so counting them would make a long scan look like a growing query.
const BLOCK_BYTES: usize = 256 << 10;

type Pointer = *mut c_void;

/// Defines a function under a C++ symbol. In its body, `$original` is the library's own.
macro_rules! interpose {
    ($(#[$doc:meta])* $symbol:literal, $original:ident,
     fn $name:ident($($argument:ident: $kind:ty),*) $(-> $output:ty)? $body:block) => {
        $(#[$doc])*
        #[unsafe(export_name = $symbol)]
        unsafe extern "C-unwind" fn $name($($argument: $kind),*) $(-> $output)? {
            type Function = unsafe extern "C-unwind" fn($($kind),*) $(-> $output)?;
            static ORIGINAL: LazyLock<Function> = LazyLock::new(|| {
                // SAFETY: the name is a C string.
                let found =
                    unsafe { libc::dlsym(libc::RTLD_NEXT, concat!($symbol, "\0").as_ptr().cast()) };
                assert!(!found.is_null(), "libduckdb calls {}, so it defines it", $symbol);
                // SAFETY: a mangled name spells out its arguments, which are those of `Function`.
                unsafe { std::mem::transmute::<Pointer, Function>(found) }
            });
            // SAFETY: the arguments are passed on as DuckDB gave them.
            let $original = || unsafe { (*ORIGINAL)($($argument),*) };
            $body
        }
    };
}

/// Null is how DuckDB's allocator says that it has no memory.
fn allocate(bytes: usize, freed_bytes: usize, make: impl Fn() -> Pointer + Copy) -> Pointer {
    let within = |budget: &Budget| {
        let block = if bytes == BLOCK_BYTES || budget.allows(bytes) {
            in_allocator(make)
        } else {
            null_mut()
        };
        if !block.is_null() {
            budget.take(counted(bytes));
            budget.give_back(counted(freed_bytes));
        }
        block
    };
    with_current(within).unwrap_or_else(make)
}

fn counted(bytes: usize) -> usize {
    if bytes == BLOCK_BYTES { 0 } else { bytes }
}

interpose! {
    /// `Allocator::DefaultAllocate` serves vectors and strings from a jemalloc inside the library.
    "_ZN6duckdb9Allocator15DefaultAllocateEPNS_20PrivateAllocatorDataEm", original,
    fn default_allocate(data: Pointer, bytes: usize) -> Pointer {
        allocate(bytes, 0, original)
    }
}

interpose! {
    "_ZN6duckdb9Allocator17DefaultReallocateEPNS_20PrivateAllocatorDataEPhmm", original,
    fn default_reallocate(data: Pointer, old: Pointer, old_bytes: usize, bytes: usize) -> Pointer {
        allocate(bytes, old_bytes, original)
    }
}

interpose! {
    "_ZN6duckdb9Allocator11DefaultFreeEPNS_20PrivateAllocatorDataEPhm", original,
    fn default_free(data: Pointer, block: Pointer, bytes: usize) {
        let within = |budget: &Budget| {
            budget.give_back(counted(bytes));
            in_allocator(original);
        };
        with_current(within).unwrap_or_else(original)
    }
}

interpose! {
    /// A `Planner` is made on the query's own thread before any of its tasks exist, so this is
    /// where the budget learns which connection is its own.
    "_ZN6duckdb7PlannerC1ERNS_13ClientContextE", original,
    fn begin_planning(planner: Pointer, connection: Pointer) {
        with_current(|budget| budget.set_connection(connection.addr()));
        original()
    }
}

thread_local! {
    /// On one of DuckDB's worker threads, the `TaskNotifier` of the query's task that it runs.
    static TASK: RefCell<Option<(Pointer, Charging)>> = const { RefCell::new(None) };
}

interpose! {
    /// A `TaskNotifier` lives for as long as a thread runs a task. DuckDB's workers run the tasks
    /// of the writer and of all queries, so they take on a budget for one task at a time.
    "_ZN6duckdb12TaskNotifierC1ENS_12optional_ptrINS_13ClientContextELb1EEE", original,
    fn begin_task(notifier: Pointer, connection: Pointer) {
        original();
        if with_current(|_| ()).is_none()
            && let Some(budget) = Budget::of_connection(connection.addr())
        {
            TASK.with_borrow_mut(|task| *task = Some((notifier, Charging::to(budget))));
        }
    }
}

interpose! {
    "_ZN6duckdb12TaskNotifierD1Ev", original,
    fn end_task(notifier: Pointer) {
        if with_current(|_| ()).is_some() {
            TASK.with_borrow_mut(|task| task.take_if(|(own, _)| *own == notifier));
        }
        original()
    }
}

interpose! {
    /// After an internal error in any statement, `ValidChecker::Invalidate` makes DuckDB refuse all
    /// work until it is reopened. A failed allocation becomes one in many functions. A query that
    /// only reads has changed nothing, and its connection is closed afterwards, so it just fails.
    "_ZN6duckdb12ValidChecker10InvalidateENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
    original,
    fn invalidate(checker: Pointer, message: Pointer) {
        with_current(|_| ()).unwrap_or_else(original)
    }
}

/// yyjson's `yyjson_read_err`.
#[repr(C)]
struct JsonError {
    code: u32,
    message: *const c_char,
    position: usize,
}

interpose! {
    /// `yyjson_read_opts` parses the text for every JSON function and cast.
    "_ZN13duckdb_yyjson16yyjson_read_optsEPcmjPKNS_10yyjson_alcEPNS_15yyjson_read_errE", original,
    fn read_json(text: *const u8, length: usize, flags: u32, pool: Pointer, error: *mut JsonError)
        -> Pointer
    {
        const BAD_STRUCTURE: u32 = 7;
        // SAFETY: a text that is not null has this length.
        let json = || (!text.is_null()).then(|| unsafe { slice::from_raw_parts(text, length) });
        let Some(position) = with_current(|_| too_deep_at(json()?)).flatten() else {
            return original();
        };
        if !error.is_null() {
            let message = c"it is nested too deeply".as_ptr();
            // SAFETY: the caller has given a place for the error.
            unsafe { error.write(JsonError { code: BAD_STRUCTURE, message, position }) };
        }
        null_mut()
    }
}

interpose! {
    /// `BaseScalarFunction::Execute` applies any SQL function, operator or cast to one vector.
    "_ZNK6duckdb18BaseScalarFunctionINS_19BoundScalarFunctionEE7ExecuteERNS_9DataChunkERNS_15ExpressionStateERNS_6VectorE",
    original,
    fn call_function(function: Pointer, arguments: Pointer, state: Pointer, result: Pointer) {
        match with_current(|budget| call_unless_aborted(budget, &original)) {
            None => original(),
            Some(true) => {}
            Some(false) => throw_bad_alloc(),
        }
    }
}

/// Throws the one C++ exception that needs no arguments. The query's caller gives the true reason.
fn throw_bad_alloc() -> ! {
    // SAFETY: libduckdb has loaded libstdc++, in which this is `[[noreturn]] void ()`.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"_ZSt17__throw_bad_allocv".as_ptr());
        assert!(!found.is_null(), "libduckdb calls std::__throw_bad_alloc, so it is loaded");
        std::mem::transmute::<Pointer, extern "C-unwind" fn() -> !>(found)()
    }
}
