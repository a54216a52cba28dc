//! Refolds jobs from the log, within a share of the writer's time.
//!
//! Reading history is the one cost of a batch that could grow with the store. Normally it is
//! paid at once, inside the batch's transaction. Once its budget is spent, the jobs are listed
//! in `stale_jobs` instead, in that same transaction, and a later sweep refolds them all in one
//! pass over the log. Meanwhile the store says that it is not caught up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use duckdb::Connection;
use duckdb::arrow::array::StringArray;
use foldhash::HashSet;
use lasthop_events::Text;

use crate::Store;
use crate::db::columns;
use crate::error::{Doing, Result};
use crate::jobs::history::{self, Histories, History};
use crate::jobs::index::job_key;
use crate::tables::job_rows::{Replacement, Slices};

/// Past this many, a sweep no longer waits for its budget.
pub(crate) const MAX_STALE_JOBS: usize = 200_000;
/// How many jobs' histories are read at once, unless they prove too large.
const JOBS_PER_PASS: usize = 40_000;
/// How much unused time the budget saves up, so that a burst is still folded at once.
const MAX_CREDIT: Duration = Duration::from_millis(250);

/// The jobs in the `stale_jobs` table.
#[derive(Default)]
pub(crate) struct StaleJobs {
    pub(crate) ids: HashSet<Text>,
    /// Since when there have been any.
    pub(crate) since: Option<Instant>,
}

impl StaleJobs {
    pub(crate) fn load(db: &Connection) -> Result<Self> {
        let load = || {
            let mut statement = db.prepare("SELECT job_id FROM stale_jobs")?;
            statement.query_map([], |row| row.get::<_, String>(0).map(Text::from))?.collect()
        };
        let ids: duckdb::Result<HashSet<Text>> = load();
        let mut stale = Self::default();
        stale.extend(ids.doing("read the stale jobs")?);
        Ok(stale)
    }

    pub(crate) fn extend(&mut self, job_ids: impl IntoIterator<Item = Text>) {
        self.ids.extend(job_ids);
        self.since = self.since.or((!self.ids.is_empty()).then(Instant::now));
    }
}

pub(crate) fn defer(db: &Connection, job_ids: &[Text]) -> Result<()> {
    columns::append(db, "stale_jobs", vec![Arc::new(StringArray::from_iter_values(job_ids))])
}

/// Replaces these jobs' rows with the fold of all that the log holds of them. Returns the
/// histories of the last pass, for the cache.
pub(crate) fn refold(
    store: &Store,
    mut job_ids: Vec<&str>,
    touched: &mut Slices,
) -> Result<Vec<History>> {
    let index = store.shared.index();
    // Jobs of one age share a pass, so that the passes read different parts of the log.
    job_ids.sort_by_cached_key(|job_id| index.segments(job_key(job_id)).next());
    drop(index);
    let mut histories = Vec::new();
    let mut passes: Vec<&[&str]> = job_ids.chunks(JOBS_PER_PASS).rev().collect();
    while let Some(pass) = passes.pop() {
        histories.clear();
        let mut read = Histories::default();
        let fits = history::scan_jobs(&store.db, &store.shared, pass, |logged| {
            read.add(logged);
            !read.is_full() || pass.len() == 1
        })?;
        if !fits {
            passes.extend(pass.chunks(pass.len().div_ceil(4)).rev());
            continue;
        }
        histories = read.into_sorted();
        let mut replacement = Replacement::for_jobs(histories.len());
        for history in &histories {
            // The old row, if there is one, is numbered after one of the job's own events.
            history.seqs.iter().for_each(|seq| replacement.remove(*seq));
            replacement.add_history(history)?;
        }
        replacement.finish().apply(&store.db, touched)?;
    }
    Ok(histories)
}

/// Earns a share of the time that passes, and spends it on sweeps.
pub(crate) struct Budget {
    seconds: f64,
    counted_at: Instant,
}

impl Budget {
    pub(crate) fn new() -> Self {
        Self { seconds: MAX_CREDIT.as_secs_f64(), counted_at: Instant::now() }
    }

    /// The share is smaller while large batches show a backlog, when nobody can rely on the
    /// counts yet and throughput matters most.
    pub(crate) fn allows_sweep(&mut self, backlog: bool) -> bool {
        let share = if backlog { 0.05 } else { 0.35 };
        let earned = share * self.counted_at.elapsed().as_secs_f64();
        self.seconds = (self.seconds + earned).min(MAX_CREDIT.as_secs_f64());
        self.counted_at = Instant::now();
        self.seconds > 0.0
    }

    pub(crate) fn spend(&mut self, time: Duration) {
        self.seconds -= time.as_secs_f64();
    }
}
