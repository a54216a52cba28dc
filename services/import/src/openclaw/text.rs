//! Reads runs from JSON: an old log, with a run a line, or pages from OpenClaw's command line.

use anyhow::{Context, Result, bail};
use lasthop_events::split::Splitter;
use lasthop_events::{Input, Rejection, json};
use rusqlite::Connection;

use super::history::{History, Run};
use crate::open::Opened;

/// A file that starts with this many records that are no runs is taken to be something else.
const MAX_LEADING_REJECTS: usize = 10_000;

pub(super) fn read(opened: Opened, history: &mut History<'_, '_>) -> Result<()> {
    let Opened { name, bytes, .. } = opened;
    let mut file = File { name: &name, history, held: Some(Vec::new()) };
    let mut items = Splitter::new(bytes);
    while let Some(item) = items.next_item().with_context(|| format!("cannot read {name}"))? {
        let line = item.line;
        match Run::new(item.bytes) {
            Err(_) if is_page(item.bytes) => file.page(line, item.bytes)?,
            run => file.take(line.to_string(), run)?,
        }
    }
    file.refuse_if_foreign()
}

fn is_page(bytes: &[u8]) -> bool {
    let is_list = |value: &Input<'_>| matches!(value, Input::List(_));
    json::pairs(bytes).is_ok_and(|all| all.iter().any(|(key, v)| key == "entries" && is_list(v)))
}

struct File<'a, 'b, 'c> {
    name: &'a str,
    history: &'a mut History<'b, 'c>,
    /// Until a run shows that this is run history, rejects wait here, so that a file of another
    /// kind gets one message and not one a line.
    held: Option<Vec<(String, Rejection)>>,
}

impl File<'_, '_, '_> {
    fn take(&mut self, line: String, run: Result<Run<'_>, Rejection>) -> Result<()> {
        let place = |line: &str| format!("{}:{line}", self.name);
        match (run, &mut self.held) {
            (Ok(run), held) => {
                for (line, rejection) in held.take().unwrap_or_default() {
                    self.history.reject(place(&line), rejection)?;
                }
                self.history.add(place(&line), run)
            }
            (Err(rejection), None) => self.history.reject(place(&line), rejection),
            (Err(rejection), Some(held)) if held.len() < MAX_LEADING_REJECTS => {
                held.push((line, rejection));
                Ok(())
            }
            (Err(_), Some(_)) => self.refuse_if_foreign(),
        }
    }

    /// SQLite takes the page apart because, unlike DuckDB, it does not refuse a whole page for
    /// one entry's bad escape.
    fn page(&mut self, line: u64, page: &[u8]) -> Result<()> {
        let (sqlite, page) = (Connection::open_in_memory()?, [str::from_utf8(page)?]);
        let mut entries = sqlite.prepare(
            "SELECT iif(type = 'object', value, type) FROM json_each(?1, '$.entries') ORDER BY key",
        )?;
        let mut listed = 0;
        for entry in entries.query_map(page, |row| row.get::<_, String>(0))? {
            listed += 1;
            self.take(format!("{line} entry {listed}"), Run::new(entry?.as_bytes()))?;
        }
        let total = "SELECT CAST(coalesce(?1 ->> 'total', 0) AS INTEGER)";
        let total: i64 = sqlite.query_row(total, page, |row| row.get(0))?;
        if total > listed {
            self.history.sink.find(format!(
                "{}:{line} lists only {listed} of {total} runs. Unless the other pages are given \
                 too, the rest were not checked; OpenClaw's folder has them all.",
                self.name
            ));
        }
        Ok(())
    }

    fn refuse_if_foreign(&self) -> Result<()> {
        let Some((line, rejection)) = self.held.iter().flatten().next() else { return Ok(()) };
        bail!(
            "{} has no OpenClaw cron runs (line {line}: {}); they are in state/openclaw.sqlite, \
             in cron/runs and in the JSON of `openclaw cron runs`",
            self.name,
            rejection.message
        )
    }
}
