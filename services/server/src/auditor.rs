//! The reading side of the service: whether it is caught up, and the counts that a scrape serves.

use std::sync::atomic::AtomicI64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lasthop_events::Following;
use lasthop_store::{Census, Counts, Limits, Reader, Status};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::Schedule;

pub(crate) const TICK: Duration = Duration::from_millis(50);
/// Under load, counts are refreshed no more often than this; when idle, this often.
const BUSY_REFRESH: Duration = Duration::from_millis(400);
const IDLE_REFRESH: Duration = Duration::from_secs(1);
/// While catching up, counting rests this many times its cost, up to `LONGEST_REST`.
const BEHIND_REST: u32 = 24;
const LONGEST_REST: Duration = Duration::from_secs(20);
/// Under steady load some job is nearly always waiting for a sweep. This long is still "recent".
const STALE_GRACE: Duration = Duration::from_secs(5);
/// How long a read waits for a sweep, so that it sees what was acknowledged before it.
const SWEEP_PATIENCE: Duration = Duration::from_secs(3);

/// How long the start waits for the first counts. A large store is served before it has them.
const FIRST_COUNT_PATIENCE: Duration = Duration::from_secs(1);

/// A log outside the store.
pub trait Upstream: Send + Sync {
    /// How `committed`, the positions in DuckDB, stand against the log's end. It must not block.
    fn status(&self, committed: Option<&Following>) -> UpstreamStatus;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UpstreamStatus {
    pub caught_up: bool,
    /// `None` when it is not known.
    pub lag_records: Option<u64>,
}

#[derive(Clone)]
pub struct AuditorOptions {
    /// `None` when the store's own `events` are the log.
    pub upstream: Option<Arc<dyn Upstream>>,
    /// `all`, or a shard's partitions.
    pub shard: String,
    pub limits: Limits,
    /// How many analysts' statements may run at once.
    pub sql_concurrency: usize,
    pub snapshots: Option<Schedule>,
}

#[derive(Clone)]
pub(crate) struct Health {
    pub(crate) store: Status,
    pub(crate) caught_up: bool,
    pub(crate) lag_records: Option<u64>,
}

/// Counts, and the health from just before they were taken: they include all that it reports.
pub(crate) struct Refreshed {
    pub(crate) health: Health,
    pub(crate) counts: Counts,
    pub(crate) at: Instant,
}

/// Each kind of read has its own turns, so that one kind cannot crowd out another.
pub(crate) struct Turns {
    pub(crate) jobs: Arc<Semaphore>,
    pub(crate) named_queries: Arc<Semaphore>,
    pub(crate) sql: Arc<Semaphore>,
    pub(crate) snapshots: Arc<Semaphore>,
}

pub(crate) struct Inner {
    pub(crate) reader: Reader,
    pub(crate) options: AuditorOptions,
    pub(crate) turns: Turns,
    /// In microseconds; 0 before the first.
    pub(crate) snapshot_at: AtomicI64,
    refreshed: Mutex<Option<Arc<Refreshed>>>,
    /// When the upstream log was last found to be ahead.
    behind_at: Mutex<Instant>,
}

#[derive(Clone)]
pub struct Auditor(pub(crate) Arc<Inner>);

/// The threads that refresh the counts and take snapshots.
pub struct Background(Vec<JoinHandle<lasthop_store::Result<()>>>);

impl Background {
    /// Waits for them, after `stop` was cancelled. The error is what made them cancel it.
    pub fn finish(self) -> lasthop_store::Result<()> {
        let join =
            |thread: JoinHandle<_>| thread.join().unwrap_or_else(|p| std::panic::resume_unwind(p));
        self.0.into_iter().try_for_each(join)
    }
}

fn held<T>(lock: &Mutex<T>) -> MutexGuard<'_, T> {
    lock.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Auditor {
    /// Keeps the counts fresh until `stop` is cancelled, which it does
    /// itself if the store dies.
    pub fn start(
        reader: Reader,
        options: AuditorOptions,
        stop: &CancellationToken,
    ) -> lasthop_store::Result<(Self, Background)> {
        let turns = |count: usize| Arc::new(Semaphore::new(count));
        let census = Census::new(&reader)?;
        let auditor = Self(Arc::new(Inner {
            turns: Turns {
                jobs: turns(4),
                named_queries: turns(2),
                sql: turns(options.sql_concurrency),
                snapshots: turns(1),
            },
            reader,
            options,
            snapshot_at: AtomicI64::new(0),
            refreshed: Mutex::new(None),
            behind_at: Mutex::new(Instant::now()),
        }));
        let (refresher, stopping) = (auditor.clone(), stop.clone());
        let mut threads = vec![thread::spawn(move || {
            let _stops_the_service = stopping.clone().drop_guard();
            refresher.keep_fresh(census, &stopping)
        })];
        if let Some(schedule) = auditor.0.options.snapshots.clone() {
            let (auditor, stop) = (auditor.clone(), stop.clone());
            threads.push(thread::spawn(move || {
                schedule.follow(&auditor, &stop);
                Ok(())
            }));
        }
        let began = Instant::now();
        while auditor.refreshed().is_none() && began.elapsed() < FIRST_COUNT_PATIENCE {
            thread::sleep(TICK / 10);
        }
        Ok((auditor, Background(threads)))
    }

    pub(crate) fn mode(&self) -> &'static str {
        if self.0.options.upstream.is_some() { "kafka" } else { "embedded" }
    }

    pub(crate) fn health(&self) -> Health {
        let store = self.0.reader.status();
        let UpstreamStatus { caught_up, lag_records } = match &self.0.options.upstream {
            Some(upstream) => upstream.status(store.ledger.following.as_ref()),
            None => UpstreamStatus { caught_up: true, lag_records: Some(0) },
        };
        let mut behind_at = held(&self.0.behind_at);
        if !caught_up {
            *behind_at = Instant::now();
        }
        // Jobs that went stale during a backlog get no grace: the backlog is not over without them.
        let folded =
            store.stale_jobs == 0 || store.stale_for < STALE_GRACE.min(behind_at.elapsed());
        Health { store, caught_up: caught_up && folded, lag_records }
    }

    pub(crate) fn refreshed(&self) -> Option<Arc<Refreshed>> {
        held(&self.0.refreshed).clone()
    }

    /// Waits, briefly, until the jobs that are stale now have been swept.
    pub(crate) async fn swept(&self) {
        let began = Instant::now();
        while self.0.reader.status().stale_for > began.elapsed() && began.elapsed() < SWEEP_PATIENCE
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    fn refresh(&self, census: &mut Census) -> lasthop_store::Result<()> {
        let health = self.health();
        let counts = census.count()?;
        *held(&self.0.refreshed) = Some(Arc::new(Refreshed { health, counts, at: Instant::now() }));
        Ok(())
    }

    fn keep_fresh(
        &self,
        mut census: Census,
        stop: &CancellationToken,
    ) -> lasthop_store::Result<()> {
        while !stop.is_cancelled() {
            let began = Instant::now();
            if let Err(error) = self.refresh(&mut census) {
                tracing::error!(%error, "the metrics were not refreshed");
                self.0.reader.check_alive()?;
            }
            let (ended, cost) = (Instant::now(), began.elapsed());
            while !stop.is_cancelled() && ended.elapsed() < self.rest_after(cost) {
                thread::sleep(TICK);
            }
        }
        Ok(())
    }

    /// How long to leave between counts, as things stand now.
    fn rest_after(&self, cost: Duration) -> Duration {
        let health = self.health();
        let changed = self.refreshed().is_some_and(|last| {
            (last.health.store.commits, last.health.caught_up)
                != (health.store.commits, health.caught_up)
        });
        let rest = if health.caught_up { cost / 4 } else { (cost * BEHIND_REST).min(LONGEST_REST) };
        rest.max(if changed { BUSY_REFRESH } else { IDLE_REFRESH })
    }
}
