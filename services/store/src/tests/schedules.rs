//! Each schedule's runs and misses, in the view and in memory.

use std::time::Duration;

use fastrand::Rng;
use lasthop_events::{Batch, Reading, Timestamp};
use lasthop_verdict::DueTimes;
use serde_json::{Value, json};

use super::retention::{keep_only, live};
use super::{Scratch, as_of, generate, objects, repository, time};
use crate::{Limits, Selection, Settings, read_stopped_store};

const LAST_RUNS: &str = "SELECT job_name, last_run_at FROM schedules ORDER BY job_name";

#[test]
fn the_latest_run_is_that_of_the_jobs_in_any_order() {
    let of_jobs = "SELECT job_name, max(ran_at) AS last_run_at FROM schedules LEFT JOIN (
                       SELECT job_name, coalesce(started_at, finished_at) AS ran_at FROM jobs, moment
                       WHERE NOT dry_run AND ran_at <= moment.now
                   ) USING (job_name) GROUP BY ALL ORDER BY job_name";
    for seed in 0..3 {
        let random = &mut Rng::with_seed(seed);
        let mut events = generate::events(random, 60);
        random.shuffle(&mut events);
        let mut scratch = Scratch::new(generate::SETTINGS);
        for batch in events.chunks(10) {
            scratch.commit(batch);
            assert_eq!(scratch.sql(LAST_RUNS), scratch.sql(of_jobs), "seed {seed}");
        }
        let expected = scratch.sql("FROM schedules ORDER BY job_name");
        assert!(expected.iter().all(|row| row["last_run_at"].is_string()));
        assert_eq!(scratch.restart().rebuilt().sql("FROM schedules ORDER BY job_name"), expected);
    }
}

fn run(kind: &str, at: &str) -> Value {
    let occurred_at = format!("2026-09-01T{at}:00Z");
    json!({"type": kind, "job_id": "r", "job_name": "a", "occurred_at": occurred_at})
}

#[test]
fn a_start_that_comes_after_its_finish_moves_the_run_back() {
    let mut scratch = Scratch::new("jobs.a.every = '1h'");
    scratch.commit(&[run("job_finished", "15:30")]);
    assert_eq!(scratch.sql("SELECT missed FROM schedules"), [json!({"missed": false})]);
    scratch.commit(&[run("job_started", "14:00")]);
    let due = json!({"due_at": "2026-09-01T15:10:00Z", "missed": true});
    assert_eq!(scratch.sql("SELECT due_at, missed FROM schedules"), [due]);
}

#[test]
fn a_run_that_retention_has_dropped_still_counts() {
    let mut scratch = live(&[run("job_finished", "09:00"), run("seen", "09:01")]);
    scratch.options.settings = Some("jobs.a.every = '1d'".parse().unwrap());
    let mut scratch = keep_only(1, scratch.restart()).rebuilt();
    assert!(scratch.sql("FROM jobs").is_empty());
    assert_eq!(scratch.sql(LAST_RUNS)[0]["last_run_at"], "2026-09-01T09:00:00Z");
}

fn at(clock: &str) -> Timestamp {
    time(&format!("2026-09-01T{clock}:00Z"))
}

/// Runs of `a` that owe nothing, each with its time as its id.
fn runs(times: &[&str]) -> Vec<Value> {
    let run = |clock: &&str| {
        json!({"type": "job_finished", "job_id": clock, "job_name": "a", "occurred_at": at(clock),
               "notify": "never"})
    };
    times.iter().map(run).collect()
}

/// Puts settings in force at that time of day, and for later restarts.
fn set(scratch: &mut Scratch, settings: &str, clock: &str) {
    let settings: Settings = settings.parse().unwrap();
    scratch.options.settings = Some(settings.clone());
    scratch.store.projection.configure(settings, at(clock)).unwrap();
}

/// The times of day that `a` missed, once the view and the timetable are seen to agree.
fn missed(scratch: &mut Scratch) -> Vec<String> {
    let view = scratch.store.reader().published.view();
    let (now, timetable) = (view.now(), &view.schedules.0["a"]);
    let mut times: Vec<_> =
        timetable.misses(now).flat_map(DueTimes::times).rev().take(100).collect();
    times.reverse();
    let expected = json!({
        "last_run_at": timetable.last_run_at(now),
        "due_at": timetable.due_at(now),
        "missed": timetable.is_overdue(now),
        "missed_runs": timetable.misses(now).map(DueTimes::count).sum::<u64>(),
        "last_missed_at": times.last(),
        "missed_times": times,
    });
    let view = "SELECT * EXCLUDE (job_name, schedule, timezone, labels) FROM schedules";
    assert_eq!(scratch.sql(view), [expected]);
    times.iter().map(|time| time.to_string()[11..16].to_owned()).collect()
}

/// Moves the clock as time does, with no write that would judge the schedules anew.
fn let_time_pass(scratch: &mut Scratch, to: Timestamp) {
    scratch
        .connection()
        .execute("UPDATE clock SET as_of = make_timestamptz(?::BIGINT)", [to.0])
        .unwrap();
    scratch.store.reader().published.view.send_modify(|view| view.as_of = Some(to));
}

const HOURLY: &str = "jobs.a.schedule = '0 * * * *'";

#[test]
fn a_miss_stays_after_the_next_run_and_goes_when_its_own_is_reported() {
    for settings in [HOURLY, "jobs.a.every = '1h'"] {
        let mut scratch = Scratch::new(settings);
        scratch.commit(&runs(&["15:00", "11:00", "13:00"]));
        assert_eq!(missed(&mut scratch), ["12:00", "14:00"]);
        scratch.commit(&runs(&["12:00"]));
        assert_eq!(missed(&mut scratch), ["14:00"]);
        scratch.commit(&[json!({"type": "job_started", "job_id": "13:00", "dry_run": true})]);
        assert_eq!(missed(&mut scratch), ["13:00", "14:00"]);
        assert_eq!(missed(&mut scratch.restart().rebuilt()), ["13:00", "14:00"]);
    }
}

#[test]
fn a_start_in_the_future_is_a_run_only_once_its_time_has_come() {
    let mut scratch = Scratch::new(HOURLY);
    scratch.commit(&runs(&["14:00", "17:00", "18:00"]));
    assert_eq!(missed(&mut scratch), ["15:00"]);
    let state = "SELECT last_run_at, missed FROM schedules";
    assert_eq!(scratch.sql(state), [json!({"last_run_at": at("14:00"), "missed": true})]);
    scratch.commit(&[json!({"type": "job_finished", "job_id": "18:00", "dry_run": true,
                            "occurred_at": at("18:00")})]);
    let_time_pass(&mut scratch, at("17:30"));
    assert_eq!(scratch.sql(state), [json!({"last_run_at": at("17:00"), "missed": false})]);
    let_time_pass(&mut scratch, at("18:30"));
    assert_eq!(missed(&mut scratch), ["15:00", "16:00", "18:00"]);
}

#[test]
fn runs_are_not_held_to_a_schedule_that_came_after_them() {
    let mut scratch = Scratch::new("");
    scratch.commit(&runs(&["03:17", "09:00", "12:00"]));
    set(&mut scratch, HOURLY, "12:30");
    scratch.commit(&runs(&["14:00"]));
    assert_eq!(missed(&mut scratch), ["13:00", "15:00"]);
    set(&mut scratch, &format!("{HOURLY}\njobs.a.labels.team = 'ops'"), "14:05");
    assert_eq!(missed(&mut scratch), ["13:00", "15:00"]);
    set(&mut scratch, "jobs.a.schedule = '*/30 * * * *'", "14:50");
    assert_eq!(missed(&mut scratch.restart().rebuilt()), ["15:00", "15:30"]);
}

#[test]
fn a_schedule_that_is_new_at_a_rebuild_is_not_held_against_older_runs() {
    let mut scratch = Scratch::new("");
    scratch.commit(&runs(&["03:17", "15:00"]));
    scratch.options.settings = Some(HOURLY.parse().unwrap());
    assert!(missed(&mut scratch.rebuilt()).is_empty());
}

#[test]
fn an_erased_run_is_no_miss() {
    let mut scratch = Scratch::new(HOURLY);
    scratch.commit(&runs(&["12:00", "13:00", "15:00"]));
    let jobs = Selection::Jobs(vec!["13:00".to_owned(), "15:00".to_owned()]);
    let mut batch = Batch::default();
    batch.erasure = scratch.store.reader().erasure_of(&jobs).unwrap();
    scratch.store.commit(batch).unwrap();
    assert_eq!(scratch.sql("SELECT job_id FROM jobs"), [json!({"job_id": "12:00"})]);
    assert_eq!(missed(&mut scratch), ["14:00"]);
    assert_eq!(missed(&mut scratch.restart().rebuilt()), ["14:00"]);
}

#[test]
fn a_wider_window_finds_no_miss_where_retention_dropped_the_runs() {
    let narrow = format!("window = '3h'\n{HOURLY}");
    let mut scratch = live(&runs(&["08:00"]));
    set(&mut scratch, &narrow, "08:30");
    for event in runs(&["09:00", "10:00", "11:00", "12:00", "13:00", "15:00"]) {
        let (mut batch, event) = (Batch::default(), super::event(&event));
        let received_at = event.occurred_at();
        batch.accept(Reading { event, unknown_fields: Vec::new() }, received_at, None);
        scratch.store.commit(batch).unwrap();
    }
    let mut scratch = keep_only(3, scratch);
    assert_eq!(scratch.sql("FROM jobs").len(), 2);
    assert_eq!(scratch.sql("FROM dropped_runs").len(), 1);
    set(&mut scratch, HOURLY, "16:00");
    assert_eq!(missed(&mut scratch), ["14:00"]);
}

#[test]
fn the_run_before_the_window_is_found_again_if_the_one_held_was_a_dry_run() {
    let mut scratch = Scratch::new("window = '1h'\njobs.a.every = '10h'");
    scratch.commit(&runs(&["05:30", "09:00"]));
    assert!(missed(&mut scratch).is_empty());
    scratch.commit(&[json!({"type": "job_started", "job_id": "09:00", "dry_run": true})]);
    assert_eq!(missed(&mut scratch), ["15:30"]);
}

#[test]
fn a_week_of_missed_seconds_or_minutes_is_one_row() {
    for (rhythm, count) in [("every = '1s'", 604_800), ("schedule = '* * * * *'", 10_080)] {
        let mut scratch = Scratch::new(&format!("jobs.a.{rhythm}"));
        let long_ago = as_of() - Duration::from_secs(30 * 86_400);
        scratch.commit(&[json!({"type": "job_started", "job_id": "r", "job_name": "a",
                                "occurred_at": long_ago})]);
        assert_eq!(missed(&mut scratch).len(), 100);
        assert_eq!(scratch.sql("SELECT missed_runs FROM schedules")[0]["missed_runs"], count);
        assert_eq!(scratch.sql("FROM schedule_gaps").len(), 1);
    }
}

#[test]
fn due_times_go_on_past_those_first_listed_in_a_running_and_a_stopped_store() {
    let mut scratch = Scratch::new(HOURLY);
    scratch.commit(&runs(&["15:00"]));
    let (month, count) = (Duration::from_secs(30 * 86_400), "SELECT missed_runs FROM schedules");
    let_time_pass(&mut scratch, as_of() + month);
    scratch.store.projection.renew_schedules().unwrap();
    assert_eq!(scratch.sql(count), [json!({"missed_runs": 168})]);

    let_time_pass(&mut scratch, as_of() + 2 * month);
    let (Scratch { store, options, dir }, spare) = (scratch, tempfile::tempdir().unwrap());
    store.close().unwrap();
    let reader = read_stopped_store(dir.path(), &options, spare.path()).unwrap();
    assert_eq!(objects(&reader.sql(count, Limits::NONE).unwrap()), [json!({"missed_runs": 168})]);
}

#[test]
fn the_view_follows_any_order_of_events_and_a_rebuild_finds_the_same() {
    let rhythms = ["schedule = '*/5 * * * *'", "every = '4m'", "schedule = '1,2,9,30 * * * *'"];
    for (seed, rhythm) in (0..).zip(rhythms) {
        let random = &mut Rng::with_seed(seed);
        let mut scratch = Scratch::new(&format!("window = '3h'\njobs.a.{rhythm}"));
        let mut now = as_of();
        for _ in 0..25 {
            let event = |_| {
                let occurred_at =
                    now + Duration::from_secs(1800) - Duration::from_secs(60 * random.u64(..300));
                let kind = ["job_started", "job_finished"][random.usize(..2)];
                json!({"type": kind, "job_id": random.u8(..80).to_string(), "job_name": "a",
                       "occurred_at": occurred_at, "dry_run": (random.u8(..12) == 0).then_some(true)})
            };
            scratch.commit(&(0..6).map(event).collect::<Vec<_>>());
            now = now + Duration::from_secs(random.u64(..200));
            let_time_pass(&mut scratch, now);
            missed(&mut scratch);
        }
        let expected = (missed(&mut scratch), scratch.sql("FROM schedules"));
        let mut scratch = scratch.restart().rebuilt();
        assert!(!expected.0.is_empty());
        assert_eq!((missed(&mut scratch), scratch.sql("FROM schedules")), expected, "{rhythm}");
    }
}

#[test]
fn an_older_store_counts_from_its_latest_real_run_even_if_that_job_is_gone() {
    let db = duckdb::Connection::open_in_memory().unwrap();
    let files = std::fs::read_dir(repository().join("queries/migrations")).unwrap();
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.sort();
    let apply = |file| db.execute_batch(&std::fs::read_to_string(file).unwrap()).unwrap();
    files[..8].iter().for_each(apply);
    db.execute_batch(
        "INSERT INTO schedule_rows
         SELECT name, 'every 1h', NULL, 3600000000, 0, '{}', to_timestamp(0), to_timestamp(run), NULL
         FROM (VALUES ('dropped', 20), ('kept', 20), ('never', NULL), ('rehearsed', 20)) AS it (name, run);
         INSERT INTO job_rows BY NAME
         SELECT job_name, to_timestamp(run) AS started_at, dry_run, 0 AS last_seq, 'exempt' AS stage,
             '' AS surface, false AS is_question, false AS may_retry, false AS has_address,
             false AS copies_whole, false AS landed_home, false AS owed_to_origin,
             false AS needs_unsound, false AS needs_missing, false AS parent_missing
         FROM (VALUES ('kept', 20, false), ('rehearsed', 10, false), ('rehearsed', 20, true))
             AS it (job_name, run, dry_run)",
    )
    .unwrap();
    apply(&files[8]);
    let stored = crate::schedules::rows::load(&db).unwrap();
    let from: Vec<_> = stored.values().map(|(_, it)| it.from.map(|at| at.0 / 1_000_000)).collect();
    assert_eq!(from, [Some(20), Some(20), None, Some(10)]);
    let dropped = db.query_row("FROM dropped_runs", [], |row| <(String, i64)>::try_from(row));
    assert_eq!(dropped.unwrap(), ("dropped".to_owned(), 20_000_000));
}
