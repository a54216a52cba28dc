//! Each schedule's latest run.

use fastrand::Rng;
use serde_json::{Value, json};

use super::retention::{keep_only, live};
use super::{Scratch, generate};

const LAST_RUNS: &str = "SELECT job_name, last_run_at FROM schedules ORDER BY job_name";

#[test]
fn the_latest_run_is_that_of_the_jobs_in_any_order() {
    let of_jobs = "SELECT job_name, max(coalesce(started_at, finished_at)) AS last_run_at
                   FROM schedules LEFT JOIN jobs USING (job_name) GROUP BY ALL ORDER BY job_name";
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
