//! All that a job's verdict follows from.

use std::collections::BTreeMap;

use lasthop_events::{Event, Timestamp};
use lasthop_verdict::{Facts, Note, drop_superseded, fold};

use crate::error::Result;
use crate::history::reading::Records;
use crate::history::record::{JobKey, Kind};
use crate::jobs::entries::{self, Entry, Logged};

/// Fetching a record takes about as long as unpacking this much.
const RECORD_COST_BYTES: usize = 1024;
const NOTE_BYTES: usize = 32;
/// A job that is cheaper than this to read never gets a base record.
const CHEAP_BYTES: usize = if cfg!(test) { 1 << 10 } else { 16 << 10 };

#[derive(Default)]
pub(crate) struct Past {
    /// Less those that are superseded. They have no `job_id`, which no rule reads.
    pub(crate) events: Vec<Event>,
    /// The latest from each linked job.
    pub(crate) notes: BTreeMap<JobKey, Note>,
    /// Numbers the job's row. `None` if it has no events, and so no row.
    pub(crate) last_seq: Option<i64>,
    /// The offset of its latest record.
    pub(crate) latest: Option<u64>,
    /// Of reading it, in bytes.
    cost: usize,
}

impl Past {
    pub(crate) fn read(history: &impl Records, key: JobKey, buffer: &mut Vec<u8>) -> Result<Self> {
        Self::read_within(usize::MAX, history, key, buffer).map(Option::unwrap_or_default)
    }

    /// `None` if it costs more than reading so many bytes.
    pub(crate) fn read_within(
        limit: usize,
        history: &impl Records,
        key: JobKey,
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
                    past.last_seq = past.last_seq.max(Some(seq));
                    past.events.push(event);
                }
                Entry::Note(from, note) => drop(notes.entry(from).or_insert(note)),
            })?;
            Ok(record.kind == Kind::Delta)
        })?;
        drop_superseded(&mut past.events);
        past.notes.extend(notes.into_iter().filter_map(|(from, note)| Some((from, note?))));
        Ok((past.cost <= limit).then_some(past))
    }

    /// It must have an event.
    pub(crate) fn facts(&self) -> Facts<'_> {
        fold(&self.events.iter().collect::<Vec<_>>())
    }

    /// Whether one base record would be far quicker to read, as after many heartbeats.
    pub(crate) fn wants_base(&self) -> bool {
        let events = || self.events.iter().map(Event::footprint).sum::<usize>();
        self.cost > CHEAP_BYTES
            && self.cost > CHEAP_BYTES + 2 * (events() + NOTE_BYTES * self.notes.len())
    }

    /// Writes a body that reads back as this.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        for event in &self.events {
            entries::write_event(self.last_seq.unwrap_or_default(), Timestamp(0), event, out);
        }
        for (from, note) in &self.notes {
            entries::write_note(*from, Some(*note), out);
        }
    }
}

/// Hands `each` every event of a job, in no promised order.
pub(crate) fn each_event(
    history: &impl Records,
    job_id: &str,
    mut each: impl FnMut(Logged),
) -> Result<()> {
    history.walk(JobKey::of(job_id), &mut Vec::new(), |record| {
        if record.kind != Kind::Base {
            entries::read(job_id, record.body, |entry| {
                if let Entry::Event(logged) = entry {
                    each(logged);
                }
            })?;
        }
        Ok(true)
    })?;
    Ok(())
}
