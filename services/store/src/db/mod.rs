//! DuckDB itself: moving columns, its schema and its memory, and noticing when it has lost commits.

pub(crate) mod columns;
pub(crate) mod memory;
pub(crate) mod schema;
pub(crate) mod vacuum;
pub(crate) mod watermark;
