//! How each named query's rows from several shards become the rows that one process would give.
//!
//! The orders here repeat those in the queries' files. The store's tests hold the two together.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};

use lasthop_events::Timestamp;
use serde_json::{Map, Value, json};

use crate::key::Key;
use crate::read::result::Rows;

/// As in `labels.sql`.
const MOST_LABEL_VALUES: usize = 50;
/// The columns of `summary` that every shard has whole.
const NOT_SUMMED: [&str; 4] = ["now", "window_seconds", "missed", "missed_runs"];

const LATENCIES: &str = "FROM counted";
/// A surface that is in use has a row with no `owed_surface`.
const LANDINGS: &str = "FROM landings UNION ALL BY NAME SELECT surface AS landed_surface FROM live";

type Row = Map<String, Value>;

pub(super) enum Merge {
    /// Each shard has other rows, in this order.
    List(Vec<By>),
    /// The rows that agree in these columns are added up, and then put in order.
    Sums(&'static [&'static str], Vec<By>),
    /// Each shard runs `last` in place of the query's last SELECT, whose work `finish` then does.
    Finish {
        last: &'static str,
        finish: fn(Table) -> Table,
    },
    Labels,
    /// Each shard has the whole answer.
    Same,
}

/// A term of an ORDER BY. Nulls come last, as in DuckDB, unless it says otherwise.
#[derive(Clone, Copy)]
pub(super) enum By {
    Text(&'static str),
    Greatest(&'static str),
    Earliest(&'static str),
    Latest(&'static str),
    LatestAfterNulls(&'static str),
    Number(fn(&Row) -> u64),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    First,
    Number(i128),
    Text(String),
    Last,
}

impl By {
    fn place(self, row: &Row) -> Place {
        let time = |column: &str| Some(row[column].as_str()?.parse::<Timestamp>().ok()?.0.into());
        let latest = |column: &str| time(column).map(|at: i128| Place::Number(-at));
        match self {
            Self::Text(column) => {
                row[column].as_str().map_or(Place::Last, |it| Place::Text(it.into()))
            }
            Self::Greatest(column) => Place::Number(-i128::from(count(row, column))),
            Self::Earliest(column) => time(column).map_or(Place::Last, Place::Number),
            Self::Latest(column) => latest(column).unwrap_or(Place::Last),
            Self::LatestAfterNulls(column) => latest(column).unwrap_or(Place::First),
            Self::Number(of) => Place::Number(of(row).into()),
        }
    }
}

impl Merge {
    pub(super) fn of(query: &str, newest_first: bool) -> Self {
        use By::{Earliest, Greatest, Latest, LatestAfterNulls, Number, Text};
        let (id, chosen) = (Text("job_id"), if newest_first { Latest } else { Earliest });
        let sums = |keys: &'static [&'static str]| {
            Self::Sums(keys, keys.iter().map(|it| Text(it)).collect())
        };
        match query {
            "children" => Self::List(vec![Number(urgency), Latest("dated_at"), id]),
            "daily" => sums(&["day", "surface"]),
            "daily_by_label" => sums(&["day", "value"]),
            "dismissed" => Self::List(vec![Latest("dismissed_at"), id]),
            "find" => Self::List(vec![Latest("dated_at"), Number(job_key)]),
            "finding_counts" => sums(&["surface", "finding"]),
            "findings" => Self::List(vec![LatestAfterNulls("finished_at"), id, Text("finding")]),
            "job_versions" => Self::List(vec![id]),
            "labels" => Self::Labels,
            "latency" => Self::Finish { last: LATENCIES, finish: latency },
            "orphan_join" | "report" => sums(&["surface"]),
            "orphans" => Self::List(vec![chosen("finished_at"), id]),
            "overdue" => Self::List(vec![chosen("due_at"), id]),
            "rejects" => Self::List(vec![Latest("received_at")]),
            "report_by_label" => Self::Sums(
                &["value"],
                vec![Greatest("orphans"), Greatest("finished"), Text("value")],
            ),
            "routes" => Self::Finish { last: LANDINGS, finish: routes },
            "schedules" => Self::Same,
            "summary" => sums(&[]),
            "unmatched_receipts" => Self::List(vec![
                Latest("occurred_at"),
                Text("message_id"),
                Text("type"),
                Text("thread"),
            ]),
            "waiting" => Self::List(vec![Earliest("since"), id]),
            other => unreachable!("{other} is no named query"),
        }
    }

    pub(super) fn apply(&self, mut table: Table) -> Table {
        match self {
            Self::List(order) => table.sorted(order),
            Self::Sums(keys, order) => table.summed(keys).sorted(order),
            Self::Finish { finish, .. } => finish(table),
            Self::Labels => labels(&table),
            Self::Same => {
                table.rows.truncate(table.in_first_part);
                table
            }
        }
    }
}

/// The rows of all parts.
pub(super) struct Table {
    columns: Vec<String>,
    rows: Vec<Row>,
    in_first_part: usize,
}

impl Table {
    pub(super) fn of(parts: &[Rows]) -> Self {
        let columns = parts.first().map(|it| it.columns.clone()).unwrap_or_default();
        let rows = parts.iter().flat_map(Rows::objects).collect();
        Self { columns, rows, in_first_part: parts.first().map_or(0, Rows::len) }
    }

    fn new(columns: &[&str], rows: impl Iterator<Item = Vec<Value>>) -> Self {
        Self::of(&[Rows::new(columns, rows)])
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn sum(&self, column: &str) -> u64 {
        self.rows.iter().map(|row| count(row, column)).sum()
    }

    pub(super) fn page(self, offset: usize, most: usize) -> Rows {
        let columns: Vec<_> = self.columns.iter().map(String::as_str).collect();
        let rows = self.rows.into_iter().skip(offset).take(most);
        Rows::new(&columns, rows.map(|row| row.into_values().collect()))
    }

    fn sorted(mut self, order: &[By]) -> Self {
        self.rows
            .sort_by_cached_key(|row| order.iter().map(|by| by.place(row)).collect::<Vec<_>>());
        self
    }

    fn summed(mut self, keys: &[&str]) -> Self {
        let mut groups = BTreeMap::<Vec<String>, Row>::new();
        for row in std::mem::take(&mut self.rows) {
            let key = keys.iter().map(|it| row[*it].to_string()).collect();
            let add = |sums: &mut Row| {
                let summed =
                    sums.iter_mut().filter(|(name, _)| !NOT_SUMMED.contains(&name.as_str()));
                for (name, sum) in summed.filter(|(_, it)| it.is_u64()) {
                    *sum = (sum.as_u64().unwrap_or(0) + count(&row, name)).into();
                }
            };
            groups.entry(key).and_modify(add).or_insert_with(|| row.clone());
        }
        self.rows = groups.into_values().collect();
        for row in self.rows.iter_mut().filter(|row| row.contains_key("confirmed_share")) {
            let delivered = count(row, "delivered_not_seen") + count(row, "seen");
            let share = count(row, "confirmed") as f64 / delivered as f64;
            // With none delivered that is no number, and so becomes null.
            row["confirmed_share"] = ((share * 1e4).round() / 1e4).into();
        }
        self
    }
}

fn count(row: &Row, column: &str) -> u64 {
    row[column].as_u64().unwrap_or(0)
}

fn text<'a>(row: &'a Row, column: &str) -> Option<&'a str> {
    row[column].as_str()
}

fn job_key(row: &Row) -> u64 {
    Key::of_job(text(row, "job_id").unwrap_or_default()).short()
}

/// The first term of the order of `children.sql`.
fn urgency(row: &Row) -> u64 {
    let is_open = matches!(text(row, "state"), Some("running" | "abandoned" | "never_delivered"));
    match () {
        () if !row["dismissed_at"].is_null() => 4,
        () if row["kind"] == "question" && is_open => 1,
        () if row["overdue"] == true => 2,
        () if is_open => 3,
        () => 4,
    }
}

fn labels(table: &Table) -> Table {
    let mut by_key = BTreeMap::<_, BTreeSet<_>>::new();
    for row in &table.rows {
        by_key.entry(text(row, "key")).or_default().insert(text(row, "value"));
    }
    let rows = by_key.into_iter().flat_map(|(key, values)| {
        let are_many = values.len() > MOST_LABEL_VALUES || values.contains(&None);
        let values = if are_many { [None].into() } else { values };
        values.into_iter().map(move |value| vec![key.into(), value.into()])
    });
    Table::new(&["key", "value"], rows)
}

fn latency(table: Table) -> Table {
    let mut rows: Vec<&Row> = table.rows.iter().collect();
    let seconds = |row: &Row| row["seconds"].as_f64();
    rows.sort_by(|a, b| {
        let by_time = || seconds(a).partial_cmp(&seconds(b)).unwrap_or(Ordering::Equal);
        text(a, "surface").cmp(&text(b, "surface")).then_with(by_time)
    });
    let of_step = |rows: &[&Row], step: &str| {
        let rows = || rows.iter().filter(|row| row["step"] == step);
        let jobs: u64 = rows().map(|row| count(row, "jobs")).sum();
        let percentile = |share: f64| {
            let mut so_far = 0;
            let reached = rows().find(|row| {
                so_far += count(row, "jobs");
                so_far as f64 / jobs as f64 >= share
            });
            json!(reached.and_then(|row| seconds(row)))
        };
        [jobs.into(), percentile(0.5), percentile(0.95)]
    };
    let row = |rows: &[&Row]| {
        [&[rows[0]["surface"].clone()][..], &of_step(rows, "deliver"), &of_step(rows, "see")]
            .concat()
    };
    let columns = [
        "surface",
        "delivered",
        "deliver_p50_seconds",
        "deliver_p95_seconds",
        "seen",
        "see_p50_seconds",
        "see_p95_seconds",
    ];
    Table::new(&columns, rows.chunk_by(|a, b| a["surface"] == b["surface"]).map(row))
}

fn routes(table: Table) -> Table {
    let (mut live, mut addressed, mut hops) = (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
    for row in &table.rows {
        let landed = text(row, "landed_surface");
        let Some(owed) = text(row, "owed_surface") else {
            live.insert(landed);
            continue;
        };
        addressed.extend(landed.filter(|_| row["has_address"] == true));
        let sums: &mut [u64; 2] =
            hops.entry((owed, Reverse(landed.is_some()), landed)).or_default();
        *sums = [sums[0] + count(row, "jobs"), sums[1] + count(row, "misrouted")];
    }
    let rows = hops.into_iter().map(|((owed, _, landed), [jobs, misrouted])| {
        let is_dead = landed.is_some_and(|it| addressed.contains(it)) && !live.contains(&landed);
        vec![owed.into(), landed.into(), jobs.into(), misrouted.into(), is_dead.into()]
    });
    Table::new(&["owed_surface", "landed_surface", "jobs", "misrouted", "dead"], rows)
}
