//! The counts behind the metrics.

pub(crate) mod census;
pub(crate) mod labels;
pub(crate) mod totals;
