//! The scenarios' verdicts, and each named query's result on them.

use std::fs;

use expect_test::expect_file;
use serde_json::{Value, json};

use super::{Scratch, objects, repository, scenarios};
use crate::{Limits, NamedQuery, Page};

#[test]
fn every_scenario_gets_its_verdict() {
    let mut expected = scenarios("expected");
    expected.iter_mut().for_each(|job| drop(job.as_object_mut().unwrap().remove("story")));
    expected.sort_by_key(|job| job["id"].as_str().map(String::from));
    let verdicts =
        "SELECT id, surface, state, reason, next_action, overdue, findings FROM jobs ORDER BY id";
    assert_eq!(Scratch::of_scenarios().sql(verdicts), expected);
}

/// `UPDATE_EXPECT=1 cargo test --workspace golden` writes the files anew.
#[test]
fn every_query_has_its_golden_result_before_and_after_a_restart() {
    let mut scratch = Scratch::of_scenarios();
    for _ in 0..2 {
        for query @ NamedQuery { name, .. } in NamedQuery::ALL {
            let mut csv = Vec::new();
            scratch.query(name).write_csv(&mut csv).unwrap();
            let total = scratch.store.reader().total(*query, &[], Limits::NONE, &|| false).unwrap();
            assert_eq!(objects(&total)[0]["total"], scratch.query(name).len(), "{name}");
            expect_file![repository().join(format!("queries/golden/{name}.csv"))]
                .assert_eq(str::from_utf8(&csv).unwrap());
        }
        scratch = scratch.restart();
    }
}

#[test]
fn a_long_list_is_counted_without_a_sort_or_its_text() {
    let scratch = Scratch::of_scenarios();
    let db = scratch.connection();
    for name in ["dismissed", "find", "findings", "orphans", "overdue", "rejects", "waiting"] {
        let counting = NamedQuery::find(name).unwrap().counting(&db).unwrap();
        let explain = format!("EXPLAIN (FORMAT json) {counting}");
        let plan: String = db.query_row(&explain, [], |row| row.get(1)).unwrap();
        assert!(plan.contains("count_star"), "{name}: {plan}");
        for costly in ["ORDER_BY", "TOP_N", "\"summary\"", "payload"] {
            assert!(!plan.contains(costly), "{name} has {costly}: {plan}");
        }
    }
}

#[test]
fn every_query_file_is_served() {
    let files =
        fs::read_dir(repository().join("queries")).unwrap().map(|file| file.unwrap().path());
    let queries = files.filter(|path| path.extension().is_some_and(|end| end == "sql"));
    let mut names: Vec<_> = queries.map(|path| path.file_stem().unwrap().to_owned()).collect();
    names.sort();
    assert_eq!(names, NamedQuery::ALL.iter().map(|query| query.name).collect::<Vec<_>>());
}

#[test]
fn parameters_filter_and_stay_text() {
    let scratch = Scratch::of_scenarios();
    let reader = scratch.store.reader();
    let ids = |name: &str, parameter: &str, value: &str| {
        let (query, arguments) =
            (NamedQuery::find(name).unwrap(), [(parameter.into(), value.into())]);
        let rows = reader.query(query, &arguments, Page::default(), Limits::NONE);
        rows.map(|rows| objects(&rows).iter().map(|row| row["job_id"].clone()).collect::<Value>())
    };
    assert_eq!(ids("overdue", "surface", " SMS").unwrap().as_array().unwrap().len(), 5);
    assert_eq!(
        ids("orphans", "reason", "Partial").unwrap(),
        Value::from([
            "half-confirmed",
            "half-read",
            "lost-tail",
            "no-total",
            "one-more-part",
            "half-refused"
        ])
    );
    assert_eq!(
        ids("waiting", "work_surface", "discord").unwrap(),
        Value::from(["q-open", "q-unanswered"])
    );
    assert_eq!(ids("findings", "finding", "leaked").unwrap(), Value::from(["loud-rehearsal"]));
    assert_eq!(ids("orphans", "job_name", "' OR true --").unwrap(), Value::Array(vec![]));
    assert!(ids("orphans", "reason", "lost").unwrap_err().to_string().contains("not one of"));
    assert!(
        ids("orphans", "x\" = 1; --", "1").unwrap_err().to_string().contains("only the parameters")
    );
}

fn with_labels(scratch: &Scratch, query: NamedQuery, labels: &[&str]) -> crate::Result<Vec<Value>> {
    let arguments: Vec<_> = labels.iter().map(|it| ("label".into(), (*it).into())).collect();
    Ok(objects(&scratch.store.reader().query(query, &arguments, Page::default(), Limits::NONE)?))
}

/// A team's job of each sort that some query lists or counts.
fn troubles(team: &str) -> Vec<Value> {
    let event = |kind: &str, job: &str, minute: u8| {
        json!({
            "type": kind, "job_id": format!("{team}-{job}"), "labels": { "team": team },
            "occurred_at": format!("2026-09-01T10:{minute:02}:00Z"),
        })
    };
    let mut events = vec![event("job_started", "child", 0)];
    events.extend(["lost", "closed", "late"].map(|job| event("job_finished", job, 0)));
    events.extend([event("dismissed", "closed", 20), event("delivered", "late", 30)]);
    events[0]["parent_id"] = format!("{team}-lost").into();
    events
}

#[test]
fn under_a_label_every_query_on_jobs_answers_as_if_there_were_no_other_team() {
    let schedule = |team| format!("jobs.{team} = {{ every = '1d', labels.team = '{team}' }}\n");
    let mut alone = Scratch::new(&schedule("a"));
    let mut shared = Scratch::new(&(schedule("a") + &schedule("b")));
    alone.commit(&troubles("a"));
    shared.commit(&[troubles("a"), troubles("b")].concat());
    [&alone, &shared].iter().for_each(|it| it.store.backdate_schedules().unwrap());
    for &query in NamedQuery::ALL {
        let filtered = with_labels(&shared, query, &["team=a"]);
        if ["rejects", "unmatched_receipts"].contains(&query.name) {
            assert!(filtered.unwrap_err().to_string().contains("only the parameters"));
            continue;
        }
        let mut expected = with_labels(&alone, query, &[]).unwrap();
        assert!(!expected.is_empty(), "{}", query.name);
        if query.name == "summary" {
            expected[0]["events"] = (2 * troubles("a").len()).into();
        }
        assert_eq!(filtered.unwrap(), expected, "{}", query.name);
    }
}

#[test]
fn a_label_matches_only_its_own_key_and_value() {
    let mut scratch = Scratch::new("");
    let jobs = [
        ("plain", json!({ "team": "a", "env": "prod" })),
        ("longer", json!({ "team": "ab" })),
        ("quoted", json!({ "my \"team": "a", "$.a/~b": "x=\u{1f}'é" })),
        ("bare", Value::Null),
    ];
    let at = "2026-09-01T10:00:00Z";
    scratch.commit(&jobs.map(|(id, labels)| {
        json!({ "type": "job_finished", "job_id": id, "occurred_at": at, "labels": labels })
    }));
    let orphans = |labels| with_labels(&scratch, NamedQuery::find("orphans").unwrap(), labels);
    let cases: [(&[&str], &[&str]); 6] = [
        (&["team=a"], &["plain"]),
        (&["team=a", "env=prod", "team=a"], &["plain"]),
        (&["team=ab", "env=prod"], &[]),
        (&["!team"], &["bare", "quoted"]),
        (&["!env", "team=ab"], &["longer"]),
        (&["$.a/~b=x=\u{1f}'é"], &["quoted"]),
    ];
    for (labels, expected) in cases {
        let rows = orphans(labels).unwrap();
        assert_eq!(
            rows.iter().map(|row| &row["job_id"]).collect::<Vec<_>>(),
            expected,
            "{labels:?}"
        );
    }
    let wrong: [&[&str]; 7] = [
        &[""],
        &["team"],
        &["team="],
        &["=a"],
        &["!"],
        &["team=a", "team=b"],
        &["team=a", "!team"],
    ];
    for labels in wrong {
        assert!(orphans(labels).unwrap_err().to_string().starts_with("label: "), "{labels:?}");
    }
}

#[test]
fn a_query_with_no_label_filter_reads_no_labels() {
    let mut scratch = Scratch::new("");
    scratch.commit(&troubles("a"));
    let db = scratch.connection();
    let reads_labels = |name: &str| name.contains("label") || name == "schedules";
    for NamedQuery { name, sql } in NamedQuery::ALL.iter().filter(|it| !reads_labels(it.name)) {
        let explain = format!("EXPLAIN (FORMAT json) {sql}");
        let plan: String = db.query_row(&explain, [], |row| row.get(1)).unwrap();
        assert!(!plan.contains("labels"), "{name}: {plan}");
    }
}

#[test]
fn a_limit_holds_on_a_surface_with_no_settings_of_its_own() {
    let mut scratch = Scratch::of_scenarios();
    for relation in ["jobs", "verdicts"] {
        let some = format!("FROM {relation} WHERE surface = 'email'");
        assert_eq!(scratch.sql(&format!("SELECT job_id {some} LIMIT 1")).len(), 1);
        assert_eq!(scratch.sql(&format!("SELECT EXISTS ({some}) AS any"))[0]["any"], true);
    }
}
