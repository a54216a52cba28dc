//! The named queries: the files in `queries/`, which also run unchanged in DuckDB's own shell.

use std::collections::BTreeSet;

use duckdb::Connection;
use lasthop_events::{Cause, Timestamp};
use lasthop_verdict::{Finding, Reason};

use crate::error::{Doing, Error, Result};
use crate::read::query::{fetch, read_only};
use crate::{IsCancelled, Limits, Reader, Rows};

/// A query that pages itself has these two, at the start and the end of its last CTE.
const KEPT_PAGE: &str = "page AS MATERIALIZED";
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
        "daily",
        "find",
        "finding_counts",
        "findings",
        "latency",
        "orphan_join",
        "orphans",
        "overdue",
        "rejects",
        "report",
        "routes",
        "schedules",
        "summary",
        "unjudged_handoffs",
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

    /// The query with this clause where it pages itself, or else at its end.
    fn paged(self, clause: &str) -> String {
        match self.sql.split_once(OWN_PAGING) {
            Some((before, after)) => [before, clause, after].concat(),
            None => format!("{} {clause}", self.sql.trim_end().trim_end_matches(';')),
        }
    }

    /// Counts the rows that the query would page, unsorted.
    fn counted(self) -> String {
        let paged = self.sql.split_once(OWN_PAGING).map(|(before, _)| before);
        let (unsorted, _) =
            paged.unwrap_or(self.sql).rsplit_once("ORDER BY").unwrap_or((self.sql, ""));
        match paged {
            Some(_) => format!(
                "{}) SELECT count(*) AS total FROM page",
                unsorted.replace(KEPT_PAGE, "page AS")
            ),
            None => format!(
                "SELECT count(*) AS total FROM ({})",
                unsorted.trim_end().trim_end_matches(';')
            ),
        }
    }

    fn set(self, db: &Connection, arguments: &[(String, String)]) -> Result<()> {
        for (name, value) in arguments.iter().filter(|(_, value)| !value.is_empty()) {
            let value = self.argument(name, value)?;
            db.execute(&format!("SET VARIABLE \"{name}\" = ?"), [value])
                .doing("set a parameter")?;
        }
        Ok(())
    }

    /// A parameter's value as the store spells it. A filter that can never match would look
    /// like an all clear, so a name or a value that cannot be right is an error.
    fn argument(self, name: &str, value: &str) -> Result<String> {
        let parameters = self.parameters();
        let symbol = value.trim().to_lowercase().replace('-', "_");
        let one_of = |symbols: &[&str]| {
            let known = symbols.contains(&symbol.as_str()).then(|| symbol.clone());
            known.ok_or_else(|| format!("{value:?} is not one of {}", symbols.join(", ")))
        };
        let argument = match name {
            _ if !parameters.contains(&name) => Err(match &parameters[..] {
                [] => format!("{} has no parameters", self.name),
                known => format!("{} has only the parameters {}", self.name, known.join(", ")),
            }),
            "surface" | "work_surface" | "landed_on" => Ok(value.trim().to_lowercase()),
            "reason" => one_of(&Reason::UNDELIVERED.map(Reason::name)),
            "cause" => one_of(&Cause::ALL.map(Cause::name)),
            "job_id" | "parent_id" | "thread" | "message_id" | "text" => {
                Ok(value.trim().to_owned())
            }
            "finding" => one_of(&Finding::ALL.map(Finding::name)),
            "state" if self.name == "overdue" => one_of(&STATES[..3]),
            "state" => one_of(&STATES),
            "order" => one_of(&["oldest", "newest"]),
            "owed" | "overdue" | "dismissed" | "in_window" | "has_address" | "landed" => {
                one_of(&["true", "false"])
            }
            "label" if !value.contains('=') => Err(format!("{value:?} is not KEY=VALUE")),
            "before" | "since" => Timestamp::parse_day_or_time(value)
                .map(|time| time.to_string())
                .map_err(String::from),
            _ => Ok(value.to_owned()),
        };
        argument.map_err(|problem| Error::Invalid(format!("{name}: {problem}")))
    }
}

/// Which of a query's rows to return.
#[derive(Clone, Copy, Debug, Default)]
pub struct Page {
    pub offset: u32,
    /// `None` for all that the limits allow.
    pub limit: Option<u32>,
}

impl Reader {
    /// Runs a named query. An empty argument is the same as none.
    pub fn query(
        &self,
        query: NamedQuery,
        arguments: &[(String, String)],
        page: Page,
        limits: Limits,
    ) -> Result<Rows> {
        self.query_until(query, arguments, page, limits, &|| false)
    }

    /// The same, for a caller that may stop wanting the result.
    pub fn query_until(
        &self,
        query: NamedQuery,
        arguments: &[(String, String)],
        page: Page,
        limits: Limits,
        is_cancelled: IsCancelled<'_>,
    ) -> Result<Rows> {
        let rows = page.limit.map_or(limits.rows, |limit| limits.rows.min(limit as usize));
        self.within(limits, is_cancelled, |db| {
            read_only(db)?;
            query.set(db, arguments)?;
            // One more than is wanted, to learn whether more follow.
            let limit = u32::try_from(rows)
                .map_or("NULL".to_owned(), |rows| (u64::from(rows) + 1).to_string());
            let paged = query.paged(&format!("LIMIT {limit} OFFSET {}", page.offset));
            let mut found = fetch(db, &paged, [], Limits { rows, ..limits })?;
            if found.is_empty() {
                found.unseen = unseen(db).doing("check the parameters")?;
            }
            Ok(found)
        })
    }

    /// One row, whose `total` is how many the query has.
    pub fn total(
        &self,
        query: NamedQuery,
        arguments: &[(String, String)],
        limits: Limits,
        is_cancelled: IsCancelled<'_>,
    ) -> Result<Rows> {
        self.within(limits, is_cancelled, |db| {
            read_only(db)?;
            query.set(db, arguments)?;
            fetch(db, &query.counted(), [], limits)
        })
    }
}

/// The parameters that are set to a value which no job has, as a misspelt one is.
fn unseen(db: &Connection) -> duckdb::Result<Vec<String>> {
    let mut unseen = Vec::new();
    for name in FREE_TEXT {
        let is_set = format!("SELECT getvariable('{name}') IS NOT NULL");
        let is_seen = format!("SELECT EXISTS (FROM verdicts WHERE {name} = getvariable('{name}'))");
        let holds = |query: &str| db.query_row(query, [], |row| row.get::<_, bool>(0));
        if holds(&is_set)? && !holds(&is_seen)? {
            unseen.push(name.to_owned());
        }
    }
    Ok(unseen)
}
