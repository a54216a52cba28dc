//! Brings receipts and the jobs that sent their messages together, whichever comes first.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use lasthop_events::messages::Sending;
use lasthop_events::{Shard, Text, Timestamp};
use lasthop_verdict::Message;

use crate::error::Result;
use crate::key::{Key, fingerprint};
use crate::log::packed::PackedEvent;
use crate::projection::unmatched_rows::{Unmatched, UnmatchedChanges};
use crate::state::entries::Logged;
use crate::state::receipts::{MessageSets, Receipt, Sender, Thread, Threads};
use crate::state::tail::Tail;

/// Says of a receipt that has lost its last job, by its fingerprint and its arrival, whether it goes too.
pub(super) type Goes<'a> = &'a dyn Fn(u64, Timestamp) -> bool;

/// Remembers a little of each list of senders that it has read. So a message's senders are listed
/// once in a step, however many receipts come for them.
#[derive(Default)]
pub(super) struct Matcher(HashMap<(Key, Threads), KnownSenders>);

#[derive(Default)]
struct KnownSenders {
    any: bool,
    /// The partitions of those that are elsewhere.
    partitions: BTreeSet<i32>,
}

/// Whom a new receipt concerns.
#[derive(Default)]
pub(super) struct Matched {
    /// Its jobs here, less those that were given before in the step.
    pub(super) jobs: Vec<Text>,
    /// The partitions that need a copy.
    pub(super) partitions: BTreeSet<i32>,
}

impl Matcher {
    /// Stores a receipt. A step's receipts come before its other events. `None` if it is another
    /// shard's, and this one has a copy already, since every replica there sends one.
    pub(super) fn receive(
        &mut self,
        tail: &mut Tail<'_>,
        unmatched: &mut UnmatchedChanges,
        packed: PackedEvent<'_>,
        shard: Option<&Shard>,
    ) -> Result<Option<Matched>> {
        let (seq, received_at) = (packed.stamp.seq, packed.stamp.received_at);
        let receipt = Logged { seq, received_at, event: packed.unpack() };
        let sets = MessageSets::of(Message::of_receipt(&receipt.event));
        let fingerprint = fingerprint(&receipt.event);
        let is_copy = shard.is_some_and(|it| !it.owns(it.home_of_event(&receipt.event)));
        if is_copy && sets.has_receipt(tail, &receipt.event, fingerprint)? {
            return Ok(None);
        }
        let is_repeat = sets.add_receipt(tail, packed, fingerprint)?;
        let (mut matched, mut is_matched) = (Matched::default(), false);
        for threads in sets.thread.agreeing() {
            let known = match self.0.entry((sets.key(), threads)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let known = unknown.insert(KnownSenders::default());
                    for sender in sets.senders(tail, threads)? {
                        known.any = true;
                        match sender {
                            Sender::Here(job_id) => matched.jobs.push(job_id),
                            Sender::Remote(partition) => drop(known.partitions.insert(partition)),
                        }
                    }
                    known
                }
            };
            is_matched |= known.any;
            matched.partitions.extend(&known.partitions);
        }
        if !is_matched {
            unmatched.add(Unmatched::of(&receipt, fingerprint, is_repeat));
        }
        Ok(Some(matched))
    }

    /// Notes that a job sent the message with these sets. False if that was known.
    pub(super) fn add_sender(
        tail: &mut Tail<'_>,
        unmatched: &mut UnmatchedChanges,
        (key, job_id): (Key, &str),
        sets: &MessageSets,
    ) -> Result<bool> {
        without_sender(tail, sets)?.iter().for_each(|it| unmatched.remove(it.logged.seq));
        sets.add_sender(tail, key, job_id)
    }

    /// The same for a job on the partition `home`. Gives the receipts that it has yet to get.
    pub(super) fn add_remote_sender(
        tail: &mut Tail<'_>,
        unmatched: &mut UnmatchedChanges,
        sending: Sending,
        home: i32,
    ) -> Result<Vec<Receipt>> {
        let (sets, mut receipts) = (MessageSets::of_sending(sending), Vec::new());
        without_sender(tail, &sets)?.iter().for_each(|it| unmatched.remove(it.logged.seq));
        if sets.add_remote_sender(tail, sending, home)? {
            for threads in sets.thread.agreeing() {
                receipts.extend(sets.receipts(tail, threads)?);
            }
        }
        Ok(receipts)
    }

    /// Forgets that a job sent the message with these sets. A receipt that was for it alone is dropped
    /// if it `goes`, and is otherwise unmatched again. Gives the `seq` of each that is dropped.
    pub(super) fn remove_sender(
        tail: &mut Tail<'_>,
        unmatched: &mut UnmatchedChanges,
        key: Key,
        sets: &MessageSets,
        goes: Goes<'_>,
    ) -> Result<Vec<i64>> {
        let was_sender = sets.remove_sender(tail, key)?;
        if was_sender { release(tail, unmatched, sets, goes) } else { Ok(Vec::new()) }
    }

    /// The same for a job on another partition.
    pub(super) fn remove_remote_sender(
        tail: &mut Tail<'_>,
        unmatched: &mut UnmatchedChanges,
        sending: Sending,
        goes: Goes<'_>,
    ) -> Result<Vec<i64>> {
        let sets = MessageSets::of_sending(sending);
        let was_sender = sets.remove_remote_sender(tail, sending)?;
        if was_sender { release(tail, unmatched, &sets, goes) } else { Ok(Vec::new()) }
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

/// Deals with the receipts of a message that has just lost a sender.
fn release(
    tail: &mut Tail<'_>,
    unmatched: &mut UnmatchedChanges,
    sets: &MessageSets,
    goes: Goes<'_>,
) -> Result<Vec<i64>> {
    let mut dropped = Vec::new();
    for receipt in without_sender(tail, sets)? {
        let fingerprint = fingerprint(&receipt.logged.event);
        let row = Unmatched::of(&receipt.logged, fingerprint, receipt.is_repeat(fingerprint));
        if goes(fingerprint, receipt.logged.received_at) {
            forget(tail, &row)?;
            dropped.push(row.seq);
        } else {
            unmatched.add(row);
        }
    }
    Ok(dropped)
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
