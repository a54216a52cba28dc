//! `lasthop audit`: load files into a scratch store, and report on it.

mod chat;
mod checks;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use lasthop_events::{Batch, Timestamp};
use lasthop_import::Purpose;
use lasthop_store::{Settings, Store, StoreOptions};
use lasthop_witness::Chat;

use self::checks::Check;
use crate::arguments::chat::{ChatArgs, OPTIONS as CHAT_OPTIONS};
use crate::arguments::command_line::is_typed;
use crate::arguments::config::ConfigArgs;
use crate::arguments::inputs::{Inputs, Totals};
use crate::arguments::source::Source;
use crate::commands::watch::all_was_read;
use crate::printing::doubts::Doubts;
use crate::printing::output::{self, Format};
use crate::printing::report::{self, ReportArgs};
use crate::signals;

/// Report on files of events, on tables and logs that you already have, or on a chat, with no server
///
/// Exits 2 if any input was rejected or could not be read, after printing the report on the rest.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  lasthop audit events.jsonl --fail-on orphans
  lasthop audit events.jsonl --label team=billing
  lasthop audit --from slack --since 30d
  lasthop audit app.sqlite --window 30d
  lasthop audit --jobs jobs.csv --deliveries deliveries.csv --origin-surface slack
  lasthop audit --from openclaw-cron ~/.openclaw --sql 'SELECT id, state FROM jobs'")]
pub struct Args {
    /// Judge at this time, and ignore later events. A day means its start, in UTC [default: now]
    #[arg(long, env = "LASTHOP_AS_OF", value_name = "TIME")]
    #[arg(value_parser = Timestamp::parse_day_or_time)]
    as_of: Option<Timestamp>,

    /// Count the jobs that finished within this time, such as 30d [default: the setting, or 7d]
    #[arg(long, env = "LASTHOP_WINDOW", value_name = "DURATION")]
    #[arg(value_parser = Settings::parse_duration)]
    window: Option<Duration>,

    /// Print this query's rows in place of the report
    #[arg(long, env = "LASTHOP_SQL", value_name = "QUERY", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["label", "by"])]
    sql: Option<String>,

    /// Exit 1 if any job, of any age and not dismissed, is one of these
    #[arg(long, env = "LASTHOP_FAIL_ON", value_name = "CHECK", value_delimiter = ',')]
    #[arg(ignore_case = true)]
    fail_on: Vec<Check>,

    #[command(flatten)]
    report: ReportArgs,

    #[command(flatten)]
    config: ConfigArgs,

    #[command(flatten)]
    inputs: Inputs,

    #[command(flatten)]
    chat: ChatArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let scratch = signals::scratch_directory()?;
        let given = self.config.settings()?.unwrap_or_default();
        let window = self.window.unwrap_or(given.window);
        let settings = Some(Settings { window, retention: None, ..given });
        let options = StoreOptions { settings, ..StoreOptions::default() };
        let store = Store::open(&scratch.path().join("store"), &options)?;

        let mut later = 0;
        let mut take = |mut batch: Batch| {
            if let Some(as_of) = self.as_of {
                let records = batch.records();
                batch.retain(|event| event.occurred_at() <= as_of);
                later += records - batch.records();
            }
            store.append(batch)?;
            Ok(())
        };
        let (totals, health) = match self.chat()? {
            Some((chat, exports)) => {
                let (batch, health) = chat::read(chat, &self.chat, exports, self.as_of)?;
                take(batch).map(|()| (Totals::default(), Some(health)))?
            }
            None => {
                let purpose = self.as_of.map_or(Purpose::Audit, Purpose::AuditAt);
                (self.inputs.read(purpose, scratch.path(), take)?, None)
            }
        };
        if let Some(as_of) = self.as_of.filter(|_| later > 0) {
            eprintln!("note: events later than {as_of} ({later}) were ignored");
        }
        store.catch_up()?;
        store.freeze_clock(self.as_of.unwrap_or_else(|| store.clock().now()))?;
        store.backdate_schedules()?;
        let source = Source::Store(store.reader());

        match health.as_ref().filter(|_| self.sql.is_none()) {
            Some(health) => chat::print(&source, self.report.format, health.problems.is_empty())?,
            None => self.print(&source, totals.finding.as_deref())?,
        }
        let passed = checks::pass(&store.reader(), &self.fail_on, &self.report.labels);
        health.iter().try_for_each(all_was_read)?;
        ensure!(
            totals.rejected == 0,
            "rejected lines or rows ({}) are missing from this audit; fix them, as listed above, \
             and run it again",
            totals.rejected
        );
        Ok(if passed? { ExitCode::SUCCESS } else { ExitCode::from(1) })
    }

    /// The chat to read, and its exports. An option that cannot apply is an error.
    fn chat(&self) -> Result<Option<(Chat, &[PathBuf])>> {
        let chat = self.inputs.chat()?;
        let (others, cause) = match chat {
            Some(_) => (&["--label", "--by", "--window"][..], "does not apply to a chat"),
            None => (&CHAT_OPTIONS[..], "needs --from slack or --from discord"),
        };
        match others.iter().find(|it| is_typed(it)) {
            Some(option) => bail!("{option} {cause}"),
            None => Ok(chat),
        }
    }

    fn print(&self, source: &Source, finding: Option<&str>) -> Result<()> {
        let finding = finding.map(|text| format!("Finding: {}", output::printable(text, true)));
        if self.sql.is_none() && self.report.format.format == Format::Table {
            finding.iter().try_for_each(|text| output::write(|out| writeln!(out, "{text}\n")))?;
            return report::print(source, &self.report);
        }
        // Rows have no room for what the report says in words.
        finding.iter().for_each(|text| eprintln!("{text}"));
        let summary = source.query("summary", &self.report.labels.and(&[]), None)?;
        let summary = summary.objects().next().unwrap_or_default();
        if summary["events"] == 0 {
            eprintln!("warning: no events were audited, so this is not an all clear");
        }
        if let Some(sql) = &self.sql {
            Doubts::of(source)?.warn_of_gaps();
            return self.report.format.print(&source.sql(sql)?);
        }
        if summary["outside_window"] != 0 {
            eprintln!(
                "note: owed jobs that finished before the window ({}) count only as orphans; \
                 widen it with --window",
                summary["outside_window"]
            );
        }
        report::print(source, &self.report)
    }
}
