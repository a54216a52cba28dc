use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use lasthop_events::Timestamp;
use lasthop_verdict::{Counting, Finding, Rhythm, Schedule, Timetable};

use super::*;
use crate::ending::Endings;
use crate::rate_limiter::Group;
use crate::source::{Job, JobState, ListedJob, Timetables, Version};

fn minute(number: i64) -> Timestamp {
    Timestamp(number * 60_000_000)
}

/// Jobs and a schedule that are all in one state. They were due at minute 90, and told of at 100.
struct World {
    job: JobState,
    timetables: Timetables,
}

const NAMES: [&str; 2] = ["a", "b"];

impl World {
    fn of(state: &'static str, due_at: i64, runs: &[i64]) -> Self {
        let (due_at, findings) = (Some(minute(due_at)), vec!["leaked"]);
        let job = JobState { state, due_at, findings, is_dismissed: false, in_window: true };
        let rhythm = Rhythm::Every(Duration::from_secs(80 * 60));
        let start_within = Duration::from_secs(600);
        let schedule = Schedule { start_within, rhythm, labels: BTreeMap::new() };
        let counting = Counting { set_at: minute(0), from: None };
        let runs = runs.iter().copied().map(minute).collect();
        let timetable = Arc::new(Timetable::new(schedule, counting, start_within, minute(0), runs));
        Self { job, timetables: Arc::new(NAMES.map(|it| (it.into(), timetable.clone())).into()) }
    }
}

#[async_trait]
impl Verdicts for World {
    fn term(&self) -> u64 {
        0
    }

    fn notifies_of_schedules(&self) -> bool {
        true
    }

    fn sight(&self, _: crate::BlindSpot) -> Option<crate::Sight> {
        None
    }

    fn version(&self, _: AlertKind) -> Option<Version> {
        None
    }

    async fn catch_up_lists(&self) -> bool {
        true
    }

    async fn catch_up_jobs(&self) -> bool {
        true
    }

    fn timetables(&self) -> Timetables {
        self.timetables.clone()
    }

    fn alerting_jobs(
        &self,
        _: AlertKind,
        _: &[Finding],
        _: &mut dyn FnMut(ListedJob<'_>),
    ) -> Result<(), Error> {
        Ok(())
    }

    fn job_ids(&self, each: &mut dyn FnMut(&str)) -> Result<(), Error> {
        NAMES.into_iter().for_each(each);
        Ok(())
    }

    fn job_state(&self, _: &str) -> Result<Option<JobState>, Error> {
        Ok(Some(self.job.clone()))
    }

    fn job(&self, _: &str) -> Result<Option<Job>, Error> {
        Ok(None)
    }
}

/// A summary as a store keeps it, and so as a restart finds it, with none of its subjects named.
fn summary(kind: AlertKind) -> ReceiverState {
    let alerts = NAMES.map(|name| Alert::new(kind, name, Arc::default()));
    let group = Group { route: Default::default(), alerts: alerts.iter().collect() };
    let mut it = Notification::of("id".into(), group, minute(100));
    it.subjects.clear();
    ReceiverState::read(&[it.to_change().1.unwrap()]).unwrap()
}

/// How a summary that is in no list ends, when the world is in each of these states in turn.
fn ending(kind: AlertKind, steps: &[(&World, i64)]) -> Option<Endings> {
    let (mut state, mut closer, mut instant) = (summary(kind), Closer::default(), Instant::now());
    for (world, now) in steps {
        let judge = Judge { verdicts: *world, findings: &Finding::ALL, now: minute(*now) };
        closer.close(&mut state, &[], &judge, instant).unwrap();
        state.compare(&[], false);
        assert!(!closer.is_due(instant));
        instant += 2 * LEAST_REST;
    }
    let it = &state.notifications["id"];
    it.resolved.then(|| it.endings())
}

#[test]
fn a_clock_that_steps_back_ends_nothing_and_hides_no_later_ending() {
    let cases = [
        (AlertKind::Orphan, "never_delivered", "delivered_not_seen", Ending::Delivered),
        (AlertKind::Abandoned, "running", "running", Ending::Running),
        (AlertKind::Unseen, "delivered_not_seen", "seen", Ending::Seen),
        (AlertKind::Missed, "seen", "seen", Ending::Ran),
    ];
    for (kind, before, after, expected) in cases {
        let (before, after) = (World::of(before, 90, &[0]), World::of(after, 145, &[0, 85]));
        assert_eq!(ending(kind, &[(&before, 84), (&before, 85)]), None, "{kind:?}");
        let endings = ending(kind, &[(&before, 84), (&after, 86)]);
        assert_eq!(endings, Some([(expected, 2)].into()), "{kind:?}");
    }
}

#[test]
fn leaving_the_window_ends_a_finding_but_not_an_orphan() {
    let mut world = World::of("never_delivered", 90, &[]);
    world.job.in_window = false;
    assert_eq!(ending(AlertKind::Finding, &[(&world, 200)]), Some([(Ending::Expired, 2)].into()));
    assert_eq!(ending(AlertKind::Orphan, &[(&world, 200)]), None);
}
