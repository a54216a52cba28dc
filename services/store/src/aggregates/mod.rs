//! The counts behind the metrics.

mod cases;
mod greatest;
mod labels;
mod receipts;
pub(crate) mod sums;
pub(crate) mod totals;
pub(crate) mod updating;
