//! `schedule_rows` and `schedule_gaps`: each schedule, and its due times that have no run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use duckdb::{Connection, Row, params};
use lasthop_events::Timestamp;
use lasthop_verdict::{Counting, DueTimes, Rhythm, Schedule, Timetable};

use crate::db::columns::{duration, micros};
use crate::error::{Doing, Error, Result};
use crate::schedules::runs::{self, RUNS};

/// By job name.
pub(crate) fn load(db: &Connection) -> Result<BTreeMap<String, (Schedule, Counting)>> {
    let query = "SELECT job_name, schedule, timezone, every_us, start_within_us, labels,
                 epoch_us(set_at) AS set_us, epoch_us(counted_from) AS from_us FROM schedule_rows";
    let mut statement = db.prepare(query).doing("read the schedules")?;
    let (mut rows, mut all) = (statement.query([]).doing("read the schedules")?, BTreeMap::new());
    while let Some(row) = rows.next().doing("read the schedules")? {
        all.insert(row.get("job_name").doing("read the schedules")?, read(row)?);
    }
    Ok(all)
}

fn read(row: &Row<'_>) -> Result<(Schedule, Counting)> {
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
    let from = Option::map(row.get("from_us").doing(doing)?, Timestamp);
    Ok((schedule, Counting { set_at, from }))
}

/// Whether the due times are listed up to the store's clock, so that the view misses none.
pub(crate) fn reach_the_present(db: &Connection) -> Result<bool> {
    let query = "SELECT NOT EXISTS (FROM schedule_rows, moment WHERE listed_until < moment.now)";
    db.query_row(query, [], |row| row.get(0)).doing("read the schedules")
}

/// Has each schedule count as set at its first run, or with none at the earliest event.
pub(crate) fn backdate(db: &Connection) -> Result<()> {
    let update = format!(
        "UPDATE schedule_rows SET set_at = coalesce(
            (
                SELECT make_timestamptz(min(ran_us)) FROM ({RUNS}) AS runs, moment
                WHERE runs.job_name = schedule_rows.job_name AND ran_us <= epoch_us(moment.now)
            ),
            (SELECT min(occurred_at) FROM event_log),
            set_at
        )"
    );
    db.execute_batch(&update).doing("backdate the schedules")
}

pub(crate) fn replace(
    db: &Connection,
    all: &BTreeMap<String, Arc<Timetable>>,
    now: Timestamp,
) -> Result<()> {
    let clear = "DELETE FROM schedule_rows; DELETE FROM schedule_gaps; DELETE FROM future_runs";
    db.execute_batch(clear).doing("store the schedules")?;
    for (name, timetable) in all {
        insert(db, name, timetable, now)?;
        add_gaps(db, name, timetable.gaps())?;
        let future = timetable.runs().iter().copied().filter(|run| *run > now);
        runs::add_future(db, name, timetable, future)?;
    }
    Ok(())
}

fn insert(db: &Connection, name: &str, timetable: &Timetable, now: Timestamp) -> Result<()> {
    let Schedule { rhythm, start_within, labels } = &*timetable.schedule;
    let insert = "INSERT INTO schedule_rows VALUES (?, ?, ?, ?, ?, ?,
        make_timestamptz(?::BIGINT), make_timestamptz(?::BIGINT), make_timestamptz(?::BIGINT),
        make_timestamptz(?::BIGINT), make_timestamptz(?::BIGINT))";
    let row = params![
        name,
        rhythm.to_string(),
        rhythm.timezone(),
        if let Rhythm::Every(interval) = rhythm { Some(micros(*interval)) } else { None },
        micros(*start_within),
        serde_json::to_string(labels).doing("store the schedules")?,
        timetable.counting.set_at.0,
        timetable.last_run_at(now).map(|at| at.0),
        timetable.due_at(now).map(|at| at.0),
        timetable.counting.from.map(|at| at.0),
        timetable.listed_until().map(|at| at.0),
    ];
    db.prepare_cached(insert).and_then(|mut it| it.execute(row)).map(drop).doing("store a schedule")
}

/// Writes the latest run, and the gaps that differ. A new run usually changes only one.
pub(crate) fn update(
    db: &Connection,
    name: &str,
    [old, new]: [&Timetable; 2],
    now: Timestamp,
) -> Result<()> {
    let update = "UPDATE schedule_rows SET last_run_at = make_timestamptz(?::BIGINT),
                  due_at = make_timestamptz(?::BIGINT) WHERE job_name = ?";
    let [last_run_at, due_at] = [new.last_run_at(now), new.due_at(now)].map(|at| Some(at?.0));
    let row = params![last_run_at, due_at, name];
    db.prepare_cached(update).and_then(|mut it| it.execute(row)).doing("note a run")?;

    let head = old.gaps().iter().zip(new.gaps()).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old.gaps()[head..], &new.gaps()[head..]);
    let tail = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[..old.len() - tail], &new[..new.len() - tail]);
    if let Some((from, to)) = old.first().zip(old.last()) {
        let delete = "DELETE FROM schedule_gaps WHERE job_name = ? AND first_us BETWEEN ? AND ?";
        let range = params![name, from.first.0, to.first.0];
        db.prepare_cached(delete).and_then(|mut it| it.execute(range)).doing("note a run")?;
    }
    add_gaps(db, name, new)
}

fn add_gaps(db: &Connection, name: &str, gaps: &[DueTimes]) -> Result<()> {
    if gaps.is_empty() {
        return Ok(());
    }
    let add = || {
        let mut table = db.appender("schedule_gaps")?;
        for DueTimes { first, last, step_us } in gaps {
            table.append_row(params![name, first.0, last.0, step_us])?;
        }
        table.flush()
    };
    add().doing("store the due times that have no run")
}
