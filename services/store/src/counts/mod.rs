//! The counts behind the metrics.

mod cases;
pub(crate) mod census;
mod greatest;
mod labels;
mod receipts;
mod tally;
pub(crate) mod totals;
