//! Brings receipts and the jobs that sent their messages together, whichever comes first.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use lasthop_events::{Event, Text};
use lasthop_verdict::Message;

use crate::error::Result;
use crate::key::{Key, fingerprint};
use crate::log::packed::PackedEvent;
use crate::projection::unmatched_rows::{Unmatched, UnmatchedChanges};
use crate::state::entries::Logged;
use crate::state::receipts::{MessageSets, Receipt, Thread, Threads};
use crate::state::tail::Tail;

/// Remembers whether each list of senders that it has given was empty. So a message's senders are
/// listed once in a step, however many receipts come for them.
#[derive(Default)]
pub(super) struct Matcher(HashMap<(Key, Threads), bool>);

impl Matcher {
    /// Stores a receipt, and gives the jobs that it belongs to, less those that it has given before.
    /// A step's receipts come before its other events.
    pub(super) fn receive(
        &mut self,
        tail: &mut Tail<'_>,
        unmatched: &mut UnmatchedChanges,
        packed: PackedEvent<'_>,
    ) -> Result<Vec<Text>> {
        let (seq, received_at) = (packed.stamp.seq, packed.stamp.received_at);
        let receipt = Logged { seq, received_at, event: packed.unpack() };
        let sets = MessageSets::of(Message::of_receipt(&receipt.event));
        let fingerprint = fingerprint(&receipt.event);
        let is_repeat = sets.add_receipt(tail, packed, fingerprint)?;
        let (mut jobs, mut is_matched) = (Vec::new(), false);
        for threads in sets.thread.agreeing() {
            is_matched |= match self.0.entry((sets.key(), threads)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => {
                    let senders = sets.senders(tail, threads)?;
                    let any = *unknown.insert(!senders.is_empty());
                    jobs.extend(senders);
                    any
                }
            };
        }
        match is_matched {
            true => unmatched.note_match(seq, fingerprint),
            false => unmatched.add(Unmatched::of(&receipt, fingerprint, is_repeat)),
        }
        Ok(jobs)
    }

    /// Notes that a job sent the messages that these events name.
    pub(super) fn add_sender(
        tail: &mut Tail<'_>,
        unmatched: &mut UnmatchedChanges,
        (key, job_id): (Key, &str),
        events: &[Event],
    ) -> Result<()> {
        for sets in MessageSets::sent_by(events) {
            for Receipt { logged, .. } in without_sender(tail, &sets)? {
                unmatched.remove(logged.seq);
                unmatched.note_match(logged.seq, fingerprint(&logged.event));
            }
            sets.add_sender(tail, key, job_id)?;
        }
        Ok(())
    }

    /// Forgets that a job sent its messages. A receipt that was for it alone is dropped if it `goes`,
    /// by its fingerprint, and is otherwise unmatched again. Gives the `seq` of each that is dropped.
    pub(super) fn remove_sender(
        tail: &mut Tail<'_>,
        unmatched: &mut UnmatchedChanges,
        key: Key,
        events: &[Event],
        goes: &dyn Fn(u64) -> bool,
    ) -> Result<Vec<i64>> {
        let mut dropped = Vec::new();
        for sets in MessageSets::sent_by(events) {
            if !sets.remove_sender(tail, key)? {
                continue;
            }
            for receipt in without_sender(tail, &sets)? {
                let fingerprint = fingerprint(&receipt.logged.event);
                let row =
                    Unmatched::of(&receipt.logged, fingerprint, receipt.is_repeat(fingerprint));
                if goes(fingerprint) {
                    forget(tail, &row)?;
                    dropped.push(row.seq);
                } else {
                    unmatched.add(row);
                }
            }
        }
        Ok(dropped)
    }

    pub(super) fn remove_unmatched(
        tail: &mut Tail<'_>,
        unmatched: &mut UnmatchedChanges,
        row: &Unmatched,
    ) -> Result<()> {
        unmatched.remove(row.seq);
        forget(tail, row)
    }
}

fn forget(tail: &mut Tail<'_>, row: &Unmatched) -> Result<()> {
    let repeated_at = row.is_repeat.then_some(row.seq);
    MessageSets::of(row.message()).remove_receipt(tail, row.fingerprint, repeated_at)
}

/// The receipts that would belong to a sender in the thread of `sets`, and belong to no job now. The
/// senders are asked first, so that a message with many of them never has its receipts gone through.
fn without_sender(tail: &Tail<'_>, sets: &MessageSets) -> Result<Vec<Receipt>> {
    let (own, mut found) = (Threads::Only(sets.thread), Vec::new());
    if sets.has_sender_in(tail, Threads::Only(Thread::NONE))? || sets.has_sender_in(tail, own)? {
        return Ok(found);
    }
    for threads in sets.thread.agreeing() {
        if threads == Threads::Only(Thread::NONE) && sets.has_sender_in(tail, Threads::All)? {
            continue;
        }
        for receipt in sets.receipts(tail, threads)? {
            if threads != Threads::All || !sets.has_sender(tail, receipt.thread())? {
                found.push(receipt);
            }
        }
    }
    Ok(found)
}
