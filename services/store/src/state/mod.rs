//! The state store: the log again, arranged by job, since DuckDB cannot fetch scattered rows quickly.
//!
//! It is one file that is only appended to. Each record points to the one before it with the same
//! key, and an index in memory points to each key's latest. The file is synced before the
//! projection's checkpoint is committed, and the checkpoint says how far it reaches. So the two agree
//! after a crash. If they do not, or a record is damaged, a rebuild makes the file again.

pub(crate) mod entries;
pub(crate) mod file;
mod index;
pub(crate) mod job;
pub(crate) mod read_ahead;
pub(crate) mod reading;
pub(crate) mod receipts;
pub(crate) mod record;
mod set;
pub(crate) mod stored;
pub(crate) mod tail;

/// Raise it when the same bytes would be read differently, or the rows' stored columns change. Stores
/// then rebuild their projection.
pub(crate) const STATE_VERSION: u32 = 3;
