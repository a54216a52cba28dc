//! The report: the three counts per surface or per value of a label and, for a person, what they leave out.

use std::array;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use lasthop_server::to_the_second;
use lasthop_store::Rows;
use serde_json::{Map, Value};

use crate::arguments::filters::LabelArgs;
use crate::arguments::source::Source;
use crate::printing::doubts::{Doubts, warn};
use crate::printing::output::{self, Format, FormatArgs, plain, printable, table};

const OLDEST_ORPHANS: u32 = 10;

/// The counts of `summary` that get a line when they are not zero, for one job and for several.
const NOTES: [(&str, &str, &str); 7] = [
    (
        "outside_window",
        "owed job finished before the window, and counts only if it is an orphan",
        "owed jobs finished before the window, and count only if they are orphans",
    ),
    (
        "no_origin",
        "job names no origin, so its routing went unchecked",
        "jobs name no origin, so their routing went unchecked",
    ),
    ("abandoned", "job is abandoned: it never finished", "jobs are abandoned: they never finished"),
    ("running", "job is still running", "jobs are still running"),
    ("unseen_overdue", "result is overdue to be seen", "results are overdue to be seen"),
    (
        "unmatched",
        "job is unmatched: it has events, but no start or finish",
        "jobs are unmatched: they have events, but no start or finish",
    ),
    (
        "unmatched_receipts",
        "receipt belongs to no job: see `lasthop query unmatched_receipts`",
        "receipts belong to no job: see `lasthop query unmatched_receipts`",
    ),
];

#[derive(clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    pub labels: LabelArgs,
    /// Count by the values of this label, in place of by surface
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    by: Option<String>,
    #[command(flatten)]
    pub format: FormatArgs,
}

pub fn print(source: &Source, ReportArgs { labels, by, format }: &ReportArgs) -> Result<()> {
    let filter = &labels.and(&[]);
    let report = match by {
        Some(key) => source.query("report_by_label", &labels.and(&[("by", key)]), None)?,
        None => source.query("report", filter, None)?,
    };
    let totals = source.query("summary", filter, None)?;
    let doubts = Doubts::of(source)?;
    let failing = doubts.failing_receivers();
    let summary = totals.objects().next().unwrap_or_default();
    let is_unseen = !totals.unseen.is_empty();
    if is_unseen {
        warn(&labels.never_seen());
    }
    let unlabelled = unlabelled(source, labels)?;
    if format.format != Format::Table {
        doubts.warn_of_gaps();
        failing.iter().chain(&unlabelled).for_each(|it| warn(it));
        let missed = ["missed", "missed_runs"].map(|name| summary.get(name)?.as_u64());
        if let Some(missed @ 1..) = missed[0].max(missed[1]) {
            eprintln!("warning: scheduled runs were missed ({missed}): see the query schedules");
        }
        return format.print(&report);
    }
    let count = |name: &str| summary.get(name).and_then(Value::as_u64).unwrap_or_default();
    let window = match count("window_seconds") {
        86_400 => "day".to_owned(),
        seconds if seconds % 86_400 == 0 => format!("{} days", seconds / 86_400),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    };
    let now = summary.get("now").map(plain).unwrap_or_default();
    let period = format!("the {window} up to {}", to_the_second(&now));

    let mut sections = vec![if count("events") == 0 {
        "No events: nothing has been audited, so this is not an all clear.".to_owned()
    } else if is_unseen {
        "No job matches the filter, so this is not an all clear.".to_owned()
    } else if report.is_empty() {
        format!("No owed job finished in {period}, so there is nothing to count.")
    } else {
        format!(
            "Results that finished in {period}\n\n{}",
            table(&with_total(&report, by.as_deref()))
        )
    }];
    if !filter.is_empty() {
        sections.insert(
            0,
            printable(&format!("Only the jobs with {}", labels.label.join(" and ")), false),
        );
    }
    let gaps = doubts.gaps();
    match count("orphans") {
        0 if report.is_empty() => {}
        0 if doubts.is_partial() => {
            sections.push("No orphans found, but some shards' jobs are left out.".to_owned())
        }
        0 if !gaps.is_empty() => {
            sections.push("No orphans found, but the evidence is in doubt.".to_owned())
        }
        0 if !failing.is_empty() => {
            sections.push("No orphans, but notifications are not getting through.".to_owned())
        }
        0 if !unlabelled.is_empty() => sections
            .push("No orphans match, but some jobs that lack the label need a look.".to_owned()),
        0 => sections.push("No orphans.".to_owned()),
        orphans => sections.push(oldest_orphans(source, filter, orphans)?),
    }
    if count("missed") + count("missed_runs") > 0 {
        sections.extend(missed_runs(source, filter)?);
    }
    sections.extend(findings(source, filter)?);
    let notes = NOTES.iter().filter(|(name, ..)| count(name) > 0).map(|(name, one, many)| {
        format!("{} {}.", count(name), if count(name) == 1 { one } else { many })
    });
    let notes =
        gaps.iter().chain(&failing).chain(&unlabelled).map(|gap| format!("{gap}.")).chain(notes);
    sections.push(notes.collect::<Vec<_>>().join("\n"));
    output::write(|out| writeln!(out, "{}", sections.join("\n\n").trim_end()))
}

/// A sentence for each key of the filter that some lost job lacks, since it may well be this team's.
fn unlabelled(source: &Source, labels: &LabelArgs) -> Result<Vec<String>> {
    let mut sentences = Vec::new();
    for (key, _) in labels.label.iter().filter_map(|label| label.split_once('=')) {
        let lacking = source.query("summary", &[("label".into(), format!("!{key}"))], None)?;
        let lacking = lacking.objects().next().unwrap_or_default();
        let counts = ["orphans", "abandoned", "missed"].map(|name| lacking.get(name)?.as_u64());
        if let lost @ 1.. = counts.into_iter().flatten().sum::<u64>() {
            let said = format!(
                "Orphans, abandoned jobs or missed runs that have no label {key:?} ({lost}) are left \
                 out: see them with --label '!{key}'"
            );
            sentences.push(printable(&said, false));
        }
    }
    Ok(sentences)
}

/// The counts and their total, with the confirmed deliveries as a share.
fn with_total(report: &Rows, by: Option<&str>) -> Rows {
    let columns = [
        by.unwrap_or("surface"),
        "finished",
        "never_delivered",
        "delivered_not_seen",
        "seen",
        "orphans",
        "confirmed",
    ];
    let counts = |row: &Map<String, Value>| {
        array::from_fn(|at| row[columns[at + 1]].as_u64().unwrap_or_default())
    };
    let group = |row: &Map<String, Value>| match &row[&report.columns[0]] {
        Value::Null => "(none)".into(),
        name => name.clone(),
    };
    let mut rows: Vec<(Value, [u64; 6])> =
        report.objects().map(|row| (group(&row), counts(&row))).collect();
    rows.push(("total".into(), array::from_fn(|at| rows.iter().map(|(_, own)| own[at]).sum())));
    let cells = |(group, [counts @ .., confirmed]): (Value, [u64; 6])| {
        let [_, _, unseen, seen, _] = counts;
        // Rounded down, so that 100% is all.
        let share = (100 * confirmed).checked_div(unseen + seen).map(|it| format!("{it}%"));
        [group].into_iter().chain(counts.map(Value::from)).chain([share.into()]).collect()
    };
    Rows::new(&columns, rows.into_iter().map(cells))
}

fn oldest_orphans(source: &Source, filter: &[(String, String)], total: u64) -> Result<String> {
    let oldest = source.query("orphans", filter, Some(OLDEST_ORPHANS))?;
    let columns = ["job_id", "surface", "finished_at", "outcome", "reason", "next_action"];
    let rows = oldest.objects().map(|mut orphan| {
        if orphan["rejects"] != 0 {
            orphan["next_action"] = "check its rejects".into();
        }
        orphan["finished_at"] = to_the_second(&plain(&orphan["finished_at"])).into();
        columns.iter().map(|column| orphan.remove(*column).unwrap_or_default()).collect()
    });
    let title = match oldest.more {
        true => format!("The oldest {} of {total} orphans", oldest.len()),
        false => "Orphans, oldest first".to_owned(),
    };
    Ok(format!("{title}\n\n{}", table(&Rows::new(&columns, rows))))
}

/// The schedules that are overdue now, and then all that missed a run in the window.
fn missed_runs(source: &Source, filter: &[(String, String)]) -> Result<Vec<String>> {
    let schedules = source.query("schedules", filter, None)?;
    let section = |title: &str, flag: &str, columns: [&str; 4]| {
        let cell = |row: &Map<String, Value>, column: &str| match &row[column] {
            Value::Null => "never".into(),
            Value::String(time) if column.ends_with("_at") => to_the_second(time).into(),
            other => other.clone(),
        };
        let is_set = |value: &Value| *value == true || value.as_u64() > Some(0);
        let listed = schedules.objects().filter(|row| is_set(&row[flag]));
        let rows = Rows::new(&columns, listed.map(|row| columns.map(|it| cell(&row, it)).into()));
        (!rows.is_empty()).then(|| format!("{title}\n\n{}", table(&rows)))
    };
    let overdue = ["job_name", "schedule", "last_run_at", "due_at"];
    let missed = ["job_name", "schedule", "missed_runs", "last_missed_at"];
    let sections = [
        section("Scheduled runs that never started", "missed", overdue),
        section("Scheduled runs that were missed in the window", "missed_runs", missed),
    ];
    Ok(sections.into_iter().flatten().collect())
}

fn findings(source: &Source, filter: &[(String, String)]) -> Result<Option<String>> {
    let mut totals = BTreeMap::<String, u64>::new();
    for row in source.query("finding_counts", filter, None)?.objects() {
        *totals.entry(plain(&row["finding"])).or_default() +=
            row["jobs"].as_u64().unwrap_or_default();
    }
    let rows =
        Rows::new(&["finding", "jobs"], totals.into_iter().map(|(f, n)| vec![f.into(), n.into()]));
    Ok((!rows.is_empty()).then(|| format!("Findings\n\n{}", table(&rows))))
}
