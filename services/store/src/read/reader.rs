//! Read access to a store, from any thread, while it is being written.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use duckdb::arrow::array::RecordBatch;
use duckdb::arrow::datatypes::SchemaRef;
use lasthop_events::{Draft, Erasure, Event, Partitions, Timestamp};
use lasthop_verdict::{AlertKind, Finding, Reconciliation, Schedule, Step};
use xxhash_rust::xxh3::xxh3_64;

use crate::aggregates::losses::Proven;
use crate::aggregates::totals::Counts;
use crate::db::database::{DATABASE_FILE, Database, WAL_FILE};
use crate::error::{Doing, Error, Result};
use crate::log::append::Log;
use crate::log::state::{LogOffset, LogState};
use crate::projection::checkpoint::Generation;
use crate::projection::view::{Published, Rebuild, View};
use crate::read::alerts::{self, AlertingJob};
use crate::read::claim::{self, Claimable};
use crate::read::erasable::{self, Erasable, Selection};
use crate::read::job::{FoundJob, LookUp};
use crate::read::named::{NamedQuery, Page};
use crate::read::parts::Question;
use crate::read::query::{IsCancelled, Limits, Runner};
use crate::read::result::Rows;
use crate::read::snapshot::{self, SnapshotFormat, StagedSnapshot};
use crate::read::{catalog, sandbox};
use crate::schedules::Schedules;

#[derive(Clone)]
pub struct Reader {
    pub(crate) db: Arc<Database>,
    pub(crate) log: Arc<Log>,
    pub(crate) published: Arc<Published>,
}

/// The store as of its last commits.
#[derive(Clone, Debug)]
pub struct Status {
    pub log: Arc<LogState>,
    /// How much of the log the rows and the counts have.
    pub flushed: LogOffset,
    /// For how long the log has had something that they lack.
    pub lag: Duration,
    pub rebuild: Option<Rebuild>,
    /// Whether the verdicts stand still until the rebuild ends.
    pub is_halted: bool,
    /// What is wrong with the log, if a part of it cannot be read.
    pub damage: Option<String>,
    pub schedules: Schedules,
    /// Whether it matches receipts, and as a shard has asked for those of its jobs.
    pub has_receipts: bool,
    /// Of the log, since the store was opened.
    pub commits: u64,
    pub commit_time: Duration,
}

impl Status {
    /// At most this many jobs have events that the rows and the counts lack.
    pub fn stale_jobs(&self) -> u64 {
        self.log.end().events().saturating_sub(self.flushed.events())
    }
}

/// What an answer is made from.
#[derive(Clone, Copy, PartialEq)]
pub enum Reads {
    /// One job, from the state store, which has an event first.
    State,
    Rows,
}

impl Reader {
    /// The time by the store's clock, even if its jobs are judged at a frozen one.
    pub fn now(&self) -> Timestamp {
        self.db.clock.now()
    }

    /// Never waits for a commit.
    pub fn status(&self) -> Status {
        let View { flushed, rebuild, is_halted, schedules, has_receipts, .. } =
            self.published.view();
        let (commits, commit_time) = self.log.commits();
        Status {
            log: self.log.state(),
            flushed,
            lag: self.log.time_beyond(flushed),
            rebuild,
            is_halted,
            damage: self.log.damage.get().cloned(),
            schedules,
            has_receipts,
            commits,
            commit_time,
        }
    }

    /// The same for two stores that judge jobs and schedules alike.
    pub fn settings_hash(&self) -> u64 {
        let settings = Arc::clone(&self.published.view.borrow().settings);
        let schedule = |(name, it): (&String, &Schedule)| {
            (
                name.clone(),
                it.rhythm.to_string(),
                it.rhythm.timezone().map(|zone| zone.to_string()),
                it.start_within,
            )
        };
        let schedules: Vec<_> = settings.schedules.iter().map(schedule).collect();
        xxh3_64(
            &postcard::to_stdvec(&(&settings.deadlines, settings.window, schedules))
                .unwrap_or_default(),
        )
    }

    /// Waits until such reads see the log up to `offset`. False if that has to wait for a rebuild.
    pub async fn wait_for(&self, offset: LogOffset, reads: Reads) -> bool {
        let has_it = |view: &View| match reads {
            Reads::State => view.projected.covers(offset),
            Reads::Rows => view.flushed.covers(offset),
        };
        let mut views = self.published.view.subscribe();
        let view = views.wait_for(|view| view.is_halted || has_it(view)).await;
        view.is_ok_and(|view| !view.is_halted)
    }

    /// The metrics' counts, as of one moment that is no earlier than the call. Called often, it
    /// costs what has changed since. `None` while there are no rows to count until a rebuild ends,
    /// which [`status`](Self::status) tells of.
    pub fn count(&self) -> Result<Option<Counts>> {
        self.published.count(&self.db, &self.log, None)
    }

    /// The same, for a service that is caught up. It also moves the counters, and stores them.
    pub fn count_caught_up(&self, proven: Proven<'_>) -> Result<Option<Counts>> {
        self.published.count(&self.db, &self.log, Some(proven))
    }

    /// `None` if the store has no verdict on the job.
    pub fn job(&self, job_id: &str, limits: Limits) -> Result<Option<FoundJob>> {
        let job_id = job_id.trim();
        let found = self.look_up(job_id, limits)?.map(|found| found.with_story(job_id));
        found.transpose().map_err(|error| self.published.mend(error))
    }

    /// How a job stands to a claim, and the attempt that the claim stores. `asked` is the draft as
    /// built, and `now` is when it came, so that its reading back is judged as it was. `None` if the
    /// store has no such job.
    pub fn claimable(
        &self,
        draft: Draft,
        asked: &Event,
        now: Timestamp,
        limits: Limits,
    ) -> Result<Option<(Claimable, Event)>> {
        let found = self.look_up(asked.job_id(), limits)?;
        found.map(|found| claim::claimable(found, draft, asked, now)).transpose()
    }

    /// The reconciliation's next step, and how the job stands to a new claim meanwhile. `None` if the
    /// store has no such job.
    pub fn reconcilable(
        &self,
        asked: &Reconciliation,
        limits: Limits,
    ) -> Result<Option<(Claimable, Step)>> {
        let found = self.look_up(asked.job_id(), limits)?;
        found.map(|found| claim::reconcilable(found, asked, self.now())).transpose()
    }

    /// Hands `each` every job that has this kind of alert, in no promised order.
    /// Unless `findings` is empty, only those findings count.
    pub fn alerting_jobs(
        &self,
        alert: AlertKind,
        findings: &[Finding],
        each: impl FnMut(AlertingJob<'_>),
    ) -> Result<()> {
        self.runner().watched(Limits::NONE, |db| alerts::each_job(db, alert, findings, each))
    }

    /// Hands `each` the id of every job.
    pub fn job_ids(&self, each: impl FnMut(&str)) -> Result<()> {
        self.runner().watched(Limits::NONE, |db| alerts::each_job_id(db, each))
    }

    /// Runs a named query. An empty argument is the same as none.
    pub fn query(
        &self,
        query: NamedQuery,
        arguments: &[(String, String)],
        page: Page,
        limits: Limits,
    ) -> Result<Rows> {
        self.query_until(query, arguments, page, limits, &|| false)
    }

    /// The same, for a caller that may stop wanting the result.
    pub fn query_until(
        &self,
        query: NamedQuery,
        arguments: &[(String, String)],
        page: Page,
        limits: Limits,
        is_cancelled: IsCancelled<'_>,
    ) -> Result<Rows> {
        self.runner().within(limits, is_cancelled, |db| query.rows(db, arguments, page, limits))
    }

    /// One row, whose `total` is how many the query has.
    pub fn total(
        &self,
        query: NamedQuery,
        arguments: &[(String, String)],
        limits: Limits,
        is_cancelled: IsCancelled<'_>,
    ) -> Result<Rows> {
        self.runner().within(limits, is_cancelled, |db| query.total(db, arguments, limits))
    }

    /// This store's part of the answer to a question, for the jobs on some of its partitions.
    pub fn part(
        &self,
        question: &Question,
        partitions: &Partitions,
        limits: Limits,
        is_cancelled: IsCancelled<'_>,
    ) -> Result<Rows> {
        let log = self.log.state();
        let (Some(shard), Some(following)) = (log.shard(), &log.following) else {
            return Err(Error::Unavailable("this node has yet to read from Kafka".to_owned()));
        };
        if !partitions.0.is_subset(&shard.partitions.0) {
            return Err(Error::Unavailable(format!(
                "it has only {}: check each node's --advertise",
                shard.partitions.in_words()
            )));
        }
        // A topic of receipts may have more partitions than there are homes.
        let all = following.topics.values().flat_map(|topic| topic.next_offsets.keys().copied());
        let read = all.filter(|it| partitions.contains(shard.reader_of(*it))).collect();
        self.runner().within(limits, is_cancelled, |db| question.part(db, &read, limits))
    }

    /// Runs one read-only statement. A result past the limits is an error, never cut short.
    pub fn sql(&self, statement: &str, limits: Limits) -> Result<Rows> {
        self.sql_until(statement, limits, &|| false)
    }

    /// The same, for a caller that may stop wanting the result.
    pub fn sql_until(
        &self,
        statement: &str,
        limits: Limits,
        is_cancelled: IsCancelled<'_>,
    ) -> Result<Rows> {
        let mut rows = Rows::default();
        let each = |batch: &RecordBatch, row| rows.push(batch, row);
        let schema = self.each_row(statement, "main", limits, is_cancelled, each)?;
        Ok(rows.with_columns(&schema, false))
    }

    /// The same, row by row: `each` gives the size of one. Names are looked for in `search_path`.
    pub fn each_row(
        &self,
        statement: &str,
        search_path: &str,
        limits: Limits,
        is_cancelled: IsCancelled<'_>,
        each: impl FnMut(&RecordBatch, usize) -> Result<usize> + Send,
    ) -> Result<SchemaRef> {
        sandbox::run(self.runner(), statement, search_path, limits, is_cancelled, each)
    }

    /// Describes the store for PostgreSQL's tools. Call it once.
    pub fn open_catalog(&self) -> Result<()> {
        catalog::open(&self.db.connect()?)
    }

    pub fn snapshot(&self, format: SnapshotFormat) -> Result<StagedSnapshot> {
        snapshot::stage(self.runner(), format)
    }

    /// The selected jobs, with their receipts but for those that another job has too.
    pub fn erasure_of(&self, selection: &Selection) -> Result<Erasure> {
        let erasable = Erasable::merge(vec![self.erasable(selection)?])?;
        let shared = self.shared_receipts(&erasable)?;
        Ok(erasable.into_erasure(&shared))
    }

    /// The first step of that, which each shard takes for itself.
    pub fn erasable(&self, selection: &Selection) -> Result<Erasable> {
        let find = |db: &_| erasable::find(db, &self.log, &self.published, selection);
        self.runner().watched(Limits::NONE, find)
    }

    /// The second: the receipts that have to stay, since a job here that is not selected has them too.
    pub fn shared_receipts(&self, erasable: &Erasable) -> Result<BTreeSet<u64>> {
        self.runner().watched(Limits::NONE, |db| erasable::shared(db, &self.published, erasable))
    }

    /// Whether the store has had this erasure, and has carried it out.
    pub fn has_erased(&self, erasure: &Erasure) -> bool {
        let is_named = self.log.erased.lock().covers(erasure);
        let flushed = self.published.view.borrow().flushed;
        is_named && flushed.next_erasure >= self.log.state().next_erasure
    }

    /// Whether DuckDB answers now.
    pub fn ping(&self) -> Result<()> {
        self.db.connect()?.execute_batch("SELECT count(*) FROM clock").doing("read the store")
    }

    /// An error only after a fatal one, from which DuckDB does not recover.
    pub fn check_alive(&self) -> Result<()> {
        self.ping().or_else(|error| {
            if error.to_string().contains("invalidated") { Err(error) } else { Ok(()) }
        })
    }

    /// The size of the database, its write-ahead log and the state stores.
    pub fn bytes_on_disk(&self) -> u64 {
        let dir = &self.db.place.dir;
        let states = [Generation::Current, Generation::Next].map(|it| it.state_file(dir));
        let files = [DATABASE_FILE, WAL_FILE].map(|name| dir.join(name)).into_iter().chain(states);
        files.map(|path| path.metadata().map_or(0, |file| file.len())).sum()
    }

    pub(crate) fn runner(&self) -> Runner<'_> {
        Runner { db: &self.db, published: &self.published }
    }

    fn look_up(&self, job_id: &str, limits: Limits) -> Result<Option<LookUp>> {
        LookUp::of(self.runner(), &self.log, job_id, limits)
    }
}
