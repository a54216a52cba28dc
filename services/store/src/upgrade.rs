//! Brings a store's tables and views up to this release.

use duckdb::{Connection, params};
use lasthop_events::{EVENTS_LOST, EventType, Timestamp};
use lasthop_verdict::{Completeness, FOLD_VERSION};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Doing, Error, Result};
use crate::log::erasures::{self, Erased};
use crate::log::rejects;
use crate::log::state::{LogState, StoredState};

const MIGRATIONS: [&str; 14] = [
    include_str!("../../../queries/migrations/0001_log.sql"),
    include_str!("../../../queries/migrations/0002_projections.sql"),
    include_str!("../../../queries/migrations/0003_rejected_jobs.sql"),
    include_str!("../../../queries/migrations/0004_job_rows.sql"),
    include_str!("../../../queries/migrations/0005_receipts.sql"),
    include_str!("../../../queries/migrations/0006_schedules.sql"),
    include_str!("../../../queries/migrations/0007_erased.sql"),
    include_str!("../../../queries/migrations/0008_search.sql"),
    include_str!("../../../queries/migrations/0009_missed_runs.sql"),
    include_str!("../../../queries/migrations/0010_evidence.sql"),
    include_str!("../../../queries/migrations/0011_projector.sql"),
    include_str!("../../../queries/migrations/0012_operations.sql"),
    include_str!("../../../queries/migrations/0013_counters.sql"),
    include_str!("../../../queries/migrations/0014_shards.sql"),
];

/// The migration that adds `rejected_jobs`, which SQL alone cannot fill.
const REJECTED_JOBS_SINCE: usize = 3;
/// The migration from which the log says what may be missing.
const COMPLETENESS_SINCE: usize = 10;
/// The migration that parts the ledger into the log's state and the checkpoint.
const LOG_STATE_SINCE: usize = 11;
/// The migration before which every shard read all receipts, and all rejects among them.
const MESSAGES_SINCE: usize = 14;

const NEW_LOG: &str = include_str!("../../../queries/schema/event_log.sql");
const VIEWS: &str = concat!(
    include_str!("../../../queries/schema/views.sql"),
    include_str!("../../../queries/schema/comments.sql"),
);

/// Blind to line endings, which a checkout may change.
fn checksum(sql: &str) -> String {
    format!("{:016x}", xxh3_64(sql.replace('\r', "").as_bytes()))
}

/// Applies what is missing, all or nothing. `mend` may change the log's state too.
pub(crate) fn upgrade(
    db: &Connection,
    now: Timestamp,
    mend: impl FnOnce(&mut LogState),
) -> Result<()> {
    let transaction = db.unchecked_transaction().doing("begin the upgrade")?;
    let create = "CREATE TABLE IF NOT EXISTS migrations (version INTEGER NOT NULL, checksum VARCHAR NOT NULL)";
    let applied = db.execute_batch(create).and_then(|()| applied(db));
    let applied = applied.doing("read the store's migrations")?;
    for (version, sql) in (1..).zip(MIGRATIONS) {
        match applied.get(version - 1) {
            Some(stored) if *stored == checksum(sql) => {}
            Some(_) => {
                return Err(Error::Incompatible(format!(
                    "the store's migration {version} is not this release's: open it with the \
                     build that made it"
                )));
            }
            None => db
                .execute_batch(sql)
                .and_then(|()| {
                    db.execute(
                        "INSERT INTO migrations VALUES (?, ?)",
                        params![version, checksum(sql)],
                    )
                })
                .map(drop)
                .doing(&format!("apply migration {version}"))?,
        }
    }
    if applied.is_empty() {
        db.execute_batch(NEW_LOG).doing("make the log")?;
    }
    check_release(db)?;
    let stored = StoredState::load(db)?;
    let mut state = stored.state.clone();
    if applied.len() < REJECTED_JOBS_SINCE {
        rejects::name_jobs(db, state.next_reject_id)?;
    }
    if applied.len() < COMPLETENESS_SINCE {
        state.own_completeness = recall_completeness(db, &state, now)?;
    }
    if applied.len() < LOG_STATE_SINCE {
        // Older formats erased the rejects after an erasure's commit, so a crash may have come between.
        let mut erased = Erased::default();
        erased.add([&erasures::read(db, 0..state.next_erasure)?]);
        rejects::erase(db, &mut state, |job_id| erased.has_job(job_id))?;
        state.warnings.forget(|job_id| erased.has_job(job_id));
    }
    if applied.len() < MESSAGES_SINCE {
        rejects::count_copies(db, &mut state)?;
        state.had_all_receipts_until = state.shard().map_or(0, |_| state.next_seq);
    }
    let changed = applied.len() < MIGRATIONS.len() || state.views_checksum != checksum(VIEWS);
    if changed {
        db.execute_batch(VIEWS).doing("create the views")?;
        state.views_checksum = checksum(VIEWS);
    }
    mend(&mut state);
    if state != stored.state {
        stored.replace(db, state)?;
    }
    transaction.commit().doing("commit the upgrade")?;
    if changed {
        // Recovery after a crash then never has to replay a change of schema. Merging row groups would
        // hold up the start, and only to rewrite rows that a rebuild is about to replace.
        let checkpoint =
            "SET GLOBAL max_vacuum_tasks = 0; CHECKPOINT; RESET GLOBAL max_vacuum_tasks";
        db.execute_batch(checkpoint).doing("checkpoint the upgrade")?;
    }
    Ok(())
}

/// Works out what may be missing from a store that did not yet keep track. It did not note when
/// records were skipped, so that is put as late as it can have been.
fn recall_completeness(db: &Connection, state: &LogState, now: Timestamp) -> Result<Completeness> {
    let last_drop = "SELECT epoch_us(max(occurred_at)) FROM event_log
                     WHERE type_number = ? AND starts_with(job_text, ?)";
    let named = params![EventType::JobFinished as u8, EVENTS_LOST];
    let last_drop = db.query_row(last_drop, named, |row| row.get(0));
    Ok(Completeness {
        records_lost_at: (state.anomalies.skipped_records > 0).then_some(now),
        dropped_until: Option::map(last_drop.doing("find dropped events")?, Timestamp),
        nameless_reject_at: rejects::latest_nameless(db)?,
    })
}

/// Refuses a newer release's store, which could be misread. Gives its format.
fn check_release(db: &Connection) -> Result<usize> {
    let format = applied(db).doing("read the store's migrations")?.len();
    if format > MIGRATIONS.len() {
        return Err(newer("format", format, MIGRATIONS.len()));
    }
    let fold =
        || db.query_row("SELECT fold_version FROM checkpoint", [], |row| row.get::<_, u32>(0));
    match (format >= LOG_STATE_SINCE).then(fold).transpose().doing("read the checkpoint")? {
        Some(fold) if fold > FOLD_VERSION => {
            Err(newer("fold", fold as usize, FOLD_VERSION as usize))
        }
        _ => Ok(format),
    }
}

/// How many events and rejects a store of any format has stored since it was made.
pub(crate) fn records_stored(db: &Connection) -> Result<i64> {
    let table = if check_release(db)? < LOG_STATE_SINCE { "ledger" } else { "log_state" };
    let query = format!(
        "SELECT coalesce((state ->> 'next_seq')::BIGINT, 0)
             + coalesce((state ->> 'next_reject_id')::BIGINT, 0) FROM {table}"
    );
    db.query_row(&query, [], |row| row.get(0)).doing("read the log's state")
}

/// Whether the tables and the views are this release's.
pub(crate) fn is_done(db: &Connection) -> bool {
    applied(db).is_ok_and(|applied| applied == MIGRATIONS.map(checksum))
        && StoredState::load(db).is_ok_and(|it| it.state.views_checksum == checksum(VIEWS))
}

fn applied(db: &Connection) -> duckdb::Result<Vec<String>> {
    let mut statement = db.prepare("SELECT checksum FROM migrations ORDER BY version")?;
    statement.query_map([], |row| row.get(0))?.collect()
}

fn newer(what: &str, found: usize, known: usize) -> Error {
    Error::Incompatible(format!(
        "the store is from a newer release ({what} version {found}; this one knows {known}): \
         upgrade lasthop, or restore a backup from before the upgrade"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_migrations_are_never_edited() {
        assert_eq!(
            MIGRATIONS.map(checksum),
            [
                "f06c4fb895adb9a5",
                "8b2664b28e38b890",
                "ffab6d7918456048",
                "fd2b968893cb279c",
                "250c304d3d381cfa",
                "c3990d8b9b7bbc27",
                "b68d79911f80c6c9",
                "4743ee9fcd2043b3",
                "0a82aa15807672cc",
                "2d4ede1706144c03",
                "87caf0446824a631",
                "3952f44a2480c90a",
                "edd6f908ce38ab9a",
                "9e0e5458f8a89988"
            ]
        );
    }
}
