//! How far a projection has followed the log. It is committed together with the rows.

use std::path::{Path, PathBuf};

use duckdb::{Connection, params};
use lasthop_verdict::FOLD_VERSION;
use serde::{Deserialize, Serialize};

use crate::error::{Doing, Error, Result};
use crate::log::state::LogOffset;
use crate::state::STATE_VERSION;
use crate::state::file::{Extent, StateStore};

/// The tables that a projection has to itself.
pub(crate) const TABLES: [&str; 3] = ["job_rows", "unmatched_rows", "checkpoint"];

/// A store has two projections during a rebuild.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Generation {
    /// The one that answers.
    Current,
    /// The one that is being built.
    Next,
}

impl Generation {
    pub(crate) fn table(self, name: &str) -> String {
        match self {
            Self::Current => name.to_owned(),
            Self::Next => format!("next_{name}"),
        }
    }

    pub(crate) fn state_file(self, dir: &Path) -> PathBuf {
        dir.join(match self {
            Self::Current => "lasthop.state",
            Self::Next => "lasthop.state.next",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub(crate) offset: LogOffset,
    pub(crate) next_row: i64,
    /// How much of the state store goes with it.
    pub(crate) state: Extent,
    state_version: u32,
    pub(crate) fold_version: u32,
    /// Until the first receipt, nothing needs to know which job sent which message.
    pub(crate) has_receipts: bool,
    /// How many events that are gone from the log still take room in the state store.
    pub(crate) dropped_events: u64,
    /// A hash of the shard that it was projected for, or 0 if the store is none.
    pub(crate) placement: u64,
}

const COLUMNS: &str = "next_seq, next_erasure, next_row, state_length, state_checksum, \
                       state_version, fold_version, has_receipts, dropped_events, \
                       next_message, placement";

impl Checkpoint {
    /// `None` if there is no such projection.
    pub(crate) fn load(db: &Connection, generation: Generation) -> Result<Option<Self>> {
        let table = generation.table("checkpoint");
        let load = || {
            let exists = "SELECT EXISTS (FROM duckdb_tables() \
                          WHERE database_name = current_database() AND table_name = ?)";
            if !db.query_row(exists, [&table], |row| row.get(0))? {
                return Ok(None);
            }
            db.query_row(&format!("SELECT {COLUMNS} FROM {table}"), [], |row| {
                Ok(Some(Self {
                    offset: LogOffset {
                        next_seq: row.get(0)?,
                        next_erasure: row.get(1)?,
                        next_message: row.get(9)?,
                    },
                    next_row: row.get(2)?,
                    state: Extent { length: row.get(3)?, checksum: row.get(4)? },
                    state_version: row.get(5)?,
                    fold_version: row.get(6)?,
                    has_receipts: row.get(7)?,
                    dropped_events: row.get(8)?,
                    placement: row.get(10)?,
                }))
            })
        };
        load().doing("read the checkpoint")
    }

    /// Gives the next projection, whose tables are new, its first checkpoint.
    pub(crate) fn begin(db: &Connection) -> Result<Self> {
        let insert = "INSERT INTO next_checkpoint VALUES (0, 0, 0, 0, 0, ?, ?, false, 0, 0, 0)";
        db.execute(insert, [STATE_VERSION, FOLD_VERSION]).doing("begin a rebuild")?;
        Ok(Self { state_version: STATE_VERSION, fold_version: FOLD_VERSION, ..Self::default() })
    }

    /// Writes `next` in place of this one, which the table must still have. So a flush cannot land
    /// twice.
    pub(crate) fn advance(
        &self,
        db: &Connection,
        generation: Generation,
        next: &Self,
    ) -> Result<()> {
        let update = format!(
            "UPDATE {} SET next_seq = ?, next_erasure = ?, next_row = ?, state_length = ?,
                 state_checksum = ?, has_receipts = ?, dropped_events = ?, next_message = ?, placement = ?
             WHERE next_seq = ? AND next_erasure = ? AND next_message = ? AND state_length = ?",
            generation.table("checkpoint")
        );
        let values = params![
            next.offset.next_seq,
            next.offset.next_erasure,
            next.next_row,
            next.state.length,
            next.state.checksum,
            next.has_receipts,
            next.dropped_events,
            next.offset.next_message,
            next.placement,
            self.offset.next_seq,
            self.offset.next_erasure,
            self.offset.next_message,
            self.state.length,
        ];
        let updated = db.prepare_cached(&update).and_then(|mut it| it.execute(values));
        match updated.doing("move the checkpoint")? {
            1 => Ok(()),
            _ => Err(Error::landed_anyway("move the checkpoint")),
        }
    }

    /// Whether its rows follow this release's rules.
    pub(crate) fn has_sound_rows(&self) -> bool {
        self.fold_version == FOLD_VERSION
    }

    /// Its state store, if that is there, whole, and of this release.
    pub(crate) fn open_state(&self, path: &Path, writable: bool) -> Result<Option<StateStore>> {
        match self.has_sound_rows() && self.state_version == STATE_VERSION {
            true => StateStore::open(path, self.state, writable),
            false => Ok(None),
        }
    }
}
