//! The reading side of the service: whether it is caught up, and the counts that a scrape serves.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lasthop_events::{Following, Timestamp};
use lasthop_fleet::Fleet;
use lasthop_store::{
    Counts, Limits, LogOffset, LogState, Proven, Reader, Reads, Status, Suspects, WarningCount,
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::PeriodicSnapshot;
use crate::intake::Intake;

pub(crate) const TICK: Duration = Duration::from_millis(50);
/// While events arrive, counting rests this many times its cost, within these bounds.
const BUSY_REST: u32 = 4;
const SHORTEST_BUSY_REST: Duration = Duration::from_millis(50);
const LONGEST_BUSY_REST: Duration = Duration::from_millis(100);
/// When idle, counts are refreshed this often.
const IDLE_REFRESH: Duration = Duration::from_secs(1);
/// While catching up, counting rests this many times its cost, up to `LONGEST_REST`.
const BEHIND_REST: u32 = 9;
const LONGEST_REST: Duration = Duration::from_secs(20);
/// Under load the projector is always a little behind the log. This much still counts as caught up.
const LAG_GRACE: Duration = Duration::from_secs(5);
/// How long a read waits for what Kafka held when it was asked, and for fresh counts.
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// How long it waits for the projector. A burst of posts can leave that seconds behind the log.
const PROJECTION_TIMEOUT: Duration = Duration::from_secs(20);
/// How long it waits for the messages between shards that those records have set off.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(8);
const READ_POLL: Duration = Duration::from_millis(2);
/// How long the start waits for the first counts. A large store is served before it has them.
const FIRST_COUNT_TIMEOUT: Duration = Duration::from_secs(1);

/// Counts older than this are not caught up, whatever the log says.
const OLDEST_COUNTS: Duration = Duration::from_secs(60);

/// A log outside the store. `committed` are the positions in DuckDB, and no method may block.
pub trait Upstream: Send + Sync {
    /// How the positions stand against the log's end.
    fn status(&self, committed: &Following) -> UpstreamStatus;

    /// Has the log's end looked up soon, for the sake of [`covers`](Self::covers).
    fn look_ahead(&self);

    /// Whether the positions are known to cover all that the log held at `moment`.
    fn covers(&self, committed: &Following, moment: Instant) -> bool;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpstreamStatus {
    /// Why the store is not caught up, or is not known to be.
    pub behind: Option<String>,
    /// `None` when it is not known.
    pub lag_records: Option<u64>,
}

#[derive(Clone)]
pub struct AuditorOptions {
    /// `None` when the store's own `events` are the log.
    pub upstream: Option<Arc<dyn Upstream>>,
    /// `None` unless the store is a shard.
    pub fleet: Option<Fleet>,
    pub limits: Limits,
    /// How many analysts' statements may run at once.
    pub sql_concurrency: usize,
    pub snapshots: Option<PeriodicSnapshot>,
    /// If the verdicts are published: when their topic last had them all.
    pub publishing: Option<Arc<Mutex<Timestamp>>>,
}

#[derive(Clone)]
pub(crate) struct Health {
    pub(crate) store: Status,
    /// Why the answers cannot be believed, if they cannot.
    pub(crate) behind: Option<String>,
    pub(crate) lag_records: Option<u64>,
}

impl Health {
    pub(crate) fn caught_up(&self) -> bool {
        self.behind.is_none()
    }
}

/// Counts, and the health from just before they were taken.
pub(crate) struct Refreshed {
    pub(crate) health: Health,
    pub(crate) intake: Intake<Arc<LogState>>,
    pub(crate) counts: Counts,
    pub(crate) at: Instant,
}

/// Losses that wait to be added to the counters until the rows have all that the log held when they
/// were noticed. Being caught up is not enough, since that allows a few seconds of lag.
struct Waiting {
    suspects: Suspects,
    noticed_at: Instant,
    /// The end of the store's own log, once that has all of those events.
    log_end: Option<LogOffset>,
}

/// Each kind of read has its own turns, so that one kind cannot crowd out another.
pub(crate) struct Turns {
    pub(crate) jobs: Arc<Semaphore>,
    pub(crate) named_queries: Arc<Semaphore>,
    pub(crate) sql: Arc<Semaphore>,
    pub(crate) snapshots: Arc<Semaphore>,
}

struct Inner {
    reader: Reader,
    options: AuditorOptions,
    turns: Turns,
    snapshot_at: Mutex<Option<Timestamp>>,
    refreshed: Mutex<Option<Arc<Refreshed>>>,
    /// Why the latest count failed, if it did.
    count_failure: Mutex<Option<String>>,
    /// When the upstream log was last found to be ahead.
    behind_at: Mutex<Instant>,
}

#[derive(Clone)]
pub struct Auditor(Arc<Inner>);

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

impl Auditor {
    /// Keeps the counts fresh until `stop` is cancelled, which it does
    /// itself if the store dies.
    pub fn start(
        reader: Reader,
        options: AuditorOptions,
        stop: &CancellationToken,
    ) -> (Self, Background) {
        let turns = |count: usize| Arc::new(Semaphore::new(count));
        let auditor = Self(Arc::new(Inner {
            turns: Turns {
                jobs: turns(4),
                named_queries: turns(2),
                sql: turns(options.sql_concurrency),
                snapshots: turns(1),
            },
            reader,
            options,
            snapshot_at: Mutex::new(None),
            refreshed: Mutex::new(None),
            count_failure: Mutex::new(None),
            behind_at: Mutex::new(Instant::now()),
        }));
        let (refresher, stopping) = (auditor.clone(), stop.clone());
        let mut threads = vec![thread::spawn(move || {
            let _stops_the_service = stopping.clone().drop_guard();
            refresher.keep_fresh(&stopping)
        })];
        if let Some(schedule) = auditor.0.options.snapshots.clone() {
            let (auditor, stop) = (auditor.clone(), stop.clone());
            threads.push(thread::spawn(move || {
                schedule.follow(&auditor, &stop);
                Ok(())
            }));
        }
        let began = Instant::now();
        while auditor.refreshed().is_none() && began.elapsed() < FIRST_COUNT_TIMEOUT {
            thread::sleep(TICK / 10);
        }
        (auditor, Background(threads))
    }

    pub(crate) fn reader(&self) -> &Reader {
        &self.0.reader
    }

    pub(crate) fn options(&self) -> &AuditorOptions {
        &self.0.options
    }

    pub(crate) fn turns(&self) -> &Turns {
        &self.0.turns
    }

    /// When the last periodic snapshot was published.
    pub(crate) fn snapshot_at(&self) -> Option<Timestamp> {
        *self.0.snapshot_at.lock()
    }

    pub(crate) fn note_snapshot(&self) {
        *self.0.snapshot_at.lock() = Some(self.0.reader.now());
    }

    pub(crate) fn mode(&self) -> &'static str {
        if self.0.options.upstream.is_some() { "kafka" } else { "embedded" }
    }

    /// The one answer to "is it caught up?": the store has the log, and the counts have the store.
    pub(crate) fn health(&self) -> Health {
        self.health_of(self.refreshed().as_deref())
    }

    /// The same, for a caller that is about to serve these counts.
    pub(crate) fn health_of(&self, counts: Option<&Refreshed>) -> Health {
        let health = self.store_health();
        let behind = health.behind.or_else(|| match (&*self.0.count_failure.lock(), counts) {
            (Some(failure), _) => Some(failure.clone()),
            (None, Some(it)) if it.health.caught_up() && it.at.elapsed() < OLDEST_COUNTS => None,
            (None, _) => Some("the jobs are still being counted".to_owned()),
        });
        Health { behind, ..health }
    }

    pub fn is_caught_up(&self) -> bool {
        self.health().caught_up()
    }

    fn store_health(&self) -> Health {
        let store = self.0.reader.status();
        let UpstreamStatus { behind, lag_records } = match &self.0.options.upstream {
            Some(upstream) => upstream.status(&store.log.following.clone().unwrap_or_default()),
            None => UpstreamStatus { behind: None, lag_records: Some(0) },
        };
        let mut behind_at = self.0.behind_at.lock();
        if behind.is_some() {
            *behind_at = Instant::now();
        }
        // A backlog gets no grace, since it is not over until it has been projected.
        let is_projected = store.lag <= LAG_GRACE.min(behind_at.elapsed());
        let lagging =
            || (!is_projected).then(|| "some verdicts lack their newest events".to_owned());
        let halted = store.rebuild.as_ref().filter(|_| store.is_halted).map(ToString::to_string);
        let elsewhere = || self.0.options.fleet.as_ref()?.behind();
        let behind = halted.or(behind).or_else(lagging).or_else(elsewhere);
        Health { store, behind, lag_records }
    }

    pub(crate) fn refreshed(&self) -> Option<Arc<Refreshed>> {
        self.0.refreshed.lock().clone()
    }

    /// Waits until the verdicts include everything that the log holds now. False if they may not,
    /// or the service is not caught up.
    pub(crate) async fn catch_up(&self, reads: Reads) -> bool {
        let is_settled = self.settle().await;
        self.caught_up_with(reads).await.is_some() && is_settled
    }

    /// Waits until a shard has all that the records now in the log lead other shards to tell it. False
    /// if it may not.
    pub(crate) async fn settle(&self) -> bool {
        let (began, options) = (Instant::now(), &self.0.options);
        let Some((fleet, upstream)) = options.fleet.as_ref().zip(options.upstream.as_ref()) else {
            return true;
        };
        upstream.look_ahead();
        while !fleet.is_settled_since(began) {
            if began.elapsed() > SETTLE_TIMEOUT || fleet.layout().gap().is_some() {
                return false;
            }
            tokio::time::sleep(READ_POLL).await;
        }
        true
    }

    /// Waits until the verdicts include what this store's own partitions hold now, and gives a state
    /// of the log that they include.
    pub(crate) async fn caught_up_with(&self, reads: Reads) -> Option<Arc<LogState>> {
        let (began, reader) = (Instant::now(), &self.0.reader);
        let wait_for = async |done: &(dyn Fn() -> bool + Sync)| {
            let poll = async {
                while !done() {
                    tokio::time::sleep(READ_POLL).await;
                }
            };
            timeout(READ_TIMEOUT, poll).await.is_ok()
        };
        let mut stored = true;
        if let Some(upstream) = &self.0.options.upstream {
            let committed = || reader.status().log.following.clone().unwrap_or_default();
            // A log that is far ahead, or out of reach, would hold up every read in vain.
            stored = upstream.status(&committed()).behind.is_none() && {
                upstream.look_ahead();
                wait_for(&|| upstream.covers(&committed(), began)).await
            };
        }
        let log = reader.status().log;
        // An answer that is behind Kafka anyway is not worth a long wait.
        let limit = match stored {
            true => PROJECTION_TIMEOUT,
            false => READ_TIMEOUT.saturating_sub(began.elapsed()),
        };
        let projected = timeout(limit, reader.wait_for(log.end(), reads)).await;
        let counted = || self.health().caught_up() || self.0.count_failure.lock().is_some();
        let is_whole = stored && projected == Ok(true);
        // A gap does not close while a request waits.
        let is_whole =
            is_whole && self.0.options.fleet.as_ref().is_none_or(|it| it.layout().gap().is_none());
        (is_whole && wait_for(&counted).await && self.health().caught_up()).then_some(log)
    }

    /// Says what the count cost. `None` if it has to wait for a rebuild, which the health tells of.
    fn refresh(&self, waiting: &mut Option<Waiting>) -> lasthop_store::Result<Option<Duration>> {
        let (reader, upstream) = (&self.0.reader, &self.0.options.upstream);
        let proven = waiting.take_if(|it| self.has_read_up_to(it)).map(|it| it.suspects);
        let health = self.store_health();
        let counted = if !health.caught_up() {
            reader.count()
        } else if upstream.is_none() && health.store.flushed.covers(health.store.log.end()) {
            reader.count_caught_up(Proven::All)
        } else {
            reader.count_caught_up(Proven::Only(&proven.unwrap_or_default()))
        };
        let keep = |mut counts: Counts| {
            let suspects = std::mem::take(&mut counts.suspects);
            if waiting.is_none() && !suspects.is_empty() {
                *waiting = Some(Waiting { suspects, noticed_at: Instant::now(), log_end: None });
                upstream.iter().for_each(|upstream| upstream.look_ahead());
            }
            let (log, flushed) = (Arc::clone(&health.store.log), health.store.flushed);
            let intake = match self.refreshed().filter(|_| health.caught_up()) {
                Some(last) => last.intake.advanced(log, |it| flushed.covers(it.end())),
                None => Intake::at(log),
            };
            let refreshed = Arc::new(Refreshed { health, intake, counts, at: Instant::now() });
            self.0.refreshed.lock().insert(refreshed).counts.cost
        };
        let counted = counted.map(|counts| counts.map(keep));
        *self.0.count_failure.lock() = counted.as_ref().err().map(ToString::to_string);
        counted
    }

    fn has_read_up_to(&self, waiting: &mut Waiting) -> bool {
        let Status { log, flushed, .. } = self.0.reader.status();
        let has_stored = |upstream: &Arc<dyn Upstream>| {
            upstream.covers(&log.following.clone().unwrap_or_default(), waiting.noticed_at)
        };
        let is_settled = |fleet: &Fleet| fleet.is_settled_since(waiting.noticed_at);
        if waiting.log_end.is_none()
            && self.0.options.fleet.as_ref().is_none_or(is_settled)
            && self.0.options.upstream.as_ref().is_none_or(has_stored)
        {
            waiting.log_end = Some(log.end());
        }
        waiting.log_end.is_some_and(|end| flushed.covers(end))
    }

    fn keep_fresh(&self, stop: &CancellationToken) -> lasthop_store::Result<()> {
        let (mut logged, mut waiting) = (BTreeSet::new(), None);
        while !stop.is_cancelled() {
            let began = Instant::now();
            let cost = self.refresh(&mut waiting).or_else(|error| {
                tracing::error!(%error, "the metrics were not refreshed");
                self.0.reader.check_alive().map(|()| Some(began.elapsed()))
            })?;
            let cost = cost.unwrap_or_default();
            logged = self.log_warnings(&logged);
            let ended = Instant::now();
            while !stop.is_cancelled() {
                let has_proof = waiting.as_mut().is_some_and(|it| self.has_read_up_to(it));
                let rest = self.rest_after(cost, has_proof);
                let Some(left) = rest.checked_sub(ended.elapsed()) else { break };
                thread::sleep(left.min(TICK));
            }
        }
        Ok(())
    }

    /// Logs each warning once for as long as it stands, and returns those that do.
    fn log_warnings(&self, logged: &BTreeSet<String>) -> BTreeSet<String> {
        let warnings = self.0.reader.status().log.warnings.clone();
        let log = |WarningCount { message, job_id, .. }: &WarningCount| {
            if !logged.contains(message) && job_id.is_empty() {
                tracing::warn!("a receipt looks mistaken: {message}");
            } else if !logged.contains(message) {
                tracing::warn!("an event of job {job_id:?} looks mistaken: {message}");
            }
            message.clone()
        };
        warnings.standing(self.0.reader.now()).map(log).collect()
    }

    /// How long to leave between counts, as things stand now.
    fn rest_after(&self, cost: Duration, has_proof: bool) -> Duration {
        let health = self.store_health();
        let last = self.refreshed();
        let counted_behind = last.as_ref().is_none_or(|last| !last.health.caught_up());
        if health.caught_up() && counted_behind && self.0.count_failure.lock().is_none() {
            // The service is not caught up until it has been counted so.
            return TICK;
        }
        let changed = last.is_some_and(|last| last.health.store.flushed != health.store.flushed);
        let rest =
            if health.caught_up() { cost / 4 } else { (cost * BEHIND_REST).min(LONGEST_REST) };
        let busy = (cost * BUSY_REST).clamp(SHORTEST_BUSY_REST, LONGEST_BUSY_REST);
        rest.max(if changed || has_proof { busy } else { IDLE_REFRESH })
    }
}
