//! What a shard's store gives to the other shards, and takes from them besides messages.

use lasthop_verdict::Completeness;

use crate::admin::Admin;
use crate::error::{Doing, Result};
use crate::log::outbox::Records;
use crate::log::state::LogState;

impl Admin {
    /// Every message that the rows have caused so far has a lower id.
    pub fn outbox_end(&self) -> i64 {
        self.reader.log.outbox.end()
    }

    /// Some of the records that wait to be sent, from the id `from` on, and the id that follows them.
    pub fn outgoing(&self, from: i64) -> Result<(Records, i64)> {
        let _memory = self.reader.db.memory.reserve();
        self.reader.log.outbox.read(&self.reader.db.connect()?, from)
    }

    /// Deletes the records before this id, which Kafka has.
    pub fn forget_sent(&self, before: i64) -> Result<()> {
        let delete = "DELETE FROM outbox WHERE id < ?";
        self.reader
            .db
            .transact(|db| db.execute(delete, [before]).map(drop).doing("empty the outbox"))
    }

    /// Has the projector ask for its jobs' receipts from now on, since some shard has had one.
    pub fn expect_receipts(&self) -> Result<()> {
        if !self.reader.log.state().expects_receipts {
            self.reader.log.update(|state| state.expects_receipts = true)?;
            self.projection.feed.wake();
        }
        Ok(())
    }

    /// Takes in what the other shards know to be missing, since that may be any job's event.
    pub fn share_completeness(&self, others: Completeness) -> Result<()> {
        let share = |state: &mut LogState| {
            let lasting = Completeness { nameless_reject_at: None, ..others };
            state.own_completeness = state.own_completeness.with(lasting);
            state.nameless_reject_elsewhere_at = others.nameless_reject_at;
        };
        let old = self.reader.log.state();
        let mut new = LogState::clone(&old);
        share(&mut new);
        if new == *old { Ok(()) } else { self.reader.log.update(share) }
    }
}
