//! The thread that commits.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use lasthop_events::{Batch, Timestamp};

use crate::Store;
use crate::error::{Doing, Error, Result};
use crate::queue::{Outcome, Pending, Queue, Refused};

/// After this long with nothing to commit, stale jobs are swept whatever the budget says.
const QUIET: Duration = Duration::from_millis(100);

/// Hands batches to the writer's thread, which commits them in the order given.
#[derive(Clone)]
pub struct Writer(Arc<Queue>);

impl Writer {
    /// Moves the store to its own thread. `stopped` is dropped when that ends, as it does by
    /// itself after a write that could not be made.
    pub fn start(store: Store, stopped: impl Send + 'static) -> Result<(Self, WriterThread)> {
        let writer = Self(Arc::default());
        let closer = Closer(Arc::clone(&writer.0));
        let thread = std::thread::Builder::new().name("writer".to_owned()).spawn(move || {
            let (closer, _stopped) = (closer, stopped);
            Self(Arc::clone(&closer.0)).run(store)
        });
        let thread =
            WriterThread { writer: writer.clone(), thread: thread.doing("start the writer")? };
        Ok((writer, thread))
    }

    /// Queues a batch, waiting for room.
    pub fn submit(&self, batch: Batch) -> Result<(), Refused> {
        self.0.add_when_there_is_room(batch)
    }

    /// Queues a batch if there is room now.
    pub fn offer(&self, batch: Batch, stored: Outcome) -> Result<(), Refused> {
        self.0.add(batch, stored)
    }

    /// Has the writer make a change between two commits, and waits for it. A write that fails
    /// stops the writer, as a batch's does.
    pub(crate) fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (made, outcome) = mpsc::channel();
        self.0.add_change(Box::new(move |store| match change(store) {
            Err(failure @ Error::Failed { .. }) => Err(failure),
            other => {
                made.send(other).unwrap_or_default();
                Ok(())
            }
        }));
        outcome.recv().map_err(|_| Refused::Closed).doing("change the store")?
    }

    fn run(&self, mut store: Store) -> Result<()> {
        let mut retention_due = store.retention_interval().map(|_| Instant::now());
        loop {
            let until_retention =
                retention_due.map(|due| due.saturating_duration_since(Instant::now()));
            let timeout =
                store.has_stale_jobs().then_some(QUIET).into_iter().chain(until_retention);
            let taken = self.0.take(timeout.min().unwrap_or(Duration::from_secs(3600)));
            let retention_is_due = || retention_due.is_some_and(|due| due <= Instant::now());
            match taken.batches[..] {
                [] if taken.closed => return store.close(),
                [] => store.settle()?,
                _ => {
                    self.commit(&mut store, taken, || retention_is_due() || self.0.has_changes())?
                }
            }
            self.0.take_changes().into_iter().try_for_each(|change| change(&mut store))?;
            let put_off = |error| {
                tracing::error!(%error, "retention is put off until its next turn");
                false
            };
            if retention_is_due() && !store.drop_expired(Timestamp::now()).unwrap_or_else(put_off) {
                retention_due = store.retention_interval().map(|wait| Instant::now() + wait);
            }
        }
    }

    /// Commits a batch and, for as long as there is a backlog and no call to `pause`, those behind
    /// it, folding each while the one before it is written.
    fn commit(&self, store: &mut Store, taken: Pending, pause: impl Fn() -> bool) -> Result<()> {
        let (mut prepared, mut waiters) = (store.prepare(taken.batches)?, taken.waiters);
        while prepared.backlog && !pause() {
            let own = std::mem::take(&mut waiters);
            let next = || {
                let taken = self.0.take(QUIET);
                waiters = taken.waiters;
                Some(taken.batches).filter(|batches| !batches.is_empty())
            };
            match store.commit_overlapped(prepared, || self.0.acknowledge(own), next)? {
                Some(next) => prepared = next,
                None => return Ok(()),
            }
        }
        store.commit_prepared(prepared).map(|()| self.0.acknowledge(waiters))
    }
}

/// Turns away whoever waits on a writer that has ended, even by a panic.
struct Closer(Arc<Queue>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.close();
        self.0.take(Duration::ZERO);
        self.0.take_changes();
    }
}

pub struct WriterThread {
    writer: Writer,
    thread: JoinHandle<Result<()>>,
}

impl WriterThread {
    /// Commits what is queued and ends the thread. The error is the write that stopped it early.
    pub fn finish(self) -> Result<()> {
        self.writer.0.close();
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
