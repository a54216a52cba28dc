//! Runs the writer's transactions, and sees them through when queries have taken the memory.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::error::{Doing, Result};
use crate::facts::Slices;
use crate::{Ledger, Store};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A write is given up after this many tries with no query running, or this many in all.
const TRIES_ALONE: u32 = 5;
const MOST_TRIES: u32 = 1_200;
/// How many times its share of memory DuckDB may use for a write that has failed.
const OVERDRAFT: u64 = 3;

impl Store {
    /// Runs `write` and saves `ledger` in one transaction. `write` notes the slices that it
    /// touches, and is run again if it fails, since analysts' queries may have taken its memory.
    pub(crate) fn transact<T>(
        &mut self,
        ledger: Ledger,
        mut write: impl FnMut(&Self, &mut Slices) -> Result<T>,
    ) -> Result<T> {
        let began = Instant::now();
        let mut outcome = self.try_transaction(&ledger, &mut write);
        let mut tries_alone = 0;
        for _ in 0..MOST_TRIES {
            let Err(error) = &outcome else { break };
            tries_alone += u32::from(self.shared.queries.load(Ordering::Relaxed) == 0);
            if tries_alone == TRIES_ALONE {
                break;
            }
            tracing::warn!(%error, "a write failed: stopping queries and trying again");
            self.shared.write_failures.fetch_add(1, Ordering::Relaxed);
            // Some operators heed an interrupt only when they end, so the write does not count on it.
            self.overdrawn |= self.limit_memory(self.memory_mib * OVERDRAFT);
            std::thread::sleep(RETRY_PAUSE);
            // Even the rollback may have lacked memory. If it did not, this fails, harmlessly.
            self.db.execute_batch("ROLLBACK").unwrap_or_default();
            // An unchanged ledger proves that the failed commit left nothing behind.
            if Ledger::load(&self.db).is_ok_and(|stored| stored == self.ledger) {
                outcome = self.try_transaction(&ledger, &mut write);
            }
        }
        let written = outcome?;
        self.overdrawn = self.overdrawn && !self.limit_memory(self.memory_mib);
        self.ledger = ledger;
        let mut committed = self.shared.committed.lock();
        committed.commits += 1;
        committed.commit_time += began.elapsed();
        committed.ledger.clone_from(&self.ledger);
        Ok(written)
    }

    /// False while more than this is in use.
    fn limit_memory(&self, mib: u64) -> bool {
        self.db.execute_batch(&format!("SET memory_limit = '{mib}MiB'")).is_ok()
    }

    fn try_transaction<T>(
        &self,
        ledger: &Ledger,
        write: &mut impl FnMut(&Self, &mut Slices) -> Result<T>,
    ) -> Result<T> {
        let transaction = self.db.unchecked_transaction().doing("begin a transaction")?;
        let mut touched = Slices::new();
        let written = write(self, &mut touched)?;
        ledger.save(&self.db)?;
        let mut changed = self.shared.changed.lock();
        transaction.commit().doing("commit to the store")?;
        changed.append(&mut touched);
        Ok(written)
    }
}
