//! Starts and stops the store's threads: one appends, one projects, and two see to upkeep.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lasthop_events::Batch;

use crate::admin::Admin;
use crate::error::{Doing, Result};
use crate::service::queue::{Outcome, Pending, Queue, Refused};
use crate::service::upkeep;
use crate::store::Store;

/// How soon an idle thread notices that a write has failed on another.
const IDLE: Duration = Duration::from_millis(500);
/// How often the projector looks whether a flush has ended, or is due.
const FLUSH_POLL: Duration = Duration::from_millis(2);
/// How long appends wait for a projector that has fallen behind. It is far quicker when it gets events
/// in memory, but one very large job must not hold up everyone's writes.
const PATIENCE: Duration = Duration::from_secs(2);

/// What one of the threads does.
type Work = Box<dyn FnOnce(&Admin, &Queue) -> Result<()> + Send>;

/// Hands batches to the appender, which stores them in the order given.
#[derive(Clone)]
pub struct Writer(Arc<Queue>);

impl Writer {
    /// Moves the store to its own threads. `stopped` is dropped when they stop taking batches, as they
    /// do by themselves after a write that could not be made.
    pub fn start(store: Store, stopped: impl Send + 'static) -> Result<(Self, WriterThreads)> {
        let queue = Arc::<Queue>::default();
        let spawn = |name: &str, run: Work| {
            let (admin, closer) = (store.admin(), Closer(Arc::clone(&queue)));
            let thread = thread::Builder::new().name(name.to_owned());
            thread
                .spawn(move || closer.after(|queue| run(&admin, queue)))
                .doing("start the store's threads")
        };
        let appender = move |admin: &Admin, queue: &Queue| {
            let _stopped = stopped;
            let appended = append(admin, queue);
            // Whoever still waits is turned away.
            queue.close();
            queue.take(Duration::ZERO);
            appended
        };
        let threads = vec![
            spawn("projector", Box::new(project))?,
            spawn("appender", Box::new(appender))?,
            spawn("upkeep", Box::new(upkeep::keep_up))?,
            spawn("check", Box::new(upkeep::keep_checking))?,
        ];
        Ok((Self(Arc::clone(&queue)), WriterThreads { store, queue, threads }))
    }

    /// Queues a batch, waiting for room.
    pub fn submit(&self, batch: Batch) -> Result<(), Refused> {
        self.0.add_when_there_is_room(batch.into())
    }

    /// Queues a batch if there is room now.
    pub fn offer(&self, batch: Batch, stored: Outcome) -> Result<(), Refused> {
        self.0.add(batch.into(), stored)
    }
}

fn append(admin: &Admin, queue: &Queue) -> Result<()> {
    let (log, feed) = (&admin.reader.log, &admin.projection.feed);
    while !queue.is_closed_and_empty() {
        admin.reader.db.check_writable()?;
        let Pending { batches, waiters, .. } = queue.take(IDLE);
        if !batches.is_empty() {
            log.append(batches, |appended| feed.push(appended))?;
            queue.acknowledge(waiters);
            feed.wait_for_room(PATIENCE);
        }
    }
    Ok(())
}

fn project(admin: &Admin, queue: &Queue) -> Result<()> {
    while !queue.closes_within(Duration::ZERO) {
        let is_flushing = admin.projection.advance()?;
        admin.projection.renew_schedules()?;
        admin.projection.feed.wait_for_news(if is_flushing { FLUSH_POLL } else { IDLE });
    }
    Ok(())
}

/// Stops the other threads when one ends, even by a panic.
struct Closer(Arc<Queue>);

impl Closer {
    fn after<T>(self, work: impl FnOnce(&Queue) -> T) -> T {
        work(&self.0)
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub struct WriterThreads {
    store: Store,
    queue: Arc<Queue>,
    threads: Vec<JoinHandle<Result<()>>>,
}

impl WriterThreads {
    /// Stores what is queued, and closes the store. The error is the write that stopped it early.
    pub fn finish(self) -> Result<()> {
        let admin = self.store.admin();
        self.queue.close();
        admin.projection.feed.wake();
        admin.reader.db.memory.stop_queries();
        let join =
            |thread: JoinHandle<_>| thread.join().unwrap_or_else(|panic| resume_unwind(panic));
        let ended: Vec<Result<()>> = self.threads.into_iter().map(join).collect();
        ended.into_iter().collect::<Result<()>>().and_then(|()| self.store.close())
    }
}
