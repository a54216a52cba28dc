//! All that a job's verdict follows from.

use std::collections::{BTreeMap, BTreeSet};

use lasthop_events::{Event, Timestamp};
use lasthop_verdict::{Facts, Note, drop_old_heartbeats, fold};

use crate::error::Result;
use crate::history::reading::Records;
use crate::history::record::{Key, Kind};
use crate::jobs::entries::{self, Entry, Logged};
use crate::tables::job_rows::RowKey;

/// Fetching a record takes about as long as unpacking this much.
const RECORD_COST_BYTES: usize = 1024;
const NOTE_BYTES: usize = 32;
/// A job that is cheaper than this to read never gets a base record.
const CHEAP_BYTES: usize = if cfg!(test) { 1 << 10 } else { 16 << 10 };

#[derive(Default)]
pub(crate) struct Past {
    /// Less the old heartbeats. They have no `job_id`, which no rule reads.
    pub(crate) events: Vec<Event>,
    /// By `seq`.
    pub(crate) receipts: BTreeMap<i64, Event>,
    /// The latest from each linked job.
    pub(crate) notes: BTreeMap<Key, Note>,
    /// The number of its row. `None` if it has no events, and so no row.
    pub(crate) row: Option<i64>,
    /// Of its events and receipts.
    pub(crate) last_seq: i64,
    /// The offset of its latest record.
    pub(crate) latest: Option<u64>,
    /// Of reading it, in bytes.
    cost: usize,
}

impl Past {
    pub(crate) fn read(history: &impl Records, key: Key, buffer: &mut Vec<u8>) -> Result<Self> {
        Self::read_within(usize::MAX, history, key, buffer).map(Option::unwrap_or_default)
    }

    /// `None` if it costs more than reading so many bytes.
    pub(crate) fn read_within(
        limit: usize,
        history: &impl Records,
        key: Key,
        buffer: &mut Vec<u8>,
    ) -> Result<Option<Self>> {
        let (mut past, mut notes) = (Self::default(), BTreeMap::new());
        past.latest = history.walk(key, buffer, |record| {
            past.cost += RECORD_COST_BYTES + record.body.len();
            if past.cost > limit {
                return Ok(false);
            }
            entries::read("", record.body, |entry| match entry {
                Entry::Event(Logged { seq, event, .. }) => {
                    past.last_seq = past.last_seq.max(seq);
                    past.events.push(event);
                }
                Entry::Receipt(Logged { seq, event, .. }) => {
                    past.last_seq = past.last_seq.max(seq);
                    past.receipts.insert(seq, event);
                }
                Entry::Row(number) => past.row = past.row.max(Some(number)),
                Entry::Note(from, note) => drop(notes.entry(from).or_insert(note)),
            })?;
            Ok(record.kind == Kind::Delta)
        })?;
        drop_old_heartbeats(&mut past.events);
        past.notes.extend(notes.into_iter().filter_map(|(from, note)| Some((from, note?))));
        Ok((past.cost <= limit).then_some(past))
    }

    pub(crate) fn row_key(&self) -> Option<RowKey> {
        self.row.map(|number| RowKey { number, last_seq: self.last_seq })
    }

    /// It must have an event.
    pub(crate) fn facts(&self) -> Facts<'_> {
        fold(&self.events.iter().collect::<Vec<_>>(), &self.receipts.values().collect::<Vec<_>>())
    }

    /// Whether one base record would be far quicker to read, as after many heartbeats.
    pub(crate) fn wants_base(&self) -> bool {
        let events = || {
            self.events.iter().chain(self.receipts.values()).map(Event::footprint).sum::<usize>()
        };
        self.cost > CHEAP_BYTES
            && self.cost > CHEAP_BYTES + 2 * (events() + NOTE_BYTES * self.notes.len())
    }

    /// Writes a body that reads back as this.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        self.row.into_iter().for_each(|number| entries::write_row(number, out));
        for event in &self.events {
            entries::write_event(self.last_seq, Timestamp(0), event, out);
        }
        for (seq, receipt) in &self.receipts {
            entries::write_receipt(*seq, Timestamp(0), receipt, out);
        }
        for (from, note) in &self.notes {
            entries::write_note(*from, Some(*note), out);
        }
    }
}

/// Where the job's own events are in the log.
pub(crate) fn seqs_of(history: &impl Records, key: Key) -> Result<Vec<i64>> {
    let mut seqs = Vec::new();
    each_entry(history, key, "", |entry| {
        if let Entry::Event(logged) = entry {
            seqs.push(logged.seq);
        }
    })?;
    Ok(seqs)
}

/// Hands `each` every event and receipt of a job, in no promised order.
pub(crate) fn each_event(
    history: &impl Records,
    job_id: &str,
    mut each: impl FnMut(Logged),
) -> Result<()> {
    // A stale job may have been given a receipt twice.
    let mut receipts = BTreeSet::new();
    each_entry(history, Key::of_job(job_id), job_id, |entry| match entry {
        Entry::Event(logged) => each(logged),
        Entry::Receipt(logged) if receipts.insert(logged.seq) => each(logged),
        _ => {}
    })
}

/// Base records only repeat the others, and are left out.
fn each_entry(
    history: &impl Records,
    key: Key,
    job_id: &str,
    mut each: impl FnMut(Entry),
) -> Result<()> {
    let read = history.walk(key, &mut Vec::new(), |record| {
        if record.kind != Kind::Base {
            entries::read(job_id, record.body, &mut each)?;
        }
        Ok(true)
    });
    read.map(drop)
}
