//! What the state store has of a chat or mail message: the jobs that sent it, and its receipts.
//!
//! A receipt is stored once, however many jobs it belongs to. Each of them reads it from here.

use std::rc::Rc;

use foldhash::HashMap;
use lasthop_events::{Event, Text};
use lasthop_verdict::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Doing, Result};
use crate::key::Key;
use crate::log::packed::PackedEvent;
use crate::state::entries::{Dictionary, Entry, Logged};
use crate::state::reading::Records;
use crate::state::set::{Name, Set};
pub(crate) use crate::state::set::{Thread, Threads};
use crate::state::tail::Tail;

/// A list of receipts is kept for the next job only if it is at least this long.
const WORTH_KEEPING: usize = if cfg!(test) { 2 } else { 8 };

/// A message's two sets, and the thread in which one event places it.
#[derive(Clone, Copy)]
pub(crate) struct MessageSets {
    /// Each item is a job's id.
    senders: Set,
    receipts: Set,
    pub(crate) thread: Thread,
}

/// A receipt, and what its set knows it by.
pub(crate) struct Receipt {
    pub(crate) logged: Logged,
    name: Name,
}

impl Receipt {
    pub(crate) fn thread(&self) -> Thread {
        self.name.thread
    }

    /// Whether an earlier receipt has the same fingerprint.
    pub(crate) fn is_repeat(&self, fingerprint: u64) -> bool {
        self.name.id != fingerprint
    }
}

impl MessageSets {
    pub(crate) fn of(message: Message<'_>) -> Self {
        let [senders, receipts] = Key::of_message(message.surface, message.message_id).map(Set);
        Self { senders, receipts, thread: Thread::of(message.thread) }
    }

    /// Those of the messages that a job's events say it sent, each once.
    pub(crate) fn sent_by(events: &[Event]) -> impl Iterator<Item = Self> {
        let mut messages: Vec<_> = events.iter().filter_map(Message::sent_by).collect();
        messages.sort_unstable();
        messages.dedup();
        messages.into_iter().map(Self::of)
    }

    /// Stands for the message, in whichever thread.
    pub(crate) fn key(&self) -> Key {
        self.senders.0
    }

    fn sender(&self, job: Key) -> Name {
        Name { thread: self.thread, id: job.short() }
    }

    /// The first of a receipt goes by its fingerprint, by which a repeat is known for one.
    fn receipt(&self, fingerprint: u64, repeated_at: Option<i64>) -> Name {
        let id = repeated_at.map_or(fingerprint, |seq| xxh3_64(&seq.to_le_bytes()));
        Name { thread: self.thread, id }
    }

    pub(crate) fn add_sender(&self, tail: &mut Tail<'_>, job: Key, job_id: &str) -> Result<()> {
        self.senders.insert(tail, self.sender(job), job_id.as_bytes()).map(drop)
    }

    /// False if the job was no sender.
    pub(crate) fn remove_sender(&self, tail: &mut Tail<'_>, job: Key) -> Result<bool> {
        self.senders.remove(tail, self.sender(job))
    }

    pub(crate) fn senders(&self, store: &impl Records, threads: Threads) -> Result<Vec<Text>> {
        let found = self.senders.find(store, threads, usize::MAX)?.into_iter();
        found.map(|(_, job_id)| Text::from_utf8(job_id).doing("read a message's state")).collect()
    }

    /// Whether a receipt in this thread would belong to any job.
    pub(crate) fn has_sender(&self, store: &impl Records, thread: Thread) -> Result<bool> {
        for threads in thread.agreeing() {
            if self.has_sender_in(store, threads)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn has_sender_in(&self, store: &impl Records, threads: Threads) -> Result<bool> {
        Ok(!self.senders.find(store, threads, 1)?.is_empty())
    }

    /// Says whether it is a repeat.
    pub(crate) fn add_receipt(
        &self,
        tail: &mut Tail<'_>,
        receipt: PackedEvent<'_>,
        fingerprint: u64,
    ) -> Result<bool> {
        let mut entry = Vec::new();
        Dictionary::default().write_event(receipt.stamp, receipt.fields, &mut entry);
        let is_repeat = !self.receipts.insert(tail, self.receipt(fingerprint, None), &entry)?;
        if is_repeat {
            let name = self.receipt(fingerprint, Some(receipt.stamp.seq));
            self.receipts.insert(tail, name, &entry)?;
        }
        Ok(is_repeat)
    }

    /// `repeated_at` is its `seq`, if it is a repeat.
    pub(crate) fn remove_receipt(
        &self,
        tail: &mut Tail<'_>,
        fingerprint: u64,
        repeated_at: Option<i64>,
    ) -> Result<()> {
        self.receipts.remove(tail, self.receipt(fingerprint, repeated_at)).map(drop)
    }

    pub(crate) fn receipts(&self, store: &impl Records, threads: Threads) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        for (name, entry) in self.receipts.find(store, threads, usize::MAX)? {
            Dictionary::default().read("", &entry, |entry| {
                if let Entry::Event(logged) = entry {
                    receipts.push(Receipt { logged, name });
                }
            })?;
        }
        Ok(receipts)
    }
}

/// Finds jobs' receipts. Long lists are read once, so no receipt may come or go while it is in use.
#[derive(Default)]
pub(crate) struct ReceiptFinder(HashMap<(Key, Threads), Rc<[Receipt]>>);

/// A job's receipts.
#[derive(Default)]
pub(crate) struct Receipts(Vec<Rc<[Receipt]>>);

impl ReceiptFinder {
    /// The receipts of the job that has these events.
    pub(crate) fn of(&mut self, store: &impl Records, events: &[Event]) -> Result<Receipts> {
        let (mut wanted, mut lists) = (Vec::new(), Vec::new());
        for sets in MessageSets::sent_by(events) {
            wanted.extend(sets.thread.agreeing().map(|threads| (sets, threads)));
        }
        // A list of all threads sorts first, and holds the others of its message.
        wanted.sort_unstable_by_key(|(sets, threads)| (sets.key(), *threads));
        wanted.dedup_by(|(later, threads), (kept, has)| {
            later.key() == kept.key() && (*has == Threads::All || has == threads)
        });
        for (sets, threads) in wanted {
            let list = match self.0.get(&(sets.key(), threads)) {
                Some(list) => Rc::clone(list),
                None => sets.receipts(store, threads)?.into(),
            };
            if list.len() >= WORTH_KEEPING {
                self.0.insert((sets.key(), threads), Rc::clone(&list));
            }
            lists.push(list);
        }
        Ok(Receipts(lists))
    }
}

impl Receipts {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Logged> {
        self.0.iter().flat_map(|list| list.iter()).map(|receipt| &receipt.logged)
    }

    /// Those that stand before this place in the log.
    pub(crate) fn before(&self, seq: i64) -> Vec<&Event> {
        self.iter().filter(|receipt| receipt.seq < seq).map(|receipt| &receipt.event).collect()
    }

    pub(crate) fn events(&self) -> Vec<&Event> {
        self.before(i64::MAX)
    }

    /// Of the job that has them and this state.
    pub(crate) fn last_seq(&self, own: i64) -> i64 {
        self.iter().map(|receipt| receipt.seq).fold(own, i64::max)
    }
}
