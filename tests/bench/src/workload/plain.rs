//! The plain workload: UUIDs, no labels, no children and prompt sightings.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use lasthop_events::{Draft, Event, EventType, Field, Timestamp};
use serde_json::{Value as Json, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{AGE, DAY, SECOND, SURFACES, Stream, address, spread, surface_name, thread_name, uuid};

/// Ending an hour ago leaves no job near its due time.
const SPAN: i64 = AGE - 3_600 * SECOND;

/// What happened to a job. The first three are also bits of what has been sent about it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Finished = 1,
    Delivered = 2,
    Seen = 4,
    WrongSurface = 8,
    WrongThread = 16,
}

const UNSEEN: u8 = Step::Finished as u8 | Step::Delivered as u8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Planned {
    arrives: i64,
    occurs: i64,
    job: usize,
    step: Step,
}

pub struct Plain {
    seed: u64,
    random: fastrand::Rng,
    start: i64,
    remaining: u32,
    /// A little more than the stream will need, so that it ends within `SPAN`.
    expected_jobs: usize,
    /// The steps sent so far, by job.
    sent: Vec<u8>,
    planned: BinaryHeap<Reverse<Planned>>,
}

impl Plain {
    pub fn new(events: u32, seed: u64, now: Timestamp) -> Self {
        Self {
            seed,
            random: fastrand::Rng::with_seed(seed),
            start: now.0 - AGE,
            remaining: events,
            expected_jobs: events as usize * 10 / 28 + 100,
            sent: Vec::new(),
            planned: BinaryHeap::new(),
        }
    }

    /// The first day is quiet, with 1% of the jobs, so that there are day-old jobs to be seen
    /// from nearly the start of the stream.
    fn quiet_jobs(&self) -> usize {
        self.expected_jobs / 100
    }

    fn finish_time(&self, job: usize) -> i64 {
        let quiet = self.quiet_jobs();
        match job.checked_sub(quiet) {
            None => DAY / quiet as i64 * job as i64,
            Some(since) => DAY + (SPAN - DAY) / (self.expected_jobs - quiet) as i64 * since as i64,
        }
    }

    fn plan(&mut self, job: usize, step: Step, occurs: i64) {
        let held_up = self.random.u8(..100) < 5;
        let arrives = occurs + if held_up { self.random.i64(0..60 * SECOND) } else { 0 };
        self.planned.push(Reverse(Planned { arrives, occurs, job, step }));
    }

    fn plan_job(&mut self) {
        let job = self.sent.len();
        self.sent.push(0);
        let finished = self.finish_time(job);
        let delivered = finished + self.random.i64(SECOND / 5..10 * SECOND);
        self.plan(job, Step::Finished, finished);
        match self.random.u8(..200) {
            0..6 => return,
            6..9 => return self.plan(job, Step::WrongSurface, delivered),
            9..12 => return self.plan(job, Step::WrongThread, delivered),
            // A producer's retry, and a second message.
            12..15 => self.plan(job, Step::Delivered, delivered),
            15..18 => self.plan(job, Step::Delivered, delivered + 5 * SECOND),
            _ => {}
        }
        self.plan(job, Step::Delivered, delivered);
        if self.random.u8(..100) < 90 {
            let seen = delivered + self.random.i64(5 * SECOND..600 * SECOND);
            self.plan(job, Step::Seen, seen);
            if self.random.u8(..99) == 0 {
                self.plan_late_sighting(seen);
            }
        }
    }

    /// Picks among all the jobs that are a day old or more, and prefers one whose count changes.
    fn plan_late_sighting(&mut self, now: i64) {
        let (mut old, mut young) = (0, self.sent.len());
        while old < young {
            let middle = old.midpoint(young);
            if self.finish_time(middle) <= now - DAY { old = middle + 1 } else { young = middle }
        }
        if old > 0 {
            let mut job = self.random.usize(..old);
            for _ in 0..100 {
                if self.sent[job] == UNSEEN {
                    break;
                }
                job = self.random.usize(..old);
            }
            self.plan(job, Step::Seen, now);
        }
    }

    fn id(&self, job: usize) -> String {
        uuid(job as u64, self.seed).to_string()
    }

    fn address(&self, job: usize) -> (u64, u64) {
        address(xxh3_64_with_seed(&(job as u64).to_le_bytes(), !self.seed))
    }

    fn event(&self, Planned { occurs, job, step, .. }: Planned) -> Event {
        let (surface, thread) = self.address(job);
        let surface = surface_name((surface + u64::from(step == Step::WrongSurface)) % SURFACES);
        let thread = thread_name(thread + u64::from(step == Step::WrongThread));
        let draft = match step {
            Step::Finished => Draft::new(EventType::JobFinished, self.id(job))
                .with(Field::JobName, format!("report-{}", job % 50))
                .with(Field::OriginSurface, surface)
                .with(Field::OriginThread, thread),
            Step::Seen => Draft::new(EventType::Seen, self.id(job))
                .with(Field::Surface, surface)
                .with(Field::Thread, thread),
            _ => Draft::new(EventType::Delivered, self.id(job))
                .with(Field::Surface, surface)
                .with(Field::Thread, thread)
                // As in Slack, a message's id is its time.
                .with(Field::MessageId, self.start + occurs),
        };
        draft.at(Timestamp(self.start + occurs)).build().expect("the workload's events are valid")
    }
}

impl Stream for Plain {
    fn truth(&self) -> Json {
        let mut counts = [[0u64; 3]; SURFACES as usize];
        let mut finished = Vec::new();
        for (job, sent) in self.sent.iter().enumerate() {
            let has = |step: Step| sent & step as u8 != 0;
            if has(Step::Finished) {
                let state = if has(Step::Seen) { 2 } else { usize::from(has(Step::Delivered)) };
                counts[self.address(job).0 as usize][state] += 1;
                finished.push(job);
            }
        }
        let surfaces = (0..).map(surface_name).zip(counts).filter(|(_, of)| *of != [0; 3]);
        let samples = spread(finished.iter(), 100);
        json!({
            "counts": surfaces.collect::<BTreeMap<_, _>>(),
            "unchecked_handoffs": 0,
            "sound_children": [],
            "sample_ids": samples.map(|job| self.id(*job)).collect::<Vec<_>>(),
        })
    }
}

impl Iterator for Plain {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.remaining = self.remaining.checked_sub(1)?;
        while self.planned.peek().is_none_or(|p| p.0.arrives >= self.finish_time(self.sent.len())) {
            self.plan_job();
        }
        let Reverse(planned) = self.planned.pop()?;
        self.sent[planned.job] |= planned.step as u8;
        Some(self.event(planned))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn the_stream_has_the_stated_shape() {
        let now = Timestamp::now();
        let events: Vec<Event> = Plain::new(60_000, 1, now).collect();
        assert_eq!(events.len(), 60_000);
        assert!(Plain::new(60_000, 1, now).take(500).eq(events[..500].iter().cloned()));
        let allowed = now.0 - AGE..now.0 - 1_800 * SECOND;
        assert!(events.iter().all(|event| allowed.contains(&event.occurred_at().0)));
        assert!(!events.is_sorted_by_key(Event::occurred_at));

        let finishes = events.iter().filter(|event| event.event_type() == EventType::JobFinished);
        let finished: HashMap<_, _> = finishes.map(|e| (e.job_id(), e.occurred_at().0)).collect();
        assert!((20_000..21_500).contains(&finished.len()));
        for fifth in events.chunks(12_000) {
            let seen = fifth.iter().filter(|event| event.event_type() == EventType::Seen);
            let ages = seen.filter_map(|e| Some(e.occurred_at().0 - finished.get(e.job_id())?));
            let late = ages.filter(|age| *age >= DAY).count();
            assert!((18..55).contains(&late), "{late} of about 3,600 sightings are late");
        }
    }
}
