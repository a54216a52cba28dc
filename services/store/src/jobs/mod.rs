//! Finds a job's earlier events, so that it can be folded again.

pub(crate) mod history;
pub(crate) mod index;
pub(crate) mod recent;
pub(crate) mod stale;
