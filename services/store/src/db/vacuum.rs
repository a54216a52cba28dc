//! Paces DuckDB's merging of row groups, which it does at a checkpoint while writes wait.
//!
//! Left alone it rewrites a group each time that a quarter of its rows have been deleted, so in a
//! backlog of late events it would write most jobs' rows several times over.

use duckdb::Connection;

/// Each merge rewrites up to three row groups.
const MERGES_A_CHECKPOINT: u8 = 2;

#[derive(Default)]
pub(crate) struct Vacuum {
    allowed: Option<bool>,
}

impl Vacuum {
    /// If this fails, the next write tries again.
    pub(crate) fn allow(&mut self, db: &Connection, allowed: bool) {
        if self.allowed != Some(allowed) {
            let merges = if allowed { MERGES_A_CHECKPOINT } else { 0 };
            let set = db.execute_batch(&format!("SET GLOBAL max_vacuum_tasks = {merges}"));
            self.allowed = set.is_ok().then_some(allowed);
        }
    }
}
