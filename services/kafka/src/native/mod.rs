//! The parts of librdkafka that the rdkafka crate offers only as raw bindings. All of this
//! crate's `unsafe` is here.

mod admin;
mod fetch;

use std::ffi::{CStr, c_char};

pub(crate) use admin::{Admin, Description, Edge};
pub(crate) use fetch::{Fetched, Fetcher, Message, TopicHandle};

/// A librdkafka object, with the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the pointer is ours alone, and the function is its type's destructor.
            unsafe { (self.1)(self.0) }
        }
    }
}

/// # Safety
/// The pointer is null or leads to a C string.
unsafe fn text(pointer: *const c_char) -> Option<String> {
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}

/// # Safety
/// The pointer is null or leads to `length` items that outlive `'a`.
unsafe fn items<'a, T>(pointer: *const T, length: usize) -> Option<&'a [T]> {
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, length) })
}
