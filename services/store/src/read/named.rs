//! The named queries: the files in `queries/`, which also run unchanged in DuckDB's own shell.

use std::collections::BTreeSet;

use duckdb::{Connection, ToSql, params};
use lasthop_events::{Cause, Timestamp};
use lasthop_verdict::{Finding, Reason};

use crate::error::{Doing, Error, Result};
use crate::read::label_filter::{HAS_LABELS, LabelFilter, pointer};
use crate::read::query::{Limits, fetch, read_only};
use crate::read::result::Rows;
use crate::read::total;

/// A query that has this pages itself. Its CTE `matches` has a row for each row of all the pages.
const OWN_PAGING: &str = "LIMIT getvariable('limit') OFFSET getvariable('offset')";
/// The parameters that take any value of the column with their name.
const FREE_TEXT: [&str; 3] = ["surface", "work_surface", "job_name"];
/// The first three can be overdue.
const STATES: [&str; 7] = [
    "never_delivered",
    "delivered_not_seen",
    "abandoned",
    "seen",
    "running",
    "exempt",
    "unmatched",
];

#[derive(Clone, Copy, Debug)]
pub struct NamedQuery {
    pub name: &'static str,
    pub sql: &'static str,
}

macro_rules! named {
    ($($name:literal),*) => {
        &[$(NamedQuery {
            name: $name,
            sql: include_str!(concat!("../../../../queries/", $name, ".sql")),
        }),*]
    };
}

impl NamedQuery {
    pub const ALL: &[Self] = named![
        "children",
        "daily",
        "daily_by_label",
        "dismissed",
        "find",
        "finding_counts",
        "findings",
        "job_versions",
        "labels",
        "latency",
        "orphan_join",
        "orphans",
        "overdue",
        "rejects",
        "report",
        "report_by_label",
        "routes",
        "schedules",
        "summary",
        "unmatched_receipts",
        "waiting"
    ];

    pub fn find(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|query| query.name == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|query| query.name).collect();
            Error::Invalid(format!("there is no query {name:?}: use one of {}", names.join(", ")))
        })
    }

    /// The variables that the query reads, but for those that page it.
    pub fn parameters(self) -> Vec<&'static str> {
        let reads = self.sql.split("getvariable('").skip(1);
        let mut names: Vec<_> = reads.filter_map(|rest| rest.split('\'').next()).collect();
        let mut known = BTreeSet::from(["limit", "offset"]);
        names.retain(|name| known.insert(name));
        names
    }

    pub(super) fn rows(
        self,
        db: &Connection,
        arguments: &[(String, String)],
        page: Page,
        limits: Limits,
    ) -> Result<Rows> {
        self.begin(db, arguments)?;
        let rows = page.limit.map_or(limits.rows, |limit| limits.rows.min(limit as usize));
        self.with_unseen(db, self.fetch_page(db, page.offset, Limits { rows, ..limits })?)
    }

    /// Runs `last`, a SELECT on the query's CTEs, in place of its own last one.
    pub(super) fn rows_ending_in(
        self,
        last: &str,
        db: &Connection,
        arguments: &[(String, String)],
        limits: Limits,
    ) -> Result<Rows> {
        self.begin(db, arguments)?;
        self.with_unseen(db, fetch(db, &total::ending_in(db, self.sql, last)?, [], limits)?)
    }

    fn with_unseen(self, db: &Connection, mut found: Rows) -> Result<Rows> {
        // The summary has its one row even when no job matches.
        if found.is_empty() || self.name == "summary" {
            found.unseen = unseen(db).doing("check the parameters")?;
        }
        Ok(found)
    }

    /// Whether it reads the variables `limit` and `offset`, to choose a page before it reads text.
    fn pages_itself(self) -> bool {
        self.sql.contains(OWN_PAGING)
    }

    /// Runs the file as it is, for up to `limits.rows` rows from `offset` on.
    fn fetch_page(self, db: &Connection, offset: u32, limits: Limits) -> Result<Rows> {
        // One more than is wanted, to learn whether more follow.
        let limit = u32::try_from(limits.rows).ok().map(|rows| i64::from(rows) + 1);
        if !self.pages_itself() {
            let paged = "FROM query(?) LIMIT ? OFFSET ?";
            return fetch(db, paged, params![self.sql, limit, offset], limits);
        }
        set_variable(db, "limit", limit)?;
        set_variable(db, "offset", offset)?;
        fetch(db, self.sql, [], limits)
    }

    pub(super) fn total(
        self,
        db: &Connection,
        arguments: &[(String, String)],
        limits: Limits,
    ) -> Result<Rows> {
        self.begin(db, arguments)?;
        let mut total = fetch(db, &self.counting(db)?, [], limits)?;
        if total.values().flatten().all(|count| count == 0) {
            total.unseen = unseen(db).doing("check the parameters")?;
        }
        Ok(total)
    }

    pub(crate) fn counting(self, db: &Connection) -> Result<String> {
        total::statement(db, self.sql, self.pages_itself())
    }

    /// Begins a transaction that cannot write, and sets the parameters.
    fn begin(self, db: &Connection, arguments: &[(String, String)]) -> Result<()> {
        read_only(db)?;
        let (mut labels, mut given) = (LabelFilter::default(), BTreeSet::new());
        for (name, value) in arguments {
            let invalid = |problem: String| Error::Invalid(format!("{name}: {problem}"));
            self.check_takes(name).map_err(invalid)?;
            if name == "label" {
                labels.add(value).map_err(invalid)?;
            } else if !given.insert(name) {
                return Err(invalid("it is given more than once".to_owned()));
            } else if !value.is_empty() {
                set_variable(db, name, self.argument(name, value).map_err(invalid)?)?;
            }
        }
        labels.set(db)
    }

    /// A filter that was ignored would let its rows pass for those that were asked for.
    fn check_takes(self, name: &str) -> Result<(), String> {
        let known = self.parameters();
        let problem = || format!("{} has only the parameters {}", self.name, known.join(", "));
        known.contains(&name).then_some(()).ok_or_else(problem)
    }

    /// A parameter's value as the store spells it. A filter that can never match would look
    /// like an all clear, so a value that cannot be right is an error.
    fn argument(self, name: &str, value: &str) -> Result<String, String> {
        let symbol = value.trim().to_lowercase().replace('-', "_");
        let one_of = |symbols: &[&str]| {
            let known = symbols.contains(&symbol.as_str()).then(|| symbol.clone());
            known.ok_or_else(|| format!("{value:?} is not one of {}", symbols.join(", ")))
        };
        match name {
            "surface" | "work_surface" | "landed_on" => Ok(value.trim().to_lowercase()),
            "reason" => one_of(&Reason::UNDELIVERED.map(Reason::name)),
            "cause" => one_of(&Cause::ALL.map(Cause::name)),
            "job_id" | "parent_id" | "thread" | "message_id" | "text" | "near" => {
                Ok(value.trim().to_owned())
            }
            "finding" => one_of(&Finding::ALL.map(Finding::name)),
            "state" if self.name == "overdue" => one_of(&STATES[..3]),
            "state" => one_of(&STATES),
            "order" => one_of(&["oldest", "newest"]),
            "owed" | "overdue" | "dismissed" | "in_window" | "has_address" | "landed" => {
                one_of(&["true", "false"])
            }
            "by" if value.contains('=') => Err(format!("{value:?} is not the key of a label")),
            "by" => Ok(pointer(value)),
            "before" | "since" => Timestamp::parse_day_or_time(value)
                .map(|time| time.to_string())
                .map_err(String::from),
            _ => Ok(value.to_owned()),
        }
    }
}

fn set_variable(db: &Connection, name: &str, value: impl ToSql) -> Result<()> {
    db.execute(&format!("SET VARIABLE \"{name}\" = ?"), [value]).map(drop).doing("set a parameter")
}

/// Which of a query's rows to return.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Page {
    pub offset: u32,
    /// `None` for all that the limits allow.
    pub limit: Option<u32>,
}

/// The parameters that are set to a value which no job has, as a misspelt one is.
fn unseen(db: &Connection) -> duckdb::Result<Vec<String>> {
    let mut unseen = Vec::new();
    let equals = FREE_TEXT.map(|name| (name, format!("{name} = getvariable('{name}')")));
    for (name, condition) in equals.into_iter().chain([("label", HAS_LABELS.to_owned())]) {
        let is_set = format!("SELECT getvariable('{name}') IS NOT NULL");
        let is_seen = format!("SELECT EXISTS (FROM verdicts WHERE {condition})");
        let holds = |query: &str| db.query_row(query, [], |row| row.get::<_, bool>(0));
        if holds(&is_set)? && !holds(&is_seen)? {
            unseen.push(name.to_owned());
        }
    }
    Ok(unseen)
}
