//! Whether the store has caught up with the log.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use lasthop_events::Following;
use parking_lot::{Mutex, MutexGuard};

use crate::metadata::Metadata;

/// How old an end offset may be and still count. Under steady load the store never reaches the
/// newest one, since the log grows while a batch commits.
const RECENT: Duration = Duration::from_secs(5);

/// A handle on a consumer, for other threads.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<State>);

#[derive(Debug, Default)]
struct State {
    polls: Mutex<Polls>,
    /// False until the reader has checked the log, and whenever it is held up.
    flowing: AtomicBool,
    stop: AtomicBool,
    poller: OnceLock<Thread>,
}

#[derive(Debug, Default)]
struct Polls {
    /// The results of the latest poll and of all recent ones, oldest first.
    kept: VecDeque<Arc<Metadata>>,
    /// Why there are none.
    failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lag {
    /// Why the store is not caught up, or is not known to be.
    pub behind: Option<String>,
    /// `None` when it is not known.
    pub lag_records: Option<u64>,
}

impl Progress {
    /// Judges the positions that the store has committed.
    pub fn lag(&self, committed: &Following) -> Lag {
        self.lag_at(committed, Instant::now())
    }

    fn lag_at(&self, committed: &Following, now: Instant) -> Lag {
        let polls = self.polls();
        let recent = || polls.kept.iter().rev().take_while(|it| now - it.began <= RECENT);
        let Some(latest) = recent().next() else {
            let why = polls.failure.clone().unwrap_or_else(|| "waiting for Kafka".to_owned());
            return Lag { behind: Some(why), lag_records: None };
        };
        let lag_records = latest.lag(committed);
        let behind = latest.fault.clone().or_else(|| match lag_records {
            None => Some("reading from Kafka has not begun".to_owned()),
            Some(_) if !self.0.flowing.load(Ordering::Relaxed) => {
                Some("reading from Kafka is held up: see the log".to_owned())
            }
            Some(_) if recent().any(|metadata| metadata.lag(committed) == Some(0)) => None,
            Some(lag) => Some(format!("Kafka has records that are not stored yet ({lag})")),
        });
        Lag { behind, lag_records }
    }

    /// Wakes the poller, so that it looks up the log's end at once.
    pub fn poll_now(&self) {
        self.0.poller.get().into_iter().for_each(Thread::unpark);
    }

    /// Whether the positions are known to cover all that the log held at `moment`.
    pub fn covers(&self, committed: &Following, moment: Instant) -> bool {
        self.size_covered(committed, moment).is_some()
    }

    /// If they are, this gives a size that the log had no earlier than `moment`, and of which they
    /// cover this shard's part.
    pub fn size_covered(&self, committed: &Following, moment: Instant) -> Option<u64> {
        let metadata = self.first_since(moment)?;
        (metadata.fault.is_none() && metadata.lag(committed) == Some(0))
            .then_some(metadata.log_size)
    }

    /// For a shard, how many offsets all partitions of events and receipts had between them, at the
    /// first look since `moment`. That only grows, so shards can tell the time by it.
    pub fn size_since(&self, moment: Instant) -> Option<u64> {
        self.first_since(moment).map(|it| it.log_size)
    }

    /// The same at the earliest look that is still recent, and at the latest.
    pub fn recent_sizes(&self) -> Option<[u64; 2]> {
        let polls = self.polls();
        let mut recent = polls.kept.iter().filter(|it| it.began.elapsed() <= RECENT);
        Some([recent.next()?.log_size, polls.kept.back()?.log_size])
    }

    fn first_since(&self, moment: Instant) -> Option<Arc<Metadata>> {
        self.polls().kept.iter().find(|metadata| metadata.began >= moment).cloned()
    }

    /// Makes the consumer hand over what it has read, and return.
    pub fn stop(&self) {
        self.0.stop.store(true, Ordering::Relaxed);
    }

    pub(crate) fn stop_flag(&self) -> &AtomicBool {
        &self.0.stop
    }

    pub(crate) fn stopping(&self) -> bool {
        self.0.stop.load(Ordering::Relaxed)
    }

    pub(crate) fn set_poller(&self, thread: Thread) {
        self.0.poller.get_or_init(|| thread);
    }

    /// Says whether reading is known to be held up, which ends being caught up at once.
    pub(crate) fn set_stalled(&self, stalled: bool) {
        self.0.flowing.store(!stalled, Ordering::Relaxed);
    }

    pub(crate) fn record(&self, metadata: Metadata) {
        let mut polls = self.polls();
        polls.kept.retain(|older| metadata.began - older.began <= RECENT);
        polls.kept.push_back(Arc::new(metadata));
        polls.failure = None;
    }

    pub(crate) fn forget(&self, failure: String) {
        *self.polls() = Polls { kept: VecDeque::new(), failure: Some(failure) };
    }

    pub(crate) fn latest(&self) -> Option<Arc<Metadata>> {
        self.polls().kept.back().cloned()
    }

    fn polls(&self) -> MutexGuard<'_, Polls> {
        self.0.polls.lock()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn caught_up_means_reaching_an_end_that_is_recent() {
        let (progress, first) = (Progress::default(), Metadata::of("a", &[(0, 10)]));
        let (committed, start) = (first.read_to_the_end(), first.began);
        let at = |seconds| {
            let lag = progress.lag_at(&committed, start + Duration::from_secs(seconds));
            (lag.behind.is_none(), lag.lag_records)
        };
        assert_eq!(at(0), (false, None));
        progress.record(first);
        assert_eq!(at(0), (false, Some(0)));
        progress.set_stalled(false);
        assert_eq!(at(0), (true, Some(0)));
        let began = start + Duration::from_secs(3);
        progress.record(Metadata { began, ..Metadata::of("a", &[(0, 25)]) });
        assert_eq!(at(4), (true, Some(15)));
        assert_eq!(at(6), (false, Some(15)));
        assert_eq!(at(9), (false, None));
    }

    #[test]
    fn positions_in_a_deleted_topic_say_nothing_of_its_successor() {
        let (progress, old) = (Progress::default(), Metadata::of("a", &[(0, 10)]));
        let committed = old.read_to_the_end();
        progress.record(old);
        progress.record(Metadata::of("b", &[(0, 3)]));
        progress.set_stalled(false);
        let Lag { behind, lag_records } = progress.lag(&committed);
        assert_eq!((behind.is_some(), lag_records), (true, None));
    }

    #[test]
    fn only_a_poll_begun_since_a_moment_can_vouch_for_it() {
        let (progress, before) = (Progress::default(), Metadata::of("a", &[(0, 10)]));
        let (old, moment) = (before.read_to_the_end(), before.began + Duration::from_millis(1));
        progress.record(before);
        assert!(!progress.covers(&old, moment));
        let since = Metadata { began: moment, ..Metadata::of("a", &[(0, 11)]) };
        let new = since.read_to_the_end();
        progress.record(since);
        progress.record(Metadata { began: moment, ..Metadata::of("a", &[(0, 50)]) });
        assert!(!progress.covers(&old, moment) && progress.covers(&new, moment));
    }
}
