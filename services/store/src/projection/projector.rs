//! Follows the log in steps, and flushes what they change while the next ones run.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use duckdb::Connection;
use lasthop_events::Shard;
use xxhash_rust::xxh3::xxh3_64;

use crate::db::database::Database;
use crate::error::{Doing, Error, Result};
use crate::key::Key;
use crate::log::append::Log;
use crate::log::packed::{PackedEvent, PackedEvents, by_job};
use crate::log::state::LogOffset;
use crate::log::{erasures, messages};
use crate::projection::checkpoint::{Checkpoint, Generation};
use crate::projection::feed::Backlog;
use crate::projection::flush::{Flush, Unflushed};
use crate::projection::pacing::Pacing;
use crate::projection::step::{Step, Tombstones};
use crate::projection::unmatched_rows::Unmatched;
use crate::projection::view::{Published, StateView, View};
use crate::schedules;
use crate::state::file::StateStore;

/// How much of the log one step reads, and how many erasures and messages it takes.
const STEP_BYTES: usize = if cfg!(test) { 8 << 10 } else { 24 << 20 };
const STEP_ERASURES: i64 = if cfg!(test) { 3 } else { 5_000 };
const STEP_MESSAGES: i64 = if cfg!(test) { 20 } else { 100_000 };

/// What all of a store's projectors work with.
#[derive(Clone)]
pub(crate) struct Surroundings {
    pub(crate) db: Arc<Database>,
    pub(crate) log: Arc<Log>,
    pub(crate) published: Arc<Published>,
}

/// After an error it must be dropped.
pub(crate) struct Projector {
    around: Surroundings,
    generation: Generation,
    state: Arc<StateStore>,
    tombstones: Tombstones,
    /// As the last step left it.
    checkpoint: Checkpoint,
    /// As the last flush writes it.
    flushed: Checkpoint,
    unflushed: Unflushed,
    /// It gives the time at which it ended.
    flushing: Option<JoinHandle<Result<Instant>>>,
    pacing: Pacing,
    /// The cost of the largest job of the last step.
    largest_job: usize,
}

impl Projector {
    /// Goes on from a checkpoint. `None` if the state store does not go with that.
    pub(super) fn resume(
        around: &Surroundings,
        generation: Generation,
        checkpoint: Checkpoint,
    ) -> Result<Option<Self>> {
        let path = generation.state_file(&around.db.place.dir);
        let Some(state) = checkpoint.open_state(&path, true)? else { return Ok(None) };
        let mut tombstones = Tombstones::default();
        tombstones.add(&erasures::read(&around.db.connect()?, 0..checkpoint.offset.next_erasure)?);
        Ok(Some(Self {
            around: around.clone(),
            generation,
            state: Arc::new(state),
            tombstones,
            checkpoint,
            flushed: checkpoint,
            unflushed: Unflushed::default(),
            flushing: None,
            pacing: Pacing::new(Instant::now()),
            largest_job: 0,
        }))
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        self.checkpoint
    }

    pub(super) fn state(&self) -> StateView {
        StateView { store: Arc::clone(&self.state), length: self.checkpoint.state.length }
    }

    /// Call this once its tables and its file have taken the current ones' names.
    pub(super) fn promote(&mut self) {
        self.generation = Generation::Current;
    }

    /// Projects the log up to the backlog's end.
    pub(crate) fn follow(&mut self, backlog: Backlog) -> Result<()> {
        self.place()?;
        if !self.checkpoint.has_receipts && self.around.log.state().expects_receipts {
            self.index_senders()?;
        }
        while self.checkpoint.offset.next_seq < backlog.first_seq {
            self.step_from_log(backlog.first_seq)?;
        }
        // A rebuild may have read some of these from the log.
        let from = self.checkpoint.offset.next_seq;
        if from < backlog.end.next_seq {
            let all = backlog.appends.iter().flat_map(PackedEvents::iter);
            let lengths: Vec<_> = backlog.appends.iter().map(PackedEvents::len).collect();
            let mut events = Vec::with_capacity(lengths.iter().sum());
            events.extend(all.filter(|event| event.stamp.seq >= from));
            // One append has each job's events together already.
            if backlog.appends.len() > 1 {
                events = by_job(&events, |event| event.job_id);
            }
            self.project(&events, backlog.end.next_seq)?;
            self.pacing.stepped(self.around.log.state().mode, &lengths, Instant::now());
        }
        while self.checkpoint.offset.next_message < backlog.end.next_message {
            self.receive(backlog.end.next_message)?;
        }
        while self.checkpoint.offset.next_erasure < backlog.end.next_erasure {
            self.erase(backlog.end.next_erasure)?;
        }
        Ok(())
    }

    /// Which jobs are this store's decides all that it derives. So if that changes, it starts again.
    fn place(&mut self) -> Result<Option<Shard>> {
        let shard = self.around.log.state().shard();
        let hash = |it: &Shard| xxh3_64(format!("{}/{}", it.partitions, it.count).as_bytes());
        let placement = shard.as_ref().map_or(0, hash);
        if self.checkpoint.placement != placement && self.checkpoint.state.length > 0 {
            return Err(Error::Damaged(
                "the verdicts were derived for other partitions".to_owned(),
            ));
        }
        self.checkpoint.placement = placement;
        Ok(shard)
    }

    /// Projects some of the events before `end_seq`.
    pub(super) fn step_from_log(&mut self, end_seq: i64) -> Result<()> {
        // A very large job is read whole in each step, so steps must grow with it, or the time would
        // grow with its square.
        let (seqs, bytes) =
            (self.checkpoint.offset.next_seq..end_seq, STEP_BYTES.max(self.largest_job));
        let (events, next_seq) = self.around.log.read(seqs, "true", bytes)?;
        let mut events: Vec<_> = events.iter().collect();
        if let Some(shard) = self.place()? {
            self.hand_over_receipts(&shard, &mut events)?;
        }
        self.project(&by_job(&events, |event| event.job_id), next_seq)
    }

    /// Takes out the receipts that this store read from Kafka and another shard owns, and sends them
    /// there. Only the log can tell those from copies, and only a rebuild meets any.
    fn hand_over_receipts(
        &mut self,
        shard: &Shard,
        events: &mut Vec<PackedEvent<'_>>,
    ) -> Result<()> {
        let is_foreign = |it: &PackedEvent<'_>| {
            it.job_id.is_empty() && !shard.owns(shard.home_of_event(&it.unpack()))
        };
        let foreign: Vec<_> =
            events.iter().filter(|it| is_foreign(it)).map(|it| it.stamp.seq).collect();
        let Some((first, last)) = foreign.first().zip(foreign.last()) else { return Ok(()) };
        let Shard { partitions, count } = shard;
        let was_read = format!(
            "job_text IS NULL AND job_uuid IS NULL AND kafka_partition IS NOT NULL
             AND (seq >= {} OR kafka_partition % {count} IN ({}))",
            self.around.log.state().had_all_receipts_until,
            partitions.label()
        );
        let (read, _) = self.around.log.read(*first..last + 1, &was_read, usize::MAX)?;
        let strays: Vec<_> = read.iter().filter(is_foreign).collect();
        events.retain(|it| {
            strays.binary_search_by_key(&it.stamp.seq, |stray| stray.stamp.seq).is_err()
        });
        self.step(self.checkpoint.offset, |step| {
            step.hand_over(&strays);
            Ok(())
        })
    }

    fn project(&mut self, events: &[PackedEvent<'_>], next_seq: i64) -> Result<()> {
        if !self.checkpoint.has_receipts && events.iter().any(|event| event.job_id.is_empty()) {
            self.index_senders()?;
        }
        self.step(LogOffset { next_seq, ..self.checkpoint.offset }, |step| step.project(events))
    }

    /// Most stores never get a receipt. One that does finds its jobs' messages in the log, once.
    fn index_senders(&mut self) -> Result<()> {
        self.flush()?;
        let (mut from, offset) = (0, self.checkpoint.offset);
        while from < offset.next_seq {
            let events;
            (events, from) = self.around.log.read(
                from..offset.next_seq,
                "message_id IS NOT NULL",
                STEP_BYTES,
            )?;
            self.step(offset, |step| step.index_senders(events.iter()))?;
        }
        self.checkpoint.has_receipts = true;
        Ok(())
    }

    /// Takes in some of the messages before `end`.
    fn receive(&mut self, end: i64) -> Result<()> {
        let (offset, db) = (self.checkpoint.offset, &self.around.db);
        let next_message = end.min(offset.next_message + STEP_MESSAGES);
        let memory = db.memory.reserve();
        let envelopes = messages::read(&db.connect()?, offset.next_message..next_message);
        drop(memory);
        let envelopes = envelopes.map_err(|error| self.around.log.blame(error, "some messages"))?;
        self.step(LogOffset { next_message, ..offset }, |step| step.receive(&envelopes))
    }

    /// Has a shard tell the others of its earlier runs, for those of the view's schedules that are `wanted`.
    pub(super) fn announce_runs(
        &mut self,
        view: &View,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let mut names: Vec<_> = view.settings.schedules.keys().map(String::as_str).collect();
        names.retain(|name| wanted(name));
        if names.is_empty() || self.around.log.state().shard().is_none() {
            return Ok(());
        }
        let (table, since) = (self.generation.table("job_rows"), view.now() - view.settings.window);
        let job_ids = schedules::runs::job_ids(&self.flushed_connection()?, &table, &names, since)?;
        for some in job_ids.chunks(STEP_MESSAGES as usize) {
            self.step(self.checkpoint.offset, |step| step.announce_runs(some))?;
        }
        self.flush()
    }

    /// Carries out some of the erasures before `end`.
    fn erase(&mut self, end: i64) -> Result<()> {
        let offset = self.checkpoint.offset;
        let next_erasure = end.min(offset.next_erasure + STEP_ERASURES);
        let db = self.flushed_connection()?;
        let erasure = erasures::read(&db, offset.next_erasure..next_erasure)?;
        let unmatched = Unmatched::with_fingerprints(&db, self.generation, &erasure.receipts)?;
        self.tombstones.add(&erasure);
        self.step(LogOffset { next_erasure, ..offset }, |step| step.erase(&erasure, &unmatched))
    }

    /// Removes jobs and unmatched receipts from the projection, and from the log.
    pub(crate) fn remove(&mut self, jobs: &[Key], receipts: &[Unmatched]) -> Result<()> {
        self.step(self.checkpoint.offset, |step| {
            receipts.iter().try_for_each(|receipt| step.remove_unmatched(receipt))?;
            jobs.iter().try_for_each(|key| step.remove_job(*key, true))
        })?;
        self.flush()
    }

    fn step(
        &mut self,
        offset: LogOffset,
        work: impl FnOnce(&mut Step<'_>) -> Result<()>,
    ) -> Result<()> {
        let shard = self.place()?;
        let Surroundings { db, published, .. } = &self.around;
        let settings = Arc::clone(&published.view.borrow().settings);
        let mut step = Step::new(
            &self.state,
            self.checkpoint,
            &mut self.unflushed,
            &self.tombstones,
            &settings,
            shard.as_ref(),
        );
        work(&mut step)?;
        (self.checkpoint, self.largest_job) = step.finish()?;
        self.checkpoint.offset = offset;
        db.faults.after("append to the state store")?;
        if self.generation == Generation::Current {
            let state = Some(self.state());
            published.view.send_modify(|view| (view.state, view.projected) = (state, offset));
        }
        if self.unflushed.is_full() { self.start_flush() } else { Ok(()) }
    }

    /// Starts a flush if one is due. Says whether to call it again soon.
    pub(super) fn flush_when_due(&mut self) -> Result<bool> {
        if self.flushing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.end_flush()?;
            if self.pacing.is_due(Instant::now()) {
                self.start_flush()?;
            }
        }
        Ok(self.flushing.is_some() || self.flushed != self.checkpoint)
    }

    /// Commits all that has been projected.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.start_flush().and_then(|()| self.end_flush())
    }

    /// A connection that sees all that has been projected.
    pub(crate) fn flushed_connection(&mut self) -> Result<Connection> {
        self.flush().and_then(|()| self.around.db.connect())
    }

    fn start_flush(&mut self) -> Result<()> {
        self.end_flush()?;
        if self.flushed == self.checkpoint && self.unflushed.outgoing.bytes() == 0 {
            return Ok(());
        }
        let flush = Flush {
            generation: self.generation,
            unflushed: std::mem::take(&mut self.unflushed),
            checkpoints: [std::mem::replace(&mut self.flushed, self.checkpoint), self.checkpoint],
            state: self.state(),
            shard: self.around.log.state().shard(),
        };
        let Surroundings { db, log, published } = self.around.clone();
        self.pacing.began_flush(Instant::now());
        let commit = move || flush.commit(&db, &log, &published).map(|()| Instant::now());
        let thread = thread::Builder::new().name("flush".to_owned()).spawn(commit);
        self.flushing = Some(thread.doing("start a flush")?);
        Ok(())
    }

    fn end_flush(&mut self) -> Result<()> {
        if let Some(thread) = self.flushing.take() {
            let ended_at = thread.join().unwrap_or_else(|panic| resume_unwind(panic))?;
            self.pacing.ended_flush(ended_at);
        }
        Ok(())
    }
}

impl Drop for Projector {
    /// No flush may outlive it, since its tables can be replaced next.
    fn drop(&mut self) {
        drop(self.flushing.take().map(JoinHandle::join));
    }
}
