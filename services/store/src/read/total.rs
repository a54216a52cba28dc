//! Counts a named query's rows without sorting them or reading their text.
//!
//! DuckDB keeps a subquery's `ORDER BY` even under `count(*)`, which takes up to three times as long.
//! So the sort is taken out of the tree that DuckDB's own parser gives for the query.

use duckdb::Connection;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::error::{Doing, Result};

/// A query as `json_serialize_sql` gives it. Only the parts that change are spelt out.
#[derive(Serialize, Deserialize)]
struct Select {
    modifiers: Vec<Value>,
    cte_map: Value,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Select {
    fn parse(db: &Connection, sql: &str) -> Result<Self> {
        let parse = "SELECT json_serialize_sql(?::VARCHAR) ->> '$.statements[0].node'";
        let tree: String = db.query_row(parse, [sql], |row| row.get(0)).doing("parse a query")?;
        serde_json::from_str(&tree).doing("parse a query")
    }

    fn to_sql(&self, db: &Connection) -> Result<String> {
        let tree = json!({ "statements": [{ "node": self }] }).to_string();
        let print = "SELECT json_deserialize_sql(?::JSON)";
        db.query_row(print, [tree], |row| row.get(0)).doing("prepare a query's count")
    }
}

/// A statement whose one value, `total`, is how many rows the query has on all its pages.
pub(super) fn statement(db: &Connection, sql: &str, pages_itself: bool) -> Result<String> {
    if pages_itself {
        return ending_in(db, sql, "SELECT count(*) AS total FROM matches");
    }
    let mut select = Select::parse(db, sql)?;
    select.modifiers.retain(|modifier| modifier["type"] != "ORDER_MODIFIER");
    Ok(format!("SELECT count(*) AS total FROM ({})", select.to_sql(db)?))
}

/// A statement that has the query's CTEs, and then `last` in place of its own SELECT.
pub(super) fn ending_in(db: &Connection, sql: &str, last: &str) -> Result<String> {
    Select { cte_map: Select::parse(db, sql)?.cte_map, ..Select::parse(db, last)? }.to_sql(db)
}
