//! Makes JSON objects the rows of a DuckDB relation.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use duckdb::{Appender, params};
use lasthop_events::split::Splitter;
use lasthop_events::{Cause, Rejection, json};
use lasthop_store::literal;

use super::duck::{MAX_COLUMNS, identifiers};
use super::{Duck, LINE};
use crate::Purpose;
use crate::open::Opened;
use crate::sink::Sink;

/// Goes through the events' own splitter, which knows lines and steps over a broken one.
pub(super) fn load(
    duck: &Duck,
    opened: Opened,
    relation: &str,
    purpose: Purpose,
    sink: &Sink<'_>,
) -> Result<()> {
    let Opened { name, bytes, .. } = opened;
    let reject = |line, why| sink.reject_unquoted(format!("{name}:{line}"), why, purpose);
    let mut records = Records::new(duck, relation)?;
    let mut keys = BTreeSet::<String>::new();
    let mut items = Splitter::new(bytes);
    while let Some(item) = items.next_item()? {
        match json::pairs(item.bytes) {
            Ok(pairs) => {
                keys.extend(pairs.into_iter().map(|(key, _)| key.into_owned()));
                ensure!(keys.len() <= MAX_COLUMNS, "its rows have over {MAX_COLUMNS} keys");
                records.push(item.line, str::from_utf8(item.bytes)?)?;
            }
            Err(rejection) => reject(item.line, rejection)?,
        }
    }
    records.finish(&Vec::from_iter(keys), reject)
}

pub(crate) struct Records<'a> {
    duck: &'a Duck,
    relation: &'a str,
    appender: Appender<'a>,
}

impl<'a> Records<'a> {
    pub(crate) fn new(duck: &'a Duck, relation: &'a str) -> Result<Self> {
        let table = format!("raw_{relation}");
        duck.execute(&format!("CREATE TABLE staging.{table} (line UBIGINT, record VARCHAR)"))?;
        Ok(Self { duck, relation, appender: duck.connection.appender_to_db(&table, "staging")? })
    }

    pub(crate) fn push(&mut self, line: u64, record: &str) -> Result<()> {
        Ok(self.appender.append_row(params![line, record])?)
    }

    /// Makes the relation, with `_line`, `_record` and a column for each of `keys`.
    pub(crate) fn finish(
        mut self,
        keys: &[String],
        reject: impl Fn(u64, Rejection) -> Result<()>,
    ) -> Result<()> {
        self.appender.flush()?;
        let (duck, relation) = (self.duck, self.relation);
        // DuckDB checks escapes at depths that the splitter skips, and one would fail every query.
        let invalid = format!(
            "DELETE FROM staging.raw_{relation} WHERE NOT json_valid(record) RETURNING line::VARCHAR"
        );
        for line in duck.texts(&invalid)?.into_iter().flatten().flatten() {
            let problem = "not valid JSON: a \\u escape is half of a character";
            reject(line.parse()?, Cause::Malformed.because(problem))?;
        }

        let pointer = |key: &String| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        let pointers: Vec<_> = keys.iter().map(|key| literal(&pointer(key))).collect();
        let columns: String = (1..)
            .zip(identifiers(keys.iter().map(String::as_str)))
            .map(|(index, name)| format!("cells[{index}] AS {name}, "))
            .collect();
        duck.execute(&format!(
            "CREATE VIEW {relation} AS
             SELECT {columns} line AS {LINE}, record::JSON AS _record
             FROM (SELECT *, json_extract_string(record, [{}]::VARCHAR[]) AS cells
                   FROM staging.raw_{relation})",
            pointers.join(", ")
        ))
    }
}
