//! A database's error in one line. Both quote the statement that failed, which is Lasthop's own
//! or has the user's query inside it, and both give a bare error code as the cause.

use anyhow::anyhow;

/// What DuckDB puts between its message and its excerpt of the statement.
const EXCERPT: &str = "\n\nLINE ";

pub(super) fn of_duckdb(error: duckdb::Error) -> anyhow::Error {
    let text = error.to_string();
    let message = text.split(EXCERPT).next().unwrap_or_default();
    // What follows is advice on options that are not the user's to set.
    let message = message.split("\nPossible").next().unwrap_or_default();
    // A CSV error quotes the row, which may hold a result's text.
    let lines = message.lines().map(str::trim).filter(|line| !line.starts_with("Original"));
    anyhow!("{}", lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" "))
}

/// For a statement whose lines are those of the user's query.
pub(super) fn of_duckdb_query(error: duckdb::Error) -> anyhow::Error {
    let text = error.to_string();
    match text.split_once(EXCERPT).and_then(|(_, excerpt)| excerpt.split_once(':')) {
        Some((line, _)) => anyhow!("{} (line {line} of the query)", of_duckdb(error)),
        None => of_duckdb(error),
    }
}

pub(super) fn of_sqlite(error: rusqlite::Error) -> anyhow::Error {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => anyhow!(msg),
        other => anyhow!("{other}"),
    }
}
