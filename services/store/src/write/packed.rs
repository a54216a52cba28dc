//! A batch as it waits for the writer, with its events packed into a third of their memory.

use std::ops::Range;

use lasthop_events::{Batch, Event, EventType, Position, Timestamp};

pub(crate) struct PackedBatch {
    /// All but its events.
    pub(crate) rest: Batch,
    job_ids: String,
    bytes: Vec<u8>,
    events: Vec<Slot>,
}

struct Slot {
    job_id: Range<u32>,
    start: u32,
    event_type: EventType,
    received_at: Timestamp,
    position: Option<Position>,
}

#[derive(Clone, Copy)]
pub(crate) struct PackedEvent<'a> {
    batch: &'a PackedBatch,
    slot: &'a Slot,
}

impl From<Batch> for PackedBatch {
    fn from(mut rest: Batch) -> Self {
        let (mut job_ids, mut bytes) = (String::new(), Vec::new());
        let at = |length: usize| u32::try_from(length).expect("a batch is under 4 GiB");
        let accepted = rest.take_events();
        let mut events = Vec::with_capacity(accepted.len());
        for accepted in accepted {
            let (event, id_start, start) = (&accepted.event, at(job_ids.len()), at(bytes.len()));
            job_ids.push_str(event.job_id());
            event.pack(&mut bytes);
            events.push(Slot {
                job_id: id_start..at(job_ids.len()),
                start,
                event_type: event.event_type(),
                received_at: accepted.received_at,
                position: accepted.position,
            });
        }
        job_ids.shrink_to_fit();
        bytes.shrink_to_fit();
        Self { rest, job_ids, bytes, events }
    }
}

impl PackedBatch {
    pub(crate) fn event(&self, place: usize) -> PackedEvent<'_> {
        PackedEvent { batch: self, slot: &self.events[place] }
    }

    pub(crate) fn events(&self) -> impl ExactSizeIterator<Item = PackedEvent<'_>> {
        (0..self.events.len()).map(|place| self.event(place))
    }

    pub(crate) fn records(&self) -> usize {
        self.events.len() + self.rest.records()
    }

    /// About how much memory it holds.
    pub(crate) fn footprint(&self) -> usize {
        let events = self.job_ids.len() + self.bytes.len() + size_of_val(&self.events[..]);
        size_of::<Self>() + self.rest.footprint() + events
    }
}

impl<'a> PackedEvent<'a> {
    pub(crate) fn job_id(self) -> &'a str {
        &self.batch.job_ids[self.slot.job_id.start as usize..self.slot.job_id.end as usize]
    }

    pub(crate) fn event_type(self) -> EventType {
        self.slot.event_type
    }

    pub(crate) fn received_at(self) -> Timestamp {
        self.slot.received_at
    }

    pub(crate) fn position(self) -> Option<&'a Position> {
        self.slot.position.as_ref()
    }

    /// Without its `job_id`.
    pub(crate) fn unpack(self) -> Event {
        let mut bytes = &self.batch.bytes[self.slot.start as usize..];
        Event::unpack("", &mut bytes).expect("this build packed it")
    }
}
