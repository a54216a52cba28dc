//! Reads a stopped store without writing to its directory, even if the reader is killed.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;

use duckdb::AccessMode;

use crate::db::schema;
use crate::db::watermark::Loss;
use crate::error::{Doing, Error, Result};
use crate::jobs::stale::StaleJobs;
use crate::store::{DATABASE_FILE, LOCK_FILE, STAGING_DIR, Shared, WAL_FILE, open_database};
use crate::{Reader, Settings, Store, StoreOptions};

impl Reader {
    /// Opens the store in `dir` read-only. If it would first have to change, for other settings,
    /// an upgrade or stale jobs, a copy in `scratch` is opened instead.
    pub fn of_stopped_store(dir: &Path, options: &StoreOptions, scratch: &Path) -> Result<Self> {
        if !dir.join(DATABASE_FILE).is_file() {
            return Err(Error::Missing(dir.to_owned()));
        }
        let doing = format!("open the store in {}", dir.display());
        // A restored snapshot has no lock file, and then no service has it either.
        let lock = File::open(dir.join(LOCK_FILE)).ok();
        match lock.as_ref().map_or(Ok(()), File::try_lock_shared) {
            Err(TryLockError::WouldBlock) => return Err(Error::InUse(dir.to_owned())),
            other => other.doing(&doing)?,
        }
        let staging = scratch.canonicalize().doing(&doing)?.join(STAGING_DIR);
        let db = open_database(dir, &staging, AccessMode::ReadOnly, options).doing(&doing)?;
        if let Some(loss) = Loss::find(dir, || schema::ledger(&db))? {
            return Err(loss.refusal());
        }
        if let Some(ledger) = schema::current(&db) {
            let own = Settings::load(&db, &ledger)?;
            let wanted = options.settings.clone().map(|it| Settings { retention: None, ..it });
            let as_wanted = own.is_some() && (wanted.is_none() || wanted == own);
            if as_wanted && StaleJobs::load(&db)?.ids.is_empty() {
                let shared = Shared::new(&db, lock, dir.to_owned(), staging, ledger, options)?;
                return Ok(Self { shared: Arc::new(shared) });
            }
        }
        drop(db);
        for name in [DATABASE_FILE, WAL_FILE].into_iter().filter(|name| dir.join(name).exists()) {
            // Not fs::copy, which would carry over a file's being read-only.
            let copy = || {
                std::io::copy(
                    &mut File::open(dir.join(name))?,
                    &mut File::create(scratch.join(name))?,
                )
            };
            copy().doing("copy the store to TMPDIR, so as to leave it unchanged")?;
        }
        Store::open(scratch, options)?.reader()
    }
}
