//! Reads jobs' cases from their rows: all of them, or those that time alone has changed.

use std::collections::BTreeSet;
use std::time::Duration;

use duckdb::Connection;
use duckdb::arrow::array::{Array, AsArray, RecordBatch};
use duckdb::arrow::datatypes::{Int64Type, TimestampMicrosecondType, UInt8Type, UInt64Type};
use foldhash::HashSet;
use lasthop_events::Timestamp;
use lasthop_verdict::{Case, Findings, Handoff, Reason, Stage};

use crate::aggregates::job::{self, JOB_NAME, Job};
use crate::aggregates::sums::Rules;
use crate::db::columns::{self, literal};
use crate::error::{Doing, Result};

const CASES: &str = include_str!("../../../../queries/internal/cases.sql");

pub(crate) fn all(db: &Connection, labels: &[String], mut each: impl FnMut(Job)) -> Result<()> {
    read(db, &select_cases(labels), labels.len(), |_, job| each(job))
}

/// The labels' values are its last columns. With no labels, it does not read the column that has them.
fn select_cases(labels: &[String]) -> String {
    let value = |name: &String| match name.as_str() {
        JOB_NAME => ", job_rows.job_name".to_owned(),
        name => format!(", json_extract_string(labels, {})", literal(&format!("/{name}"))),
    };
    CASES.replace("/* labels */", &labels.iter().map(value).collect::<String>())
}

/// Hands `each`, once, every case that may be judged differently at the two times. Rows that were
/// written together have similar times, so DuckDB skips most of the table.
pub(crate) fn changing(
    db: &Connection,
    rules: &Rules,
    times: [Timestamp; 2],
    mut each: impl FnMut(Job),
) -> Result<()> {
    let cases = select_cases(&rules.labels);
    let (from, to) = (times[0].min(times[1]), times[0].max(times[1]));
    let waits = |pick| rules.deadlines.lengths(pick);
    // A job changes this long after the time in this column, if it meets this condition.
    let changes = [
        ([rules.window].into(), "finished_at", "true"),
        ([rules.window].into(), "last_heard_at", "true"),
        ([Duration::ZERO].into(), "delivered_at", "true"),
        ([Duration::ZERO].into(), "deadline", "true"),
        (waits(|it| Some(it.finish_within)), "leased_at", "true"),
        (waits(|it| Some(it.deliver_within)), "finished_at", "stage = 'never_delivered'"),
        (waits(|it| it.see_within), "delivered_at", "stage = 'delivered_not_seen'"),
    ];
    let select = |(waits, column, condition): &(BTreeSet<Duration>, &str, &str)| {
        let between = |longest: Duration, shortest: Duration| {
            let (from, to) = ((from - longest).0, (to - shortest).0);
            format!("{column} BETWEEN make_timestamptz({from}) AND make_timestamptz({to})")
        };
        let all = between(*waits.last()?, *waits.first()?);
        let any = waits.iter().map(|wait| between(*wait, *wait)).collect::<Vec<_>>().join(" OR ");
        Some(format!("{cases} WHERE {condition} AND {all} AND ({any})"))
    };
    let query = changes.iter().filter_map(select).collect::<Vec<_>>().join(" UNION ALL ");
    let mut handed = HashSet::default();
    read(db, &query, rules.labels.len(), |row_number, job| {
        if handed.insert(row_number) {
            each(job);
        }
    })
}

fn read(db: &Connection, query: &str, labels: usize, mut each: impl FnMut(i64, Job)) -> Result<()> {
    let mut statement = db.prepare(query).doing("count the jobs")?;
    columns::stream(&mut statement, [], |rows| read_rows(rows, labels, &mut each).map(|()| true))
}

fn read_rows(rows: &RecordBatch, labels: usize, each: &mut impl FnMut(i64, Job)) -> Result<()> {
    let column = |name: &str| rows.column_by_name(name).expect("cases.sql has the column");
    let row_number = column("row_number").as_primitive::<Int64Type>();
    let key = column("job_key").as_primitive::<UInt64Type>();
    let labels = rows.columns()[rows.num_columns() - labels..].iter();
    let labels: Vec<_> = labels.map(|column| column.as_string::<i32>()).collect();
    let [surface, job_name, findings] =
        ["surface", "job_name", "findings"].map(|it| column(it).as_string::<i32>());
    let [stage, reason] = ["stage", "reason"].map(|it| column(it).as_primitive::<UInt8Type>());
    let [needs_unsound, needs_missing] =
        ["needs_unsound", "needs_missing"].map(|it| column(it).as_boolean());
    let [is_question, copies_whole, confirmed, dismissed] =
        ["is_question", "copies_whole", "confirmed", "dismissed"].map(|it| column(it).as_boolean());
    let [dated_at, times @ ..] = ["dated_at", "delivered_at", "seen_at", "leased_at", "deadline"]
        .map(|it| column(it).as_primitive::<TimestampMicrosecondType>());
    for row in 0..rows.num_rows() {
        let mut found = Findings::default();
        for name in
            findings.is_valid(row).then(|| findings.value(row).split(',')).into_iter().flatten()
        {
            found.add_if(name.parse().doing("count the jobs")?, true);
        }
        let [delivered_at, seen_at, leased_at, deadline] =
            times.map(|time| time.is_valid(row).then(|| Timestamp(time.value(row))));
        let case = Case {
            surface: surface.value(row).into(),
            job_name: job_name.is_valid(row).then(|| job_name.value(row).into()),
            stage: Stage::ALL[usize::from(stage.value(row))],
            reason: reason.is_valid(row).then(|| Reason::ALL[usize::from(reason.value(row))]),
            findings: found,
            handoff: Handoff {
                needs_unsound: needs_unsound.value(row),
                needs_missing: needs_missing.value(row),
            },
            is_question: is_question.value(row),
            copies_whole: copies_whole.value(row),
            confirmed: confirmed.value(row),
            dismissed: dismissed.value(row),
            dated_at: Timestamp(dated_at.value(row)),
            delivered_at,
            seen_at,
            leased_at,
            deadline,
        };
        let values = job::join(labels.iter().map(|it| it.is_valid(row).then(|| it.value(row))));
        each(row_number.value(row), Job { key: key.value(row), case, values });
    }
    Ok(())
}
