//! The verdict rules of `docs/reference/rules.md`, written a second time, word for word and with no care
//! for speed. It shares no code with the fold or the views.
//!
//! Only tests use it. It turns events, as JSON, into the rows that the view `jobs` must have.

mod job;
mod receipts;

use std::collections::{BTreeMap, BTreeSet};

use lasthop_events::Timestamp;
use lasthop_verdict::{Completeness, DeadlineTable};
use serde_json::{Value, json};

use self::job::{Judged, judge};
use self::receipts::as_own;
pub use self::receipts::{receipt_row, receipts_of, unmatched};

pub const COLUMNS: &str = "id, surface, thread, state, reason, next_action, overdue, findings, \
                           finished_at, delivered_at, seen_at, due_at, dismissed_at, confirmed_by";

fn time(value: &Value) -> Option<i64> {
    value.as_str().map(|text| text.parse::<Timestamp>().unwrap().0)
}

fn at(event: &Value) -> i64 {
    time(&event["occurred_at"]).unwrap()
}

fn agree(a: &Value, b: &Value) -> bool {
    a.is_null() || b.is_null() || a == b
}

fn is_mail(thread: &Value) -> bool {
    thread.as_str().is_some_and(|it| it.find('@') > Some(0) && !it.contains([':', '<', ' ']))
}

fn any_case(thread: &Value) -> Value {
    if is_mail(thread) { thread.as_str().map(str::to_lowercase).into() } else { thread.clone() }
}

fn same_thread(a: &Value, b: &Value) -> bool {
    agree(&any_case(a), &any_case(b))
}

fn same_place(a: &Value, b: &Value) -> bool {
    agree(&a["surface"], &b["surface"]) && same_thread(&a["thread"], &b["thread"])
}

fn same_send(a: &Value, b: &Value) -> bool {
    same_place(a, b)
        && agree(&a["attempt_id"], &b["attempt_id"])
        && agree(&a["message_id"], &b["message_id"])
}

fn share(a: &Value, b: &Value, field: &str) -> bool {
    !a[field].is_null() && a[field] == b[field]
}

fn values(event: &Value, fields: &[&str]) -> Vec<(Option<bool>, Option<u64>, Option<String>)> {
    let ordered =
        |value: &Value| (value.as_bool(), value.as_u64(), value.as_str().map(String::from));
    fields.iter().map(|field| ordered(&event[field])).collect()
}

fn both(a: &Value, b: &Value) -> bool {
    !a.is_null() && !b.is_null()
}

fn or(a: Value, b: Value) -> Value {
    if a.is_null() { b } else { a }
}

pub fn verdicts(
    events: &[Value],
    deadlines: &DeadlineTable,
    known: Completeness,
    now: Timestamp,
) -> Vec<Value> {
    let mut by_job = BTreeMap::<&str, Vec<&Value>>::new();
    for event in events {
        by_job.entry(event["job_id"].as_str().unwrap_or_default()).or_default().push(event);
    }
    let mut by_message = BTreeMap::<Option<&str>, Vec<&Value>>::new();
    for receipt in by_job.remove("").unwrap_or_default() {
        by_message.entry(receipt["message_id"].as_str()).or_default().push(receipt);
    }
    let with_receipts = |own: &[&Value]| {
        let named: BTreeSet<_> = own.iter().map(|e| e["message_id"].as_str()).collect();
        let near = named.iter().filter_map(|id| by_message.get(id)).flatten().copied();
        let got: Vec<_> = receipts_of(own, near).iter().flat_map(|it| as_own(it, own)).collect();
        judge(&own.iter().copied().chain(&got).collect::<Vec<_>>(), deadlines, known, now.0)
    };
    let jobs: BTreeMap<_, _> = by_job.iter().map(|(id, own)| (*id, with_receipts(own))).collect();
    let finish = |(id, job): (&&str, &Judged)| {
        let is_child = |other: &Judged| other.parent == *id;
        let needs: Vec<&str> = match &job.listed[..] {
            [] => jobs.iter().filter(|(_, other)| is_child(other)).map(|(id, _)| *id).collect(),
            listed => listed.iter().filter_map(Value::as_str).collect(),
        };
        let finished_at = time(&job.row["finished_at"]);
        let sound = |other: &Judged| {
            let delivered_at = time(&other.row["delivered_at"]);
            (other.row["state"] == "exempt"
                || delivered_at.is_some() && delivered_at <= finished_at)
                && !other.bad_end
                && !other.findings.contains("undeclared_outcome")
        };
        let unsound = needs.iter().any(|need| need != id && !jobs.get(need).is_some_and(sound));
        let (mut row, mut findings) = (job.row.clone(), job.findings.clone());
        if finished_at.is_some() && !job.bad_end && !job.dry_run && unsound {
            findings.insert("unchecked_handoff");
        }
        row["findings"] = json!(findings);
        row
    };
    jobs.iter().map(finish).collect()
}
