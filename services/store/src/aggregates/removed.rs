//! Keeps what the counters need of an erased or dropped job, from its flush until the next count.

use duckdb::{Connection, params};
use lasthop_events::Timestamp;

use crate::aggregates::job::Job;
use crate::aggregates::totals::Group;
use crate::error::{Doing, Result};
use crate::settings::Settings;

pub(crate) struct Removed {
    pub(crate) batch: i64,
    pub(crate) key: u64,
    pub(crate) group: Group,
    pub(crate) met_deadline: Option<bool>,
}

/// Call this in the transaction that deletes the jobs' rows.
pub(crate) fn add(
    db: &Connection,
    jobs: &[Job],
    settings: &Settings,
    now: Timestamp,
) -> Result<()> {
    if jobs.is_empty() {
        return Ok(());
    }
    let doing = "note the removed jobs";
    let next = "SELECT coalesce(max(batch), 0) + 1 FROM removed_jobs";
    let batch: i64 = db.query_row(next, [], |row| row.get(0)).doing(doing)?;
    let mut table = db.appender("removed_jobs").doing(doing)?;
    for job in jobs {
        let series = serde_json::to_string(&job.group(&settings.metric_labels)).doing(doing)?;
        let met = job.met_deadline(&job.case.judge(&settings.deadlines, now));
        table.append_row(params![batch, job.key, series, met]).doing(doing)?;
    }
    table.flush().doing(doing)
}

/// In the order in which they were removed.
pub(crate) fn read(db: &Connection) -> Result<Vec<Removed>> {
    let doing = "read the removed jobs";
    let mut statement = db.prepare("FROM removed_jobs").doing(doing)?;
    let rows = statement.query_map([], |row| <(_, _, String, _)>::try_from(row)).doing(doing)?;
    rows.map(|row| {
        let (batch, key, series, met_deadline) = row.doing(doing)?;
        Ok(Removed { batch, key, group: serde_json::from_str(&series).doing(doing)?, met_deadline })
    })
    .collect()
}

pub(crate) fn delete(db: &Connection, last_batch: i64) -> Result<()> {
    let deleted = db.execute("DELETE FROM removed_jobs WHERE batch <= ?", [last_batch]);
    deleted.map(drop).doing("forget the removed jobs")
}
