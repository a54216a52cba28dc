//! Works out what a write changes: the touched jobs' histories, rows and cases, and through notes
//! those of the jobs that they are linked to. It reads no other job.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::mem::take;

use lasthop_events::{Event, Text};
use lasthop_verdict::{Case, Facts, Handoff, Links, Note, fold};

use crate::Ledger;
use crate::counts::census::Change;
use crate::error::Result;
use crate::history::reading::Records;
use crate::history::record::{JobKey, Kind, Record};
use crate::history::tail::Tail;
use crate::jobs::entries::{self, Logged};
use crate::jobs::past::Past;
use crate::jobs::refolded::{MAX_ROW_BYTES, Refolded};
use crate::jobs::stale::{MAX_COST_BYTES, Stale};
use crate::shared::Shared;
use crate::tables::job_rows::RowChanges;

const MAX_LETTERS: usize = if cfg!(test) { 50 } else { 200_000 };
/// A write of this many events is part of a backlog.
const BACKLOG_EVENTS: usize = if cfg!(test) { 15 } else { 20_000 };

type Notes = BTreeMap<JobKey, Note>;

struct Letter {
    to: JobKey,
    from: JobKey,
    note: Option<Note>,
}

/// What a fold concludes, less its text.
pub(crate) struct Folded {
    pub(crate) case: Case,
    links: Links<JobKey>,
}

impl Folded {
    pub(crate) fn of(key: JobKey, facts: &Facts<'_>, notes: &Notes) -> Self {
        let links = Links::of(key, facts, JobKey::of);
        Self { case: Case::of(facts, links.handoff(notes)), links }
    }

    fn of_past(key: JobKey, past: &Past) -> Option<Self> {
        past.last_seq.map(|_| Self::of(key, &past.facts(), &past.notes))
    }
}

pub(crate) struct Refold<'a> {
    tail: Tail<'a>,
    stale: BTreeMap<JobKey, Stale>,
    events: usize,
    rows: RowChanges,
    more_rows: Vec<(Text, Handoff)>,
    mail: Vec<Letter>,
    changes: Vec<Change>,
    /// A record's body, or one that was read.
    buffer: Vec<u8>,
}

impl Refold<'_> {
    /// Writes what `revise` does to the history, which then counts on its being committed after the
    /// ledger `before`. `jobs` is how many it revises.
    pub(crate) fn run(
        shared: &Shared,
        before: &Ledger,
        jobs: usize,
        revise: impl FnOnce(&mut Refold<'_>) -> Result<()>,
    ) -> Result<Refolded> {
        let history = shared.history();
        let mut refold = Refold {
            tail: Tail::after(&history, before.history),
            stale: before.stale.iter().map(|stale| (stale.key, stale.clone())).collect(),
            events: 0,
            rows: RowChanges::with_capacity(jobs),
            more_rows: Vec::new(),
            mail: Vec::new(),
            changes: Vec::with_capacity(3 * jobs),
            buffer: Vec::new(),
        };
        revise(&mut refold)?;
        refold.deliver_mail()?;
        let end = refold.tail.finish()?;
        shared.faults.after("append to the history")?;
        Ok(Refolded {
            history: before.history..end,
            is_backlog: refold.events >= BACKLOG_EVENTS,
            changes: refold.changes.into(),
            stale: refold.stale.into_values().collect(),
            rows: refold.rows.finish(),
            more_rows: refold.more_rows,
        })
    }

    /// Adds events to one job, in the order of their `seq`.
    pub(crate) fn add(&mut self, job_id: &str, new: &[impl Borrow<Logged>]) -> Result<()> {
        let new = || new.iter().map(Borrow::<Logged>::borrow);
        let Some((first, last)) = new().next().zip(new().next_back()) else { return Ok(()) };
        self.events += new().len();
        let key = JobKey::of(job_id);
        let write = |body: &mut Vec<u8>| {
            new().for_each(|it| entries::write_event(it.seq, it.received_at, &it.event, body));
        };
        let Some(past) = self.read_if_small(key)? else {
            return self.defer(key, Some(job_id), write);
        };
        assert!(past.last_seq < Some(first.seq), "a job's events come in the log's order");
        let events: Vec<&Event> = past.events.iter().chain(new().map(|it| &it.event)).collect();
        let facts = fold(&events);
        let after = Folded::of(key, &facts, &past.notes);
        self.rows.remove(past.last_seq);
        self.add_row(last.seq, job_id, &facts, after.case.handoff)?;
        self.change(key, [Folded::of_past(key, &past), Some(after)], [&past.notes; 2]);
        self.append(Kind::Delta, key, past.latest, write)?;
        self.deliver_mail_if_full()
    }

    /// Takes away all of a job's events. The notes that it holds stay until they are taken back.
    pub(crate) fn remove(&mut self, job_id: &str) -> Result<()> {
        let key = JobKey::of(job_id);
        while let Some(stale) = self.stale.remove(&key) {
            self.settle_job(&stale).and_then(|()| self.deliver_mail())?;
        }
        let mut past = Past::read(&self.tail, key, &mut self.buffer)?;
        self.rows.remove(past.last_seq);
        self.change(key, [Folded::of_past(key, &past), None], [&past.notes; 2]);
        past.events.clear();
        self.append(Kind::Reset, key, past.latest, |body| past.write(body))?;
        self.deliver_mail_if_full()
    }

    /// Refolds the stale jobs. Their notes may make others stale.
    pub(crate) fn settle(&mut self) -> Result<()> {
        take(&mut self.stale).values().try_for_each(|stale| self.settle_job(stale))
    }

    fn settle_job(&mut self, &Stale { key, ref job_id, folded_to }: &Stale) -> Result<()> {
        let old = Past::read(&self.tail.up_to(folded_to), key, &mut self.buffer)?;
        let before = Folded::of_past(key, &old);
        drop(old.events);
        let mut past = Past::read(&self.tail, key, &mut self.buffer)?;
        self.add_base(key, &mut past)?;
        let mut after = None;
        if let Some(last_seq) = past.last_seq {
            let facts = past.facts();
            let handoff = after.insert(Folded::of(key, &facts, &past.notes)).case.handoff;
            match job_id {
                Some(job_id) => {
                    self.rows.remove(old.last_seq);
                    self.add_row(last_seq, job_id, &facts, handoff)?;
                }
                None => self.rows.set_handoff(last_seq, handoff),
            }
        } else if past.notes.is_empty() {
            self.append(Kind::Reset, key, past.latest, |_| {})?;
        }
        self.change(key, [before, after], [&old.notes, &past.notes]);
        Ok(())
    }

    fn add_row(
        &mut self,
        seq: i64,
        job_id: &str,
        facts: &Facts<'_>,
        handoff: Handoff,
    ) -> Result<()> {
        if self.rows.bytes() < MAX_ROW_BYTES {
            return self.rows.add(seq, job_id, facts, handoff);
        }
        self.more_rows.push((job_id.into(), handoff));
        Ok(())
    }

    /// Tells the counts and the linked jobs of a change. Each pair is before it, and after.
    fn change(&mut self, key: JobKey, folded: [Option<Folded>; 2], notes: [&Notes; 2]) {
        let links = folded.each_ref().map(|folded| folded.as_ref().map(|it| &it.links));
        if links[0] != links[1] || notes[0] != notes[1] {
            let named = links.into_iter().flatten().flat_map(Links::named);
            let senders = notes.into_iter().flat_map(Notes::keys).copied();
            let mut linked: Vec<JobKey> = named.chain(senders).collect();
            linked.sort_unstable();
            linked.dedup();
            for to in linked {
                let [told, note] = [0, 1].map(|at| links[at]?.note_for(to, notes[at].get(&to)));
                self.mail.extend((note != told).then_some(Letter { to, from: key, note }));
            }
        }
        let [before, after] = folded.map(|folded| folded.map(|it| it.case));
        Change::between(before, after, &mut self.changes);
    }

    /// Gives one job its letters, which it may answer.
    fn deliver(&mut self, letters: &[Letter]) -> Result<()> {
        let key = letters[0].to;
        let write = |body: &mut Vec<u8>| {
            letters.iter().for_each(|it| entries::write_note(it.from, it.note, body));
        };
        let Some(past) = self.read_if_small(key)? else { return self.defer(key, None, write) };
        let mut notes = past.notes.clone();
        for Letter { from, note, .. } in letters {
            notes.remove(from);
            notes.extend(note.map(|note| (*from, note)));
        }
        if let Some((before, last_seq)) = Folded::of_past(key, &past).zip(past.last_seq) {
            let (links, handoff) = (before.links.clone(), before.links.handoff(&notes));
            if handoff != before.case.handoff {
                self.rows.set_handoff(last_seq, handoff);
            }
            let after = Folded { case: Case { handoff, ..before.case.clone() }, links };
            self.change(key, [Some(before), Some(after)], [&past.notes, &notes]);
        } else if notes.is_empty() {
            return self.append(Kind::Reset, key, past.latest, |_| {}).map(drop);
        }
        self.append(Kind::Delta, key, past.latest, write).map(drop)
    }

    /// `None` for a job that is stale, or is to be.
    fn read_if_small(&mut self, key: JobKey) -> Result<Option<Past>> {
        if self.stale.contains_key(&key) {
            return Ok(None);
        }
        let mut past = Past::read_within(MAX_COST_BYTES, &self.tail, key, &mut self.buffer)?;
        past.iter_mut().try_for_each(|past| self.add_base(key, past))?;
        Ok(past)
    }

    /// Adds to a job's history, and leaves the job stale. `job_id` is for adding events.
    fn defer(
        &mut self,
        key: JobKey,
        job_id: Option<&str>,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let folded_to = self.tail.length();
        let stale = self.stale.entry(key).or_insert(Stale { key, job_id: None, folded_to });
        stale.job_id = stale.job_id.take().or(job_id.map(str::to_owned));
        let latest = self.tail.latest(key, &mut self.buffer)?;
        self.append(Kind::Delta, key, latest, write).map(drop)
    }

    fn add_base(&mut self, key: JobKey, past: &mut Past) -> Result<()> {
        if past.wants_base() {
            past.latest = Some(self.append(Kind::Base, key, past.latest, |body| past.write(body))?);
        }
        Ok(())
    }

    fn append(
        &mut self,
        kind: Kind,
        key: JobKey,
        previous: Option<u64>,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<u64> {
        self.buffer.clear();
        write(&mut self.buffer);
        self.tail.append(&Record { kind, key, previous, body: &self.buffer })
    }

    fn deliver_mail_if_full(&mut self) -> Result<()> {
        if self.mail.len() < MAX_LETTERS { Ok(()) } else { self.deliver_mail() }
    }

    fn deliver_mail(&mut self) -> Result<()> {
        // A note depends on another only for whether its sender names the reader, so an answer
        // is never answered.
        for _ in ["notes", "answers"] {
            let mut mail = take(&mut self.mail);
            mail.sort_unstable_by_key(|letter| letter.to);
            mail.chunk_by(|a, b| a.to == b.to).try_for_each(|letters| self.deliver(letters))?;
        }
        assert!(self.mail.is_empty(), "an answer is never answered");
        Ok(())
    }
}
