//! Keeps the metrics' counts current at a cost that follows what changed, not the store's size.
//!
//! Jobs are counted in slices of `last_seq`, through the same view as every query. A slice is
//! counted again when a commit touched it, or when time alone changes one of its jobs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use duckdb::{Connection, Row};
use lasthop_events::Timestamp;
use lasthop_verdict::{Finding, Findings, Reason, Stage};

use crate::counts::labels::{Labels, Unnamed};
use crate::counts::totals::earlier;
use crate::error::{Doing, Result};
use crate::tables::job_rows::{SLICE_BITS, Slices};
use crate::{Counts, LATENCY_BOUNDS, Reader, SurfaceCounts};

const CENSUS: &str = include_str!("../../../../queries/internal/census.sql");
const HANDOFF_CENSUS: &str = include_str!("../../../../queries/internal/handoff_census.sql");

/// Jobs leave the window all the time. They are let go in steps this far apart, in microseconds.
const WINDOW_STEP: i64 = 5_000_000;
/// Bounds the memory of one query's groups.
const SLICES_PER_QUERY: usize = 32;
/// The count across jobs reads every job that has a parent, so it rests this many times its cost.
const HANDOFF_REST: u32 = 9;

#[derive(Default)]
struct Tally {
    surfaces: BTreeMap<String, SurfaceCounts>,
    unnamed: Unnamed,
    unmatched: u64,
    unjudged_handoffs: u64,
    /// When time alone will change it.
    expires: Option<Timestamp>,
}

impl Tally {
    fn add(&mut self, surface: String, counts: &SurfaceCounts, labels: &mut Labels) {
        let label = labels.label(surface, counts, &mut self.unnamed);
        self.surfaces.entry(label).or_default().add(counts);
    }

    /// Whether it has a surface under the wrong label, now that these have lost their names.
    fn is_mislabelled(&self, demoted: &[String]) -> bool {
        !self.unnamed.is_empty() || demoted.iter().any(|name| self.surfaces.contains_key(name))
    }

    fn leaves_window(&mut self, oldest: i64, window: Duration) {
        let leaves = (Timestamp(oldest) + window).0;
        let step = Timestamp((leaves.div_euclid(WINDOW_STEP) + 1) * WINDOW_STEP);
        self.expires = earlier(self.expires, Some(step));
    }
}

/// There can be only one for a store, since it consumes the list of changed slices.
pub struct Census {
    reader: Reader,
    db: Connection,
    query: String,
    slices: BTreeMap<i64, Tally>,
    /// Kept across a failed count.
    to_count: Slices,
    slices_per_query: usize,
    handoffs: Tally,
    handoffs_changed: bool,
    handoffs_rest_until: Instant,
    labels: Labels,
    counted_at: Option<Timestamp>,
}

impl Census {
    pub fn new(reader: &Reader) -> Result<Self> {
        let bucket = |column: &str| {
            let cases = (0..).zip(LATENCY_BOUNDS).map(|(index, bound): (u8, _)| {
                format!("WHEN {column} <= {bound}000000 THEN {index}::UTINYINT ")
            });
            format!("CASE {}ELSE {}::UTINYINT END", cases.collect::<String>(), LATENCY_BOUNDS.len())
        };
        Ok(Self {
            reader: reader.clone(),
            db: reader.shared.connect()?,
            query: CENSUS
                .replace("{to_deliver}", &bucket("to_deliver"))
                .replace("{slice_bits}", &SLICE_BITS.to_string())
                .replace("{to_see}", &bucket("to_see")),
            slices: BTreeMap::new(),
            to_count: Slices::new(),
            slices_per_query: SLICES_PER_QUERY,
            handoffs: Tally::default(),
            handoffs_changed: true,
            handoffs_rest_until: Instant::now(),
            labels: Labels::default(),
            counted_at: None,
        })
    }

    /// The counts as of one moment that is no earlier than the call.
    pub fn count(&mut self) -> Result<Counts> {
        self.try_count().or_else(|_| {
            // Queries may have taken the memory, even that for the rollback.
            let shared = Arc::clone(&self.reader.shared);
            let _memory = shared.memory.reserve();
            self.db.execute_batch("ROLLBACK").unwrap_or_default();
            self.try_count()
        })
    }

    fn try_count(&mut self) -> Result<Counts> {
        let counted = self.count_in_transaction();
        self.slices_per_query = match counted {
            Ok(_) => (self.slices_per_query + 1).min(SLICES_PER_QUERY),
            // Most likely it ran out of memory, as a flood of distinct surfaces can make it.
            Err(_) => self.slices_per_query.div_ceil(4),
        };
        // It fails if BEGIN did, which is then the error to report.
        let ended = self.db.execute_batch("ROLLBACK");
        counted.and_then(|counts| ended.map(|()| counts)).doing("count the jobs")
    }

    #[cfg(test)]
    pub(crate) fn forgo_rest(&mut self) {
        self.handoffs_rest_until = Instant::now();
    }

    fn count_in_transaction(&mut self) -> duckdb::Result<Counts> {
        let mut changed = self.reader.shared.changed.lock();
        self.db.execute_batch("BEGIN TRANSACTION READ ONLY")?;
        let (now, window) =
            self.db.query_row("SELECT epoch_us(now), window_us FROM moment", [], |row| {
                Ok((Timestamp(row.get(0)?), Duration::from_micros(row.get(1)?)))
            })?;
        self.handoffs_changed |= !changed.is_empty();
        self.to_count.append(&mut changed);
        drop(changed);

        // The first time, and when the clock was set back.
        if self.counted_at.replace(now).is_none_or(|before| before > now) {
            self.to_count.extend(0..=self.reader.status().ledger.next_seq >> SLICE_BITS);
            self.handoffs_changed = true;
        }
        let expired = |tally: &Tally| tally.expires.is_some_and(|expires| expires < now);
        self.to_count
            .extend(self.slices.iter().filter(|(_, t)| expired(t)).map(|(slice, _)| slice));
        self.handoffs_changed |= expired(&self.handoffs);
        let counts = self.recount(now, window)?;

        let unnamed = self.slices.values().chain([&self.handoffs]).map(|tally| &tally.unnamed);
        let demoted = self.labels.reassign(&counts.surfaces, unnamed);
        if demoted.is_empty() {
            return Ok(counts);
        }
        let mislabelled = self.slices.iter().filter(|(_, tally)| tally.is_mislabelled(&demoted));
        self.to_count.extend(mislabelled.map(|(slice, _)| slice));
        if self.handoffs.is_mislabelled(&demoted) {
            (self.handoffs_changed, self.handoffs_rest_until) = (true, Instant::now());
        }
        self.recount(now, window)
    }

    /// Counts what has changed, and sums everything.
    fn recount(&mut self, now: Timestamp, window: Duration) -> duckdb::Result<Counts> {
        let at_once = self.slices_per_query;
        let to_count: Vec<i64> = self.to_count.iter().copied().collect();
        for run in to_count.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(at_once)) {
            self.count_slices(run[0], run[run.len() - 1], now, window)?;
        }
        self.to_count.clear();
        if self.handoffs_changed && self.handoffs_rest_until <= Instant::now() {
            self.count_handoffs(window)?;
        }

        let unjudged_handoffs = self.handoffs.unjudged_handoffs;
        let mut counts =
            Counts { now, window, surfaces: BTreeMap::new(), unmatched: 0, unjudged_handoffs };
        for tally in self.slices.values().chain([&self.handoffs]) {
            counts.unmatched += tally.unmatched;
            for (surface, own) in &tally.surfaces {
                counts.surfaces.entry(surface.clone()).or_default().add(own);
            }
        }
        Ok(counts)
    }

    fn count_slices(
        &mut self,
        first: i64,
        last: i64,
        now: Timestamp,
        window: Duration,
    ) -> duckdb::Result<()> {
        self.slices.retain(|slice, _| !(first..=last).contains(slice));
        // With parameters, the query would be planned twice.
        let seqs = format!("{} AND {}", first << SLICE_BITS, ((last + 1) << SLICE_BITS) - 1);
        let mut statement = self
            .db
            .prepare(&self.query.replace("{seqs}", &seqs).replace("{now}", &now.0.to_string()))?;
        let mut groups = statement.query([])?;
        while let Some(row) = groups.next()? {
            let tally = self.slices.entry(row.get(0)?).or_default();
            let counts = Group::read(row)?.count(tally, window);
            tally.add(row.get(1)?, &counts, &mut self.labels);
        }
        Ok(())
    }

    fn count_handoffs(&mut self, window: Duration) -> duckdb::Result<()> {
        let (began, mut tally) = (Instant::now(), Tally::default());
        let any = "SELECT EXISTS (FROM job_rows WHERE parent_id IS NOT NULL)
                       OR EXISTS (FROM job_rows WHERE depends_on IS NOT NULL)";
        if self.db.query_row(any, [], |row| row.get(0))? {
            let mut statement = self.db.prepare(HANDOFF_CENSUS)?;
            let mut surfaces = statement.query([])?;
            while let Some(row) = surfaces.next()? {
                let mut counts = SurfaceCounts::default();
                counts.findings[Finding::UncheckedHandoff as usize] = row.get(1)?;
                tally.add(row.get(0)?, &counts, &mut self.labels);
                tally.leaves_window(row.get(2)?, window);
            }
            if self.reader.status().ledger.is_shard() {
                let unjudged =
                    "SELECT count(DISTINCT job_id), epoch_us(min(dated_at)) FROM unjudged_needs";
                let (jobs, oldest): (u64, Option<i64>) =
                    self.db.query_row(unjudged, [], |row| row.try_into())?;
                tally.unjudged_handoffs = jobs;
                oldest.into_iter().for_each(|oldest| tally.leaves_window(oldest, window));
            }
        }
        (self.handoffs, self.handoffs_changed) = (tally, false);
        // A count that takes no time worth saving is never put off.
        let cost = began.elapsed().saturating_sub(Duration::from_millis(50));
        self.handoffs_rest_until = Instant::now() + cost * HANDOFF_REST;
        Ok(())
    }
}

/// A row of the census query: jobs that are alike in all that the metrics tell apart.
struct Group {
    stage: Stage,
    orphan_reason: Option<String>,
    open_question: bool,
    overdue: bool,
    dismissed: bool,
    in_window: bool,
    findings: Findings,
    /// Of the time to deliver, and of the time to be seen.
    buckets: [usize; 2],
    jobs: u64,
    micros: [Option<f64>; 2],
    oldest: i64,
    first_due: Option<Timestamp>,
    last_due: Option<Timestamp>,
    last_delivery: Option<Timestamp>,
    /// The first of those that are stamped later than now.
    next_delivery: Option<Timestamp>,
}

impl Group {
    fn read(row: &Row<'_>) -> duckdb::Result<Self> {
        let time =
            |column: usize| row.get::<_, Option<i64>>(column).map(|time| time.map(Timestamp));
        Ok(Self {
            stage: Stage::ALL[row.get::<_, usize>(2)?],
            orphan_reason: row.get(3)?,
            open_question: row.get(4)?,
            overdue: row.get(5)?,
            dismissed: row.get(6)?,
            in_window: row.get(7)?,
            findings: Findings(row.get(8)?),
            buckets: [row.get(9)?, row.get(10)?],
            jobs: row.get(11)?,
            micros: [row.get(12)?, row.get(13)?],
            oldest: row.get(14)?,
            first_due: time(15)?,
            last_due: time(16)?,
            last_delivery: time(17)?,
            next_delivery: time(18)?,
        })
    }

    /// Also notes in `tally` what belongs to no surface.
    fn count(self, tally: &mut Tally, window: Duration) -> SurfaceCounts {
        tally.expires = earlier(tally.expires, self.next_delivery);
        if self.in_window {
            tally.leaves_window(self.oldest, window);
        }
        if !self.overdue && !self.dismissed {
            tally.expires = earlier(tally.expires, self.first_due);
        }
        let when = |holds: bool| if holds { self.jobs } else { 0 };
        let (current, open) = (self.in_window, self.in_window && !self.dismissed);
        let (seen, unseen) = (self.stage == Stage::Seen, self.stage == Stage::DeliveredNotSeen);
        let orphan = self.orphan_reason.is_some();
        let reasons = Reason::UNDELIVERED.map(|r| self.orphan_reason.as_deref() == Some(r.name()));
        let mut own = SurfaceCounts {
            results: [self.stage == Stage::NeverDelivered, unseen, seen]
                .map(|is| when(is && current)),
            orphans: reasons.map(when),
            oldest_orphan_finished_at: orphan.then_some(Timestamp(self.oldest)),
            newest_orphan_due_at: reasons.map(|is| self.last_due.filter(|_| is)),
            newest_delivery_at: self.last_delivery.filter(|_| seen || unseen),
            unseen_overdue: when(unseen && open && self.overdue),
            findings: Finding::ALL.map(|finding| when(open && self.findings.has(finding))),
            ..SurfaceCounts::default()
        };
        own.unfinished[usize::from(self.open_question)][usize::from(self.overdue)] =
            when(self.stage == Stage::Unfinished && !self.dismissed);
        let histograms = [(&mut own.to_deliver, seen || unseen), (&mut own.to_see, seen)];
        for (step, (histogram, taken)) in histograms.into_iter().enumerate() {
            if taken && current {
                histogram.buckets[self.buckets[step]] = self.jobs;
                histogram.seconds = self.micros[step].unwrap_or_default() / 1e6;
            }
        }
        tally.unmatched += when(self.stage == Stage::Unmatched && open);
        own
    }
}
