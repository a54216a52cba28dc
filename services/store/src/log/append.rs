//! Appends batches to the log, and makes the few other changes that the log allows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use duckdb::Connection;
use duckdb::arrow::array::ArrayRef;
use lasthop_events::Erasure;
use parking_lot::{Mutex, RwLock};

use crate::db::columns;
use crate::db::database::{DATABASE_FILE, Database, Writing};
use crate::error::{Error, Result};
use crate::log::commit_marker::CommitMarker;
use crate::log::erasures::{self, Erased};
use crate::log::events::{self, LogRows};
use crate::log::messages::MessageRows;
use crate::log::operations;
use crate::log::outbox::Outbox;
use crate::log::packed::{PackedBatch, PackedEvents, by_job};
use crate::log::rejects::{self, NamedJobs, RejectRows};
use crate::log::state::{LogOffset, LogState, StoredState};

/// Appends this close together count as made at the time of the first.
const SAME_TIME: Duration = Duration::from_millis(100);

/// What one append added, for the projector.
pub(crate) struct Appended {
    pub(crate) first_seq: i64,
    /// Each job's are together. Those of erased jobs are left out.
    pub(crate) events: PackedEvents,
    pub(crate) end: LogOffset,
}

/// The log as of its last commit.
#[derive(Default)]
struct Committed {
    state: Arc<LogState>,
    /// Where the latest appends ended, and when they were made.
    appends: VecDeque<(LogOffset, Instant)>,
    commits: u64,
    commit_time: Duration,
}

pub(crate) struct Log {
    db: Arc<Database>,
    /// Held for the whole of a change.
    stored: Mutex<StoredState>,
    committed: Mutex<Committed>,
    /// `None` if the store is only read.
    marker: Option<CommitMarker>,
    /// An append holds it until its commit, so it never names what the log does not.
    pub(crate) erased: Mutex<Erased>,
    pub(crate) rejected_jobs: RwLock<NamedJobs>,
    pub(crate) outbox: Outbox,
    /// What was found to be damaged. No rebuild can mend it.
    pub(crate) damage: OnceLock<String>,
}

impl Log {
    pub(crate) fn open(db: Arc<Database>, marker: Option<CommitMarker>) -> Result<Self> {
        let connection = db.connect()?;
        let (stored, mut erased) = (StoredState::load(&connection)?, Erased::default());
        erased.add([&erasures::read(&connection, 0..stored.state.next_erasure)?]);
        let appends = [(stored.state.end(), Instant::now())].into();
        let state = Arc::new(stored.state.clone());
        Ok(Self {
            db,
            stored: Mutex::new(stored),
            committed: Mutex::new(Committed { state, appends, ..Committed::default() }),
            marker,
            erased: Mutex::new(erased),
            rejected_jobs: RwLock::new(NamedJobs::load(&connection)?),
            outbox: Outbox::open(&connection)?,
            damage: OnceLock::new(),
        })
    }

    /// Never waits for a commit.
    pub(crate) fn state(&self) -> Arc<LogState> {
        Arc::clone(&self.committed.lock().state)
    }

    /// How many commits there have been since the store was opened, and how long they took.
    pub(crate) fn commits(&self) -> (u64, Duration) {
        let committed = self.committed.lock();
        (committed.commits, committed.commit_time)
    }

    /// For how long the log has had something beyond `offset`. Later calls may not ask for less.
    pub(crate) fn time_beyond(&self, offset: LogOffset) -> Duration {
        let appends = &mut self.committed.lock().appends;
        appends.drain(..appends.partition_point(|(end, _)| offset.covers(*end)));
        appends.front().map(|(_, at)| at.elapsed()).unwrap_or_default()
    }

    /// As [`events::read`], and notes any damage that it finds.
    pub(crate) fn read(
        &self,
        seqs: Range<i64>,
        condition: &str,
        most_bytes: usize,
    ) -> Result<(PackedEvents, i64)> {
        let _memory = self.db.memory.reserve();
        let read = events::read(&self.db.connect()?, seqs.clone(), condition, most_bytes);
        read.map_err(|error| self.blame(error, &format!("the events from seq {} on", seqs.start)))
    }

    /// Notes the damage, if that is why `what` could not be read.
    pub(crate) fn blame(&self, error: Error, what: &str) -> Error {
        match error.blame_bad_block() {
            Error::Damaged(_) => self.note_damage(what),
            other => other,
        }
    }

    /// `what` cannot be read.
    pub(crate) fn note_damage(&self, what: &str) -> Error {
        let damage = self.damage.get_or_init(|| {
            let damage = format!(
                "{} is damaged, so that {what} cannot be read: restore a backup, or run \
                 `lasthop serve --accept-loss` once to go on without them",
                self.db.place.dir.join(DATABASE_FILE).display()
            );
            tracing::error!("{damage}");
            damage
        });
        Error::Damaged(damage.clone())
    }

    /// Stores batches durably, or not at all. `then` gets what was added, in the order of the log.
    pub(crate) fn append(
        &self,
        batches: Vec<PackedBatch>,
        then: impl FnOnce(Appended),
    ) -> Result<()> {
        self.append_with(batches, |_, _| {}, then)
    }

    /// The same, where `amend` may correct the new state, given the old.
    pub(crate) fn append_with(
        &self,
        batches: Vec<PackedBatch>,
        amend: impl FnOnce(&LogState, &mut LogState),
        then: impl FnOnce(Appended),
    ) -> Result<()> {
        let mut stored = self.stored.lock();
        let (before, mut state) = (stored.state.clone(), stored.state.clone());
        let now = self.db.clock.now();
        batches.iter().for_each(|batch| state.count(batch, now));
        amend(&before, &mut state);
        let mut erased = self.erased.lock();
        let erasure = erased.add(batches.iter().map(|batch| &batch.rest.erasure));
        state.next_erasure += (erasure.jobs.len() + erasure.receipts.len()) as i64;

        let (events, event_rows) = number(&batches, before.next_seq, &state, &erased)?;
        let refused = batches.iter().flat_map(|batch| batch.rest.rejects());
        let kept = |reject| rejects::without_erased(reject, |job_id| erased.has_job(job_id));
        let rejected: Vec<_> = refused.filter_map(kept).collect();
        self.rejected_jobs.write().add(rejected.iter().flat_map(|reject| &reject.job_ids));
        let reject_rows = RejectRows::new(before.next_reject_id, &rejected);
        let records = batches.iter().map(PackedBatch::records).sum::<usize>();
        state.after_erasure += (records - events.len() - rejected.len()) as u64;
        state.rejects_kept += rejected.len() as u64;
        state.warnings.forget(|job_id| erased.has_job(job_id));
        let messages = batches.iter().flat_map(|batch| &batch.rest.messages);
        let message_rows = MessageRows::new(before.next_message, messages, now);
        let acts: Vec<_> = batches.iter().flat_map(|batch| batch.rest.operations.clone()).collect();
        drop(rejected);
        drop(batches);

        self.commit(&mut stored, &state, |db, state| {
            columns::append(db, "event_log", event_rows.clone())?;
            message_rows.append(db)?;
            reject_rows.append(db, state)?;
            operations::append(db, &acts)?;
            if erasure != Erasure::default() {
                erasures::append(db, before.next_erasure, &erasure)?;
                rejects::erase(db, state, |job_id| erased.has_job(job_id))?;
            }
            self.db.faults.after("write the log")
        })?;
        drop((erased, event_rows));
        then(Appended { first_seq: before.next_seq, events, end: state.end() });
        Ok(())
    }

    /// Changes the state, and whatever `write` writes, in one transaction.
    pub(crate) fn change<T>(
        &self,
        write: impl Fn(&Connection, &mut LogState) -> Result<T>,
    ) -> Result<T> {
        let mut stored = self.stored.lock();
        let state = stored.state.clone();
        let written = self.commit(&mut stored, &state, write)?;
        let deleted = state.rejects_kept - stored.state.rejects_kept;
        if self.rejected_jobs.write().note_deleted(deleted) {
            let current = NamedJobs::load(&self.db.connect()?)?;
            *self.rejected_jobs.write() = current;
        }
        Ok(written)
    }

    /// The same, for the state alone.
    pub(crate) fn update(&self, update: impl Fn(&mut LogState)) -> Result<()> {
        self.change(|_, state| {
            update(state);
            Ok(())
        })
    }

    fn commit<T>(
        &self,
        stored: &mut StoredState,
        state: &LogState,
        write: impl Fn(&Connection, &mut LogState) -> Result<T>,
    ) -> Result<T> {
        let began = Instant::now();
        let write = |db: &Connection| {
            let mut state = state.clone();
            let written = write(db, &mut state)?;
            Ok((written, stored.replace(db, state)?))
        };
        let (written, new) = self.db.transact_as(Writing::Log, write, |commit| commit())?;
        let old_end = std::mem::replace(stored, new).state.end();
        self.marker.iter().for_each(|marker| marker.raise(&stored.state));

        let (end, mut committed) = (stored.state.end(), self.committed.lock());
        committed.state = Arc::new(stored.state.clone());
        committed.commits += 1;
        committed.commit_time += began.elapsed();
        match committed.appends.back_mut() {
            _ if end == old_end => {}
            Some((last_end, at)) if at.elapsed() < SAME_TIME => *last_end = end,
            _ => committed.appends.push_back((end, Instant::now())),
        }
        Ok(written)
    }
}

/// Gives the events their places in the log, and makes their rows. Each job's stand together, which
/// lets DuckDB store its id once.
fn number(
    batches: &[PackedBatch],
    first_seq: i64,
    state: &LogState,
    erased: &Erased,
) -> Result<(PackedEvents, Vec<ArrayRef>)> {
    let places = batches.iter().flat_map(|it| (0..it.events.len()).map(move |place| (it, place)));
    let places = by_job(&places.collect::<Vec<_>>(), |(batch, at)| batch.events.get(at).job_id);
    let mut numbered = PackedEvents::to_hold(batches);
    let mut rows = LogRows::to_hold(batches);
    for (seq, (batch, place)) in (first_seq..).zip(places) {
        let mut event = batch.events.get(place);
        if erased.has(event) {
            continue;
        }
        event.stamp.seq = seq;
        numbered.push(event);
        let position = batch.positions[place].as_ref();
        rows.add(event, position.and_then(|at| Some((state.topic_number(&at.topic)?, at))))?;
    }
    rows.finish(&numbered).map(|rows| (numbered, rows))
}
