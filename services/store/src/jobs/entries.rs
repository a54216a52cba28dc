//! What the records of a job's history hold: its events, and notes from other jobs.

use lasthop_events::{Event, Timestamp};
use lasthop_verdict::Note;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::history::record::JobKey;

/// An event as it stands in the log.
pub(crate) struct Logged {
    pub(crate) seq: i64,
    pub(crate) received_at: Timestamp,
    pub(crate) event: Event,
}

pub(crate) enum Entry {
    Event(Logged),
    /// `None` takes the sender's last note back.
    Note(JobKey, Option<Note>),
}

#[derive(Serialize, Deserialize)]
enum Packed {
    /// The event itself follows.
    Event {
        seq: i64,
        received_at: i64,
    },
    Note(JobKey, Option<Note>),
}

fn write(packed: &Packed, out: &mut Vec<u8>) {
    postcard::to_io(packed, out).expect("a Vec takes any value of known length");
}

pub(crate) fn write_event(seq: i64, received_at: Timestamp, event: &Event, out: &mut Vec<u8>) {
    write(&Packed::Event { seq, received_at: received_at.0 }, out);
    event.pack(out);
}

/// A record has at most one note from each job.
pub(crate) fn write_note(from: JobKey, note: Option<Note>, out: &mut Vec<u8>) {
    write(&Packed::Note(from, note), out);
}

pub(crate) fn read(job_id: &str, mut body: &[u8], mut each: impl FnMut(Entry)) -> Result<()> {
    let unreadable = || {
        let advice = "the store's history was packed by another build: run `lasthop rebuild`";
        Error::Incompatible(advice.to_owned())
    };
    while !body.is_empty() {
        let packed;
        (packed, body) = postcard::take_from_bytes(body).map_err(|_| unreadable())?;
        each(match packed {
            Packed::Note(from, note) => Entry::Note(from, note),
            Packed::Event { seq, received_at } => {
                let event = Event::unpack(job_id, &mut body).ok_or_else(unreadable)?;
                Entry::Event(Logged { seq, received_at: Timestamp(received_at), event })
            }
        });
    }
    Ok(())
}
