//! Who asks for a change, and the rows of `operations` that say so.

use duckdb::Connection;
use lasthop_events::{Erasure, Operation};
use uuid::Uuid;

use crate::admin::Admin;
use crate::error::Result;
use crate::key::Key;
use crate::log::rejects;

/// A row is also a Kafka record, which must stay small. So a larger act gets several.
const ITEMS_PER_ROW: usize = 1_000;
/// One reject can name any number of jobs.
const MAX_JOBS_NAMED: usize = 10_000;

/// Whoever asks for a change.
#[derive(Debug, Default)]
pub struct Operator {
    /// The name of the token.
    pub sent_by: Option<String>,
    /// Who the caller says it is.
    pub actor: Option<String>,
    /// The rows that have been committed in this name, even if the change then failed.
    pub recorded: Vec<Operation>,
}

impl Admin {
    /// A row that names nothing yet.
    pub(super) fn operation(&self, operation: &str, by: &Operator) -> Operation {
        let (db, host) = (&self.reader.db, nix::unistd::gethostname().unwrap_or_default());
        Operation {
            id: Uuid::new_v4().to_string(),
            occurred_at: db.clock.now(),
            operation: operation.to_owned(),
            sent_by: by.sent_by.clone(),
            actor: by.actor.clone(),
            store: format!("{}:{}", host.display(), db.place.dir.display()),
            job_hashes: Vec::new(),
            reject_ids: Vec::new(),
            receipts: 0,
            warnings: 0,
        }
    }

    /// The rows for an erasure, which go into the log before it does. None if it names nothing.
    pub fn operations_of(&self, erasure: &Erasure, by: &Operator) -> Vec<Operation> {
        let mut rows = Vec::new();
        for jobs in erasure.jobs.chunks(ITEMS_PER_ROW) {
            let job_hashes = jobs.iter().map(|job| hex::encode(job.key)).collect();
            rows.push(Operation { job_hashes, ..self.operation("erase", by) });
        }
        if !erasure.receipts.is_empty() {
            if rows.is_empty() {
                rows.push(self.operation("erase", by));
            }
            rows[0].receipts = erasure.receipts.len().try_into().unwrap_or(u32::MAX);
        }
        rows
    }

    /// The rows for an act on these rejects, which must still be stored.
    pub(super) fn operations_on_rejects(
        &self,
        db: &Connection,
        operation: &str,
        ids: &[i64],
        by: &Operator,
    ) -> Result<Vec<Operation>> {
        let row = |ids: &[i64]| {
            let named = rejects::jobs_named(db, ids, MAX_JOBS_NAMED)?;
            let job_hashes =
                named.iter().map(|job_id| hex::encode(Key::of_job(job_id).0)).collect();
            Ok(Operation { job_hashes, reject_ids: ids.to_vec(), ..self.operation(operation, by) })
        };
        ids.chunks(ITEMS_PER_ROW).map(row).collect()
    }
}
