//! Opens a store.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use duckdb::{AccessMode, Config, Connection};
use lasthop_events::Timestamp;
use lasthop_verdict::FOLD_VERSION;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use crate::db::columns::literal;
use crate::db::memory::Memory;
use crate::db::schema;
use crate::db::watermark::{Loss, Watermark};
use crate::error::{Doing, Error, Result};
use crate::jobs::index::JobIndex;
use crate::jobs::recent::Recent;
use crate::jobs::stale::{Budget, StaleJobs};
use crate::tables::job_rows::Slices;
use crate::{Ledger, Mode, Reader, Settings};

/// The database's name in SQL is this file's stem.
pub(crate) const DATABASE_FILE: &str = "lasthop.duckdb";
pub(crate) const WAL_FILE: &str = "lasthop.duckdb.wal";
pub(crate) const LOCK_FILE: &str = "lasthop.lock";
pub(crate) const STAGING_DIR: &str = "lasthop.staging";
const SPILL_DIR: &str = "lasthop.duckdb.tmp";

#[derive(Clone, Debug)]
pub struct StoreOptions {
    /// Whether to make the store if there is none.
    pub create: bool,
    /// Whether to go on with a store that has lost commits.
    pub accept_loss: bool,
    /// `None` keeps those that the store was last opened with.
    pub settings: Option<Settings>,
    /// DuckDB's `memory_limit`, which its cache, the writer and all queries share.
    pub memory_mib: u64,
    /// How many threads one statement may use. With more than one, a statement whose work another
    /// thread has taken spins while it waits, which costs the writer about a fifth of its rate.
    pub threads: u8,
    /// For the events of recent jobs.
    pub cache_bytes: usize,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self {
            create: true,
            accept_loss: false,
            settings: None,
            memory_mib: 256,
            threads: 1,
            cache_bytes: 64 << 20,
        }
    }
}

/// What the writer and the readers share.
pub(crate) struct Shared {
    /// Only cloned from. Both connections are dropped before the lock that follows them.
    root: Mutex<Connection>,
    pub(crate) memory: Memory,
    _lock: Option<File>,
    pub(crate) dir: PathBuf,
    /// The one directory in which statements may write files.
    pub(crate) staging: PathBuf,
    pub(crate) index: RwLock<JobIndex>,
    pub(crate) stale: Mutex<StaleJobs>,
    pub(crate) committed: Mutex<Committed>,
    /// The slices changed since the census last looked. Held across a commit, so that the census
    /// can take it together with a snapshot that matches it.
    pub(crate) changed: Mutex<Slices>,
}

#[derive(Clone, Default)]
pub(crate) struct Committed {
    pub(crate) ledger: Ledger,
    pub(crate) commits: u64,
    pub(crate) commit_time: Duration,
}

impl Shared {
    pub(crate) fn new(
        db: &Connection,
        lock: Option<File>,
        dir: PathBuf,
        staging: PathBuf,
        ledger: Ledger,
        options: &StoreOptions,
    ) -> Result<Self> {
        let connect = || db.try_clone().doing("connect to the store");
        Ok(Self {
            root: Mutex::new(connect()?),
            memory: Memory::of_opened(connect()?, options.memory_mib),
            _lock: lock,
            dir,
            staging,
            index: RwLock::new(JobIndex::load(db)?),
            stale: Mutex::new(StaleJobs::load(db)?),
            committed: Mutex::new(Committed { ledger, ..Committed::default() }),
            changed: Mutex::default(),
        })
    }

    pub(crate) fn index(&self) -> RwLockReadGuard<'_, JobIndex> {
        self.index.read()
    }

    pub(crate) fn connect(&self) -> Result<Connection> {
        self.root.lock().try_clone().doing("connect to the store")
    }
}

/// The one handle that can change a store.
pub struct Store {
    pub(crate) db: Connection,
    pub(crate) shared: Arc<Shared>,
    pub(crate) ledger: Ledger,
    pub(crate) settings: Settings,
    pub(crate) recent: Recent,
    pub(crate) budget: Budget,
    pub(crate) watermark: Watermark,
}

impl Store {
    pub fn open(dir: &Path, options: &StoreOptions) -> Result<Self> {
        if !options.create && !dir.join(DATABASE_FILE).is_file() {
            return Err(Error::Missing(dir.to_owned()));
        }
        let doing = format!("open the store in {}", dir.display());
        let dir = fs::create_dir_all(dir).and_then(|()| dir.canonicalize()).doing(&doing)?;
        let lock = File::create(dir.join(LOCK_FILE)).doing(&doing)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(Error::InUse(dir)),
            other => other.doing(&doing)?,
        }
        let staging = dir.join(STAGING_DIR);
        if staging.exists() {
            fs::remove_dir_all(&staging).doing("remove unfinished snapshots")?;
        }
        let open = |access| open_database(&dir, &staging, access, options).doing(&doing);
        let loss = Loss::find(&dir, || schema::ledger(&open(AccessMode::ReadOnly)?))?;
        loss.iter().try_for_each(|loss| loss.accept(&dir, options.accept_loss))?;
        let db = open(AccessMode::ReadWrite)?;
        let mut ledger = schema::upgrade(&db)?;
        if let Some(loss) = loss {
            loss.mend(&mut ledger);
            ledger.save(&db)?;
        }
        let (stored, watermark) = (Settings::load(&db, &ledger)?, Watermark::open(&dir)?);
        let shared = Shared::new(&db, Some(lock), dir, staging, ledger.clone(), options)?;
        let mut store = Self {
            db,
            shared: Arc::new(shared),
            ledger,
            settings: stored.unwrap_or_default(),
            recent: Recent::with_bytes(options.cache_bytes),
            budget: Budget::new(),
            watermark,
        };
        store.apply_settings(options.settings.clone().unwrap_or_else(|| store.settings.clone()))?;
        if store.ledger.fold_version < FOLD_VERSION {
            store.rebuild()?;
        }
        Ok(store)
    }

    /// A handle for queries, once every verdict is up to date.
    pub fn reader(&mut self) -> Result<Reader> {
        self.settle()?;
        Ok(Reader { shared: Arc::clone(&self.shared) })
    }

    /// Leaves the store as one file with nothing stale. Dropping it loses nothing either, but
    /// leaves that work to the next opening.
    pub fn close(mut self) -> Result<()> {
        self.settle()?;
        if let Err(error) = self.db.execute_batch("CHECKPOINT") {
            tracing::warn!(%error, "the write-ahead log will be replayed at the next start");
        }
        Ok(())
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    fn apply_settings(&mut self, settings: Settings) -> Result<()> {
        let mut ledger = self.ledger.clone();
        ledger.warnings.configure(&settings);
        self.transact(ledger, |store, _| settings.save(&store.db))?;
        self.settings = settings;
        Ok(())
    }

    /// Makes the views judge at `time` or, with `None`, at the time of each query.
    pub fn set_clock(&mut self, time: Option<Timestamp>) -> Result<()> {
        self.transact(self.ledger.clone(), |store, _| {
            let set = "UPDATE clock SET as_of = make_timestamptz(?::BIGINT)";
            store.db.execute(set, [time.map(|time| time.0)]).map(drop).doing("set the clock")
        })
    }

    /// Records where the store's events come from. A change is refused unless `accept_change`,
    /// since the other log's events would be missing without a sign.
    pub fn claim(&mut self, mode: Mode, accept_change: bool) -> Result<()> {
        match self.ledger.mode {
            Some(known) if known == mode => Ok(()),
            Some(known) if !accept_change => Err(Error::Incompatible(format!(
                "the store in {} is {}: {} --brokers, use a new --data directory, or pass \
                 --accept-new-log to keep its events and switch",
                self.shared.dir.display(),
                if known == Mode::Kafka { "fed from Kafka" } else { "embedded" },
                if known == Mode::Kafka { "give" } else { "leave out" },
            ))),
            _ => self.transact(Ledger { mode: Some(mode), ..self.ledger.clone() }, |_, _| Ok(())),
        }
    }
}

/// Every setting here is instance-wide and then locked, so that no statement can reach a file
/// outside the staging directory, load an extension or change any setting but the limits on memory,
/// which [`Memory`] moves.
pub(crate) fn open_database(
    dir: &Path,
    staging: &Path,
    access: AccessMode,
    options: &StoreOptions,
) -> duckdb::Result<Connection> {
    let config = Config::default()
        .access_mode(access)?
        .with("temp_directory", staging.with_file_name(SPILL_DIR).to_string_lossy())?
        .enable_autoload_extension(false)?
        .threads(options.threads.into())?
        // A checkpoint rewrites each table's last row group, so fewer of them waste less.
        .with("checkpoint_threshold", "48MiB")?
        .with("max_temp_directory_size", "8GiB")?;
    let db = Connection::open_with_flags(dir.join(DATABASE_FILE), config)?;
    let staging = literal(&staging.to_string_lossy());
    db.execute_batch(&format!(
        "SET GLOBAL TimeZone = 'UTC';
         SET allowed_directories = [{staging}];
         SET allowed_configs = ['memory_limit', 'operator_memory_limit'];
         SET enable_external_access = false;
         SET lock_configuration = true;"
    ))?;
    Ok(db)
}
