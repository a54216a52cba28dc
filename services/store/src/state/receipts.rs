//! What the state store has of a chat or mail message: the jobs that sent it, and its receipts.
//!
//! A receipt is stored once, however many jobs it belongs to. Each of them reads it from here.

use std::rc::Rc;

use foldhash::HashMap;
use lasthop_events::messages::Sending;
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

/// No text begins with this byte.
const REMOTE: u8 = 0xFF;

/// A job that sent a message.
pub(crate) enum Sender {
    Here(Text),
    /// It is on this partition, and gets copies of the receipts.
    Remote(i32),
}

/// A message's two sets, and the thread in which one event places it.
#[derive(Clone, Copy)]
pub(crate) struct MessageSets {
    /// Each item is a job's id, or else [`REMOTE`] and the partition of a job that is elsewhere.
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
    fn read_all(items: Vec<(Name, Vec<u8>)>) -> Result<Vec<Self>> {
        let mut receipts = Vec::new();
        for (name, entry) in items {
            Dictionary::default().read("", &entry, |entry| {
                if let Entry::Event(logged) = entry {
                    receipts.push(Self { logged, name });
                }
            })?;
        }
        Ok(receipts)
    }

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

    /// The messages that a job's events say it sent, each once, with their sets.
    pub(crate) fn sent_by(events: &[Event]) -> impl Iterator<Item = (Message<'_>, Self)> {
        let mut messages: Vec<_> = events.iter().filter_map(Message::sent_by).collect();
        messages.sort_unstable();
        messages.dedup();
        messages.into_iter().map(|message| (message, Self::of(message)))
    }

    /// How another shard is told that this job sent the message.
    pub(crate) fn sending(&self, job: Key) -> Sending {
        let message = [self.senders, self.receipts].map(|Set(key)| key.0);
        Sending { job: job.short(), message, thread: self.thread.0 }
    }

    pub(crate) fn of_sending(Sending { message, thread, .. }: Sending) -> Self {
        let [senders, receipts] = message.map(|key| Set(Key(key)));
        Self { senders, receipts, thread: Thread(thread) }
    }

    /// Stands for the message, in whichever thread.
    pub(crate) fn key(&self) -> Key {
        self.senders.0
    }

    fn sender(&self, job: Key) -> Name {
        Name { thread: self.thread, id: job.short() }
    }

    /// A store that owns a job as well as its message has it as a sender in both ways.
    fn remote_sender(&self, sending: Sending) -> Name {
        Name { thread: self.thread, id: !sending.job }
    }

    /// The first of a receipt goes by its fingerprint, by which a repeat is known for one.
    fn receipt(&self, fingerprint: u64, repeated_at: Option<i64>) -> Name {
        let id = repeated_at.map_or(fingerprint, |seq| xxh3_64(&seq.to_le_bytes()));
        Name { thread: self.thread, id }
    }

    /// False if the job was a sender already.
    pub(crate) fn add_sender(&self, tail: &mut Tail<'_>, job: Key, job_id: &str) -> Result<bool> {
        self.senders.insert(tail, self.sender(job), job_id.as_bytes())
    }

    pub(crate) fn add_remote_sender(
        &self,
        tail: &mut Tail<'_>,
        sending: Sending,
        home: i32,
    ) -> Result<bool> {
        let [a, b, c, d] = home.to_le_bytes();
        self.senders.insert(tail, self.remote_sender(sending), &[REMOTE, a, b, c, d])
    }

    pub(crate) fn remove_remote_sender(
        &self,
        tail: &mut Tail<'_>,
        sending: Sending,
    ) -> Result<bool> {
        self.senders.remove(tail, self.remote_sender(sending))
    }

    /// False if the job was no sender.
    pub(crate) fn remove_sender(&self, tail: &mut Tail<'_>, job: Key) -> Result<bool> {
        self.senders.remove(tail, self.sender(job))
    }

    pub(crate) fn senders(&self, store: &impl Records, threads: Threads) -> Result<Vec<Sender>> {
        let sender = |(_, item): (Name, Vec<u8>)| match item[..] {
            [REMOTE, a, b, c, d] => Ok(Sender::Remote(i32::from_le_bytes([a, b, c, d]))),
            _ => Text::from_utf8(item).map(Sender::Here).doing("read a message's state"),
        };
        self.senders.find(store, threads, usize::MAX)?.into_iter().map(sender).collect()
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
        Receipt::read_all(self.receipts.find(store, threads, usize::MAX)?)
    }

    /// Whether it has a receipt that is the same as this one in every field.
    pub(crate) fn has_receipt(
        &self,
        tail: &Tail<'_>,
        event: &Event,
        fingerprint: u64,
    ) -> Result<bool> {
        let name = self.receipt(fingerprint, None);
        let Some(first) = self.receipts.get(tail, name)? else { return Ok(false) };
        let has_it = |all: Vec<Receipt>| all.iter().any(|it| it.logged.event == *event);
        Ok(has_it(Receipt::read_all(vec![(name, first)])?)
            || has_it(self.receipts(tail, Threads::Only(self.thread))?))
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
        for (_, sets) in MessageSets::sent_by(events) {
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
