//! Whether the store has caught up with the log.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use lasthop_events::Following;

use crate::survey::Survey;

/// How old an end offset may be and still count. Under steady load the store never reaches the
/// newest one, since the log grows while a batch commits.
const RECENT: Duration = Duration::from_secs(5);

/// A handle on a follower, for other threads.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// Oldest first: the latest, and those that are recent.
    surveys: Mutex<VecDeque<Arc<Survey>>>,
    stalled: AtomicBool,
    stop: AtomicBool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// False also when it is not known.
    pub caught_up: bool,
    /// `None` when it is not known.
    pub lag_records: Option<u64>,
}

impl Progress {
    /// Judges the positions that the store has committed.
    pub fn standing(&self, committed: &Following) -> Standing {
        self.standing_at(committed, Instant::now())
    }

    fn standing_at(&self, committed: &Following, now: Instant) -> Standing {
        let surveys = self.surveys();
        let recent = || surveys.iter().rev().take_while(|survey| now - survey.began <= RECENT);
        let lag_records = recent().next().and_then(|latest| latest.lag(committed));
        let caught_up = lag_records.is_some()
            && !self.0.stalled.load(Ordering::Relaxed)
            && recent().any(|survey| survey.lag(committed) == Some(0));
        Standing { caught_up, lag_records }
    }

    /// Makes the follower hand over what it has read, and return.
    pub fn stop(&self) {
        self.0.stop.store(true, Ordering::Relaxed);
    }

    pub(crate) fn stop_flag(&self) -> &AtomicBool {
        &self.0.stop
    }

    pub(crate) fn stopping(&self) -> bool {
        self.0.stop.load(Ordering::Relaxed)
    }

    /// Says whether reading is known to be held up, which ends `caught_up` at once.
    pub(crate) fn set_stalled(&self, stalled: bool) {
        self.0.stalled.store(stalled, Ordering::Relaxed);
    }

    pub(crate) fn record(&self, survey: Survey) {
        let mut surveys = self.surveys();
        surveys.retain(|older| survey.began - older.began <= RECENT);
        surveys.push_back(Arc::new(survey));
    }

    pub(crate) fn forget(&self) {
        self.surveys().clear();
    }

    pub(crate) fn latest(&self) -> Option<Arc<Survey>> {
        self.surveys().back().cloned()
    }

    fn surveys(&self) -> MutexGuard<'_, VecDeque<Arc<Survey>>> {
        self.0.surveys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn caught_up_means_reaching_an_end_that_is_recent() {
        let (progress, first) = (Progress::default(), Survey::of("a", &[(0, 10)]));
        let (committed, start) = (first.read_to_the_end(), first.began);
        let at = |seconds| {
            let standing = progress.standing_at(&committed, start + Duration::from_secs(seconds));
            (standing.caught_up, standing.lag_records)
        };
        assert_eq!(at(0), (false, None));
        progress.record(first);
        assert_eq!(at(0), (true, Some(0)));
        let began = start + Duration::from_secs(3);
        progress.record(Survey { began, ..Survey::of("a", &[(0, 25)]) });
        assert_eq!(at(4), (true, Some(15)));
        assert_eq!(at(6), (false, Some(15)));
        assert_eq!(at(9), (false, None));
    }

    #[test]
    fn positions_in_a_deleted_topic_say_nothing_of_its_successor() {
        let (progress, old) = (Progress::default(), Survey::of("a", &[(0, 10)]));
        let committed = old.read_to_the_end();
        progress.record(old);
        progress.record(Survey::of("b", &[(0, 3)]));
        assert_eq!(progress.standing(&committed), Standing::default());
    }
}
