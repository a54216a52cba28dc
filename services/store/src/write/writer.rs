//! The thread that commits.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use lasthop_events::Batch;

use crate::error::{Doing, Error, Result};
use crate::write::queue::{Outcome, Pending, Queue, Refused};
use crate::{Admin, Reader, Store};

/// After this long with nothing to commit, stale jobs are swept whatever the budget says.
const QUIET: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_secs(3600);

/// Hands batches to the writer's thread, which commits them in the order given.
#[derive(Clone)]
pub struct Writer(Arc<Queue>);

impl Writer {
    /// Moves the store to its own thread. `stopped` is dropped when that ends, as it does by
    /// itself after a write that could not be made.
    pub fn start(store: Store, stopped: impl Send + 'static) -> Result<(Self, WriterThread)> {
        let writer = Self(Arc::default());
        let (reader, retention) =
            (Reader { shared: Arc::clone(&store.shared) }, store.settings.retention);
        let closer = Closer(Arc::clone(&writer.0));
        let thread = std::thread::Builder::new().name("writer".to_owned()).spawn(move || {
            let (closer, _stopped) = (closer, stopped);
            Self(Arc::clone(&closer.0)).run(store)
        });
        let (thread, admin) =
            (thread.doing("start the writer")?, Admin { reader, writer: writer.clone() });
        let retention = retention.map(|retention| {
            let admin = admin.clone();
            std::thread::spawn(move || admin.keep_retention(retention))
        });
        Ok((writer, WriterThread { admin, thread, retention }))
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

    pub(crate) fn closes_within(&self, timeout: Duration) -> bool {
        self.0.closes_within(timeout)
    }

    fn run(&self, mut store: Store) -> Result<()> {
        loop {
            let taken = self.0.take(if store.has_stale_jobs() { QUIET } else { IDLE });
            match taken.batches[..] {
                [] if taken.closed => return store.close(),
                [] => store.settle()?,
                _ => self.commit(&mut store, taken)?,
            }
            self.0.take_changes().into_iter().try_for_each(|change| change(&mut store))?;
        }
    }

    /// Commits a batch and, for as long as there is a backlog and no change is waiting, those behind
    /// it, folding each while the one before it is written.
    fn commit(&self, store: &mut Store, taken: Pending) -> Result<()> {
        let (mut prepared, mut waiters) = (store.prepare(taken.batches)?, taken.waiters);
        while prepared.backlog && !self.0.has_changes() {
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
    admin: Admin,
    thread: JoinHandle<Result<()>>,
    retention: Option<JoinHandle<()>>,
}

impl WriterThread {
    /// Commits what is queued and ends the thread. The error is the write that stopped it early.
    pub fn finish(self) -> Result<()> {
        self.admin.writer.0.close();
        if let Some(retention) = self.retention {
            self.admin.reader.shared.memory.stop_queries();
            retention.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
