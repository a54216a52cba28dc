//! What must hold for any events. Each case replays from its seed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use lasthop_verdict::{Finding, Reason};
use serde_json::{Value, json};

use super::{Scratch, as_of, event, generate, objects, oracle};
use crate::{Census, Counts, Limits, StoreOptions, SurfaceCounts};

const EVERYTHING: &str = "SELECT * EXCLUDE (last_seq) FROM jobs ORDER BY id";

fn assert_same(actual: &[Value], expected: &[Value], events: &[Value], case: &str) {
    assert_eq!(actual.len(), expected.len(), "{case}");
    for (actual, expected) in actual.iter().zip(expected) {
        let story =
            || events.iter().filter(|e| e["job_id"] == expected["id"]).map(|e| format!("{e}\n"));
        assert_eq!(actual, expected, "{case}:\n{}", story().collect::<String>());
    }
}

#[test]
fn verdicts_are_those_of_the_rules_as_written() {
    let events = generate::events(&mut Rng::with_seed(1), 6_000);
    let mut scratch = Scratch::new(generate::SETTINGS);
    scratch.commit(&events);
    let expected = oracle::verdicts(&events, &scratch.store.settings, as_of());
    let actual = scratch.sql(&format!("SELECT {} FROM jobs ORDER BY id", oracle::COLUMNS));
    assert_same(&actual, &expected, &events, "one batch");

    let distinct = |column: &str| {
        let values = expected
            .iter()
            .flat_map(|job| job[column].as_array().cloned().unwrap_or(vec![job[column].clone()]));
        values.filter_map(|value| value.as_str().map(String::from)).collect::<BTreeSet<_>>().len()
    };
    assert_eq!(
        ["state", "reason", "next_action", "findings"].map(distinct),
        [7, 10, 9, 8],
        "coverage"
    );
}

/// Commits in a way that no verdict should notice: with sweeps put off, overlapped, and with gaps in `seq`
/// that spread a few events over many segments and slices.
fn commit_awkwardly(scratch: &mut Scratch, random: &mut Rng, events: &[Value]) {
    scratch.store.ledger.next_seq += random.choice([0, 0, 131_000, 300_000]).unwrap();
    let (store, batch) =
        (&mut scratch.store, |events: &[Value]| events.iter().map(event).collect());
    if random.u8(..3) > 0 {
        return store.commit_with(batch(events), random.bool(), &[]).unwrap();
    }
    let (first, second) = events.split_at(events.len() / 2);
    let first = store.prepare(vec![batch(first)]).unwrap();
    let second = store
        .commit_overlapped(first, || {}, || Some(second.chunks(7).map(batch).collect()))
        .unwrap();
    store.commit_prepared(second.unwrap()).unwrap();
}

fn with_small_cache(random: &mut Rng) -> Scratch {
    let cache_bytes = random.choice([0, 50_000, 50_000_000]).unwrap();
    let settings = Some(generate::SETTINGS.parse().unwrap());
    Scratch::with(StoreOptions { settings, cache_bytes, ..StoreOptions::default() })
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
        let (mut scratch, mut rest) = (with_small_cache(random), &events[..]);
        while !rest.is_empty() {
            let size = random.choice([1, 10, 400]).unwrap().min(rest.len());
            commit_awkwardly(&mut scratch, random, rest.split_off(..size).unwrap());
            if random.u8(..5) == 0 {
                scratch = scratch.restart();
            }
        }
        assert_same(&scratch.sql(EVERYTHING), &expected, &events, &format!("seed {seed}"));
        assert_eq!(scratch.sql("SELECT count(*) AS n FROM events"), [json!({"n": events.len()})]);

        let reader = scratch.store.reader().unwrap();
        for job in expected.iter().step_by(40) {
            let found = reader.job(job["id"].as_str().unwrap(), Limits::NONE).unwrap().unwrap().row;
            assert!(job.as_object().unwrap().iter().all(|(column, value)| found[column] == *value));
            assert_eq!(
                found["events_total"],
                events.iter().filter(|e| e["job_id"] == job["id"]).count()
            );
        }
        scratch.store.rebuild().unwrap();
        assert_same(&scratch.sql(EVERYTHING), &expected, &events, &format!("seed {seed}, rebuilt"));
    }
}

/// Every count that is not zero, by what it counts.
fn tallied(counts: &Counts) -> BTreeMap<String, u64> {
    let mut all = BTreeMap::from([("unmatched".to_owned(), counts.unmatched)]);
    for (surface, own) in &counts.surfaces {
        let mut add = |what: &str, names: &[&str], counts: &[u64]| {
            all.extend(
                names.iter().zip(counts).map(|(name, n)| (format!("{surface} {what} {name}"), *n)),
            );
        };
        add("results", &SurfaceCounts::RESULT_STATES, &own.results);
        add("orphans", &Reason::UNDELIVERED.map(Reason::name), &own.orphans);
        add("findings", &Finding::ALL.map(Finding::name), &own.findings);
        add("task", &SurfaceCounts::UNFINISHED_STATES, &own.unfinished[0]);
        add("question", &SurfaceCounts::UNFINISHED_STATES, &own.unfinished[1]);
        add("unseen", &["overdue"], &[own.unseen_overdue]);
        add(
            "delivered",
            &["in a second", "in a minute"],
            &[own.to_deliver.buckets[0], own.to_deliver.buckets[..4].iter().sum()],
        );
        add("timed", &["to be seen"], &[own.to_see.buckets.iter().sum()]);
    }
    all.retain(|_, count| *count > 0);
    all
}

const THE_SAME_IN_SQL: &str = "
    SELECT what, count(*) AS n FROM (
        SELECT unnest([
            if(owed AND in_window, concat(surface, ' results ', state), NULL),
            if(state = 'never_delivered' AND overdue, concat(surface, ' orphans ', reason), NULL),
            if(state IN ('running', 'abandoned') AND dismissed_at IS NULL, concat_ws(' ', surface, kind, state), NULL),
            if(state = 'delivered_not_seen' AND overdue AND in_window, surface || ' unseen overdue', NULL),
            if(state = 'unmatched' AND in_window AND dismissed_at IS NULL, 'unmatched', NULL),
            if(owed AND in_window AND delivered_at - finished_at <= INTERVAL 1 SECOND, surface || ' delivered in a second', NULL),
            if(owed AND in_window AND delivered_at - finished_at <= INTERVAL 1 MINUTE, surface || ' delivered in a minute', NULL),
            if(state = 'seen' AND in_window, surface || ' timed to be seen', NULL)
        ] || [concat(surface, ' findings ', f) FOR f IN findings IF in_window AND dismissed_at IS NULL]) AS what
        FROM jobs
    ) WHERE what IS NOT NULL GROUP BY what";

const THE_LITERAL_JOIN: &str = "
    SELECT j.surface, count(*) AS finished, count(*) FILTER (d.job_id IS NULL) AS never_delivered,
        count(d.job_id) FILTER (d.seen_at IS NULL) AS delivered_not_seen, count(d.seen_at) AS seen
    FROM jobs j LEFT JOIN deliveries d ON d.job_id = j.id
    WHERE j.owed AND j.finished_at >= (SELECT window_start FROM moment) GROUP BY 1 ORDER BY 1";

#[test]
fn the_metrics_the_report_and_the_join_agree_as_events_come_and_time_passes() {
    for seed in 0..2 {
        let random = &mut Rng::with_seed(seed);
        let mut events = generate::events(random, 400);
        random.shuffle(&mut events);
        let mut scratch = with_small_cache(random);
        let mut census = Census::new(&scratch.store.reader().unwrap()).unwrap();
        let mut batches = events.chunks(events.len() / 5 + 1);
        // Each is past a step in which jobs leave the window, and the last sets the clock back.
        for seconds in [6, 6, 66, 66, 306, 306, 3_606, 10_806, 20_006, 6] {
            batches.next().iter().for_each(|batch| commit_awkwardly(&mut scratch, random, batch));
            scratch
                .store
                .set_clock(Some(as_of() + Duration::from_millis(seconds * 1000 + 500)))
                .unwrap();
            let pair =
                |row: Value| (row["what"].as_str().unwrap().to_owned(), row["n"].as_u64().unwrap());
            let expected: BTreeMap<_, _> =
                scratch.sql(THE_SAME_IN_SQL).into_iter().map(pair).collect();
            census.forgo_rest();
            assert_eq!(tallied(&census.count().unwrap()), expected, "seed {seed} at {seconds}");

            let joined = objects(&scratch.query("orphan_join"));
            assert_eq!(joined, scratch.sql(THE_LITERAL_JOIN));
            let mut report = objects(&scratch.query("report"));
            let orphans = report
                .iter_mut()
                .filter_map(|row| row.as_object_mut()?.remove("orphans")?.as_u64());
            assert_eq!(orphans.sum::<u64>(), scratch.query("orphans").len() as u64);
            report.retain(|row| row["finished"] != 0);
            assert_eq!(report, joined);
            for (row, state) in
                joined.iter().flat_map(|row| SurfaceCounts::RESULT_STATES.map(|s| (row, s)))
            {
                let what = format!("{} results {state}", row["surface"].as_str().unwrap());
                assert_eq!(row[state], expected.get(&what).copied().unwrap_or(0));
            }
        }
    }
}
