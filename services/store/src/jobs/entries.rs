//! What the records of a job's history hold: its events, its receipts, and notes from other jobs.

use lasthop_events::{Event, Timestamp};
use lasthop_verdict::Note;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::history::record::Key;

/// An event as it stands in the log.
pub(crate) struct Logged {
    pub(crate) seq: i64,
    pub(crate) received_at: Timestamp,
    pub(crate) event: Event,
}

pub(crate) enum Entry {
    Event(Logged),
    /// A copy of a receipt that belongs to the job.
    Receipt(Logged),
    /// The job has a new row, with this number.
    Row(i64),
    /// `None` takes the sender's last note back.
    Note(Key, Option<Note>),
}

#[derive(Serialize, Deserialize)]
enum Packed {
    /// The event itself follows.
    Event {
        seq: i64,
        received_at: i64,
    },
    Note(Key, Option<Note>),
    Receipt {
        seq: i64,
        received_at: i64,
    },
    Row(i64),
}

fn write(packed: &Packed, out: &mut Vec<u8>) {
    postcard::to_io(packed, out).expect("a Vec takes any value of known length");
}

pub(crate) fn write_event(seq: i64, received_at: Timestamp, event: &Event, out: &mut Vec<u8>) {
    write(&Packed::Event { seq, received_at: received_at.0 }, out);
    event.pack(out);
}

pub(crate) fn write_receipt(seq: i64, received_at: Timestamp, receipt: &Event, out: &mut Vec<u8>) {
    write(&Packed::Receipt { seq, received_at: received_at.0 }, out);
    receipt.pack(out);
}

pub(crate) fn write_row(number: i64, out: &mut Vec<u8>) {
    write(&Packed::Row(number), out);
}

/// A record has at most one note from each job.
pub(crate) fn write_note(from: Key, note: Option<Note>, out: &mut Vec<u8>) {
    write(&Packed::Note(from, note), out);
}

pub(crate) fn read(job_id: &str, mut body: &[u8], mut each: impl FnMut(Entry)) -> Result<()> {
    while !body.is_empty() {
        each(take(job_id, &mut body).ok_or_else(unreadable)?);
    }
    Ok(())
}

/// Reads what [`write_receipt`] wrote.
pub(crate) fn read_receipt(mut entry: &[u8]) -> Result<Logged> {
    match take("", &mut entry) {
        Some(Entry::Receipt(receipt)) => Ok(receipt),
        _ => Err(unreadable()),
    }
}

fn take(job_id: &str, body: &mut &[u8]) -> Option<Entry> {
    let packed;
    (packed, *body) = postcard::take_from_bytes(body).ok()?;
    let mut logged = |job_id, seq, received_at| {
        Some(Logged {
            seq,
            received_at: Timestamp(received_at),
            event: Event::unpack(job_id, body)?,
        })
    };
    Some(match packed {
        Packed::Event { seq, received_at } => Entry::Event(logged(job_id, seq, received_at)?),
        Packed::Receipt { seq, received_at } => Entry::Receipt(logged("", seq, received_at)?),
        Packed::Note(from, note) => Entry::Note(from, note),
        Packed::Row(number) => Entry::Row(number),
    })
}

fn unreadable() -> Error {
    let advice = "the store's history was packed by another build: run `lasthop rebuild`";
    Error::Incompatible(advice.to_owned())
}
