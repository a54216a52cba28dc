//! `lasthop emit`: send events to a server or to Kafka.

mod one;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use lasthop_import::Purpose;

use self::one::One;
use crate::arguments::config::is_typed;
use crate::arguments::destination::{self, Destination};
use crate::arguments::inputs::{self, Inputs};
use crate::signals;

/// Send events to a server or to Kafka: from files, from existing tables, or one from options
///
/// With no FILE, events are read from standard input and sent as they come. Sending the same
/// files again changes no verdict.
#[derive(clap::Args)]
#[command(
    subcommand_value_name = "EVENT",
    subcommand_help_heading = "Events",
    disable_help_subcommand = true,
    mut_args = |arg| {
        let shared = arg.get_help_heading() == Some(destination::HEADING);
        arg.global(shared)
    },
    after_help = "Examples:
  lasthop emit events.jsonl
  lasthop emit app.sqlite --brokers localhost:9092
  lasthop emit delivered --job-id r-1 --surface slack"
)]
pub struct Args {
    #[command(flatten)]
    destination: Destination,

    #[command(flatten)]
    inputs: Inputs,

    #[command(subcommand)]
    one: Option<One>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut sender = self.destination.sender()?;
        if let Some(one) = self.one {
            ensure!(self.inputs.is_empty(), "emit either files or one event, not both at once");
            ensure!(
                !is_typed("--timezone"),
                "--timezone is for tables: give one event's times with their offset"
            );
            sender.send([one.event()?])?;
            return Ok(ExitCode::SUCCESS);
        }

        let scratch = signals::scratch_directory()?;
        let mut sent = 0;
        let totals = self.inputs.read(Purpose::Send, scratch.path(), |batch| {
            let events = batch.events().len();
            sender.send_batch(batch).with_context(|| {
                format!("stopped after sending {sent} events, which are safe to send again")
            })?;
            sent += events;
            Ok(())
        })?;
        if let Some(finding) = totals.finding {
            inputs::say(&format!("note: {finding}"));
        }
        eprintln!("Events sent: {sent}");
        ensure!(
            totals.rejected == 0,
            "rejected and not sent: {}, as listed above; mend the input and emit it again",
            totals.rejected
        );
        Ok(ExitCode::SUCCESS)
    }
}
