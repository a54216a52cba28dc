//! Keeps the metrics' counts current by differences: what commits changed, and what time did.
//!
//! Whenever that is not enough, all jobs are counted again: the first time, under other settings,
//! after a failure, and when the labels or a tally's times call for it.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use duckdb::Connection;
use lasthop_events::Timestamp;
use lasthop_verdict::{Case, Trouble};
use parking_lot::Mutex;

use crate::counts::cases;
use crate::counts::labels::Labels;
use crate::counts::receipts::UnmatchedCounts;
use crate::counts::tally::{Rules, Sign, Tally};
use crate::error::{Doing, Result};
use crate::history::file::Extent;
use crate::shared::Shared;
use crate::{Counts, saved};

pub(crate) const COUNTS_FILE: &str = "lasthop.counts";
/// If this many wait, nobody is counting, and they are dropped.
const MAX_CHANGES: usize = if cfg!(test) { 1_000 } else { 250_000 };

pub(crate) struct Change(Sign, Case);

/// Those of one commit.
pub(crate) type Changes = Arc<Vec<Change>>;

impl Change {
    /// Adds the changes by which a job goes from one case to another, where `None` is not existing.
    pub(crate) fn between(before: Option<Case>, after: Option<Case>, changes: &mut Vec<Self>) {
        if before != after {
            // In this order, a time that both have never leaves the greatest few.
            changes.extend(after.map(|case| Self(Sign::Plus, case)));
            changes.extend(before.map(|case| Self(Sign::Minus, case)));
        }
    }
}

#[derive(Default)]
pub(crate) struct Census {
    tally: Mutex<Option<Tally>>,
    /// What each commit since the tally has changed; `None` if that was not kept. It is locked
    /// across a commit, so that it can be taken together with a snapshot that matches it.
    changes: Mutex<Option<Vec<Changes>>>,
    receipts: Mutex<UnmatchedCounts>,
    trouble_versions: Mutex<[u64; Trouble::ALL.len()]>,
}

impl Census {
    /// Goes on from the counts that a clean stop left, if no job has changed since.
    pub(crate) fn resume(dir: &Path, history: Extent) -> Self {
        match saved::read::<(Extent, Tally)>(&dir.join(COUNTS_FILE)) {
            Some((counted, tally)) if counted == history => {
                let (tally, changes) = (Mutex::new(Some(tally)), Mutex::new(Some(Vec::new())));
                Self { tally, changes, ..Self::default() }
            }
            _ => Self::default(),
        }
    }

    /// Call this after the last commit.
    pub(crate) fn save(&self, dir: &Path, history: Extent) {
        let mut tally = self.tally.lock();
        if let Some((tally, changes)) = tally.as_mut().zip(self.changes.lock().take()) {
            apply(tally, changes);
            saved::write(&dir.join(COUNTS_FILE), &(history, &*tally));
        }
    }

    /// Runs the commit that makes these changes.
    pub(crate) fn commit(&self, new: &Changes, commit: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut changes = self.changes.lock();
        // A commit can fail and have landed all the same.
        let kept = changes.take();
        commit()?;
        *changes = kept.filter(|all| all.iter().map(|it| it.len()).sum::<usize>() < MAX_CHANGES);
        changes.iter_mut().for_each(|all| all.extend((!new.is_empty()).then(|| Arc::clone(new))));
        Ok(())
    }

    /// The counts as of one moment that is no earlier than the call.
    pub(crate) fn count(&self, shared: &Shared) -> Result<Counts> {
        let mut tally = self.tally.lock();
        let counted = self.update(tally.take(), shared).or_else(|_| {
            // Queries may have taken the memory.
            let _memory = shared.memory.reserve();
            self.update(None, shared)
        });
        let (tally, cost) = counted.map(|(new, cost)| (tally.insert(new), cost))?;
        let mut versions = self.trouble_versions.lock();
        for (version, touched) in versions.iter_mut().zip(std::mem::take(&mut tally.touched)) {
            *version += u64::from(touched);
        }
        let mut receipts = self.receipts.lock();
        let unmatched_receipts = receipts.get(shared).or_else(|_| {
            let _memory = shared.memory.reserve();
            receipts.get(shared)
        })?;
        Ok(Counts { unmatched_receipts, trouble_versions: *versions, ..tally.counts(cost) })
    }

    fn update(&self, tally: Option<Tally>, shared: &Shared) -> Result<(Tally, Duration)> {
        let db = shared.connect()?;
        let mut changes = self.changes.lock();
        let snapshot = "BEGIN TRANSACTION READ ONLY; SELECT count(*) FROM clock";
        db.execute_batch(snapshot).doing("count the jobs")?;
        let taken = changes.replace(Vec::new());
        drop(changes);
        let began = Instant::now();

        let committed = shared.committed.lock();
        let (rules, now) = (Rules::of(&committed.settings, &committed.ledger), committed.now());
        drop(committed);
        let mut tally = match (tally, taken) {
            (Some(mut tally), Some(changes)) if tally.rules == rules => {
                apply(&mut tally, changes);
                advance(&db, &mut tally, now)?;
                tally
            }
            (tally, _) => {
                let labels = tally.map(|it| it.labels.for_recount()).unwrap_or_default();
                recount(&db, rules, now, labels)?
            }
        };
        if let Some(labels) = tally.labels.better(&tally.counts(Duration::ZERO).surfaces) {
            tally = recount(&db, tally.rules, now, labels)?;
        } else if tally.has_lost_a_time() {
            tally = recount(&db, tally.rules, now, tally.labels.for_recount())?;
        }
        Ok((tally, began.elapsed()))
    }
}

fn apply(tally: &mut Tally, changes: Vec<Changes>) {
    changes
        .iter()
        .flat_map(|it| it.iter())
        .for_each(|Change(sign, case)| tally.count(*sign, case, tally.now));
}

fn advance(db: &Connection, tally: &mut Tally, now: Timestamp) -> Result<()> {
    let (before, rules) = (std::mem::replace(&mut tally.now, now), tally.rules.clone());
    cases::changing(db, &rules, [before, now], |case| {
        tally.count(Sign::Plus, &case, now);
        tally.count(Sign::Minus, &case, before);
    })
}

fn recount(db: &Connection, rules: Rules, now: Timestamp, labels: Labels) -> Result<Tally> {
    let mut tally = Tally::new(rules, now, labels);
    cases::all(db, |case| tally.count(Sign::Plus, &case, now)).map(|()| tally)
}
