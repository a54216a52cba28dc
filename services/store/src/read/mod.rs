//! Everything that only reads. `reader` is the way in: it hands the other modules what they need,
//! and none of them imports it.

pub(crate) mod alerts;
pub(crate) mod catalog;
pub(crate) mod claim;
pub(crate) mod erasable;
pub(crate) mod job;
pub(crate) mod job_row;
mod label_filter;
mod merge;
pub(crate) mod named;
pub(crate) mod parts;
pub(crate) mod query;
pub(crate) mod reader;
pub(crate) mod result;
pub(crate) mod sandbox;
pub(crate) mod snapshot;
mod story;
mod total;
