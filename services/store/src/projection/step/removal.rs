//! The part of a step that takes away jobs and receipts, which are erased or have expired.

use lasthop_events::{Erasure, Event};

use super::Step;
use crate::error::Result;
use crate::key::Key;
use crate::projection::receipts::{Goes, Matcher};
use crate::projection::unmatched_rows::Unmatched;
use crate::state::job;
use crate::state::receipts::MessageSets;
use crate::state::record::Kind;

impl Step<'_> {
    /// Carries out an erasure, which the tombstones must have already. `unmatched` are the rows of its
    /// receipts.
    pub(crate) fn erase(&mut self, erasure: &Erasure, unmatched: &[Unmatched]) -> Result<()> {
        unmatched.iter().try_for_each(|receipt| self.remove_unmatched(receipt))?;
        erasure.jobs.iter().try_for_each(|job| self.remove_job(Key(job.key), false))
    }

    pub(crate) fn remove_unmatched(&mut self, receipt: &Unmatched) -> Result<()> {
        Matcher::remove_unmatched(&mut self.tail, &mut self.unflushed.unmatched, receipt)?;
        self.delete_from_log(receipt.seq);
        Ok(())
    }

    /// Takes away all of a job's events, which has `expired` or else is erased. The link states that
    /// it holds from this store's jobs stay until they are taken back.
    pub(crate) fn remove_job(&mut self, key: Key, expired: bool) -> Result<()> {
        let mut job = self.load(key, None)?;
        let Some(before) = self.folded(key, &job)? else {
            self.outbox.send_changes(
                key,
                [None, self.tombstones.links.get(&key)],
                &job.link_states,
                &[],
            );
            return self.deliver_messages_if_many();
        };
        let mut seqs = Vec::new();
        job::each_event(&self.tail, key, "", |logged| seqs.push(logged.seq))?;
        if self.checkpoint.has_receipts {
            seqs.extend(self.remove_sender(key, &job.events, expired)?);
        }
        seqs.into_iter().for_each(|seq| self.delete_from_log(seq));
        self.unflushed.removed_rows.extend(job.row);
        self.unflushed.rows.remove(job.row.take());
        self.change(key, [Some(&before), None], &job.link_states, &[]);
        self.unflushed.removed.push(before.job);
        job.clear();
        self.rewrite(Kind::Reset, key, &mut job)?;
        self.deliver_messages_if_many()
    }

    /// Gives the `seq` of each receipt that goes with the job. Of an erased job's, those are only the
    /// ones that the erasure names, since a job that has yet to be read may own any other.
    fn remove_sender(&mut self, key: Key, events: &[Event], expired: bool) -> Result<Vec<i64>> {
        let (erased, mut seqs) = (&self.tombstones.receipts, Vec::new());
        let goes: Goes<'_> = &|fingerprint, _| expired || erased.contains(&fingerprint);
        for (message, sets) in MessageSets::sent_by(events) {
            let unmatched = &mut self.unflushed.unmatched;
            seqs.extend(Matcher::remove_sender(&mut self.tail, unmatched, key, &sets, goes)?);
            if let Some(mut remote) = self.remote() {
                remote.give_up_receipts(message.message_id, sets.sending(key), expired);
            }
        }
        Ok(seqs)
    }
}
