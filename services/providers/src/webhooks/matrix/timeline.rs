//! Remembers rooms' latest events, since a read receipt names only the last message that it covers.

use hashlink::LruCache;
use lasthop_events::Text;

const MAX_ROOMS: usize = 2_000;
const MAX_EVENTS_A_ROOM: usize = 50;
const MAX_MARKS: usize = 50_000;

pub(super) struct Posted {
    pub(super) id: Text,
    pub(super) sender: Text,
    /// Its root's id, or `main`.
    pub(super) thread: Text,
    pub(super) is_message: bool,
}

/// The events that a reader's last two receipts named. The earlier is kept so that a repeat of the
/// later covers the same messages again.
#[derive(Default)]
struct Mark {
    before: Text,
    last: Text,
}

pub(super) struct Timelines {
    /// Oldest first.
    rooms: LruCache<Text, Vec<Posted>>,
    /// By room, reader and thread.
    marks: LruCache<[Text; 3], Mark>,
}

impl Default for Timelines {
    fn default() -> Self {
        Self { rooms: LruCache::new(MAX_ROOMS), marks: LruCache::new(MAX_MARKS) }
    }
}

impl Timelines {
    pub(super) fn add(&mut self, room: &str, posted: Posted) {
        let mut events = self.rooms.remove(room).unwrap_or_default();
        if events.iter().all(|known| known.id != posted.id) {
            events.drain(..(events.len() + 1).saturating_sub(MAX_EVENTS_A_ROOM));
            events.push(posted);
        }
        self.rooms.insert(room.into(), events);
    }

    /// The messages of others that a receipt covers and the reader's one before did not. Synapse
    /// does not say whether a receipt is for one thread, so each is taken for its event's only.
    pub(super) fn read(&mut self, room: &str, reader: &str, up_to: &str) -> Vec<Text> {
        let events = self.rooms.get(room).map_or(&[][..], |events| events);
        let place = |id: &str| events.iter().position(|posted| posted.id == id);
        let Some(last) = place(up_to) else { return vec![up_to.into()] };
        let thread = &events[last].thread;
        let key = [room.into(), reader.into(), thread.clone()];
        let mut mark = self.marks.remove(&key).unwrap_or_default();
        if mark.last != up_to {
            mark = Mark { before: mark.last, last: up_to.into() };
        }
        let first = place(&mark.before).map_or(0, |place| last.min(place + 1));
        self.marks.insert(key, mark);
        let is_covered =
            |it: &&Posted| it.is_message && it.sender != reader && it.thread == *thread;
        events[first..=last].iter().filter(is_covered).map(|it| it.id.clone()).collect()
    }
}
