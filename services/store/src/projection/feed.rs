//! Hands the projector what has been appended, so that it need not read that back from the log.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::db::columns::ROW_GROUP;
use crate::log::append::Appended;
use crate::log::packed::PackedEvents;
use crate::log::state::LogOffset;

const FULL_EVENTS: usize = if cfg!(test) { 25 } else { ROW_GROUP as usize };
const FULL_BYTES: usize = 48 << 20;

/// The appends that the projector has yet to take.
#[derive(Default)]
pub(crate) struct Backlog {
    /// Any events before this one have to be read from the log.
    pub(crate) first_seq: i64,
    pub(crate) appends: Vec<PackedEvents>,
    pub(crate) end: LogOffset,
    events: usize,
    bytes: usize,
    is_new: bool,
}

impl Backlog {
    /// Everything up to `end`, with none of it in memory.
    pub(crate) fn in_the_log(end: LogOffset) -> Self {
        Self { first_seq: end.next_seq, end, ..Self::default() }
    }

    fn is_full(&self) -> bool {
        self.events >= FULL_EVENTS || self.bytes >= FULL_BYTES
    }
}

pub(crate) struct Feed {
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

impl Feed {
    pub(crate) fn new(log_end: LogOffset) -> Self {
        let backlog = Backlog { is_new: true, ..Backlog::in_the_log(log_end) };
        Self { backlog: Mutex::new(backlog), changed: Condvar::new() }
    }

    /// Never waits. If the feed is full, it forgets what it holds, which the log still has.
    pub(crate) fn push(&self, Appended { first_seq, events, end }: Appended) {
        let mut backlog = self.backlog.lock();
        if backlog.is_full() {
            *backlog = Backlog { first_seq, ..Backlog::default() };
        }
        backlog.events += events.len();
        backlog.bytes += events.footprint();
        backlog.appends.push(events);
        (backlog.end, backlog.is_new) = (end, true);
        self.changed.notify_all();
    }

    pub(crate) fn take(&self) -> Backlog {
        let mut backlog = self.backlog.lock();
        let empty = Backlog::in_the_log(backlog.end);
        self.changed.notify_all();
        std::mem::replace(&mut *backlog, empty)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.backlog.lock().is_full()
    }

    pub(crate) fn wait_for_room(&self, timeout: Duration) {
        self.changed.wait_while_for(&mut self.backlog.lock(), |it| it.is_full(), timeout);
    }

    pub(crate) fn wait_for_news(&self, timeout: Duration) {
        self.changed.wait_while_for(&mut self.backlog.lock(), |it| !it.is_new, timeout);
    }

    /// Ends a wait for news.
    pub(crate) fn wake(&self) {
        self.backlog.lock().is_new = true;
        self.changed.notify_all();
    }
}
