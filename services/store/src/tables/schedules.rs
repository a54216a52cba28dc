//! Each schedule's latest run, and when the next is due. It moves in the transaction that stores
//! the run, so no reader sees the one without the other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use duckdb::{Connection, Row, params};
use lasthop_events::{Text, Timestamp};
use lasthop_verdict::{Rhythm, Schedule};

use crate::Settings;
use crate::error::{Doing, Error, Result};
use crate::tables::settings::{duration, micros};

#[derive(Clone, Debug, PartialEq)]
pub struct Scheduled {
    pub schedule: Arc<Schedule>,
    set_at: Timestamp,
    pub last_run_at: Option<Timestamp>,
    pub due_at: Option<Timestamp>,
}

impl Scheduled {
    fn new(schedule: Arc<Schedule>, set_at: Timestamp, last_run_at: Option<Timestamp>) -> Self {
        Self { due_at: schedule.due_at(last_run_at, set_at), schedule, set_at, last_run_at }
    }

    /// By the runs that this store has.
    pub fn is_missed(&self, now: Timestamp) -> bool {
        self.due_at.is_some_and(|due_at| now > due_at)
    }

    fn read(row: &Row<'_>) -> Result<(String, Self)> {
        let doing = "read the schedules";
        let text = |column: &str| row.get::<_, String>(column).doing(doing);
        let rhythm = match duration(row, "every_us").doing(doing)? {
            Some(interval) => Rhythm::Every(interval),
            None => Rhythm::cron(&text("schedule")?, &text("timezone")?).map_err(Error::Invalid)?,
        };
        let schedule = Schedule {
            rhythm,
            start_within: Duration::from_micros(row.get("start_within_us").doing(doing)?),
            labels: serde_json::from_str(&text("labels")?).doing(doing)?,
        };
        let set_at = Timestamp(row.get("set_us").doing(doing)?);
        let last_run_at = Option::map(row.get("last_run_us").doing(doing)?, Timestamp);
        Ok((text("job_name")?, Self::new(schedule.into(), set_at, last_run_at)))
    }
}

/// By job name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedules(pub Arc<BTreeMap<String, Scheduled>>);

/// What a write does to the runs of each name that has a schedule.
#[derive(Default)]
pub(crate) struct Runs(BTreeMap<Text, RunChange>);

#[derive(Default)]
struct RunChange {
    latest: Option<Timestamp>,
    /// The latest time that a job had, and has lost, as when its start comes after its finish.
    withdrawn: Option<Timestamp>,
}

impl Runs {
    /// Notes that a job which is kept has gone from one name and time to another.
    pub(crate) fn note(&mut self, settings: &Settings, runs: [Option<(&Text, Timestamp)>; 2]) {
        let [before, after] =
            runs.map(|run| run.filter(|(name, _)| settings.schedules.contains_key(name.as_str())));
        if before == after {
            return;
        }
        if let Some((name, at)) = before {
            let change = self.0.entry(name.clone()).or_default();
            change.withdrawn = change.withdrawn.max(Some(at));
        }
        if let Some((name, at)) = after {
            let change = self.0.entry(name.clone()).or_default();
            change.latest = change.latest.max(Some(at));
        }
    }
}

impl Schedules {
    pub(crate) fn load(db: &Connection) -> Result<Self> {
        let query = "SELECT * EXCLUDE (set_at, last_run_at, due_at), epoch_us(set_at) AS set_us,
                     epoch_us(last_run_at) AS last_run_us FROM schedule_rows";
        let mut statement = db.prepare(query).doing("read the schedules")?;
        let (mut rows, mut all) = (statement.query([]).doing("read the schedules")?, Vec::new());
        while let Some(row) = rows.next().doing("read the schedules")? {
            all.push(Scheduled::read(row)?);
        }
        Ok(Self(Arc::new(all.into_iter().collect())))
    }

    pub(crate) fn settings(&self) -> BTreeMap<String, Schedule> {
        self.0.iter().map(|(name, it)| (name.clone(), Schedule::clone(&it.schedule))).collect()
    }

    /// Replaces the schedules. One that is new, or was set later, counts as set at `set_at`.
    pub(crate) fn set(&self, db: &Connection, to: &Settings, set_at: Timestamp) -> Result<Self> {
        let new = to.schedules.keys().filter(|name| !self.0.contains_key(*name));
        let found = last_runs(db, &new.map(String::as_str).collect::<Vec<_>>())?;
        db.execute_batch("DELETE FROM schedule_rows").doing("store the schedules")?;
        let mut all = BTreeMap::new();
        for (name, schedule) in &to.schedules {
            let (set_at, last_run_at) = match self.0.get(name) {
                Some(known) => (known.set_at.min(set_at), known.last_run_at),
                None => (set_at, found.get(name).copied()),
            };
            let scheduled = Scheduled::new(schedule.clone().into(), set_at, last_run_at);
            insert(db, name, &scheduled)?;
            all.insert(name.clone(), scheduled);
        }
        Ok(Self(all.into()))
    }

    /// Follows a write whose jobs' rows are written.
    pub(crate) fn advance(&self, db: &Connection, Runs(runs): &Runs) -> Result<Self> {
        let latest = |name: &str| self.0.get(name)?.last_run_at.max(runs[name].latest);
        let in_doubt = |name: &&str| runs[*name].withdrawn >= latest(name);
        let doubtful: Vec<_> = runs.keys().map(Text::as_str).filter(in_doubt).collect();
        let (found, mut all) = (last_runs(db, &doubtful)?, Arc::clone(&self.0));
        for name in runs.keys().map(Text::as_str) {
            let last_run_at = if in_doubt(&name) { found.get(name).copied() } else { latest(name) };
            let Some(old) = self.0.get(name).filter(|old| old.last_run_at != last_run_at) else {
                continue;
            };
            let new = Scheduled::new(Arc::clone(&old.schedule), old.set_at, last_run_at);
            let update = "UPDATE schedule_rows SET last_run_at = make_timestamptz(?::BIGINT),
                          due_at = make_timestamptz(?::BIGINT) WHERE job_name = ?";
            let row = params![last_run_at.map(|at| at.0), new.due_at.map(|at| at.0), name];
            db.prepare_cached(update).and_then(|mut it| it.execute(row)).doing("note a run")?;
            Arc::make_mut(&mut all).insert(name.to_owned(), new);
        }
        Ok(Self(all))
    }
}

fn insert(db: &Connection, name: &str, scheduled: &Scheduled) -> Result<()> {
    let Schedule { rhythm, start_within, labels } = &*scheduled.schedule;
    let insert = "INSERT INTO schedule_rows VALUES (?, ?, ?, ?, ?, ?,
        make_timestamptz(?::BIGINT), make_timestamptz(?::BIGINT), make_timestamptz(?::BIGINT))";
    let row = params![
        name,
        rhythm.to_string(),
        rhythm.timezone(),
        if let Rhythm::Every(interval) = rhythm { Some(micros(*interval)) } else { None },
        micros(*start_within),
        serde_json::to_string(labels).doing("store the schedules")?,
        scheduled.set_at.0,
        scheduled.last_run_at.map(|at| at.0),
        scheduled.due_at.map(|at| at.0),
    ];
    db.prepare_cached(insert).and_then(|mut it| it.execute(row)).map(drop).doing("store a schedule")
}

/// It reads every job's row, unless there are no names.
fn last_runs(db: &Connection, names: &[&str]) -> Result<BTreeMap<String, Timestamp>> {
    if names.is_empty() {
        return Ok(BTreeMap::new());
    }
    let query = "SELECT job_name, epoch_us(max(coalesce(started_at, finished_at))) FROM job_rows
                 WHERE job_name IN (SELECT unnest(?::JSON::VARCHAR[])) GROUP BY job_name";
    let names = serde_json::Value::from(names).to_string();
    let read = |row: &Row<'_>| Ok((row.get(0)?, Timestamp(row.get(1)?)));
    let found = db.prepare(query).and_then(|mut it| it.query_map([names], read)?.collect());
    found.doing("find the latest runs")
}
