//! The events of recently touched jobs, so that most jobs are refolded without reading the log.

use foldhash::HashMap;
use lasthop_events::Event;
use lasthop_verdict::drop_superseded;

/// A job with more than this is refolded from the log, within the sweep's time budget. Refolding
/// it here at each new event would cost quadratic time.
const MAX_JOB_EVENTS: usize = 256;
const MAX_JOB_BYTES: usize = 256 * 1024;

pub(crate) struct RecentJob {
    pub(crate) last_seq: i64,
    /// All that can matter to the job's facts; never empty.
    pub(crate) events: Vec<Event>,
}

/// Two generations by job key: when the young one is full, the old one is dropped.
pub(crate) struct Recent {
    young: HashMap<u64, RecentJob>,
    old: HashMap<u64, RecentJob>,
    young_bytes: usize,
    generation_bytes: usize,
}

impl Recent {
    pub(crate) fn with_bytes(bytes: usize) -> Self {
        let (young, old) = Default::default();
        Self { young, old, young_bytes: 0, generation_bytes: bytes / 2 }
    }

    /// Takes a job out. Forgetting one is always safe, so another with the same key is dropped.
    pub(crate) fn take(&mut self, key: u64, job_id: &str) -> Option<RecentJob> {
        let young = self.young.remove(&key);
        self.young_bytes -= young.as_ref().map_or(0, footprint);
        young.or_else(|| self.old.remove(&key)).filter(|job| job.events[0].job_id() == job_id)
    }

    pub(crate) fn put(&mut self, key: u64, mut job: RecentJob) {
        drop_superseded(&mut job.events);
        if job.events.capacity() > 4 * job.events.len() {
            job.events.shrink_to_fit();
        }
        let bytes = footprint(&job);
        if job.events.len() > MAX_JOB_EVENTS || bytes > MAX_JOB_BYTES.min(self.generation_bytes) {
            return;
        }
        if self.young_bytes + bytes > self.generation_bytes {
            self.old.clear();
            std::mem::swap(&mut self.young, &mut self.old);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(key, job);
    }

    /// Moves the contents out, and leaves this empty.
    pub(crate) fn lend(&mut self) -> Self {
        std::mem::replace(self, Self::with_bytes(2 * self.generation_bytes))
    }

    pub(crate) fn clear(&mut self) {
        self.lend();
    }
}

fn footprint(job: &RecentJob) -> usize {
    2 * size_of::<RecentJob>() + job.events.iter().map(Event::footprint).sum::<usize>()
}
