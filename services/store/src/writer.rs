//! The thread that commits. Whatever arrives during one commit is merged into the next, so
//! batches grow under load and commit at once when idle.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use lasthop_events::{Batch, Timestamp};

use crate::error::{Doing, Result};
use crate::{Store, held};

/// The queue takes batches until it holds this much. The count is two of DuckDB's row groups.
const FULL_RECORDS: usize = 2 * 122_880;
const FULL_BYTES: usize = 72 << 20;
/// After this long with nothing to commit, stale jobs are swept whatever the budget says.
const QUIET: Duration = Duration::from_millis(100);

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
struct Pending {
    batch: Option<Batch>,
    waiters: Vec<Outcome>,
    closed: bool,
}

impl Pending {
    fn is_full(&self) -> bool {
        let full =
            |batch: &Batch| batch.records() >= FULL_RECORDS || batch.footprint() >= FULL_BYTES;
        self.batch.as_ref().is_some_and(full)
    }
}

#[derive(Default)]
struct Queue {
    pending: Mutex<Pending>,
    arrived: Condvar,
    emptied: Condvar,
}

/// Hands batches to the writer's thread, which commits them in the order given.
#[derive(Clone)]
pub struct Writer(Arc<Queue>);

impl Writer {
    /// Moves the store to its own thread. `stopped` is dropped when that ends, as it does by
    /// itself after a write that could not be made.
    pub fn start(store: Store, stopped: impl Send + 'static) -> Result<(Self, WriterThread)> {
        let writer = Self(Arc::default());
        let closer = Closer(writer.clone());
        let thread = std::thread::Builder::new().name("writer".to_owned()).spawn(move || {
            let (closer, _stopped) = (closer, stopped);
            closer.0.run(store)
        });
        let thread =
            WriterThread { writer: writer.clone(), thread: thread.doing("start the writer")? };
        Ok((writer, thread))
    }

    /// Queues a batch, waiting for room.
    pub fn submit(&self, batch: Batch) -> Result<(), Refused> {
        let pending = held(self.0.pending.lock());
        let pending = self.0.emptied.wait_while(pending, |now| now.is_full() && !now.closed);
        self.add(held(pending), batch, None)
    }

    /// Queues a batch if there is room now.
    pub fn offer(&self, batch: Batch, stored: Outcome) -> Result<(), Refused> {
        self.add(held(self.0.pending.lock()), batch, Some(stored))
    }

    fn add(
        &self,
        mut pending: MutexGuard<'_, Pending>,
        batch: Batch,
        stored: Option<Outcome>,
    ) -> Result<(), Refused> {
        if pending.closed {
            return Err(Refused::Closed);
        }
        if pending.is_full() {
            return Err(Refused::Full);
        }
        match &mut pending.batch {
            Some(earlier) => earlier.append(batch),
            empty => *empty = Some(batch),
        }
        pending.waiters.extend(stored);
        self.0.arrived.notify_one();
        Ok(())
    }

    /// Empties the queue, waiting up to `patience` for something to be in it.
    fn take(&self, patience: Duration) -> Pending {
        let idle = |pending: &mut Pending| pending.batch.is_none() && !pending.closed;
        let pending = held(self.0.pending.lock());
        let (mut pending, _) = held(self.0.arrived.wait_timeout_while(pending, patience, idle));
        let closed = pending.closed;
        self.0.emptied.notify_all();
        std::mem::replace(&mut *pending, Pending { closed, ..Pending::default() })
    }

    fn close(&self) {
        held(self.0.pending.lock()).closed = true;
        self.0.arrived.notify_all();
        self.0.emptied.notify_all();
    }

    fn run(&self, mut store: Store) -> Result<()> {
        let mut retention_due = store.retention_interval().map(|_| Instant::now());
        loop {
            let until_retention =
                retention_due.map(|due| due.saturating_duration_since(Instant::now()));
            let patience =
                store.has_stale_jobs().then_some(QUIET).into_iter().chain(until_retention);
            let taken = self.take(patience.min().unwrap_or(Duration::from_secs(3600)));
            match taken.batch {
                Some(batch) => store.commit(batch)?,
                None => store.settle()?,
            }
            taken.waiters.into_iter().for_each(|stored| stored());
            if taken.closed {
                return store.close();
            }
            if retention_due.is_some_and(|due| due <= Instant::now())
                && !store.drop_expired(Timestamp::now())?
            {
                retention_due = store.retention_interval().map(|wait| Instant::now() + wait);
            }
        }
    }
}

/// Turns away whoever waits on a writer that has ended, even by a panic.
struct Closer(Writer);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.close();
        self.0.take(Duration::ZERO);
    }
}

pub struct WriterThread {
    writer: Writer,
    thread: JoinHandle<Result<()>>,
}

impl WriterThread {
    /// Commits what is queued and ends the thread. The error is the write that stopped it early.
    pub fn finish(self) -> Result<()> {
        self.writer.close();
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
