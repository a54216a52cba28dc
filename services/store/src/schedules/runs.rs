//! The times of scheduled runs: those in the jobs' rows, `remote_runs`, `dropped_runs` and `future_runs`.

use std::collections::BTreeMap;
use std::ops::Range;

use duckdb::{Connection, params};
use lasthop_events::{Text, Timestamp};
use lasthop_verdict::Timetable;
use serde_json::Value;

use crate::db::columns::among;
use crate::error::{Doing, Result};

/// Every run, as `job_name` and `ran_us`.
pub(super) const RUNS: &str = "
    SELECT job_name, epoch_us(coalesce(started_at, finished_at)) AS ran_us
    FROM job_rows WHERE NOT dry_run AND coalesce(started_at, finished_at) IS NOT NULL
    UNION ALL FROM dropped_runs
    UNION ALL SELECT job_name, ran_us FROM latest_remote_runs WHERE ran_us IS NOT NULL";
const NAMES: &str = "(SELECT unnest($1::JSON::VARCHAR[]))";

/// Each name's runs from `since` on, and its latest before that. It reads every job's row, unless
/// there are no names.
pub(crate) fn load(
    db: &Connection,
    names: &[&str],
    since: Timestamp,
) -> Result<BTreeMap<String, Vec<Timestamp>>> {
    let mut all = BTreeMap::<String, Vec<_>>::new();
    if names.is_empty() {
        return Ok(all);
    }
    let query = format!(
        "WITH runs AS NOT MATERIALIZED (FROM ({RUNS}) WHERE job_name IN {NAMES})
         FROM runs WHERE ran_us >= $2
         UNION ALL SELECT job_name, max(ran_us) FROM runs WHERE ran_us < $2 GROUP BY job_name"
    );
    let read = || {
        let mut statement = db.prepare(&query)?;
        let mut rows = statement.query(params![Value::from(names).to_string(), since.0])?;
        while let Some(row) = rows.next()? {
            all.entry(row.get(0)?).or_default().push(Timestamp(row.get(1)?));
        }
        Ok::<_, duckdb::Error>(all)
    };
    read().doing("find the scheduled runs")
}

/// The ids of the jobs in a table of rows that [`load`] takes these names' runs from.
pub(crate) fn job_ids(
    db: &Connection,
    table: &str,
    names: &[&str],
    since: Timestamp,
) -> Result<Vec<String>> {
    let query = format!(
        "WITH runs AS NOT MATERIALIZED (
             SELECT coalesce(job_text, job_uuid::VARCHAR) AS job_id, job_name,
                 epoch_us(coalesce(started_at, finished_at)) AS ran_us
             FROM {table} WHERE NOT dry_run AND job_name IN {NAMES}
         )
         SELECT job_id FROM runs WHERE ran_us >= $2
         UNION ALL SELECT arg_max(job_id, ran_us) FROM runs WHERE ran_us < $2 GROUP BY job_name"
    );
    let values = params![Value::from(names).to_string(), since.0];
    let found =
        db.prepare(&query).and_then(|mut it| it.query_map(values, |row| row.get(0))?.collect());
    found.doing("find the scheduled runs")
}

/// A job's name and the time of its run, before some messages and after them.
type RemoteChange = [Option<(Text, Timestamp)>; 2];

/// What the messages with these ids do to the runs of other shards' jobs.
pub(super) fn remote_changes(db: &Connection, ids: Range<i64>) -> Result<Vec<RemoteChange>> {
    let query = "SELECT first(job_name ORDER BY version DESC, id DESC) FILTER (id < $1),
                        first(ran_us ORDER BY version DESC, id DESC) FILTER (id < $1),
                        first(job_name ORDER BY version DESC, id DESC),
                        first(ran_us ORDER BY version DESC, id DESC)
                 FROM remote_runs
                 WHERE id < $2 AND job_key IN (SELECT job_key FROM remote_runs WHERE id >= $1 AND id < $2)
                 GROUP BY job_key";
    let change = |row: &duckdb::Row<'_>| {
        let run = |at: usize| {
            let (name, ran_us): (Option<String>, Option<i64>) = (row.get(at)?, row.get(at + 1)?);
            Ok::<_, duckdb::Error>(name.map(Text::from).zip(ran_us.map(Timestamp)))
        };
        Ok([run(0)?, run(2)?])
    };
    let found =
        db.prepare(query).and_then(|mut it| it.query_map([ids.start, ids.end], change)?.collect());
    found.doing("read other shards' runs")
}

/// Keeps only the times of other shards' runs that are older than retention's cut-off, as of our own.
pub(crate) fn drop_remote(db: &Connection, cutoff: Timestamp) -> Result<()> {
    let expired = format!(
        "job_key IN (
             SELECT job_key FROM remote_runs GROUP BY job_key
             HAVING greatest(epoch_us(max(received_at)), max(ran_us)) < {}
                 AND max(id) < (SELECT next_message FROM checkpoint)
         )",
        cutoff.0
    );
    let change = format!(
        "INSERT INTO dropped_runs SELECT job_name, ran_us FROM latest_remote_runs
         WHERE ran_us IS NOT NULL AND {expired};
         DELETE FROM remote_runs WHERE {expired}"
    );
    db.execute_batch(&change).doing("drop other shards' runs")
}

pub(crate) fn add_dropped(db: &Connection, name: &str, runs: &[Timestamp]) -> Result<()> {
    if runs.is_empty() {
        return Ok(());
    }
    let add = || {
        let mut table = db.appender("dropped_runs")?;
        runs.iter().try_for_each(|run| table.append_row(params![name, run.0]))?;
        table.flush()
    };
    add().doing("keep the times of dropped runs")
}

/// Forgets the dropped runs of every other name.
pub(crate) fn keep_dropped_of(db: &Connection, names: &[&str]) -> Result<()> {
    let delete = format!("DELETE FROM dropped_runs WHERE job_name NOT IN {NAMES}");
    db.execute(&delete, [Value::from(names).to_string()]).map(drop).doing("forget dropped runs")
}

/// Forgets the dropped runs that are older than `before`, and gives the latest of them.
pub(crate) fn forget_dropped(
    db: &Connection,
    name: &str,
    before: Timestamp,
) -> Result<Option<Timestamp>> {
    let (old, doing) =
        ("FROM dropped_runs WHERE job_name = ? AND ran_us < ?", "forget dropped runs");
    let values = params![name, before.0];
    let latest = db.query_row(&format!("SELECT max(ran_us) {old}"), values, |row| row.get(0));
    let latest = Option::map(latest.doing(doing)?, Timestamp);
    if latest.is_some() {
        db.execute(&format!("DELETE {old}"), values).doing(doing)?;
    }
    Ok(latest)
}

/// A row stays true once its time has come, so it is left until the schedules are next replaced.
pub(crate) fn add_future(
    db: &Connection,
    name: &str,
    timetable: &Timetable,
    runs: impl Iterator<Item = Timestamp>,
) -> Result<()> {
    let mut runs = runs.peekable();
    if runs.peek().is_none() {
        return Ok(());
    }
    let add = || {
        let mut table = db.appender("future_runs")?;
        for run in runs {
            table.append_row(params![name, run.0, timetable.due_at(run).map(|at| at.0)])?;
        }
        table.flush()
    };
    add().doing("note a run that is dated in the future")
}

pub(crate) fn remove_future(
    db: &Connection,
    name: &str,
    runs: impl Iterator<Item = Timestamp>,
) -> Result<()> {
    let runs: Vec<_> = runs.map(|run| run.0).collect();
    if runs.is_empty() {
        return Ok(());
    }
    let delete =
        format!("DELETE FROM future_runs WHERE job_name = ? AND {}", among("ran_us", &runs));
    db.execute(&delete, [name]).map(drop).doing("take back a run")
}
