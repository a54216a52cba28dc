//! Runs the writer's transactions, and tries one again if it fails.

use std::time::{Duration, Instant};

use crate::error::{Doing, Result};
use crate::tables::job_rows::Slices;
use crate::{Ledger, Store};

const RETRY_PAUSE: Duration = Duration::from_millis(50);
const RETRIES: u32 = 5;

impl Store {
    /// Runs `write` and saves `ledger` in one transaction. `write` notes the slices that it
    /// touches, and is run again if it fails, since it may only have lacked memory.
    pub(crate) fn transact<T>(
        &mut self,
        ledger: Ledger,
        mut write: impl FnMut(&Self, &mut Slices) -> Result<T>,
    ) -> Result<T> {
        let began = Instant::now();
        let memory = self.shared.memory.reserve();
        let mut outcome = self.try_transaction(&ledger, &mut write);
        for _ in 0..RETRIES {
            let Err(error) = &outcome else { break };
            tracing::warn!(%error, "a write failed: stopping queries and trying again");
            // Even the rollback may have lacked memory. If it did not, this fails, harmlessly.
            self.db.execute_batch("ROLLBACK").unwrap_or_default();
            memory.take_everything();
            std::thread::sleep(RETRY_PAUSE);
            // An unchanged ledger proves that the failed commit left nothing behind.
            if Ledger::load(&self.db).is_ok_and(|stored| stored == self.ledger) {
                outcome = self.try_transaction(&ledger, &mut write);
            }
        }
        drop(memory);
        let written = outcome?;
        self.ledger = ledger;
        self.watermark.raise(&self.ledger);
        let mut committed = self.shared.committed.lock();
        committed.commits += 1;
        committed.commit_time += began.elapsed();
        committed.ledger.clone_from(&self.ledger);
        Ok(written)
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
