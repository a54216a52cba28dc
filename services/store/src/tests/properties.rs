//! What must hold for any events. Each case replays from its seed.

use std::collections::BTreeSet;

use fastrand::Rng;
use lasthop_events::{Batch, Timestamp};
use lasthop_verdict::Completeness;
use serde_json::{Value, json};

use super::agreement::{EVERYTHING, assert_agrees_with_the_views, assert_lists_the_unmatched};
use super::{Scratch, as_of, event, generate, objects};
use crate::{Group, GroupCounts, Limits};

pub fn assert_same(actual: &[Value], expected: &[Value], events: &[Value], case: &str) {
    assert_eq!(actual.len(), expected.len(), "{case}");
    for (actual, expected) in actual.iter().zip(expected) {
        let story = || {
            let mut own: Vec<_> = events.iter().filter(|e| e["job_id"] == expected["id"]).collect();
            own.extend(lasthop_oracle::receipts_of(&own, events.iter()));
            own.iter().map(|e| format!("{e}\n")).collect::<String>()
        };
        assert_eq!(actual, expected, "{case}:\n{}", story());
    }
}

#[test]
fn verdicts_are_those_of_the_rules_as_written() {
    let events = generate::events(&mut Rng::with_seed(1), 6_000);
    let mut scratch = Scratch::new(generate::SETTINGS);
    scratch.commit(&events);
    let ago = |seconds: i64| Some(Timestamp(as_of().0 - seconds * 1_000_000));
    let mut expected = Vec::new();
    // At and around the times of the jobs' events and looks.
    for known in [
        Completeness { dropped_until: ago(3_300), ..Completeness::default() },
        Completeness {
            nameless_reject_at: ago(0),
            records_lost_at: ago(6_900),
            dropped_until: None,
        },
        Completeness { records_lost_at: ago(300), ..Completeness::default() },
        Completeness::default(),
    ] {
        scratch.store.log.update(|state| state.own_completeness = known).unwrap();
        expected = lasthop_oracle::verdicts(
            &events,
            &scratch.store.reader().published.view().settings.deadlines,
            known,
            as_of(),
        );
        let actual =
            scratch.sql(&format!("SELECT {} FROM jobs ORDER BY id", lasthop_oracle::COLUMNS));
        assert_same(&actual, &expected, &events, &format!("{known:?}"));
        for job in actual.iter().filter(|job| job["state"] == "never_delivered") {
            let found = scratch.store.reader().job(job["id"].as_str().unwrap(), Limits::NONE);
            assert_eq!(found.unwrap().unwrap().row.next_action, job["next_action"], "{job}");
        }
    }

    let distinct = |column: &str| {
        let values = expected
            .iter()
            .flat_map(|job| job[column].as_array().cloned().unwrap_or(vec![job[column].clone()]));
        values.filter_map(|value| value.as_str().map(String::from)).collect::<BTreeSet<_>>().len()
    };
    assert_eq!(
        ["state", "reason", "next_action", "findings"].map(distinct),
        [7, 10, 9, 9],
        "coverage"
    );
}

/// Commits in a way that no verdict should notice: as several batches, in memory or from the log, and
/// with several steps in one flush.
fn commit_awkwardly(scratch: &mut Scratch, random: &mut Rng, events: &[Value]) {
    let (log, projection) = (&scratch.store.log, &scratch.store.projection);
    let batch = |events: &[Value]| events.iter().map(event).collect::<Batch>().into();
    for some in events.chunks(random.choice([20, 150, 400]).unwrap()) {
        let batches = some.chunks(random.choice([7, 400]).unwrap()).map(batch).collect();
        log.append(batches, |appended| projection.feed.push(appended)).unwrap();
        if random.bool() {
            projection.with(|projector| projector.follow(projection.feed.take())).unwrap();
        }
    }
    scratch.store.catch_up().unwrap();
}

#[test]
fn order_repeats_batches_restarts_and_rebuilds_change_no_verdict() {
    for seed in 0..4 {
        let random = &mut Rng::with_seed(seed);
        let mut events = generate::events(random, 400);
        let mut plain = Scratch::new(generate::SETTINGS);
        plain.commit(&events);
        let expected = plain.sql(EVERYTHING);

        events.extend(events.clone().into_iter().filter(|_| random.u8(..4) == 0));
        random.shuffle(&mut events);
        let (mut scratch, mut rest) = (Scratch::new(generate::SETTINGS), &events[..]);
        while !rest.is_empty() {
            let size = random.choice([1, 10, 400]).unwrap().min(rest.len());
            commit_awkwardly(&mut scratch, random, rest.split_off(..size).unwrap());
            if random.u8(..5) == 0 {
                scratch = scratch.restart();
            }
        }
        assert_same(&scratch.sql(EVERYTHING), &expected, &events, &format!("seed {seed}"));
        assert_eq!(scratch.sql("SELECT count(*) AS n FROM events"), [json!({"n": events.len()})]);

        let reader = scratch.store.reader();
        assert_agrees_with_the_views(&reader, &format!("seed {seed}"));
        assert_lists_the_unmatched(&reader, &events, &format!("seed {seed}"));
        for job in expected.iter().step_by(40) {
            let found = reader.job(job["id"].as_str().unwrap(), Limits::NONE).unwrap().unwrap();
            let own: Vec<_> = events.iter().filter(|event| event["job_id"] == job["id"]).collect();
            let receipts = lasthop_oracle::receipts_of(&own, events.iter());
            assert_eq!(found.events_total as usize, own.len() + receipts.len());
        }
        drop(reader);
        let rebuilt = scratch.rebuilt().sql(EVERYTHING);
        assert_same(&rebuilt, &expected, &events, &format!("seed {seed}, rebuilt"));
    }
}

#[test]
fn the_metrics_the_report_and_the_join_agree_as_events_come_and_time_passes() {
    for seed in 0..2 {
        let random = &mut Rng::with_seed(seed);
        let mut events = generate::events(random, 400);
        random.shuffle(&mut events);
        let mut scratch = Scratch::new(generate::SETTINGS);
        let (reader, mut batches) = (scratch.store.reader(), events.chunks(events.len() / 9 + 1));
        // At and just past each deadline and the window's edge. The last two set the clock back.
        let seconds = [0, 1, 60, 61, 300, 301, 3_600, 3_601, 10_800, 20_000, 0, -4_000];
        for seconds in seconds {
            batches.next().iter().for_each(|batch| commit_awkwardly(&mut scratch, random, batch));
            scratch.store.freeze_clock(Timestamp(as_of().0 + seconds * 1_000_000)).unwrap();
            assert_agrees_with_the_views(&reader, &format!("seed {seed} at {seconds}"));

            let joined = objects(&scratch.query("orphan_join"));
            let mut report = objects(&scratch.query("report"));
            let counts = reader.count().unwrap().unwrap();
            for row in report.iter_mut().filter_map(Value::as_object_mut) {
                let confirmed =
                    counts.groups[&Group::new(row["surface"].as_str().unwrap(), [])].confirmed;
                assert_eq!(row.remove("confirmed"), Some(confirmed.into()));
                row.remove("confirmed_share");
            }
            let orphans = report
                .iter_mut()
                .filter_map(|row| row.as_object_mut()?.remove("orphans")?.as_u64());
            assert_eq!(orphans.sum::<u64>(), scratch.query("orphans").len() as u64);
            report.retain(|row| row["finished"] != 0);
            assert_eq!(report, joined);
            for row in &joined {
                let results =
                    counts.groups[&Group::new(row["surface"].as_str().unwrap(), [])].results;
                assert_eq!(
                    GroupCounts::RESULT_STATES.map(|state| &row[state]),
                    results.map(Value::from).each_ref()
                );
            }
        }
    }
}
