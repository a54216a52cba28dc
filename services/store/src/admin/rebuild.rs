//! Derives the projections again from the log.

use duckdb::Connection;
use foldhash::HashSet;
use lasthop_events::Text;
use lasthop_verdict::FOLD_VERSION;

use crate::error::{Doing, Result};
use crate::jobs::history::{self, Histories};
use crate::jobs::index::{JobIndex, job_key, segment_of, seqs_in};
use crate::jobs::stale::{self, MAX_STALE_JOBS, StaleJobs};
use crate::tables::job_rows::{Replacement, SLICE_BITS, Slices};
use crate::{Ledger, Store};

impl Store {
    /// Replaces every job's facts in one transaction, holding one segment of the log at a time.
    pub fn rebuild(&mut self) -> Result<()> {
        let ledger = Ledger { fold_version: FOLD_VERSION, ..self.ledger.clone() };
        let end = ledger.next_seq;
        self.transact(ledger, |store, touched| {
            let db = &store.db;
            db.execute_batch("DELETE FROM job_rows; DELETE FROM stale_jobs")
                .doing("clear the projections")?;
            touched.extend(0..=end >> SLICE_BITS);
            let mut scattered = HashSet::default();
            for segment in 0..=segment_of(end) {
                fold_segment(db, &store.shared.index(), segment, &mut scattered)?;
                if scattered.len() >= MAX_STALE_JOBS || segment == segment_of(end) {
                    stale::refold(store, scattered.iter().map(Text::as_str).collect(), touched)?;
                    scattered.clear();
                }
            }
            Ok(())
        })?;
        *self.shared.stale.lock() = StaleJobs::default();
        self.recent.clear();
        Ok(())
    }
}

/// Folds the jobs that lie wholly in one segment, as far as they fit in memory, and adds
/// the others to `scattered`.
fn fold_segment(
    db: &Connection,
    index: &JobIndex,
    segment: u32,
    scattered: &mut HashSet<Text>,
) -> Result<()> {
    let seqs = seqs_in(segment, segment);
    let mut read = Histories::default();
    history::scan(db, &format!("seq BETWEEN {} AND {}", seqs.start(), seqs.end()), |logged| {
        let job_id = logged.event.job_id();
        if read.is_full() || index.segments(job_key(job_id)).nth(1).is_some() {
            scattered.insert(job_id.into());
        } else {
            read.add(logged);
        }
        true
    })?;
    let mut histories = read.into_sorted();
    histories.retain(|history| !scattered.contains(history.events[0].job_id()));
    let mut replacement = Replacement::for_jobs(histories.len());
    histories.iter().try_for_each(|history| replacement.add_history(history))?;
    replacement.finish().apply(db, &mut Slices::new())
}
