//! Keeps each message's senders and receipts, and says which receipts a job has yet to get.

use std::rc::Rc;

use foldhash::HashMap;
use lasthop_events::{Event, Field, Text};
use lasthop_verdict::Message;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::Ledger;
use crate::error::{Doing, Result};
use crate::history::record::Key;
use crate::history::tail::Tail;
use crate::jobs::entries::{self, Logged};
use crate::receipts::tree::{Name, Thread, Tree};
use crate::tables::receipt_rows::{ReceiptChanges, Unmatched};

/// The same for a receipt's repeats, on every shard and in every release.
pub(crate) fn fingerprint(receipt: &Event) -> u64 {
    let mut hash = Xxh3::new();
    hash.update(&receipt.occurred_at().0.to_le_bytes());
    let names = [Field::Surface, Field::MessageId, Field::Thread, Field::Witness];
    let texts = names.map(|field| receipt.text(field).unwrap_or_default());
    for text in texts.into_iter().chain([receipt.event_type().name()]) {
        hash.update(text.as_bytes());
        hash.update(&[0xFF]);
    }
    hash.digest()
}

/// The two sets that a message has.
struct Sets {
    /// Each item is a job's id.
    senders: Tree,
    /// Each is a receipt, as an entry of a job's history.
    receipts: Tree,
    thread: Thread,
}

impl Sets {
    fn of(message: Message<'_>) -> Self {
        let [senders, receipts] = Key::of_message(message.surface, message.message_id).map(Tree);
        Self { senders, receipts, thread: Thread::of(message.thread) }
    }

    fn sender(&self, Key(job): Key) -> Name {
        Name { thread: self.thread, id: u64::from_le_bytes(std::array::from_fn(|at| job[at])) }
    }

    /// The first of a receipt goes by its fingerprint, by which a repeat is known for one.
    fn receipt(&self, fingerprint: u64, repeated_at: Option<i64>) -> Name {
        let id = repeated_at.map_or(fingerprint, |seq| xxh3_64(&seq.to_le_bytes()));
        Name { thread: self.thread, id }
    }
}

pub(crate) struct Matching {
    /// This write's receipts, for each job that had reported their message before it.
    due: HashMap<Text, Vec<Rc<Logged>>>,
    has_receipts: bool,
    pub(crate) changes: ReceiptChanges,
}

impl Matching {
    /// `ledger` has counted the write's events.
    pub(crate) fn new(ledger: &Ledger) -> Self {
        let changes = ReceiptChanges::new(ledger.tells_of_matches());
        Self { due: HashMap::default(), has_receipts: ledger.has_receipts, changes }
    }

    pub(crate) fn receive(&mut self, history: &mut Tail<'_>, receipt: Logged) -> Result<()> {
        let (sets, seq) = (Sets::of(Message::of_receipt(&receipt.event)), receipt.seq);
        let (fingerprint, mut entry) = (fingerprint(&receipt.event), Vec::new());
        entries::write_receipt(seq, receipt.received_at, &receipt.event, &mut entry);
        let is_repeat = !sets.receipts.insert(history, sets.receipt(fingerprint, None), &entry)?;
        if is_repeat {
            sets.receipts.insert(history, sets.receipt(fingerprint, Some(seq)), &entry)?;
        }
        let senders = sets.senders.agreeing(history, sets.thread, usize::MAX)?;
        if senders.is_empty() {
            self.changes.add(Unmatched::of(&receipt, fingerprint, is_repeat));
            return Ok(());
        }
        self.changes.tell(seq, fingerprint);
        let receipt = Rc::new(receipt);
        for (_, job_id) in senders {
            let job_id = Text::from_utf8(job_id).doing("read a message's history")?;
            self.due.entry(job_id).or_default().push(Rc::clone(&receipt));
        }
        Ok(())
    }

    /// Takes note of the messages that a job's new events name, and gives the receipts that the job
    /// may not have yet.
    pub(crate) fn receipts_for<'a>(
        &mut self,
        history: &mut Tail<'_>,
        (key, job_id): (Key, &str),
        new: impl Iterator<Item = &'a Event>,
    ) -> Result<Vec<Rc<Logged>>> {
        let mut receipts = self.due.remove(job_id).unwrap_or_default();
        for sets in new.filter_map(Message::sent_by).map(Sets::of) {
            let is_new = sets.senders.insert(history, sets.sender(key), job_id.as_bytes())?;
            if !(is_new && self.has_receipts) {
                continue;
            }
            for (name, entry) in sets.receipts.agreeing(history, sets.thread, usize::MAX)? {
                let receipt = entries::read_receipt(&entry)?;
                if sets.senders.agreeing(history, name.thread, 2)?.len() == 1 {
                    self.changes.remove(receipt.seq);
                    self.changes.tell(receipt.seq, fingerprint(&receipt.event));
                }
                receipts.push(Rc::new(receipt));
            }
        }
        Ok(receipts)
    }

    /// The jobs that have receipts due, in the order of those.
    pub(crate) fn jobs_with_receipts_due(&self) -> Vec<Text> {
        let mut jobs: Vec<_> = self.due.iter().map(|(job_id, due)| (due[0].seq, job_id)).collect();
        jobs.sort_unstable();
        jobs.into_iter().map(|(_, job_id)| job_id.clone()).collect()
    }

    /// Forgets that a job sent its messages. A receipt that was for it alone is dropped if it `goes`,
    /// by its fingerprint, and is otherwise unmatched again.
    pub(crate) fn forget_job(
        &mut self,
        history: &mut Tail<'_>,
        key: Key,
        events: &[Event],
        goes: &dyn Fn(u64) -> bool,
    ) -> Result<()> {
        let mut messages: Vec<_> = events.iter().filter_map(Message::sent_by).collect();
        messages.sort_unstable();
        messages.dedup();
        for sets in messages.into_iter().map(Sets::of) {
            sets.senders.remove(history, sets.sender(key))?;
            for (name, entry) in sets.receipts.agreeing(history, sets.thread, usize::MAX)? {
                if !sets.senders.agreeing(history, name.thread, 1)?.is_empty() {
                    continue;
                }
                let receipt = entries::read_receipt(&entry)?;
                let fingerprint = fingerprint(&receipt.event);
                if goes(fingerprint) {
                    sets.receipts.remove(history, name)?;
                    self.changes.dropped.push(receipt.seq);
                } else {
                    self.changes.add(Unmatched::of(&receipt, fingerprint, name.id != fingerprint));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn forget_receipt(&mut self, history: &mut Tail<'_>, row: &Unmatched) -> Result<()> {
        let sets = Sets::of(row.message());
        self.changes.remove(row.seq);
        self.changes.dropped.push(row.seq);
        sets.receipts
            .remove(history, sets.receipt(row.fingerprint, row.is_repeat.then_some(row.seq)))
    }
}
