//! Keeps each schedule's timetable up with its runs.
//!
//! The runs are read from the jobs' rows when the store opens, when the settings change and once a
//! day. In between they are held in memory, and each flush says which it adds or takes back, so a
//! commit reads no job's row. What the view needs is written in the transaction that stores the run,
//! so no reader sees the one without the other.

pub(crate) mod rows;
pub(crate) mod runs;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use duckdb::Connection;
use lasthop_events::{Text, Timestamp};
use lasthop_verdict::{Counting, Timetable};

use crate::error::Result;
use crate::settings::Settings;

/// Far less than the time for which a timetable lists due times ahead.
const RENEW_AFTER: Duration = Duration::from_secs(86_400);

/// By job name. The reader of a stopped store has none, and goes by the view.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedules(pub Arc<BTreeMap<String, Arc<Timetable>>>);

/// What a flush does to the runs of each name that has a schedule.
#[derive(Clone, Default)]
pub(crate) struct Runs(BTreeMap<Text, RunChanges>);

#[derive(Clone, Default)]
struct RunChanges {
    /// How many more jobs have each time. A job loses its time when its start comes after its
    /// finish, or when it turns out to be a dry run.
    counts: BTreeMap<Timestamp, isize>,
    /// Those whose jobs the flush takes away. They ran all the same.
    dropped: Vec<Timestamp>,
}

type Run<'a> = Option<(&'a Text, Timestamp)>;

impl Runs {
    /// Notes that a job which is kept has gone from one name and time to another.
    pub(crate) fn note(&mut self, settings: &Settings, [before, after]: [Run<'_>; 2]) {
        for (run, more) in [(before, -1), (after, 1)].into_iter().filter(|_| before != after) {
            if let Some((changes, at)) = self.changes_of(settings, run) {
                *changes.counts.entry(at).or_default() += more;
            }
        }
    }

    pub(crate) fn note_dropped(&mut self, settings: &Settings, run: Run<'_>) {
        if let Some((changes, at)) = self.changes_of(settings, run) {
            changes.dropped.push(at);
        }
    }

    /// These changes, and those that other shards' messages with these ids make.
    pub(crate) fn with_remote(
        &self,
        db: &Connection,
        settings: &Settings,
        ids: Range<i64>,
    ) -> Result<Self> {
        let mut all = self.clone();
        if !ids.is_empty() && !settings.schedules.is_empty() {
            for change in runs::remote_changes(db, ids)? {
                all.note(
                    settings,
                    change.each_ref().map(|run| run.as_ref().map(|(name, at)| (name, *at))),
                );
            }
        }
        Ok(all)
    }

    pub(crate) fn keep_dropped(&self, db: &Connection) -> Result<()> {
        self.0.iter().try_for_each(|(name, changes)| runs::add_dropped(db, name, &changes.dropped))
    }

    fn changes_of(
        &mut self,
        settings: &Settings,
        run: Run<'_>,
    ) -> Option<(&mut RunChanges, Timestamp)> {
        let (name, at) = run.filter(|(name, _)| settings.schedules.contains_key(name.as_str()))?;
        Some((self.0.entry(name.clone()).or_default(), at))
    }
}

impl RunChanges {
    fn withdrawn(&self) -> impl Iterator<Item = Timestamp> {
        self.counts.iter().filter(|(_, more)| **more < 0).map(|(at, _)| *at)
    }

    fn added(&self) -> impl Iterator<Item = Timestamp> {
        self.counts.iter().filter(|(_, more)| **more > 0).map(|(at, _)| *at)
    }

    /// Sorted runs with these changes.
    fn applied_to(&self, mut runs: &[Timestamp]) -> Vec<Timestamp> {
        let mut all = Vec::with_capacity(runs.len() + self.counts.len());
        for (at, more) in &self.counts {
            let (earlier, rest) = runs.split_at(runs.partition_point(|run| run < at));
            let same = rest.partition_point(|run| run == at);
            all.extend_from_slice(earlier);
            all.extend(std::iter::repeat_n(*at, same.saturating_add_signed(*more)));
            runs = &rest[same..];
        }
        all.extend_from_slice(runs);
        all
    }
}

impl Schedules {
    /// Replaces the schedules, and judges them anew as of `now`. One that is new or changed counts
    /// as set at `set_at`.
    pub(crate) fn set(
        db: &Connection,
        settings: &Settings,
        set_at: Timestamp,
        now: Timestamp,
    ) -> Result<Self> {
        let (stored, window_start) = (rows::load(db)?, now - settings.window);
        let names: Vec<_> = settings.schedules.keys().map(String::as_str).collect();
        let (mut found, mut all) = (runs::load(db, &names, window_start)?, BTreeMap::new());
        runs::keep_dropped_of(db, &names)?;
        for (name, schedule) in &settings.schedules {
            let runs = found.remove(name).unwrap_or_default();
            let last_run = runs.iter().copied().filter(|run| *run <= set_at).max();
            let mut counting = match stored.get(name) {
                Some((old, counting)) => counting.after_change([old, schedule], set_at, last_run),
                None => Counting::new(schedule, set_at, last_run),
            };
            if let Some(before_window) = runs.iter().min().filter(|run| **run < window_start) {
                // Should the window grow, it must not reach back to runs that are forgotten.
                counting.from = counting.from.max(runs::forget_dropped(db, name, *before_window)?);
            }
            let timetable = Timetable::new(schedule.clone(), counting, settings.window, now, runs);
            all.insert(name.clone(), Arc::new(timetable));
        }
        rows::replace(db, &all, now)?;
        Ok(Self(all.into()))
    }

    pub(crate) fn need_renewal(&self, now: Timestamp) -> bool {
        // All were made at once. The clock may also have been set back.
        let made_at = self.0.values().next().map(|it| it.made_at());
        made_at.is_some_and(|at| !(at..at + RENEW_AFTER).contains(&now))
    }

    /// Follows a flush whose jobs' rows are written.
    pub(crate) fn advance(&self, db: &Connection, runs: &Runs, now: Timestamp) -> Result<Self> {
        let mut all = Arc::clone(&self.0);
        for (name, changes) in &runs.0 {
            let name = name.as_str();
            let Some(old) = self.0.get(name) else { continue };
            if changes.counts.is_empty() {
                continue;
            }
            // Only one run from before the window is held. If that goes, the one before it is needed.
            let oldest = old.runs().first().filter(|run| **run < old.window_start());
            let new = old.with_runs(match changes.withdrawn().any(|run| Some(&run) == oldest) {
                true => {
                    runs::load(db, &[name], old.window_start())?.remove(name).unwrap_or_default()
                }
                false => changes.applied_to(old.runs()),
            });
            let gone = changes.withdrawn().filter(|run| new.runs().binary_search(run).is_err());
            runs::remove_future(db, name, gone.filter(|run| *run > old.made_at()))?;
            runs::add_future(db, name, &new, changes.added().filter(|run| *run > now))?;
            rows::update(db, name, [old, &new], now)?;
            Arc::make_mut(&mut all).insert(name.to_owned(), new.into());
        }
        Ok(Self(all))
    }
}
