//! Works out what a write changes: the touched jobs' histories, rows and cases, and through notes
//! those of the jobs that they are linked to. It reads no other job.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;

use duckdb::Connection;
use lasthop_events::{Event, Text};
use lasthop_verdict::{Case, Facts, Links, Note, fold};

use crate::counts::census::{Change, Changes};
use crate::error::Result;
use crate::history::file::Extent;
use crate::history::reading::Records;
use crate::history::record::{JobKey, Kind, Record};
use crate::history::tail::Tail;
use crate::jobs::entries::{self, Logged};
use crate::jobs::past::Past;
use crate::shared::Shared;
use crate::tables::job_rows::{FinishedRows, RowChanges};

/// How much of rows is held at once, since a small event can change a large row.
const MAX_ROW_BYTES: usize = if cfg!(test) { 16 << 10 } else { 64 << 20 };
const MAX_LETTERS: usize = if cfg!(test) { 50 } else { 200_000 };
/// A write of this many events is part of a backlog.
const BACKLOG_EVENTS: usize = if cfg!(test) { 15 } else { 20_000 };

struct Letter {
    to: JobKey,
    from: JobKey,
    note: Option<Note>,
}

/// What a fold concludes, less its text.
struct Folded {
    case: Case,
    links: Links<JobKey>,
}

impl Folded {
    fn of(key: JobKey, facts: &Facts<'_>, notes: &BTreeMap<JobKey, Note>) -> Self {
        let links = Links::of(key, facts, JobKey::of);
        Self { case: Case::of(facts, links.handoff(notes)), links }
    }

    fn of_past(key: JobKey, past: &Past) -> Option<Self> {
        let events: Vec<&Event> = past.events.iter().collect();
        (!events.is_empty()).then(|| Self::of(key, &fold(&events), &past.notes))
    }
}

pub(crate) struct Refolded {
    /// How far the history reaches before it, and after.
    pub(crate) history: Range<Extent>,
    pub(crate) is_backlog: bool,
    pub(crate) changes: Changes,
    rows: FinishedRows,
    /// The jobs whose rows did not fit.
    more_rows: Vec<Text>,
}

impl Refolded {
    /// `history` ends where this refolding did.
    pub(crate) fn write_rows(&self, db: &Connection, history: &impl Records) -> Result<()> {
        let (mut more, mut buffer) = (self.more_rows.iter().peekable(), Vec::new());
        while more.peek().is_some() {
            let mut rows = RowChanges::with_capacity(more.len());
            while let Some(job_id) = more.next_if(|_| rows.bytes() < MAX_ROW_BYTES) {
                let key = JobKey::of(job_id);
                let past = Past::read(history, key, &mut buffer)?;
                let (facts, case) = past.fold(key);
                rows.add(past.last_seq.unwrap_or_default(), job_id, &facts, case.handoff)?;
            }
            rows.finish().apply(db)?;
        }
        self.rows.apply(db)
    }
}

pub(crate) struct Refold<'a> {
    tail: Tail<'a>,
    events: usize,
    rows: RowChanges,
    more_rows: Vec<Text>,
    mail: Vec<Letter>,
    changes: Vec<Change>,
    /// A record's body, or one that was read.
    buffer: Vec<u8>,
}

impl Refold<'_> {
    /// Writes what `revise` does to the history, which then counts on its being committed. `jobs`
    /// is how many it revises.
    pub(crate) fn run(
        shared: &Shared,
        start: Extent,
        jobs: usize,
        revise: impl FnOnce(&mut Refold<'_>) -> Result<()>,
    ) -> Result<Refolded> {
        let history = shared.history();
        let (events, more_rows, mail, buffer) = Default::default();
        let (rows, changes) = (RowChanges::with_capacity(jobs), Vec::with_capacity(3 * jobs));
        let tail = Tail::after(&history, start);
        let mut refold = Refold { tail, events, rows, more_rows, mail, changes, buffer };
        revise(&mut refold)?;
        refold.deliver_mail()?;
        let end = refold.tail.finish()?;
        shared.faults.after("append to the history")?;
        Ok(Refolded {
            history: start..end,
            is_backlog: refold.events >= BACKLOG_EVENTS,
            changes: refold.changes.into(),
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
        let past = self.read(key)?;
        assert!(past.last_seq < Some(first.seq), "a job's events come in the log's order");
        let events: Vec<&Event> = past.events.iter().chain(new().map(|it| &it.event)).collect();
        let facts = fold(&events);
        let after = Folded::of(key, &facts, &past.notes);
        self.rows.remove(past.last_seq);
        if self.rows.bytes() < MAX_ROW_BYTES {
            self.rows.add(last.seq, job_id, &facts, after.case.handoff)?;
        } else {
            self.more_rows.push(job_id.into());
        }
        self.change(key, &past, Some(after));
        self.append(Kind::Delta, key, past.latest, |body| {
            new().for_each(|it| entries::write_event(it.seq, it.received_at, &it.event, body));
        })?;
        self.deliver_mail_if_full()
    }

    /// Takes away all of a job's events. The notes that it holds stay until they are taken back.
    pub(crate) fn remove(&mut self, job_id: &str) -> Result<()> {
        let key = JobKey::of(job_id);
        let mut past = self.read(key)?;
        self.rows.remove(past.last_seq);
        self.change(key, &past, None);
        past.events.clear();
        self.append(Kind::Reset, key, past.latest, |body| past.write(body))?;
        self.deliver_mail_if_full()
    }

    /// Tells the counts and the linked jobs that a job is no longer as its past has it.
    fn change(&mut self, key: JobKey, past: &Past, after: Option<Folded>) {
        let before = Folded::of_past(key, past);
        let links = [&before, &after].map(|folded| folded.as_ref().map(|it| &it.links));
        if links[0] != links[1] {
            let named = links.into_iter().flatten().flat_map(Links::named);
            let mut linked: Vec<JobKey> = named.chain(past.notes.keys().copied()).collect();
            linked.sort_unstable();
            linked.dedup();
            for to in linked {
                let [told, note] = links.map(|links| links?.note_for(to, past.notes.get(&to)));
                self.mail.extend((note != told).then_some(Letter { to, from: key, note }));
            }
        }
        Change::between(before.map(|it| it.case), after.map(|it| it.case), &mut self.changes);
    }

    /// Gives one job its letters, which it may answer.
    fn deliver(&mut self, letters: &[Letter]) -> Result<()> {
        let key = letters[0].to;
        let mut past = self.read(key)?;
        let before = Folded::of_past(key, &past);
        for Letter { from, note, .. } in letters {
            let held = past.notes.remove(from);
            past.notes.extend(note.map(|note| (*from, note)));
            let answer =
                |theirs: Option<Note>| before.as_ref()?.links.note_for(*from, theirs.as_ref());
            let (told, note) = (answer(held), answer(*note));
            self.mail.extend((note != told).then_some(Letter { to: *from, from: key, note }));
        }
        if let Some((Folded { case, links }, last_seq)) = before.zip(past.last_seq) {
            let handoff = links.handoff(&past.notes);
            if handoff != case.handoff {
                self.rows.set_handoff(last_seq, handoff);
                let after = Case { handoff, ..case.clone() };
                Change::between(Some(case), Some(after), &mut self.changes);
            }
        }
        if past.events.is_empty() && past.notes.is_empty() {
            return self.append(Kind::Reset, key, past.latest, |_| {}).map(drop);
        }
        let write = |body: &mut Vec<u8>| {
            letters.iter().for_each(|it| entries::write_note(it.from, it.note, body));
        };
        self.append(Kind::Delta, key, past.latest, write).map(drop)
    }

    fn read(&mut self, key: JobKey) -> Result<Past> {
        let mut past = Past::read(&self.tail, key, &mut self.buffer)?;
        if past.wants_base() {
            past.latest = Some(self.append(Kind::Base, key, past.latest, |body| past.write(body))?);
        }
        Ok(past)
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
