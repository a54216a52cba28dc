//! Notices a store that has lost commits.
//!
//! DuckDB replays a damaged write-ahead log up to the damage, and discards one that has no
//! database, without a word. So a small file beside it says how much has been committed. That is
//! written after each commit and never synced: it can fall behind the store, but not run ahead.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use lasthop_events::{Following, Timestamp};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::db::database::{DATABASE_FILE, WAL_FILE};
use crate::error::{Doing, Error, Result};
use crate::log::state::{LogState, Mode};

const MARKER_FILE: &str = "lasthop.watermark";

#[derive(Default, Serialize, Deserialize)]
struct Mark {
    /// Events and rejects, since the store was made.
    records: i64,
    mode: Option<Mode>,
    /// Of `records`, since one wrong digit would pass for a loss. Formats 1 and 2 have none.
    checksum: Option<u64>,
}

impl Mark {
    fn of(state: &LogState) -> Self {
        let records = state.next_seq + state.next_reject_id;
        Self { records, mode: state.mode, checksum: Some(checksum(records)) }
    }

    /// A marker that is missing or damaged says nothing.
    fn read(dir: &Path) -> Self {
        let bytes = fs::read(dir.join(MARKER_FILE)).unwrap_or_default();
        let is_whole = |mark: &Self| mark.checksum.is_none_or(|it| it == checksum(mark.records));
        serde_json::from_slice(&bytes).ok().filter(is_whole).unwrap_or_default()
    }
}

fn checksum(records: i64) -> u64 {
    xxh3_64(&records.to_le_bytes())
}

pub(crate) struct CommitMarker(File);

impl CommitMarker {
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let file =
            File::options().write(true).create(true).truncate(false).open(dir.join(MARKER_FILE));
        file.map(Self).doing("open the store's commit marker")
    }

    /// The commit stands whether or not this works.
    pub(crate) fn raise(&self, state: &LogState) {
        let mark = serde_json::to_string(&Mark::of(state)).unwrap_or_default();
        // One length, so that each write replaces the last whole.
        if let Err(error) = self.0.write_all_at(format!("{mark:95}\n").as_bytes(), 0) {
            tracing::warn!(%error, "could not write {MARKER_FILE}");
        }
    }
}

/// Commits that a store no longer has.
pub(crate) struct Loss {
    what: String,
    mode: Option<Mode>,
}

impl Loss {
    /// `stored` counts the database's records without changing it, and is called only if there is one.
    pub(crate) fn find(dir: &Path, stored: impl FnOnce() -> Result<i64>) -> Result<Option<Self>> {
        let Mark { records, mode, .. } = Mark::read(dir);
        let what = if !dir.join(DATABASE_FILE).exists() {
            let had_one = records > 0 || dir.join(WAL_FILE).exists();
            had_one.then(|| format!("has lost its {DATABASE_FILE}"))
        } else if records > 0 {
            let missing = records - stored()?;
            (missing > 0).then(|| {
                format!(
                    "lacks {missing} of the {records} events and rejects that it had stored, as \
                     when {WAL_FILE} is deleted or damaged"
                )
            })
        } else {
            None
        };
        Ok(what.map(|what| Self { what: format!("the store in {} {what}", dir.display()), mode }))
    }

    pub(crate) fn refusal(&self) -> Error {
        Error::Incompatible(match self.mode {
            Some(Mode::Kafka) => {
                format!("{}: `lasthop serve` reads them from Kafka again", self.what)
            }
            _ => format!(
                "{}. Nothing was changed. Put the files back, restore a backup to an empty \
                 directory, or run `lasthop serve --accept-loss` once and have the producers send \
                 those events again",
                self.what
            ),
        })
    }

    /// Refuses, unless the loss is accepted or Kafka can make it good. Otherwise keeps a copy of
    /// the write-ahead log, which opening the store would destroy.
    pub(crate) fn accept(&self, dir: &Path, accepted: bool, now: Timestamp) -> Result<()> {
        let from_kafka = self.mode == Some(Mode::Kafka);
        if !accepted && !from_kafka {
            return Err(self.refusal());
        }
        let next =
            if from_kafka { "reading them from Kafka again" } else { "going on without them" };
        tracing::warn!("{}: {next}", self.what);
        if dir.join(WAL_FILE).exists() {
            let kept = dir.join(format!("{WAL_FILE}.damaged-{}", now.0));
            fs::copy(dir.join(WAL_FILE), &kept).doing("keep the damaged write-ahead log")?;
            tracing::warn!("what was left of the write-ahead log is kept as {}", kept.display());
        }
        Ok(())
    }

    /// A store that has lost even its first positions is still no new one.
    pub(crate) fn mend(&self, state: &mut LogState, now: Timestamp) {
        state.mode = state.mode.or(self.mode);
        if state.mode == Some(Mode::Kafka) {
            state.following.get_or_insert(Following { rereading: true, ..Following::default() });
        } else {
            state.own_completeness.note_lost_records(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_of_the_marker_passes_for_a_loss() {
        let dir = tempfile::tempdir().unwrap();
        File::create(dir.path().join(DATABASE_FILE)).unwrap();
        let state = LogState { next_seq: 40, mode: Some(Mode::Embedded), ..LogState::default() };
        CommitMarker::open(dir.path()).unwrap().raise(&state);
        let finds_loss = |stored| Loss::find(dir.path(), || Ok(stored)).unwrap().is_some();
        assert!(finds_loss(39));
        let path = dir.path().join(MARKER_FILE);
        let whole = fs::read(&path).unwrap();
        for bit in 0..8 * whole.len() {
            let mut damaged = whole.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            fs::write(&path, damaged).unwrap();
            assert!(!finds_loss(40), "bit {bit}");
        }
    }
}
