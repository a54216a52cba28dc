//! What the records of a job hold: its events, the number of its row, and messages from other jobs.
//!
//! A job's events repeat each other: the same labels, the same thread, nearly the same time. So an
//! event is written as its difference from those before it, and a job's records are read oldest first.

use lasthop_events::packed::{PackedField, put_bytes, take_bytes};
use lasthop_events::{Event, EventType, Field, Timestamp};
use lasthop_verdict::LinkState;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::key::Key;
use crate::log::packed::Stamp;

/// Set on a field's number if the place of an earlier value follows, and not the value itself.
const REPEATED: u8 = 0x80;
/// Ends an event's fields.
const END: u8 = u8::MAX;
const MAX_HEAD_BYTES: usize = 40;
/// Only the first so many values can be referred to, which bounds the search for one.
const MAX_VALUES: usize = 32;

/// An event as it stands in the log.
#[derive(Clone)]
pub(crate) struct Logged {
    pub(crate) seq: i64,
    pub(crate) received_at: Timestamp,
    pub(crate) event: Event,
}

pub(crate) enum Entry {
    Event(Logged),
    /// The job has a new row, with this number.
    Row(i64),
    /// `None` takes the sender's last link state back.
    LinkState(Key, Option<LinkState>),
    RemoteLink(Key, RemoteLink),
}

/// What a job knows of a linked job on another partition, besides its link state.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RemoteLink {
    /// Of the link state that is held.
    pub(crate) version: u32,
    /// That job's partition, if it has asked to hear of this one.
    pub(crate) watches_from: Option<i32>,
}

#[derive(Serialize, Deserialize)]
enum Head {
    /// Its type, and how far its `seq` and its two times are from the last event's. Its fields follow.
    Event(u8, [i64; 3]),
    Row(i64),
    LinkState(Key, Option<LinkState>),
    RemoteLink(Key, RemoteLink),
}

fn write(head: &Head, out: &mut Vec<u8>) {
    let mut bytes = [0; MAX_HEAD_BYTES];
    out.extend_from_slice(postcard::to_slice(head, &mut bytes).expect("a head is short"));
}

pub(crate) fn write_row(number: i64, out: &mut Vec<u8>) {
    write(&Head::Row(number), out);
}

pub(crate) fn write_link_state(from: Key, state: Option<LinkState>, out: &mut Vec<u8>) {
    write(&Head::LinkState(from, state), out);
}

pub(crate) fn write_remote_link(other: Key, link: RemoteLink, out: &mut Vec<u8>) {
    write(&Head::RemoteLink(other, link), out);
}

/// What the events so far have left for the next one to refer to. Writing and reading both add to it.
#[derive(Default)]
pub(crate) struct Dictionary {
    /// The last event's `seq`, `occurred_at` and `received_at`.
    last: [i64; 3],
    bytes: Vec<u8>,
    /// The start and end of each value in `bytes`.
    values: Vec<(usize, usize)>,
}

impl Dictionary {
    pub(crate) fn clear(&mut self) {
        self.last = [0; 3];
        self.bytes.clear();
        self.values.clear();
    }

    fn remember(&mut self, value: &[u8]) {
        if self.values.len() < MAX_VALUES {
            self.values.push((self.bytes.len(), self.bytes.len() + value.len()));
            self.bytes.extend_from_slice(value);
        }
    }

    /// `fields` are as [`Event::pack_fields`] wrote them.
    pub(crate) fn write_event(&mut self, stamp: Stamp, fields: &[u8], out: &mut Vec<u8>) {
        let now = [stamp.seq, stamp.occurred_at.0, stamp.received_at.0];
        let last = std::mem::replace(&mut self.last, now);
        write(&Head::Event(stamp.event_type as u8, [0, 1, 2].map(|at| now[at] - last[at])), out);
        for PackedField { field, value } in PackedField::all(fields) {
            let is_same = |(start, end): &(usize, usize)| self.bytes[*start..*end] == *value;
            match self.values.iter().position(is_same) {
                Some(place) => out.extend([field as u8 | REPEATED, place as u8]),
                None => {
                    out.push(field as u8);
                    put_bytes(value, out);
                    self.remember(value);
                }
            }
        }
        out.push(END);
    }

    pub(crate) fn write_unpacked(&mut self, stamp: Stamp, event: &Event, out: &mut Vec<u8>) {
        let mut fields = Vec::new();
        event.pack_fields(&mut fields);
        self.write_event(stamp, &fields, out);
    }

    /// Hands `each` the entries of a record's body. Their events get this `job_id`.
    pub(crate) fn read(
        &mut self,
        job_id: &str,
        mut body: &[u8],
        mut each: impl FnMut(Entry),
    ) -> Result<()> {
        while !body.is_empty() {
            let unreadable = || Error::Damaged("a record of the state store is unreadable".into());
            each(self.take(job_id, &mut body).ok_or_else(unreadable)?);
        }
        Ok(())
    }

    fn take(&mut self, job_id: &str, body: &mut &[u8]) -> Option<Entry> {
        let head;
        (head, *body) = postcard::take_from_bytes(body).ok()?;
        let (event_type, steps) = match head {
            Head::Event(number, steps) => (*EventType::ALL.get(usize::from(number))?, steps),
            Head::Row(number) => return Some(Entry::Row(number)),
            Head::LinkState(from, state) => return Some(Entry::LinkState(from, state)),
            Head::RemoteLink(other, link) => return Some(Entry::RemoteLink(other, link)),
        };
        self.last = [0, 1, 2].map(|at| self.last[at] + steps[at]);
        let [seq, occurred_at, received_at] = self.last;
        let mut event = Event::bare(job_id, event_type, Timestamp(occurred_at));
        while let Some(&number) = Some(body.split_off_first()?).filter(|number| **number != END) {
            let field = *Field::ALL.get(usize::from(number & !REPEATED))?;
            if number & REPEATED == 0 {
                let value = take_bytes(body)?;
                event.unpack_field(PackedField { field, value })?;
                self.remember(value);
            } else {
                let (start, end) = *self.values.get(usize::from(*body.split_off_first()?))?;
                event.unpack_field(PackedField { field, value: &self.bytes[start..end] })?;
            }
        }
        Some(Entry::Event(Logged { seq, received_at: Timestamp(received_at), event }))
    }
}
