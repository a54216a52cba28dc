//! What happens to each job of the agent workload, and what an auditor must make of it.
//!
//! A job follows from its number and the seed alone, so none has to be remembered.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Value as Json, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{DAY, SECOND, address, spread, surface_name, thread_name, uuid};

/// The time over which jobs start. The last sightings come half as long again after it.
pub const RUN: i64 = 15 * DAY / 4;

#[derive(Clone, Copy)]
pub struct Jobs {
    pub count: u32,
    pub seed: u64,
    pub with_depends_on: bool,
}

/// Times count from the beginning of the run.
pub struct Job {
    pub number: u32,
    pub parent: Option<u32>,
    pub started: i64,
    pub finished: i64,
    pub failed: bool,
    pub delivered: Option<i64>,
    pub seen: Option<i64>,
    pub depends_on: [Option<u32>; 2],
}

impl Jobs {
    /// Random bits of a job, unrelated to those for another `purpose`.
    pub fn bits(&self, number: u32, purpose: u8) -> u64 {
        xxh3_64_with_seed(&(u64::from(number) << 8 | u64::from(purpose)).to_le_bytes(), self.seed)
    }

    fn is_child(&self, number: u32) -> bool {
        number > 0 && self.bits(number, 0) % 100 < 30
    }

    /// A family is a job and the children that directly follow it in number.
    fn head_of_family(&self, number: u32) -> u32 {
        (0..=number).rfind(|other| !self.is_child(*other)).unwrap_or(0)
    }

    fn children(&self, job: &Job) -> Range<u32> {
        let later = job.number + 1..self.count;
        let own = later.clone().take_while(|other| job.parent.is_none() && self.is_child(*other));
        later.start..later.start + own.count() as u32
    }

    /// No event of this job, or of a later one, comes before this.
    pub fn earliest(&self, number: u32) -> i64 {
        RUN / i64::from(self.count) * i64::from(self.head_of_family(number))
    }

    pub fn get(&self, number: u32) -> Job {
        let mut random = fastrand::Rng::with_seed(self.bits(number, 1));
        let parent = self.is_child(number).then(|| self.head_of_family(number));
        let (wait, work) = match parent {
            None => (0..1, 60..120),
            // Too slow for its parent, which finishes without it.
            Some(_) if random.u8(..100) < 2 => (1..10, 120..240),
            Some(_) => (1..10, 5..40),
        };
        let mut seconds = |range: Range<i64>| random.i64(range.start * SECOND..range.end * SECOND);
        let started = self.earliest(number) + seconds(wait);
        let finished = started + seconds(work);
        let sent = finished + seconds(1..5);
        let failed = random.u8(..100) < 2;
        let delivered = (random.u8(..100) >= 4).then_some(sent);
        let seen = delivered.map(|at| at + random.i64(RUN / 6..RUN / 2));

        let mut depends_on = [None; 2];
        if self.with_depends_on && number > 0 && random.bool() {
            let (first, second) = (random.u32(..number), random.u32(..number));
            depends_on = [Some(first), (random.bool() && second != first).then_some(second)];
        }
        Job { number, parent, started, finished, failed, delivered, seen, depends_on }
    }

    pub fn id(&self, number: u32) -> String {
        let (agent, session) = (self.bits(number, 2) % 40, uuid(number.into(), self.seed));
        format!("agent:planner-{agent:02}:session:{session}:run:{number:09}")
    }

    /// The surface and thread that the result is owed to.
    pub fn address(&self, job: &Job) -> (String, String) {
        if let Some(parent) = job.parent {
            return ("agent".to_owned(), self.id(parent));
        }
        let (surface, thread) = address(self.bits(job.number, 3));
        (surface_name(surface), thread_name(thread))
    }

    fn has_unchecked_handoff(&self, job: &Job) -> bool {
        let unsound = |number: u32| {
            let needed = self.get(number);
            needed.failed || needed.delivered.is_none_or(|at| at > job.finished)
        };
        !job.failed
            && match job.depends_on {
                [None, None] => self.children(job).any(unsound),
                listed => listed.into_iter().flatten().any(unsound),
            }
    }

    /// Each of `sound_children` would, by failing, give another parent an `unchecked_handoff`.
    /// None of `sample_ids` failed, so a second finish of one is duplicate work, and not a retry.
    pub fn truth(&self) -> Json {
        let mut counts = BTreeMap::<String, [u64; 3]>::new();
        let (mut unchecked, mut sound_children) = (0u64, Vec::new());
        for job in (0..self.count).map(|number| self.get(number)) {
            let state = usize::from(job.delivered.is_some()) + usize::from(job.seen.is_some());
            counts.entry(self.address(&job).0).or_default()[state] += 1;
            if self.has_unchecked_handoff(&job) {
                unchecked += 1;
            } else if !job.failed && job.depends_on == [None, None] {
                sound_children.extend(self.children(&job).next());
            }
        }
        let id = |number| self.id(number);
        let succeeded = (0..self.count).filter(|number| !self.get(*number).failed);
        json!({
            "counts": counts,
            "unchecked_handoffs": unchecked,
            "sample_ids": spread(succeeded.collect::<Vec<_>>().into_iter(), 1_000).map(id).collect::<Vec<_>>(),
            "sound_children": spread(sound_children.into_iter(), 100).map(id).collect::<Vec<_>>(),
        })
    }
}
