//! Changes that are not batches.

mod compaction;
pub(crate) mod erasing;
mod matches;
pub(crate) mod operator;
pub(crate) mod rebuild;
pub(crate) mod retention;
