//! The threads that keep a store going while it serves.

pub(crate) mod queue;
mod upkeep;
pub(crate) mod writer;
