//! Opens a store, and changes it from one thread.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::Arc;

use duckdb::AccessMode;
use lasthop_events::{Batch, Clock, Timestamp};

use crate::admin::Admin;
use crate::db::database::{self, DATABASE_FILE, Database, LOCK_FILE, Place, STAGING_DIR};
use crate::db::faults::Faults;
use crate::error::{Doing, Error, Result};
use crate::log::append::Log;
use crate::log::commit_marker::{CommitMarker, Loss};
use crate::log::state::{LogState, Mode};
use crate::projection::current::Projection;
use crate::read::reader::Reader;
use crate::settings::Settings;
use crate::upgrade;

/// So many events are projected in a moment.
const FEW_EVENTS: u64 = if cfg!(test) { 50 } else { 20_000 };

#[derive(Clone, Debug)]
pub struct StoreOptions {
    /// Whether to make the store if there is none.
    pub create: bool,
    /// Whether to go on with a store that has lost commits, or cannot read some of its events.
    pub accept_loss: bool,
    /// `None` keeps those that the store was last opened with.
    pub settings: Option<Settings>,
    /// DuckDB's `memory_limit`, which its cache, the writes and all queries share.
    pub memory_mib: u64,
    /// How many threads one statement may use. With more than one, a statement whose work another
    /// thread has taken spins while it waits, which costs ingestion about a fifth of its rate.
    pub threads: u8,
    /// Whether to derive everything again from the log.
    pub rebuild: bool,
    /// Whether opening may leave a long rebuild to the threads of a [`Writer`](crate::Writer).
    pub in_background: bool,
    /// Counts, look-ups, claims and retention go by it. SQL goes by DuckDB's own `now()`, unless
    /// [`Store::freeze_clock`] has set a time.
    pub clock: Clock,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self {
            create: true,
            accept_loss: false,
            settings: None,
            memory_mib: 256,
            threads: 1,
            rebuild: false,
            in_background: false,
            clock: Clock::system(),
        }
    }
}

/// The one handle that can append to a store.
pub struct Store {
    pub(crate) log: Arc<Log>,
    pub(crate) projection: Arc<Projection>,
}

impl Store {
    pub fn open(dir: &Path, options: &StoreOptions) -> Result<Self> {
        Self::open_with(dir, options, Faults::default())
    }

    pub(crate) fn open_with(dir: &Path, options: &StoreOptions, faults: Faults) -> Result<Self> {
        let mut db = open_database(dir, options)?;
        db.faults = faults;
        let db = Arc::new(db);
        let log = Arc::new(Log::open(Arc::clone(&db), Some(CommitMarker::open(&db.place.dir)?))?);
        let stored = Settings::load(&db.connect()?, &log.state())?;
        let settings = options.settings.clone().or(stored).unwrap_or_default();
        let projection = Arc::new(Projection::open(db, Arc::clone(&log), settings.clone())?);
        let store = Self { log, projection };
        store.projection.configure(settings, options.clock.now())?;
        if options.accept_loss {
            store.admin().drop_damaged_events()?;
        }
        if options.rebuild {
            store.admin().ask_for_rebuild();
        }
        let status = store.reader().status();
        let left =
            if status.rebuild.is_some() { status.log.end().events() } else { status.stale_jobs() };
        match (!options.in_background || left <= FEW_EVENTS).then(|| store.catch_up()) {
            // A service still takes events, and says what is damaged.
            Some(Err(Error::Damaged(_))) if options.in_background => Ok(store),
            caught_up => caught_up.transpose().map(|_| store),
        }
    }

    pub fn reader(&self) -> Reader {
        let around = self.projection.around.clone();
        Reader { db: around.db, log: around.log, published: around.published }
    }

    pub fn admin(&self) -> Admin {
        Admin { reader: self.reader(), projection: Arc::clone(&self.projection) }
    }

    pub fn clock(&self) -> &Clock {
        &self.projection.around.db.clock
    }

    pub fn log(&self) -> Arc<LogState> {
        self.log.state()
    }

    /// Stores a batch durably, or not at all, and brings the verdicts up to date. After an error, the
    /// store must be opened again.
    pub fn commit(&self, batch: Batch) -> Result<()> {
        self.append(batch).and_then(|()| self.catch_up())
    }

    /// The same, for one of many batches. The verdicts follow at [`catch_up`](Self::catch_up).
    pub fn append(&self, batch: Batch) -> Result<()> {
        let feed = &self.projection.feed;
        self.log.append(vec![batch.into()], |appended| feed.push(appended))?;
        if feed.is_full() { self.projection.advance().map(drop) } else { Ok(()) }
    }

    /// Projects all of the log, by a rebuild if one is due or turns out to be needed.
    pub fn catch_up(&self) -> Result<()> {
        match self.projection.when_caught_up(|_| Ok(())) {
            Ok(()) | Err(Error::Unavailable(_)) => self.projection.rebuild(&|| false),
            failure => failure,
        }
    }

    /// Dropping a store loses nothing either, but leaves more work to the next opening.
    pub fn close(self) -> Result<()> {
        self.projection.close().map(|()| self.projection.around.db.merge_wal())
    }

    /// Counts each schedule from its first run, or with none from the earliest event, as an audit
    /// of the past must.
    pub fn backdate_schedules(&self) -> Result<()> {
        self.projection.backdate_schedules()
    }

    /// Makes jobs be judged at `time`.
    pub fn freeze_clock(&self, time: Timestamp) -> Result<()> {
        self.projection.set_clock(Some(time))
    }

    /// Makes jobs be judged at the time of each query. A store whose clock was frozen is a restored
    /// snapshot. It lacks the events since, unless Kafka has them.
    pub fn start_clock(&self) -> Result<()> {
        if self.projection.around.published.view().as_of.is_none() {
            return Ok(());
        }
        if self.log().mode != Some(Mode::Kafka) {
            self.log
                .update(|state| state.own_completeness.note_lost_records(self.clock().now()))?;
        }
        self.projection.set_clock(None)
    }

    /// Records where the store's events come from. A change is refused unless `accept_change`,
    /// since the other log's events would be missing without a sign.
    pub fn set_mode(&self, mode: Mode, accept_change: bool) -> Result<()> {
        match self.log().mode {
            Some(known) if known == mode => Ok(()),
            Some(known) if !accept_change => Err(Error::Incompatible(format!(
                "the store in {} is {}: {} --brokers, use a new --data directory, or pass \
                 --accept-new-log to keep its events and switch",
                self.projection.around.db.place.dir.display(),
                if known == Mode::Kafka { "fed from Kafka" } else { "embedded" },
                if known == Mode::Kafka { "give" } else { "leave out" },
            ))),
            _ => self.log.update(|state| {
                if state.mode.replace(mode).is_some() {
                    state.own_completeness.note_lost_records(self.clock().now());
                }
            }),
        }
    }
}

/// Takes the lock, checks that no commit has been lost, and upgrades the tables.
fn open_database(dir: &Path, options: &StoreOptions) -> Result<Database> {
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
    let open = |access| database::open(&dir, &staging, access, options.threads).doing(&doing);
    let loss = Loss::find(&dir, || upgrade::records_stored(&open(AccessMode::ReadOnly)?))?;
    let now = options.clock.now();
    loss.iter().try_for_each(|loss| loss.accept(&dir, options.accept_loss, now))?;
    let db = open(AccessMode::ReadWrite)?;
    upgrade::upgrade(&db, now, |state| loss.iter().for_each(|loss| loss.mend(state, now)))?;
    let place = Place { dir, staging, _lock: Some(lock) };
    Database::new(db, place, options.memory_mib, options.clock.clone())
}
