//! One step of a projector: it folds the jobs that some events touch, and reads no others but those
//! that they are linked to.

mod handoffs;
mod messages;
mod removal;

use std::collections::BTreeMap;
use std::mem::take;

use foldhash::{HashMap, HashSet};
use lasthop_events::{Erasure, Event, EventType, Field, Shard, Text, Timestamp};
use lasthop_verdict::{Facts, Links, Stage, fold};

use crate::aggregates::job::Job;
use crate::aggregates::updating::Change;
use crate::error::Result;
use crate::key::Key;
use crate::log::packed::PackedEvent;
use crate::projection::checkpoint::Checkpoint;
use crate::projection::flush::Unflushed;
use crate::projection::job_rows::{RECENT_ROWS, Row, Sighting};
use crate::projection::messages::Outbox;
use crate::projection::receipts::{Matched, Matcher};
use crate::projection::remote;
use crate::settings::Settings;
use crate::state::entries;
use crate::state::file::StateStore;
use crate::state::job::{Chain, JobState, LinkStates};
use crate::state::read_ahead::read_ahead;
use crate::state::receipts::{MessageSets, ReceiptFinder, Receipts};
use crate::state::record::{Kind, Record};
use crate::state::tail::Tail;

/// What a projector keeps of the erasures that it has carried out.
#[derive(Default)]
pub(super) struct Tombstones {
    /// An erased job goes on taking part in handoffs as it did, so that no other verdict changes.
    links: HashMap<Key, Links<Key>>,
    receipts: HashSet<u64>,
}

impl Tombstones {
    pub(super) fn add(&mut self, erasure: &Erasure) {
        self.receipts.extend(&erasure.receipts);
        for job in &erasure.jobs {
            let links = job.sound_at.map(|at| Links::of_erased(at, job.parent.map(Key)));
            self.links.extend(links.map(|links| (Key(job.key), links)));
        }
    }
}

/// What a fold concludes, less its text.
struct Folded {
    job: Job,
    links: Links<Key>,
    /// When it counts as a run of its schedule.
    ran_at: Option<Timestamp>,
    /// What other shards know this state of it by.
    version: u32,
}

impl Folded {
    fn of(
        key: Key,
        (facts, version): (&Facts<'_>, u32),
        link_states: &LinkStates,
        settings: &Settings,
    ) -> Self {
        let links = Links::of(key, facts, Key::of_job);
        let ran_at = facts.started_at.or(facts.finished_at).filter(|_| !facts.dry_run);
        let job = Job::of(key, facts, links.handoff(link_states), &settings.metric_labels);
        Self { job, links, ran_at, version }
    }

    fn run(&self) -> Option<(&Text, Timestamp)> {
        self.job.case.job_name.as_ref().zip(self.ran_at)
    }
}

/// A job that may get messages in this step. Its record is written at the end, so that they need not
/// have it read and folded again.
struct OpenJob {
    /// `None` if it has no events.
    folded: Option<Folded>,
    row: Option<i64>,
    link_states: LinkStates,
    has_remote_links: bool,
    /// The offset of its latest record, and the body of its next.
    latest: Option<u64>,
    body: Vec<u8>,
}

pub(super) struct Step<'a> {
    tail: Tail<'a>,
    /// As it will be after the step, but for its offset, which the projector moves.
    checkpoint: Checkpoint,
    unflushed: &'a mut Unflushed,
    tombstones: &'a Tombstones,
    settings: &'a Settings,
    shard: Option<&'a Shard>,
    outbox: Outbox,
    open: HashMap<Key, OpenJob>,
    matcher: Matcher,
    finder: ReceiptFinder,
    /// The jobs that have new receipts, and have yet to be folded with them.
    dirty: BTreeMap<Key, Text>,
    /// The cost of the largest job that it read.
    largest_job: usize,
    /// These two are only used again for each job.
    job: JobState,
    body: Vec<u8>,
}

impl<'a> Step<'a> {
    pub(super) fn new(
        state: &'a StateStore,
        checkpoint: Checkpoint,
        unflushed: &'a mut Unflushed,
        tombstones: &'a Tombstones,
        settings: &'a Settings,
        shard: Option<&'a Shard>,
    ) -> Self {
        Self {
            tail: Tail::after(state, checkpoint.state),
            checkpoint,
            unflushed,
            tombstones,
            settings,
            shard,
            outbox: Outbox::default(),
            open: HashMap::default(),
            matcher: Matcher::default(),
            finder: ReceiptFinder::default(),
            dirty: BTreeMap::new(),
            largest_job: 0,
            job: JobState::default(),
            body: Vec::new(),
        }
    }

    /// Gives the checkpoint, and the cost of the largest job.
    pub(super) fn finish(mut self) -> Result<(Checkpoint, usize)> {
        self.deliver_messages()?;
        take(&mut self.open).into_iter().try_for_each(|(key, job)| self.close(key, job))?;
        self.checkpoint.state = self.tail.finish()?;
        Ok((self.checkpoint, self.largest_job))
    }

    /// Folds in the events that follow the checkpoint. Receipts come first, and each job's are together.
    pub(super) fn project(&mut self, events: &[PackedEvent<'_>]) -> Result<()> {
        self.unflushed.events += events.len();
        let (receipts, events) = events.split_at(events.partition_point(|it| it.job_id.is_empty()));
        receipts.iter().try_for_each(|receipt| self.take_receipt(*receipt))?;
        let parents = events.iter().filter(|it| it.stamp.event_type == EventType::JobStarted);
        let parents = parents.flat_map(|it| it.fields()).filter(|it| it.field == Field::ParentId);
        let parents: HashSet<&[u8]> = parents.map(|parent| parent.value).collect();
        let mut jobs: Vec<_> = events.chunk_by(|a, b| a.job_id == b.job_id).collect();
        if let Some(shard) = self.shard {
            let others = jobs.extract_if(.., |own| !shard.owns(shard.home_of(own[0].job_id)));
            others.for_each(|own| self.hand_over(own));
        }
        self.tail.reserve(jobs.len());
        self.unflushed.changes.reserve(jobs.len());
        read_ahead(
            self.tail.before(),
            &jobs,
            |own| own[0].job_id,
            |own, key, records| {
                let (job_id, job) = (own[0].job_id, self.load(key, Some(records))?);
                self.fold_job((key, job_id), job, own, parents.contains(job_id.as_bytes()))
            },
        )?;
        while let Some((key, job_id)) = self.dirty.pop_first() {
            let job = self.load(key, None)?;
            self.fold_job((key, &job_id), job, &[], false)?;
        }
        Ok(())
    }

    fn take_receipt(&mut self, receipt: PackedEvent<'_>) -> Result<()> {
        let unmatched = &mut self.unflushed.unmatched;
        let matched = self.matcher.receive(&mut self.tail, unmatched, receipt, self.shard)?;
        let Some(Matched { jobs, partitions }) = matched else {
            self.delete_from_log(receipt.stamp.seq);
            return Ok(());
        };
        self.dirty.extend(jobs.into_iter().map(|job_id| (Key::of_job(&job_id), job_id)));
        if let Some(mut remote) = self.remote() {
            partitions.into_iter().for_each(|to| remote.copy(&receipt.unpack(), to));
        }
        Ok(())
    }

    /// Notes which jobs sent the messages that these earlier events name.
    pub(super) fn index_senders<'e>(
        &mut self,
        mut events: impl Iterator<Item = PackedEvent<'e>>,
    ) -> Result<()> {
        events
            .try_for_each(|it| self.add_sender((Key::of_job(it.job_id), it.job_id), &[it.unpack()]))
    }

    fn add_sender(&mut self, (key, job_id): (Key, &str), events: &[Event]) -> Result<()> {
        for (message, sets) in MessageSets::sent_by(events) {
            let unmatched = &mut self.unflushed.unmatched;
            if Matcher::add_sender(&mut self.tail, unmatched, (key, job_id), &sets)?
                && let Some(mut remote) = self.remote()
            {
                remote.ask_for_receipts(job_id, message.message_id, sets.sending(key));
            }
        }
        Ok(())
    }

    fn fold_job(
        &mut self,
        (key, job_id): (Key, &str),
        mut job: JobState,
        new: &[PackedEvent<'_>],
        is_parent: bool,
    ) -> Result<()> {
        let mut body = take(&mut self.body);
        let known = job.events.len();
        body.clear();
        for event in new {
            job.dictionary.write_event(event.stamp, event.fields, &mut body);
            job.last_seq = job.last_seq.max(event.stamp.seq);
            job.events.push(event.unpack());
        }
        if self.checkpoint.has_receipts {
            self.dirty.remove(&key);
            self.add_sender((key, job_id), &job.events[known..])?;
        }
        let (receipts, events) =
            (self.receipts_of(&job)?, job.events.iter().collect::<Vec<&Event>>());
        let old_receipts = receipts.before(self.checkpoint.offset.next_seq);
        let old_facts = job.row.map(|_| fold(&events[..known], &old_receipts));
        let new_receipts = receipts.events();
        let facts = fold(&events, &new_receipts);
        let folded = |facts: &Facts<'_>, events: &[&Event], receipts: &[&Event]| {
            let version = remote::version(events, receipts);
            Folded::of(key, (facts, version), &job.link_states, self.settings)
        };
        let before = old_facts.as_ref().map(|old| folded(old, &events[..known], &old_receipts));
        let after = folded(&facts, &events, &new_receipts);
        let home = self.shard.map(|shard| shard.home_of(job_id));
        if let Some(home) = home {
            let listed = old_facts.as_ref().map_or(&[][..], |old| &old.depends_on);
            let folds = (before.as_ref(), &after);
            self.tell_others((key, home), folds, (listed, &facts), (&events, &job.remote));
        }

        let last_seq = receipts.last_seq(job.last_seq);
        let recent_row = job.row.filter(|row| self.checkpoint.next_row - row <= RECENT_ROWS);
        match recent_row.zip(old_facts.and_then(|old| only_seen_at(old, &facts))) {
            Some((row, seen_at)) => {
                self.unflushed.rows.set_seen(row, Sighting { seen_at, last_seq })
            }
            None => {
                let number = self.checkpoint.next_row;
                self.checkpoint.next_row += 1;
                entries::write_row(number, &mut body);
                let row =
                    Row { number, last_seq, key, job_id, home, handoff: after.job.case.handoff };
                self.unflushed.rows.remove(job.row.replace(number));
                self.unflushed.add_row(row, &facts)?;
            }
        }
        let sent = self.outbox.len();
        let elsewhere =
            self.shard.map(|shard| remote::elsewhere(shard, &facts)).unwrap_or_default();
        self.change(key, [before.as_ref(), Some(&after)], &job.link_states, &elsewhere);
        let (row, latest) = (job.row, job.latest);
        if is_parent || self.outbox.len() > sent {
            let (link_states, body) = (take(&mut job.link_states), body.clone());
            let (folded, has_remote_links) = (Some(after), !job.remote.is_empty());
            self.open
                .insert(key, OpenJob { folded, row, link_states, has_remote_links, latest, body });
        } else if !body.is_empty() {
            self.tail.append(&Record { kind: Kind::Delta, key, previous: latest, body: &body })?;
        }
        (self.job, self.body) = (job, body);
        self.deliver_messages_if_many()
    }

    fn delete_from_log(&mut self, seq: i64) {
        self.unflushed.deleted_events.push(seq);
        self.checkpoint.dropped_events += 1;
    }

    /// Tells the linked jobs, the schedules and the aggregates that a job's events have changed. The
    /// pair is before that, and after.
    fn change(
        &mut self,
        key: Key,
        folded: [Option<&Folded>; 2],
        link_states: &LinkStates,
        elsewhere: &[Key],
    ) {
        let [before, after] = folded.map(|it| it.map(|it| &it.links));
        self.outbox.send_changes(
            key,
            [before, after.or(self.tombstones.links.get(&key))],
            link_states,
            elsewhere,
        );
        let runs = folded.map(|folded| folded.and_then(Folded::run));
        match folded[1] {
            Some(_) => self.unflushed.runs.note(self.settings, runs),
            None => self.unflushed.runs.note_dropped(self.settings, runs[0]),
        }
        let [before, after] = folded.map(|folded| folded.map(|it| &it.job));
        Change::between(before, after, &mut self.unflushed.changes);
    }

    /// `fetched` are the records that it had before the step, if those are at hand.
    fn load(&mut self, key: Key, fetched: Option<Chain>) -> Result<JobState> {
        if !self.open.is_empty()
            && let Some(open) = self.open.remove(&key)
        {
            self.close(key, open)?;
        }
        let mut job = take(&mut self.job);
        job.load(&match fetched.filter(|_| !self.tail.has(key)) {
            Some(records) => records,
            None => Chain::since_snapshot(&self.tail, key, &mut self.body)?,
        })?;
        self.largest_job = self.largest_job.max(job.cost);
        if job.wants_snapshot() {
            self.rewrite(Kind::Snapshot, key, &mut job)?;
        }
        Ok(job)
    }

    /// Appends a record that has all of the job's state.
    fn rewrite(&mut self, kind: Kind, key: Key, job: &mut JobState) -> Result<()> {
        self.body.clear();
        job.write_whole(&mut self.body);
        let record = Record { kind, key, previous: job.latest, body: &self.body };
        job.latest = Some(self.tail.append(&record)?);
        Ok(())
    }

    /// The job as its row and the aggregates have it; `None` if it has no events.
    fn folded(&mut self, key: Key, job: &JobState) -> Result<Option<Folded>> {
        if job.row.is_none() {
            return Ok(None);
        }
        let receipts = self.receipts_of(job)?;
        let receipts = match self.dirty.contains_key(&key) {
            true => receipts.before(self.checkpoint.offset.next_seq),
            false => receipts.events(),
        };
        let events: Vec<_> = job.events.iter().collect();
        let (facts, version) = (fold(&events, &receipts), remote::version(&events, &receipts));
        Ok(Some(Folded::of(key, (&facts, version), &job.link_states, self.settings)))
    }

    fn receipts_of(&mut self, job: &JobState) -> Result<Receipts> {
        match self.checkpoint.has_receipts {
            true => self.finder.of(&self.tail, &job.events),
            false => Ok(Receipts::default()),
        }
    }
}

/// When the job was seen, if that is all that is new. Most late events are sightings.
fn only_seen_at(before: Facts<'_>, after: &Facts<'_>) -> Option<Timestamp> {
    let is_all = Facts { stage: Stage::Seen, seen_at: after.seen_at, ..before } == *after;
    after.seen_at.filter(|_| is_all)
}
