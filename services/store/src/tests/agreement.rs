//! Holds what Rust concludes, the counts and the look-ups, against the views.

use std::collections::{BTreeMap, BTreeSet};

use lasthop_events::Timestamp;
use lasthop_verdict::{AlertKind, Finding, Reason};
use serde_json::Value;

use super::objects;
use crate::{AlertingJob, Counts, FoundJob, Group, GroupCounts, LATENCY_BOUNDS, Limits, Reader};

pub const EVERYTHING: &str = "SELECT * EXCLUDE (last_seq) FROM jobs ORDER BY id";

pub fn sql(reader: &Reader, statement: &str) -> Vec<Value> {
    objects(&reader.sql(statement, Limits::NONE).unwrap())
}

/// Every figure that is not zero, by what it is.
type Figures = BTreeMap<String, i64>;

fn counted(counts: &Counts) -> Figures {
    let mut all = Figures::from([("unmatched".to_owned(), counts.unmatched as i64)]);
    for (Group { surface, .. }, own) in &counts.groups {
        let mut add = |what: &str, names: &[&str], counts: &[u64]| {
            let named = names.iter().zip(counts);
            all.extend(named.map(|(name, n)| (format!("{surface} {what} {name}"), *n as i64)));
        };
        let (reasons, buckets) = (Reason::UNDELIVERED.map(Reason::name), "0 1 2 3 4 5 6 7 8 9");
        let buckets: Vec<_> = buckets.split(' ').collect();
        let time = |at: Option<Timestamp>| at.map_or(0, |at| at.0 as u64);
        add("results", &GroupCounts::RESULT_STATES, &own.results);
        add("orphans", &reasons, &own.orphans);
        add("findings", &Finding::ALL.map(Finding::name), &own.findings);
        add("task", &GroupCounts::UNFINISHED_STATES, &own.unfinished[0]);
        add("question", &GroupCounts::UNFINISHED_STATES, &own.unfinished[1]);
        add("confirmed", &["results"], &[own.confirmed]);
        add("unseen", &["overdue"], &[own.unseen_overdue]);
        for (step, histogram) in [("deliver", &own.to_deliver), ("see", &own.to_see)] {
            add(step, &buckets, &histogram.buckets);
            add(step, &["sum"], &[histogram.micros as u64]);
        }
        add("newest", &["orphan"], &[time(own.newest_orphan_due_at)]);
        add("oldest", &["orphan"], &[time(own.oldest_orphan_finished_at)]);
        add("newest", &["delivery"], &[time(own.newest_delivery_at)]);
    }
    all.retain(|_, figure| *figure != 0);
    all
}

/// The same, from the rows of `jobs`, as docs/reference/metrics.md defines each.
fn defined(jobs: &[Value], now: Timestamp) -> Figures {
    let mut all = Figures::new();
    for job in jobs {
        let text = |column: &str| job[column].as_str().unwrap();
        let time = |column: &str| job[column].as_str().map(|at| at.parse::<Timestamp>().unwrap().0);
        let [owed, overdue, orphan, in_window] =
            ["owed", "overdue", "orphan", "in_window"].map(|column| job[column] == true);
        let (state, open) = (text("state"), job["dismissed_at"].is_null());
        let mut put = |what: String, figure: i64, merge: fn(i64, i64) -> i64| {
            let key =
                if what == "unmatched" { what } else { format!("{} {what}", text("surface")) };
            all.entry(key).and_modify(|held| *held = merge(*held, figure)).or_insert(figure);
        };
        let sum = |a, b| a + b;
        let mut ones = vec![
            (owed && in_window, format!("results {state}")),
            (
                open && ["running", "abandoned"].contains(&state),
                format!("{} {state}", text("kind")),
            ),
            (state == "delivered_not_seen" && overdue && in_window, "unseen overdue".to_owned()),
            (
                state.contains("seen") && in_window && !job["confirmed_by"].is_null(),
                "confirmed results".to_owned(),
            ),
            (state == "unmatched" && in_window && open, "unmatched".to_owned()),
        ];
        let findings = job["findings"].as_array().unwrap().iter().filter_map(Value::as_str);
        ones.extend(findings.map(|finding| (in_window && open, format!("findings {finding}"))));
        ones.into_iter().filter(|(holds, _)| *holds).for_each(|(_, what)| put(what, 1, sum));
        if orphan {
            put(format!("orphans {}", text("reason")), 1, sum);
            put("newest orphan".to_owned(), time("due_at").unwrap(), i64::max);
            put("oldest orphan".to_owned(), time("finished_at").unwrap(), i64::min);
        }
        if let Some(at) = time("delivered_at").filter(|at| owed && *at <= now.0) {
            put("newest delivery".to_owned(), at, i64::max);
        }
        let steps =
            [("deliver", "finished_at", "delivered_at"), ("see", "delivered_at", "seen_at")];
        for (step, from, to) in steps.into_iter().filter(|_| owed && in_window) {
            let Some(took) = time(from).zip(time(to)).map(|(from, to)| (to - from).max(0)) else {
                continue;
            };
            let passed =
                LATENCY_BOUNDS.iter().filter(|bound| took as f64 / 1e6 > f64::from(**bound));
            put(format!("{step} {}", passed.count()), 1, sum);
            put(format!("{step} sum"), took, sum);
        }
    }
    all.retain(|_, figure| *figure != 0);
    all
}

/// Gives the rows of `jobs`. The store's clock must be set.
pub fn assert_agrees_with_the_views(reader: &Reader, case: &str) -> Vec<Value> {
    let (jobs, counts) = (sql(reader, EVERYTHING), reader.count().unwrap().unwrap());
    assert_eq!(counted(&counts), defined(&jobs, counts.now), "{case}");
    let mut listed = BTreeSet::new();
    for alert in AlertKind::ALL {
        let note = |job: AlertingJob<'_>| assert!(listed.insert((job.job_id.to_owned(), alert)));
        reader.alerting_jobs(alert, &[], note).unwrap();
    }
    for job in &jobs {
        let id = job["id"].as_str().unwrap();
        let FoundJob { row: found, alerts, .. } = reader.job(id, Limits::NONE).unwrap().unwrap();
        let has = |alert: &AlertKind| listed.contains(&(id.to_owned(), *alert));
        assert_eq!(alerts, Vec::from_iter(AlertKind::ALL.into_iter().filter(has)), "{case}: {job}");
        assert_eq!(serde_json::json!(found).to_string(), job.to_string(), "{case}");
    }
    jobs
}

pub fn assert_lists_the_unmatched(reader: &Reader, events: &[Value], case: &str) {
    let rows = sql(reader, "FROM unmatched_receipts");
    let mut listed: Vec<_> = rows.iter().map(lasthop_oracle::receipt_row).collect();
    listed.sort();
    assert_eq!(listed, Vec::from_iter(lasthop_oracle::unmatched(events)), "{case}");
    let counted = reader.count().unwrap().unwrap().unmatched_receipts.into_values().sum::<u64>();
    assert_eq!(
        counted,
        rows.iter().filter(|row| row["in_window"] == true).count() as u64,
        "{case}"
    );
}
