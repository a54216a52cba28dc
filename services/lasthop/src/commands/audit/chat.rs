//! `audit --from slack` and `--from discord`: one round of the witness, with no service.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use lasthop_events::{Batch, Clock, Event, Reading, Timestamp};
use lasthop_server::to_the_second;
use lasthop_store::Rows;
use lasthop_witness::{Chat, Health, Service, State, Witness};
use serde_json::Value;

use crate::arguments::chat::ChatArgs;
use crate::arguments::source::Source;
use crate::printing::doubts::warn;
use crate::printing::output::{self, Format, FormatArgs, plain, table};

const PERIOD: Duration = Duration::from_secs(7 * 86_400);
const NO_REQUEST: &str = "No request to the bot was found, so this is not an all clear. Check --bot \
                          and --since, and that the bot is in the channels.";

/// A service that has no job, and keeps what it is sent.
#[derive(Default)]
struct Collector(Batch);

impl Service for Collector {
    fn job_versions(&mut self, _: &[(String, String)], _: u32) -> Result<Vec<Value>> {
        Ok(Vec::new())
    }

    fn job(&mut self, _: &str) -> Result<Option<Value>> {
        Ok(None)
    }

    fn send(&mut self, events: &[Event]) -> Result<()> {
        for event in events.iter().cloned() {
            self.0.accept(Reading { event, unknown_fields: Vec::new() }, Timestamp::now(), None);
        }
        Ok(())
    }
}

/// The events of every request's job, and what could not be read.
pub fn read(
    chat: Chat,
    args: &ChatArgs,
    exports: &[PathBuf],
    as_of: Option<Timestamp>,
) -> Result<(Batch, Health)> {
    let (clock, never) = (Clock::system(), Duration::from_secs(u32::MAX.into()));
    let usual = exports.is_empty().then_some(PERIOD);
    let schedule = args.schedule(as_of.unwrap_or(clock.now()), usual, PERIOD);
    let (settings, platform) = (args.settings(chat, never)?, args.open(chat, exports)?);
    let mut witness =
        Witness::new(platform, Collector::default(), State::default(), settings, schedule, clock);
    witness.round()?;
    let health = witness.health().lock().clone();
    Ok((witness.service.0, health))
}

/// Lists the requests that got no answer.
pub fn print(source: &Source, format: FormatArgs, is_whole: bool) -> Result<()> {
    let unanswered = source.sql(
        "SELECT started_at AS asked_at, job_id, summary AS link FROM jobs
         WHERE state = 'abandoned' ORDER BY ALL",
    )?;
    let total = source.sql("SELECT count(*) AS requests FROM jobs WHERE state <> 'running'")?;
    let total = total.objects().next().and_then(|it| it["requests"].as_u64()).unwrap_or_default();
    if format.format != Format::Table {
        if total == 0 && is_whole {
            warn(NO_REQUEST);
        }
        return format.print(&unanswered);
    }
    let requests = if total == 1 { "request" } else { "requests" };
    let headline = match (total, unanswered.len()) {
        (0, _) if is_whole => NO_REQUEST.to_owned(),
        (_, 0) if is_whole => format!("Every request got an answer ({total})."),
        (_, 0) => {
            format!("Some of the chat could not be read. The rest has {total} answered {requests}.")
        }
        (_, count) => format!("{count} of {total} {requests} got no answer:"),
    };
    let rows = unanswered.objects().map(|mut row| {
        row["asked_at"] = to_the_second(&plain(&row["asked_at"])).into();
        row.into_values().collect()
    });
    let list = Rows::new(&["asked_at", "job_id", "link"], rows);
    output::write(|out| match list.is_empty() {
        true => writeln!(out, "{headline}"),
        false => writeln!(out, "{headline}\n\n{}", table(&list)),
    })
}
