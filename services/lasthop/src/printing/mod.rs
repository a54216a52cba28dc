//! What the commands print.

pub mod doubts;
pub mod output;
pub mod report;
