//! Changes that are not batches.

pub(crate) mod operator;
pub(crate) mod rebuild;
pub(crate) mod retention;
