//! What PostgreSQL's tools ask for to list tables and columns. It is in memory, and no part of the store.

use crate::error::{Doing, Result};
use crate::read::reader::Reader;

/// The name of its database.
pub const CATALOG: &str = "postgres";

impl Reader {
    /// Call it once.
    pub fn open_catalog(&self) -> Result<()> {
        let script = include_str!("../../../../queries/postgres/catalog.sql");
        let script = format!("ATTACH ':memory:' AS {CATALOG}; USE {CATALOG}; {script}");
        self.db.connect()?.execute_batch(&script).doing("describe the store for PostgreSQL")
    }
}
