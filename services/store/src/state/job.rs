//! One job's state: its events, the link states that it holds, and the number of its row.

use std::collections::BTreeMap;

use lasthop_events::{Event, Timestamp};
use lasthop_verdict::{LinkState, drop_old_heartbeats};

use crate::error::Result;
use crate::key::Key;
use crate::log::packed::Stamp;
pub(crate) use crate::state::entries::RemoteLink;
use crate::state::entries::{self, Dictionary, Entry, Logged};
use crate::state::reading::Records;
use crate::state::record::Kind;

/// Fetching a record takes about as long as unpacking this much.
const RECORD_COST_BYTES: usize = 1024;
const LINK_STATE_BYTES: usize = 32;
/// A job that is cheaper than this to read never gets a snapshot.
const CHEAP_BYTES: usize = if cfg!(test) { 1 << 10 } else { 16 << 10 };

/// The latest from each linked job.
pub(crate) type LinkStates = BTreeMap<Key, LinkState>;
pub(crate) type RemoteLinks = BTreeMap<Key, RemoteLink>;

/// It can be read into again and again, which saves allocating for each job.
#[derive(Default)]
pub(crate) struct JobState {
    /// Less the old heartbeats. They have no `job_id`, which no rule reads.
    pub(crate) events: Vec<Event>,
    pub(crate) link_states: LinkStates,
    pub(crate) remote: RemoteLinks,
    /// The number of its row. `None` if it has no events, and so no row.
    pub(crate) row: Option<i64>,
    /// Of its own events.
    pub(crate) last_seq: i64,
    /// The offset of its latest record.
    pub(crate) latest: Option<u64>,
    /// For writing its next event.
    pub(crate) dictionary: Dictionary,
    /// About how long it took to read, as a number of bytes.
    pub(crate) cost: usize,
}

impl JobState {
    /// Becomes the state that these records give.
    pub(crate) fn load(&mut self, records: &Chain) -> Result<()> {
        self.events.clear();
        self.link_states.clear();
        self.remote.clear();
        self.dictionary.clear();
        (self.row, self.last_seq) = (None, 0);
        self.latest = records.latest;
        self.cost = records.bodies.len() + RECORD_COST_BYTES * records.ends.len();
        for (_, body) in records.oldest_first() {
            self.dictionary.read("", body, |entry| match entry {
                Entry::Event(Logged { seq, event, .. }) => {
                    self.last_seq = self.last_seq.max(seq);
                    self.events.push(event);
                }
                Entry::Row(number) => self.row = Some(number),
                Entry::LinkState(from, Some(state)) => drop(self.link_states.insert(from, state)),
                Entry::LinkState(from, None) => drop(self.link_states.remove(&from)),
                Entry::RemoteLink(other, link) => drop(self.remote.insert(other, link)),
            })?;
        }
        drop_old_heartbeats(&mut self.events);
        Ok(())
    }

    /// Whether one snapshot would be far quicker to read, as after many heartbeats.
    pub(crate) fn wants_snapshot(&self) -> bool {
        let events = || self.events.iter().map(Event::footprint).sum::<usize>();
        let links = LINK_STATE_BYTES * (self.link_states.len() + self.remote.len());
        self.cost > CHEAP_BYTES && self.cost > CHEAP_BYTES + 2 * (events() + links)
    }

    /// Drops its events, and what it holds of other shards' jobs, since those never take it back.
    pub(crate) fn clear(&mut self) {
        self.events.clear();
        let remote = std::mem::take(&mut self.remote);
        self.link_states.retain(|from, _| remote.get(from).is_none_or(|link| link.version == 0));
    }

    /// Writes a body that reads back as this, with no record before it.
    pub(crate) fn write_whole(&mut self, out: &mut Vec<u8>) {
        self.dictionary.clear();
        self.row.into_iter().for_each(|number| entries::write_row(number, out));
        for event in &self.events {
            let stamp = Stamp::of(event, self.last_seq, Timestamp(0));
            self.dictionary.write_unpacked(stamp, event, out);
        }
        for (from, state) in &self.link_states {
            entries::write_link_state(*from, Some(*state), out);
        }
        for (other, link) in &self.remote {
            entries::write_remote_link(*other, *link, out);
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
    let records = Chain::read(store, key, &mut Vec::new(), |_| true)?;
    let mut dictionary = Dictionary::default();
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
pub(crate) struct Chain {
    /// The offset of the latest.
    latest: Option<u64>,
    bodies: Vec<u8>,
    ends: Vec<(Kind, usize)>,
}

impl Chain {
    /// All that a fold needs.
    pub(crate) fn since_snapshot(
        store: &impl Records,
        key: Key,
        buffer: &mut Vec<u8>,
    ) -> Result<Self> {
        Self::read(store, key, buffer, |kind| kind == Kind::Delta)
    }

    /// Goes back for as long as it may `pass` a record.
    fn read(
        store: &impl Records,
        key: Key,
        buffer: &mut Vec<u8>,
        pass: impl Fn(Kind) -> bool,
    ) -> Result<Self> {
        let mut chain = Self::default();
        chain.latest = store.walk(key, buffer, |record| {
            chain.bodies.extend_from_slice(record.body);
            chain.ends.push((record.kind, chain.bodies.len()));
            Ok(pass(record.kind))
        })?;
        Ok(chain)
    }

    fn oldest_first(&self) -> impl Iterator<Item = (Kind, &[u8])> {
        self.ends.iter().enumerate().rev().map(|(place, (kind, end))| {
            let start = place.checked_sub(1).map_or(0, |before| self.ends[before].1);
            (*kind, &self.bodies[start..*end])
        })
    }
}
