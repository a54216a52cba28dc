//! The bounded queue before the appender. All that it holds goes into the next commit, so batches
//! grow under load and commit at once when idle.

use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::db::columns::ROW_GROUP;
use crate::log::packed::PackedBatch;

/// A batch of this size that nobody waits on is part of a backlog, with more right behind it.
const STREAMING_RECORDS: usize = 1_024;
/// How long the appender then lets the queue fill.
const BACKLOG_LINGER: Duration = Duration::from_millis(1_000);
/// How long the appender waits for the clients that it has just answered to send again. A commit
/// costs several times this whatever it holds, and they would otherwise take turns in two halves.
const CLIENT_LINGER: Duration = Duration::from_millis(4);
/// The queue takes batches until it holds this much. DuckDB writes a whole row group once, with no
/// write-ahead log and no remainder to be merged later.
const FULL_RECORDS: usize = ROW_GROUP as usize;
const FULL_BYTES: usize = 48 << 20;
/// A client cannot be made to wait as a source can, and one that is turned away loses its place. So it
/// is refused only at this many times as much.
const CLIENT_ALLOWANCE: usize = 3;

/// Why a batch was not queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    #[error("the store's queue is full")]
    Full,
    #[error("the store has stopped taking events")]
    Closed,
}

/// Called once its batch is durable, and dropped uncalled if the batch was not stored.
pub type Outcome = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Pending {
    pub(crate) batches: Vec<PackedBatch>,
    pub(crate) waiters: Vec<Outcome>,
    closed: bool,
    records: usize,
    bytes: usize,
    in_backlog: bool,
    expected_waiters: usize,
}

impl Pending {
    fn is_full(&self) -> bool {
        self.holds(1)
    }

    fn holds(&self, times_full: usize) -> bool {
        self.records >= times_full * FULL_RECORDS || self.bytes >= times_full * FULL_BYTES
    }

    fn expects_more(&self) -> bool {
        !self.closed
            && !self.is_full()
            && (self.in_backlog || self.waiters.len() < self.expected_waiters)
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    pending: Mutex<Pending>,
    arrived: Condvar,
    emptied: Condvar,
    closed: Condvar,
}

impl Queue {
    pub(crate) fn add_when_there_is_room(&self, batch: PackedBatch) -> Result<(), Refused> {
        let mut pending = self.pending.lock();
        self.emptied.wait_while(&mut pending, |now| now.is_full() && !now.closed);
        self.add_to(pending, batch, None)
    }

    pub(crate) fn add(&self, batch: PackedBatch, stored: Outcome) -> Result<(), Refused> {
        self.add_to(self.pending.lock(), batch, Some(stored))
    }

    fn add_to(
        &self,
        mut pending: MutexGuard<'_, Pending>,
        batch: PackedBatch,
        stored: Option<Outcome>,
    ) -> Result<(), Refused> {
        if pending.closed {
            return Err(Refused::Closed);
        }
        if pending.holds(CLIENT_ALLOWANCE) {
            return Err(Refused::Full);
        }
        pending.in_backlog = stored.is_none() && batch.records() >= STREAMING_RECORDS;
        pending.records += batch.records();
        pending.bytes += batch.footprint();
        pending.batches.push(batch);
        pending.waiters.extend(stored);
        if pending.batches.len() == 1 || !pending.expects_more() {
            self.arrived.notify_one();
        }
        Ok(())
    }

    /// Empties the queue, waiting up to `timeout` for something to be in it.
    pub(crate) fn take(&self, timeout: Duration) -> Pending {
        let mut pending = self.pending.lock();
        let idle = |now: &mut Pending| now.batches.is_empty() && !now.closed;
        self.arrived.wait_while_for(&mut pending, idle, timeout);
        let linger = if pending.in_backlog { BACKLOG_LINGER } else { CLIENT_LINGER };
        self.arrived.wait_while_for(&mut pending, |now| now.expects_more(), linger);
        let closed = pending.closed;
        self.emptied.notify_all();
        std::mem::replace(&mut *pending, Pending { closed, ..Pending::default() })
    }

    /// Tells the waiters that their batches are durable.
    pub(crate) fn acknowledge(&self, waiters: Vec<Outcome>) {
        let mut pending = self.pending.lock();
        pending.expected_waiters = pending.waiters.len() + waiters.len();
        drop(pending);
        waiters.into_iter().for_each(|stored| stored());
    }

    pub(crate) fn close(&self) {
        self.pending.lock().closed = true;
        self.arrived.notify_all();
        self.emptied.notify_all();
        self.closed.notify_all();
    }

    pub(crate) fn is_closed_and_empty(&self) -> bool {
        let pending = self.pending.lock();
        pending.closed && pending.batches.is_empty()
    }

    pub(crate) fn closes_within(&self, timeout: Duration) -> bool {
        let mut pending = self.pending.lock();
        self.closed.wait_while_for(&mut pending, |now| !now.closed, timeout);
        pending.closed
    }
}

#[cfg(test)]
mod tests {
    use lasthop_events::{Batch, Draft, EventType};

    use super::*;

    fn batch(events: usize) -> PackedBatch {
        let event = Draft::new(EventType::Seen, "j").build().unwrap();
        std::iter::repeat_n(event, events).collect::<Batch>().into()
    }

    #[test]
    fn a_full_queue_turns_a_client_away_and_makes_a_source_wait() {
        let queue = Queue::default();
        (0..CLIENT_ALLOWANCE)
            .for_each(|_| queue.add(batch(FULL_RECORDS), Box::new(|| {})).unwrap());
        assert_eq!(queue.add(batch(1), Box::new(|| {})), Err(Refused::Full));
        std::thread::scope(|scope| {
            scope.spawn(|| queue.add_when_there_is_room(batch(2)).unwrap());
            for records in [CLIENT_ALLOWANCE * FULL_RECORDS, 2] {
                assert_eq!(queue.take(Duration::from_secs(600)).records, records);
            }
        });
    }

    #[test]
    fn a_closed_queue_takes_no_more_and_still_gives_up_what_it_has() {
        let queue = Queue::default();
        queue.add_when_there_is_room(batch(3)).unwrap();
        queue.close();
        assert_eq!(queue.add_when_there_is_room(batch(1)), Err(Refused::Closed));
        assert!(!queue.is_closed_and_empty());
        assert_eq!(queue.take(Duration::MAX).records, 3);
        assert!(queue.is_closed_and_empty());
    }
}
