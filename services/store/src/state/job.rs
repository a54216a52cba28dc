//! One job's state: its events, the notes that it holds, and the number of its row.

use std::collections::BTreeMap;

use lasthop_events::{Event, Timestamp};
use lasthop_verdict::{Note, drop_old_heartbeats};

use crate::error::Result;
use crate::key::Key;
use crate::log::packed::Stamp;
use crate::state::entries::{self, Dictionary, Entry, Logged};
use crate::state::reading::Records;
use crate::state::record::Kind;

/// Fetching a record takes about as long as unpacking this much.
const RECORD_COST_BYTES: usize = 1024;
const NOTE_BYTES: usize = 32;
/// A job that is cheaper than this to read never gets a snapshot.
const CHEAP_BYTES: usize = if cfg!(test) { 1 << 10 } else { 16 << 10 };

/// The latest from each linked job.
pub(crate) type Notes = BTreeMap<Key, Note>;

/// It can be read into again and again, which saves allocating for each job.
#[derive(Default)]
pub(crate) struct JobState {
    /// Less the old heartbeats. They have no `job_id`, which no rule reads.
    pub(crate) events: Vec<Event>,
    pub(crate) notes: Notes,
    /// The number of its row. `None` if it has no events, and so no row.
    pub(crate) row: Option<i64>,
    /// Of its own events.
    pub(crate) last_seq: i64,
    /// The offset of its latest record.
    pub(crate) latest: Option<u64>,
    /// For writing its next event.
    pub(crate) dictionary: Dictionary,
    records: Chain,
}

impl JobState {
    /// Becomes the state of this job.
    pub(crate) fn read(&mut self, store: &impl Records, key: Key) -> Result<()> {
        self.events.clear();
        self.notes.clear();
        self.dictionary.clear();
        (self.row, self.last_seq) = (None, 0);
        self.latest = self.records.read(store, key, |kind| kind == Kind::Delta)?;
        for (_, body) in self.records.oldest_first() {
            self.dictionary.read("", body, |entry| match entry {
                Entry::Event(Logged { seq, event, .. }) => {
                    self.last_seq = self.last_seq.max(seq);
                    self.events.push(event);
                }
                Entry::Row(number) => self.row = Some(number),
                Entry::Note(from, Some(note)) => drop(self.notes.insert(from, note)),
                Entry::Note(from, None) => drop(self.notes.remove(&from)),
            })?;
        }
        drop_old_heartbeats(&mut self.events);
        Ok(())
    }

    /// About how long it took to read, as a number of bytes.
    pub(crate) fn cost(&self) -> usize {
        self.records.bodies.len() + RECORD_COST_BYTES * self.records.ends.len()
    }

    /// Whether one snapshot would be far quicker to read, as after many heartbeats.
    pub(crate) fn wants_snapshot(&self) -> bool {
        let events = || self.events.iter().map(Event::footprint).sum::<usize>();
        self.cost() > CHEAP_BYTES
            && self.cost() > CHEAP_BYTES + 2 * (events() + NOTE_BYTES * self.notes.len())
    }

    /// Writes a body that reads back as this, with no record before it.
    pub(crate) fn write_whole(&mut self, out: &mut Vec<u8>) {
        self.dictionary.clear();
        self.row.into_iter().for_each(|number| entries::write_row(number, out));
        for event in &self.events {
            let stamp = Stamp::of(event, self.last_seq, Timestamp(0));
            self.dictionary.write_unpacked(stamp, event, out);
        }
        for (from, note) in &self.notes {
            entries::write_note(*from, Some(*note), out);
        }
    }
}

/// Hands `each` every event of a job, old heartbeats included. They get this `job_id`.
pub(crate) fn each_event(
    store: &impl Records,
    key: Key,
    job_id: &str,
    mut each: impl FnMut(Logged),
) -> Result<()> {
    let (mut records, mut dictionary) = (Chain::default(), Dictionary::default());
    records.read(store, key, |_| true)?;
    for (kind, body) in records.oldest_first() {
        if kind != Kind::Delta {
            dictionary.clear();
        }
        // A snapshot only repeats events, but those after it refer to its values.
        dictionary.read(job_id, body, |entry| match entry {
            Entry::Event(logged) if kind != Kind::Snapshot => each(logged),
            _ => {}
        })?;
    }
    Ok(())
}

/// The bodies of one job's records, latest first.
#[derive(Default)]
struct Chain {
    bodies: Vec<u8>,
    ends: Vec<(Kind, usize)>,
    buffer: Vec<u8>,
}

impl Chain {
    /// Goes back for as long as it may `pass` a record. Gives the offset of the latest.
    fn read(
        &mut self,
        store: &impl Records,
        key: Key,
        pass: impl Fn(Kind) -> bool,
    ) -> Result<Option<u64>> {
        self.bodies.clear();
        self.ends.clear();
        store.walk(key, &mut self.buffer, |record| {
            self.bodies.extend_from_slice(record.body);
            self.ends.push((record.kind, self.bodies.len()));
            Ok(pass(record.kind))
        })
    }

    fn oldest_first(&self) -> impl Iterator<Item = (Kind, &[u8])> {
        self.ends.iter().enumerate().rev().map(|(place, (kind, end))| {
            let start = place.checked_sub(1).map_or(0, |before| self.ends[before].1);
            (*kind, &self.bodies[start..*end])
        })
    }
}
