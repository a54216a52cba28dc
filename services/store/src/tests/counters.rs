//! Holds the counters to a count that is kept job by job, and shows what each kind of change does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use lasthop_events::{Batch, Timestamp};
use serde_json::{Value, json};

use super::damage::with_a_bad_block;
use super::erasing::erase;
use super::{Scratch, as_of, event, generate};
use crate::{Counts, Group, Proven, Selection, Store, Suspects};

const HOUR: Duration = Duration::from_secs(3600);

/// Every counter that is not zero, by its surface, its labels' values and its name.
pub type Figures = BTreeMap<String, u64>;

pub fn figures(counts: &Counts) -> Figures {
    let mut all = Figures::new();
    for (Group { surface, labels }, own) in &counts.counters {
        let group = labels.values().fold(surface.clone(), |text, value| text + " " + value);
        let losses = own.orphaned.iter().chain(&own.abandoned).map(|(it, n)| (it.as_str(), *n));
        let named = losses.chain(["missed", "met"].into_iter().zip(own.deadlines));
        all.extend(named.filter(|it| it.1 > 0).map(|(name, n)| (format!("{group} {name}"), n)));
    }
    all
}

fn counted(scratch: &Scratch) -> Figures {
    figures(&scratch.store.reader().count_caught_up(Proven::All).unwrap().unwrap())
}

#[track_caller]
fn assert_counted(scratch: &Scratch, expected: Value) {
    assert_eq!(json!(counted(scratch)), expected);
}

fn closed_and_opened(Scratch { store, options, dir }: Scratch) -> Scratch {
    store.close().unwrap();
    Scratch { store: Store::open(dir.path(), &options).unwrap(), options, dir }
}

fn erase_job(scratch: &mut Scratch, job_id: &str) {
    let selection = Selection::Jobs(vec![job_id.to_owned()]);
    erase(scratch, &scratch.store.reader().erasure_of(&selection).unwrap());
}

/// What docs/reference/metrics.md says, worked out from the view `jobs` with a record of every job.
#[derive(Default)]
struct Model {
    has_labels: bool,
    orphaned: BTreeSet<String>,
    abandoned: BTreeSet<String>,
    missed: BTreeSet<String>,
    /// What is settled for good: the losses, and the deliveries of jobs that are gone.
    settled: Figures,
    exported: Figures,
}

impl Model {
    fn figure(&self, job: &Value, name: &str) -> String {
        let team = job["labels"]["team"].as_str().filter(|_| self.has_labels);
        [job["surface"].as_str(), team, Some(name)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The deadline counter that a delivered job belongs to, unless it was counted as lost.
    fn delivery(&self, job: &Value) -> Option<String> {
        let is_late = job["findings"].as_array().unwrap().contains(&json!("late_delivery"));
        let is_delivered = job["state"].as_str().unwrap().ends_with("seen");
        (is_delivered && !self.missed.contains(job["id"].as_str().unwrap()))
            .then(|| self.figure(job, if is_late { "missed" } else { "met" }))
    }

    fn remove(&mut self, before: &[Value], after: &[Value]) {
        for job in before.iter().filter(|job| after.iter().all(|it| it["id"] != job["id"])) {
            self.delivery(job).into_iter().for_each(|it| *self.settled.entry(it).or_default() += 1);
            for marked in [&mut self.orphaned, &mut self.abandoned, &mut self.missed] {
                marked.remove(job["id"].as_str().unwrap());
            }
        }
    }

    fn count(&mut self, jobs: &[Value], now: Timestamp) {
        for job in jobs {
            let text = |column: &str| job[column].as_str().unwrap();
            let (id, state, mut names) = (text("id").to_owned(), text("state"), Vec::new());
            let is_abandoned = state == "abandoned" && job["overdue"] == true;
            let is_lost = state == "never_delivered" && now > text("due_at").parse().unwrap();
            if job["orphan"] == true && self.orphaned.insert(id.clone()) {
                names.push(text("reason"));
            }
            if state.ends_with("seen") {
                self.orphaned.remove(&id);
            }
            if is_abandoned && self.abandoned.insert(id.clone()) {
                names.push(text("kind"));
            }
            if (is_abandoned || is_lost) && self.missed.insert(id) {
                names.push("missed");
            }
            for name in names {
                *self.settled.entry(self.figure(job, name)).or_default() += 1;
            }
        }
        let mut all = self.settled.clone();
        jobs.iter()
            .filter_map(|job| self.delivery(job))
            .for_each(|it| *all.entry(it).or_default() += 1);
        for (name, count) in all {
            let exported = self.exported.entry(name).or_default();
            *exported = count.max(*exported);
        }
    }
}

#[test]
fn they_equal_a_count_kept_job_by_job_through_restarts_crashes_rebuilds_and_removals() {
    const JOBS: &str = "FROM jobs";
    let mut names = BTreeSet::new();
    for seed in 0..2 {
        let random = &mut Rng::with_seed(seed);
        let mut model = Model { has_labels: seed % 2 == 1, ..Model::default() };
        let labels = if model.has_labels { "[metrics]\nlabels = ['team']" } else { "" };
        let mut scratch = Scratch::new(&format!("{}\n{labels}", generate::SETTINGS));
        let (mut events, mut now) = (generate::events(random, 70), as_of());
        random.shuffle(&mut events);
        // The last come twice, so that some dropped jobs come back.
        let again = events[events.len() / 2..].to_vec();
        for (step, batch) in [events, again].concat().chunks(25).enumerate() {
            let mut received = Batch::default();
            for event in batch.iter().map(event) {
                let reading = lasthop_events::Reading { event, unknown_fields: Vec::new() };
                received.accept(reading, Timestamp(0), None);
            }
            scratch.store.commit(received).unwrap();
            let before = scratch.sql(JOBS);
            match random.u8(..8) {
                0 | 1 => {
                    let seconds = random.choice([-20_000, -7_000, -240, 0, 301, 3_601]).unwrap();
                    now = Timestamp(as_of().0 + seconds * 1_000_000);
                    scratch.store.freeze_clock(now).unwrap();
                }
                2 => {
                    erase_job(&mut scratch, random.choice(&before).unwrap()["id"].as_str().unwrap())
                }
                3 => scratch.store.admin().drop_expired(as_of() - HOUR, &|| false).unwrap(),
                _ => {}
            }
            scratch = match random.u8(..10) {
                0 | 1 => scratch.restart(),
                2 | 3 => closed_and_opened(scratch),
                4 => scratch.rebuilt(),
                _ => scratch,
            };
            let jobs = scratch.sql(JOBS);
            model.remove(&before, &jobs);
            let found = match random.u8(..4) {
                0 => continue,
                1 => figures(&scratch.store.reader().count().unwrap().unwrap()),
                _ => {
                    model.count(&jobs, now);
                    counted(&scratch)
                }
            };
            assert_eq!(found, model.exported, "seed {seed}, step {step}");
        }
        names
            .extend(model.exported.keys().filter_map(|it| Some(it.rsplit_once(' ')?.1.to_owned())));
    }
    for name in ["met", "missed", "task", "question", "not_attempted", "unknown"] {
        assert!(names.contains(name), "no job was counted as {name}");
    }
}

/// An event on the surface `chat`, so many minutes before `as_of`.
fn at(minutes: u64, event_type: &str, job_id: &str) -> Value {
    let time = as_of() - Duration::from_secs(minutes * 60);
    let mut event = json!({"type": event_type, "job_id": job_id, "occurred_at": time});
    match event_type {
        "job_started" | "job_finished" => event["origin_surface"] = "chat".into(),
        "delivered" | "delivery_failed" => {
            (event["surface"], event["message_id"]) = ("chat".into(), job_id.into());
        }
        _ => {}
    }
    event
}

fn of_team(team: &str, mut event: Value) -> Value {
    event["labels"] = json!({"team": team});
    event
}

/// A job that was delivered so many minutes after it finished.
fn took(minutes: u64, job_id: &str) -> [Value; 2] {
    [at(60, "job_finished", job_id), at(60 - minutes, "delivered", job_id)]
}

#[test]
fn a_loss_counts_only_if_it_is_still_one_once_the_log_has_been_read() {
    let mut scratch = Scratch::new("");
    let reader = scratch.store.reader();
    scratch.commit(&[at(60, "job_finished", "fine"), at(60, "job_finished", "lost")]);
    let noticed = reader.count_caught_up(Proven::Only(&Suspects::default())).unwrap().unwrap();
    assert_eq!(figures(&noticed), Figures::new());

    scratch.commit(&[at(59, "delivered", "fine"), at(60, "job_finished", "not-yet-proven")]);
    let counts = reader.count_caught_up(Proven::Only(&noticed.suspects)).unwrap().unwrap();
    let expected = json!({"chat met": 1, "chat missed": 1, "chat not_attempted": 1});
    assert_eq!((json!(figures(&counts)), counts.suspects.is_empty()), (expected, false));
}

#[test]
fn a_bounce_is_a_miss_in_place_of_the_next_success() {
    let mut scratch = Scratch::new("");
    scratch.commit(&took(1, "a"));
    assert_counted(&scratch, json!({"chat met": 1}));
    scratch.commit(&[at(30, "delivery_failed", "a")]);
    let bounced = json!({"chat met": 1, "chat missed": 1, "chat send_failed": 1});
    assert_counted(&scratch, bounced.clone());
    let mut scratch = scratch.restart();
    scratch.commit(&took(1, "b"));
    assert_counted(&scratch, bounced);
    scratch.commit(&took(1, "c"));
    assert_eq!(counted(&scratch)["chat met"], 2);
}

#[test]
fn a_job_misses_once_however_its_loss_goes_on() {
    let mut scratch = Scratch::new("");
    scratch.commit(&[at(600, "job_started", "a")]);
    assert_counted(&scratch, json!({"chat missed": 1, "chat task": 1}));
    let mut expected = json!({"chat missed": 1, "chat task": 1, "chat not_attempted": 1});
    for event_type in ["job_finished", "dismissed", "reopened", "delivery_attempted", "delivered"] {
        let minutes = 60 - scratch.store.log().next_seq as u64;
        scratch.commit(&[at(minutes, event_type, "a")]);
        assert_counted(&scratch, expected.clone());
    }
    scratch.commit(&[at(5, "delivery_failed", "a")]);
    expected["chat send_failed"] = 1.into();
    assert_counted(&scratch, expected);
}

#[test]
fn other_deadlines_judge_only_what_has_yet_to_be_counted() {
    let mut scratch = Scratch::new("deliver_within = '2h'");
    scratch.commit(&[&took(10, "a")[..], &[at(60, "job_finished", "waits")]].concat());
    assert_counted(&scratch, json!({"chat met": 1}));

    scratch.options.settings = Some("deliver_within = '5m'".parse().unwrap());
    let mut scratch = scratch.restart();
    scratch.commit(&took(10, "b"));
    erase_job(&mut scratch, "a");
    let expected = json!({"chat met": 1, "chat missed": 2, "chat not_attempted": 1});
    assert_counted(&scratch, expected.clone());
    for settings in ["deliver_within = '2h'", "deliver_within = '1m'"] {
        scratch.store.admin().configure(settings.parse().unwrap()).unwrap();
        assert_counted(&scratch, expected.clone());
    }
}

#[test]
fn other_labels_count_nothing_again() {
    let mut scratch = Scratch::new("");
    let jobs = |name: &str| {
        let lost = at(60, "job_finished", &format!("lost-{name}"));
        took(1, name).into_iter().chain([lost]).map(|it| of_team("x", it)).collect::<Vec<_>>()
    };
    scratch.commit(&jobs("a"));
    let unlabelled = counted(&scratch);
    scratch.store.admin().configure("metrics.labels = ['team']".parse().unwrap()).unwrap();
    assert_eq!(counted(&scratch), unlabelled);

    scratch.commit(&jobs("b"));
    let mut both = unlabelled.clone();
    both.extend(unlabelled.iter().map(|(name, n)| (name.replace("chat", "chat x"), *n)));
    assert_eq!(counted(&scratch), both);
    assert_eq!(counted(&closed_and_opened(scratch)), unlabelled);
}

#[test]
fn past_the_bound_a_team_with_a_loss_gets_a_name_and_the_rest_are_other() {
    let mut scratch = Scratch::new("metrics.labels = ['team']");
    let total = |scratch: &Scratch, name: &str| -> u64 {
        counted(scratch).iter().filter(|it| it.0.ends_with(name)).map(|it| it.1).sum()
    };
    let teams = || (0..12).map(|n| format!("t{n:02}"));
    for team in teams() {
        scratch.commit(&took(1, &team).map(|it| of_team(&team, it)));
        scratch.store.reader().count().unwrap();
    }
    scratch.commit(&[of_team("t11", at(60, "job_finished", "first-loss"))]);
    assert_eq!((counted(&scratch)["chat t11 not_attempted"], total(&scratch, "met")), (1, 12));

    let loss = |team: String| of_team(&team, at(60, "job_finished", &format!("lost-{team}")));
    scratch.commit(&teams().map(loss).collect::<Vec<_>>());
    let scratch = scratch.restart();
    assert_eq!(total(&scratch, "not_attempted"), 13);
    assert_eq!(counted(&scratch)["chat other not_attempted"], 4);
    let counts = scratch.store.reader().count().unwrap().unwrap();
    assert_eq!(counts.groups.values().flat_map(|it| it.orphans).sum::<u64>(), 13);
    assert!(counts.counters.len() == 9 && counts.groups.keys().eq(counts.counters.keys()));
}

#[test]
fn damaged_counters_start_anew_and_do_not_stop_the_count() {
    let (mut scratch, mut random) = (Scratch::new(""), Rng::with_seed(1));
    scratch.commit(&[at(60, "job_finished", "lost")]);
    let before = counted(&scratch);
    // So that the table takes whole blocks, which it shares with no other.
    let db = scratch.connection();
    let mut table = db.appender("counter_rows").unwrap();
    for _ in 0..1_000 {
        let text: String = (0..1_000).map(|_| random.alphanumeric()).collect();
        table.append_row([&text, "{}"]).unwrap();
    }
    drop(table);
    drop(db);
    let scratch = with_a_bad_block(scratch, "counter_rows", "series");
    assert_eq!((counted(&scratch), scratch.store.reader().status().rebuild), (before, None));
}
