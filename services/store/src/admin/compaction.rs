//! Gives back the room that dropped jobs take in the history, by copying the others to a new file.
//!
//! The copying is done beside the writer, which only adds the last few records and swaps the files.

use std::fs;
use std::time::Duration;

use crate::error::{Doing, Result};
use crate::history::file::{Extent, HISTORY_FILE, History, INDEX_FILE, NEW_HISTORY_FILE};
use crate::history::reading::Records;
use crate::history::record::{Kind, Record};
use crate::history::tail::Tail;
use crate::{Admin, Ledger, Store, saved};

/// How much of the old history is gone through between two syncs, and at most by the writer.
const STEP_BYTES: u64 = if cfg!(test) { 4 << 10 } else { 4 << 20 };
/// A compaction copies at most this many events for each that it leaves out.
const KEPT_FOR_EACH_DROPPED: u64 = if cfg!(test) { 10 } else { 1 };

struct Compaction {
    new: History,
    extent: Extent,
    /// How far the old history has been gone through.
    copied: u64,
}

impl Admin {
    /// Does nothing until enough has been dropped.
    pub(crate) fn compact_history(&self) -> Result<()> {
        let shared = &self.reader.shared;
        let count = "SELECT count(*) FROM event_log";
        let kept: u64 =
            shared.connect()?.query_row(count, [], |row| row.get(0)).doing("count the events")?;
        if self.reader.status().ledger.dropped_events * KEPT_FOR_EACH_DROPPED <= kept {
            return Ok(());
        }
        // Half a copy may be what has filled the disk.
        self.compact().inspect_err(|_| drop(saved::remove(&shared.dir.join(NEW_HISTORY_FILE))))
    }

    fn compact(&self) -> Result<()> {
        // Held to the end, so that it is not the writer that waits for its room to be freed.
        let (old, dir) = (self.reader.shared.history(), &self.reader.shared.dir);
        let new = History::create(dir, NEW_HISTORY_FILE)?;
        let mut compaction = Compaction { new, extent: Extent::default(), copied: 0 };
        while old.committed_length() - compaction.copied > STEP_BYTES
            && !self.writer.closes_within(Duration::ZERO)
        {
            compaction.step(&old)?;
        }
        self.writer.change(|store| compaction.finish(store))
    }
}

impl Compaction {
    /// Goes through some more of the old history. A job is copied at its latest record, so one that
    /// changes later is copied again.
    fn step(&mut self, old: &History) -> Result<()> {
        let (mut tail, mut buffer) = (Tail::after(&self.new, self.extent), Vec::new());
        let (start, pause, end) = (self.copied, self.copied + STEP_BYTES, old.committed_length());
        old.scan(start..end, |offset, found @ Record { key, .. }| {
            self.copied = offset + found.length() as u64;
            let latest = old.latest(*key, &mut buffer)?;
            let mut records = Vec::new();
            if latest == Some(offset) {
                let mut next = Some(offset);
                while let Some(offset) = next {
                    let record = old.read(offset, &mut buffer)?;
                    records.push((record.kind, record.body.to_vec()));
                    next = record.earlier();
                }
            } else if !found.removes_job() {
                return Ok(self.copied < pause);
            }
            let mut previous = tail.latest(*key, &mut buffer)?;
            let (_, first) = records.pop().unwrap_or((Kind::Reset, Vec::new()));
            if previous.is_some() || !first.is_empty() {
                for (kind, body) in [(Kind::Reset, first)].iter().chain(records.iter().rev()) {
                    previous =
                        Some(tail.append(&Record { kind: *kind, key: *key, previous, body })?);
                }
            }
            Ok(self.copied < pause)
        })?;
        if self.copied < pause.min(end) {
            return Err(old.damaged());
        }
        self.extent = tail.finish()?;
        self.new.commit(self.extent);
        self.new.sync()
    }

    /// A crash between the commit and the renaming costs a rebuild, and nothing else.
    fn finish(mut self, store: &mut Store) -> Result<()> {
        // A stale job is known by an offset in the old history.
        store.settle()?;
        while self.copied < store.ledger.history.length {
            self.step(&store.shared.history())?;
        }
        let dir = store.shared.dir.clone();
        saved::remove(&dir.join(INDEX_FILE))?;
        let ledger = Ledger { history: self.extent, dropped_events: 0, ..store.ledger.clone() };
        store.transact(&ledger, |_| Ok(()))?;
        store.shared.faults.after("commit a compaction")?;
        fs::rename(dir.join(NEW_HISTORY_FILE), dir.join(HISTORY_FILE))
            .and_then(|()| fs::File::open(&dir)?.sync_all())
            .doing("replace the history")?;
        store.shared.replace_history(self.new);
        Ok(())
    }
}
