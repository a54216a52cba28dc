//! Events as they wait between threads, packed into a third of their memory.

use foldhash::{HashMap, HashMapExt};
use lasthop_events::packed::PackedField;
use lasthop_events::{Batch, Event, EventType, Position, Timestamp};

/// An event whose fields are still bytes.
#[derive(Clone, Copy)]
pub(crate) struct PackedEvent<'a> {
    /// Empty for a receipt.
    pub(crate) job_id: &'a str,
    pub(crate) stamp: Stamp,
    pub(crate) fields: &'a [u8],
}

/// What every event has, besides its job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stamp {
    /// Its place in the log, once it has one.
    pub(crate) seq: i64,
    pub(crate) event_type: EventType,
    pub(crate) occurred_at: Timestamp,
    pub(crate) received_at: Timestamp,
}

impl Stamp {
    pub(crate) fn of(event: &Event, seq: i64, received_at: Timestamp) -> Self {
        Self { seq, event_type: event.event_type(), occurred_at: event.occurred_at(), received_at }
    }
}

impl<'a> PackedEvent<'a> {
    pub(crate) fn fields(self) -> impl Iterator<Item = PackedField<'a>> + Clone {
        PackedField::all(self.fields)
    }

    /// Without its `job_id`, which no rule reads.
    pub(crate) fn unpack(self) -> Event {
        Self { job_id: "", ..self }.unpack_with_id()
    }

    #[inline]
    pub(crate) fn unpack_with_id(self) -> Event {
        let mut event = Event::bare(self.job_id, self.stamp.event_type, self.stamp.occurred_at);
        self.fields().for_each(|field| event.unpack_field(field).expect("this build packed it"));
        event
    }
}

#[derive(Default)]
pub(crate) struct PackedEvents {
    /// An id is not repeated for the next event of the same job.
    job_ids: String,
    fields: Vec<u8>,
    slots: Vec<Slot>,
}

/// The starts and ends of an event's bytes.
struct Slot {
    job_id: [u32; 2],
    fields: [u32; 2],
    stamp: Stamp,
}

impl PackedEvents {
    /// Room for as many events as these batches have.
    pub(crate) fn to_hold(batches: &[PackedBatch]) -> Self {
        let sum = |size: fn(&Self) -> usize| batches.iter().map(|it| size(&it.events)).sum();
        Self {
            job_ids: String::with_capacity(sum(|it| it.job_ids.len())),
            fields: Vec::with_capacity(sum(|it| it.fields.len())),
            slots: Vec::with_capacity(sum(Self::len)),
        }
    }

    pub(crate) fn push(&mut self, event: PackedEvent<'_>) {
        self.push_with(event.job_id, event.stamp, |out| out.extend_from_slice(event.fields));
    }

    pub(crate) fn pack(&mut self, event: &Event, seq: i64, received_at: Timestamp) {
        let stamp = Stamp::of(event, seq, received_at);
        self.push_with(event.job_id(), stamp, |out| event.pack_fields(out));
    }

    fn push_with(&mut self, job_id: &str, stamp: Stamp, write_fields: impl FnOnce(&mut Vec<u8>)) {
        let at = |length: usize| u32::try_from(length).expect("a batch is under 4 GiB");
        if !self.job_ids.ends_with(job_id) {
            self.job_ids.push_str(job_id);
        }
        let job_id = [at(self.job_ids.len() - job_id.len()), at(self.job_ids.len())];
        let start = at(self.fields.len());
        write_fields(&mut self.fields);
        self.slots.push(Slot { job_id, fields: [start, at(self.fields.len())], stamp });
    }

    #[inline]
    pub(crate) fn get(&self, place: usize) -> PackedEvent<'_> {
        let slot @ Slot { fields, stamp, .. } = &self.slots[place];
        PackedEvent {
            job_id: self.job_id(slot),
            stamp: *stamp,
            fields: &self.fields[fields[0] as usize..fields[1] as usize],
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = PackedEvent<'_>> + Clone {
        (0..self.len()).map(|place| self.get(place))
    }

    /// Each id, with how many events in a row have it.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (&str, usize)> {
        let runs = self.slots.chunk_by(|a, b| a.job_id == b.job_id);
        runs.map(|run| (self.job_id(&run[0]), run.len()))
    }

    fn job_id(&self, Slot { job_id: [start, end], .. }: &Slot) -> &str {
        &self.job_ids[*start as usize..*end as usize]
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    /// About how much memory they hold.
    pub(crate) fn footprint(&self) -> usize {
        self.job_ids.len() + self.fields.len() + size_of_val(&self.slots[..])
    }
}

/// A batch as it waits to be appended.
pub(crate) struct PackedBatch {
    pub(crate) events: PackedEvents,
    /// One for each event.
    pub(crate) positions: Vec<Option<Position>>,
    /// All but its events.
    pub(crate) rest: Batch,
}

impl From<Batch> for PackedBatch {
    fn from(mut rest: Batch) -> Self {
        let (mut events, mut positions) = (PackedEvents::default(), Vec::new());
        let mut accepted = rest.take_events();
        events.slots.reserve_exact(accepted.len());
        positions.reserve_exact(accepted.len());
        for accepted in &mut accepted {
            events.pack(&accepted.event, 0, accepted.received_at);
            positions.push(accepted.position.take());
        }
        Self { events, positions, rest }
    }
}

impl PackedBatch {
    pub(crate) fn records(&self) -> usize {
        self.events.len() + self.rest.records()
    }

    /// About how much memory it holds.
    pub(crate) fn footprint(&self) -> usize {
        let events = self.events.footprint() + size_of_val(&self.positions[..]);
        size_of::<Self>() + self.rest.footprint() + events
    }
}

/// Puts each job's items together, with the jobs in the order in which they first appear, and the
/// receipts, whose id is empty, before them all.
pub(crate) fn by_job<'a, T: Copy>(items: &[T], job_id: impl Fn(T) -> &'a str) -> Vec<T> {
    let mut numbers = HashMap::<&str, u32>::with_capacity(items.len() / 2);
    numbers.insert("", 0);
    let mut counts = vec![0];
    let number = |item: &T| {
        let number = *numbers.entry(job_id(*item)).or_insert(counts.len() as u32);
        counts.resize(counts.len().max(number as usize + 1), 0);
        counts[number as usize] += 1;
        number
    };
    let numbered: Vec<u32> = items.iter().map(number).collect();
    // A counting sort: each count becomes the place of that job's next item.
    let (mut next, mut start) = (counts, 0);
    for place in &mut next {
        start += std::mem::replace(place, start);
    }
    let mut grouped = items.to_vec();
    for (item, number) in items.iter().zip(numbered) {
        grouped[next[number as usize]] = *item;
        next[number as usize] += 1;
    }
    grouped
}
