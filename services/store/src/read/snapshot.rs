//! Consistent copies of the store for analysts, with the clock frozen.
//!
//! DuckDB may write only in the staging directory, so a snapshot is made there and then published.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use duckdb::{Connection, Transaction};
use tempfile::TempDir;

use crate::db::columns::literal;
use crate::db::database::{DATABASE_FILE, LOCK_FILE};
use crate::error::{Doing, Error, Result};
use crate::read::query::{Limits, Runner};

/// What a Parquet snapshot has a file of: all that the named queries read, and the operators' acts.
const RELATIONS: [&str; 13] = [
    "jobs",
    "deliveries",
    "events",
    "rejected",
    "rejected_jobs",
    "listed_rejects",
    "verdicts",
    "moment",
    "stale_jobs",
    "unmatched_receipts",
    "schedules",
    "event_places",
    "operations",
];
/// Defines a view on each Parquet file, and marks the directory as a snapshot.
const OPEN_SCRIPT: &str = "open.sql";
/// How long a snapshot waits for the projector, and how often it looks.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SnapshotFormat {
    Duckdb,
    Parquet,
}

impl SnapshotFormat {
    /// A `.duckdb` path is a file; any other is a directory of Parquet.
    pub fn of(path: &Path) -> Self {
        let is_file = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("duckdb"));
        if is_file { Self::Duckdb } else { Self::Parquet }
    }
}

/// A finished snapshot, which is removed when this is dropped.
pub struct StagedSnapshot(TempDir);

impl StagedSnapshot {
    /// The file, or the directory of Parquet.
    pub fn path(&self) -> PathBuf {
        self.0.path().join("snapshot")
    }

    /// Copies it to `destination`, atomically.
    pub fn publish(&self, destination: &Path) -> Result<()> {
        let from = self.path();
        publish_snapshot(destination, |to| {
            if from.is_file() {
                return fs::copy(&from, to).map(drop);
            }
            fs::create_dir(to)?;
            fs::read_dir(&from)?.try_for_each(|file| {
                let file = file?;
                fs::copy(file.path(), to.join(file.file_name())).map(drop)
            })
        })
    }
}

pub(super) fn stage(runner: Runner<'_>, format: SnapshotFormat) -> Result<StagedSnapshot> {
    let staging = &runner.db.place.staging;
    let dir = fs::create_dir_all(staging).and_then(|()| TempDir::new_in(staging));
    let staged = StagedSnapshot(dir.doing("make room for a snapshot")?);
    // It has no limits, but gives way if a write runs out of memory.
    match format {
        SnapshotFormat::Parquet => {
            runner.within(Limits::NONE, &|| false, |db| export(db, &staged.path()))?
        }
        SnapshotFormat::Duckdb => {
            let name = format!("\"{}\"", staged.0.path().file_name().unwrap_or_default().display());
            let copy =
                |db: &Connection| copy_database(db, &staged.path(), &name).doing("copy the store");
            let copied = runner.within(Limits::NONE, &|| false, copy);
            let detach = format!("DETACH DATABASE IF EXISTS {name}");
            copied.and(runner.db.connect()?.execute_batch(&detach).doing("close the snapshot"))?;
        }
    }
    Ok(staged)
}

fn copy_database(db: &Connection, path: &Path, name: &str) -> duckdb::Result<()> {
    // Files in DuckDB 2's own format do not open in 1.x tools. This is the oldest that has zstd.
    db.execute_batch(&format!(
        "ATTACH {} AS {name} (TYPE duckdb, READ_WRITE, STORAGE_VERSION 'v1.2.0')",
        literal(&path.to_string_lossy())
    ))?;
    let transaction = begin(db)?;
    db.execute_batch(&format!(
        "COPY FROM DATABASE lasthop TO {name};
         UPDATE {name}.clock SET as_of = coalesce(as_of, now());"
    ))?;
    transaction.commit()?;
    db.execute_batch(&format!("CHECKPOINT {name}"))
}

/// Begins a transaction that sees every event in its job's row too. Under steady load there may be no
/// such moment, and then `stale_jobs` lists the jobs that lag.
fn begin(db: &Connection) -> duckdb::Result<Transaction<'_>> {
    let began = Instant::now();
    loop {
        let transaction = db.unchecked_transaction()?;
        let lags =
            db.query_row("SELECT EXISTS (FROM stale_jobs)", [], |row| row.get::<_, bool>(0))?;
        if !lags || began.elapsed() >= PATIENCE {
            return Ok(transaction);
        }
        transaction.rollback()?;
        thread::sleep(POLL);
    }
}

/// One transaction, and so one `now()`, covers all the files.
fn export(db: &Connection, dir: &Path) -> Result<()> {
    fs::create_dir(dir).doing("make the snapshot's directory")?;
    let _transaction = begin(db).doing("begin the snapshot")?;
    let mut script = "-- In this directory, run: duckdb -init open.sql\n".to_owned();
    for relation in RELATIONS {
        let path = literal(&dir.join(format!("{relation}.parquet")).to_string_lossy());
        db.execute_batch(&format!("COPY (FROM {relation}) TO {path} (COMPRESSION zstd)"))
            .doing(&format!("export {relation}"))?;
        script += &format!("CREATE VIEW {relation} AS FROM '{relation}.parquet';\n");
    }
    fs::write(dir.join(OPEN_SCRIPT), script).doing("write the snapshot's script")
}

/// Has `write` make a snapshot at a scratch path beside `destination`, then moves it there in one
/// step, so that a reader finds the old snapshot or the new one and never a part.
pub fn publish_snapshot(
    destination: &Path,
    write: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<()> {
    let doing = format!("write the snapshot {}", destination.display());
    let destination = std::path::absolute(destination).doing(&doing)?;
    let destination = destination.components().as_path();
    let parent = destination.parent().unwrap_or(destination);
    let refuse = |what: &str| {
        Err(Error::Invalid(format!("{} is {what}: give another path", destination.display())))
    };
    if destination.ends_with(DATABASE_FILE) && parent.join(LOCK_FILE).exists() {
        return refuse("a live store");
    }
    let occupied = fs::read_dir(destination).is_ok_and(|mut files| files.next().is_some());
    let ours = |file: io::Result<fs::DirEntry>| {
        let name = file.map(|file| file.file_name()).unwrap_or_default();
        name == OPEN_SCRIPT
            || RELATIONS.iter().any(|relation| name == *format!("{relation}.parquet"))
    };
    if occupied
        && !(destination.join(OPEN_SCRIPT).exists()
            && fs::read_dir(destination).doing(&doing)?.all(ours))
    {
        return refuse("a directory that holds more than a snapshot");
    }
    let publish = || {
        fs::create_dir_all(parent)?;
        let scratch = tempfile::Builder::new().prefix(".lasthop-").tempdir_in(parent)?;
        let new = scratch.path().join("snapshot");
        write(&new)?;
        for file in fs::read_dir(&new).into_iter().flatten() {
            File::open(file?.path())?.sync_all()?;
        }
        File::open(&new)?.sync_all()?;
        if occupied { exchange(&new, destination) } else { fs::rename(&new, destination) }?;
        File::open(parent)?.sync_all()
    };
    publish().doing(&doing)
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn exchange(new: &Path, old: &Path) -> io::Result<()> {
    use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
    Ok(renameat2(AT_FDCWD, new, AT_FDCWD, old, RenameFlags::RENAME_EXCHANGE)?)
}

/// Here the directory is missing for an instant, though never partial.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn exchange(new: &Path, old: &Path) -> io::Result<()> {
    fs::rename(old, new.with_extension("old"))?;
    fs::rename(new, old)
}
