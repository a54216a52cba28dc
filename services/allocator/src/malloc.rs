//! The C library's allocation functions, served by mimalloc and charged to the thread's budget.
//!
//! DuckDB, librdkafka and libstdc++ all call these in place of glibc's. When `malloc` gives null,
//! libstdc++'s `new` throws `std::bad_alloc`, which DuckDB reports as being out of memory. Each
//! function has the contract of its namesake, and the set is the one that glibc's manual asks of
//! a replacement.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use mimalloc::sys;

use crate::budget::{Budget, with_current};
use crate::calls::in_allocator;

/// Makes an allocation of `bytes`, unless the thread has a budget that refuses it.
#[inline(always)]
fn allocate(bytes: usize, make: impl Fn() -> *mut c_void + Copy) -> *mut c_void {
    with_current(|budget| allocate_within(budget, bytes, make)).unwrap_or_else(make)
}

#[cold]
#[inline(never)]
fn allocate_within(budget: &Budget, bytes: usize, make: impl Fn() -> *mut c_void) -> *mut c_void {
    if !budget.allows(bytes) {
        // SAFETY: the C library gives each thread a valid `errno`.
        unsafe { *libc::__errno_location() = libc::ENOMEM };
        return null_mut();
    }
    let block = in_allocator(make);
    // `free` is not told the size, so both sides count the block as mimalloc has rounded it.
    // SAFETY: the block is null, which has the size 0, or was just allocated.
    budget.take(unsafe { sys::mi_usable_size(block) });
    block
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(bytes: usize) -> *mut c_void {
    allocate(bytes, move || unsafe { sys::mi_malloc(bytes) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn calloc(count: usize, bytes: usize) -> *mut c_void {
    allocate(count.saturating_mul(bytes), move || unsafe { sys::mi_calloc(count, bytes) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: *mut c_void, bytes: usize) -> *mut c_void {
    let resize = move || unsafe { sys::mi_realloc(old, bytes) };
    let within = |budget: &Budget| {
        let old_bytes = unsafe { sys::mi_usable_size(old) };
        let block = allocate_within(budget, bytes, resize);
        if !block.is_null() {
            budget.give_back(old_bytes);
        }
        block
    };
    with_current(within).unwrap_or_else(resize)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    #[cold]
    #[inline(never)]
    unsafe fn free_within(budget: &Budget, block: *mut c_void) {
        budget.give_back(unsafe { sys::mi_usable_size(block) });
        in_allocator(|| unsafe { sys::mi_free(block) });
    }
    with_current(|budget| unsafe { free_within(budget, block) })
        .unwrap_or_else(|| unsafe { sys::mi_free(block) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void {
    allocate(bytes, move || unsafe { sys::mi_aligned_alloc(alignment, bytes) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memalign(alignment: usize, bytes: usize) -> *mut c_void {
    allocate(bytes, move || unsafe { sys::mi_memalign(alignment, bytes) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(
    out: *mut *mut c_void,
    alignment: usize,
    bytes: usize,
) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = allocate(bytes, move || unsafe { sys::mi_malloc_aligned(bytes, alignment) });
    if block.is_null() {
        return libc::ENOMEM;
    }
    unsafe { *out = block };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn valloc(bytes: usize) -> *mut c_void {
    allocate(bytes, move || unsafe { sys::mi_valloc(bytes) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvalloc(bytes: usize) -> *mut c_void {
    allocate(bytes, move || unsafe { sys::mi_pvalloc(bytes) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    unsafe { sys::mi_malloc_usable_size(block) }
}
