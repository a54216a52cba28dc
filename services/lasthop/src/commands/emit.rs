//! `lasthop emit`: send events to a server or to Kafka.

mod one;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lasthop_events::{Batch, Timestamp, Warning};
use lasthop_import::Purpose;
use lasthop_store::Settings;

use self::one::One;
use crate::arguments::command_line::is_typed;
use crate::arguments::destination::{self, Destination};
use crate::arguments::inputs::{self, Inputs};
use crate::printing::doubts::subject;
use crate::signals;

/// The variable by which `lasthop run` tells the `emit` inside it to use the spool.
pub const SPOOL_AFTER: &str = "LASTHOP_SPOOL_AFTER";
/// How many different warnings are printed. The service hears of them all.
const MAX_WARNINGS: usize = 20;

/// Send events to a server or to Kafka: from files, from existing tables, or one from options
///
/// With no FILE, events are read from standard input and sent as they come. Sending the same
/// files again changes no verdict. Whatever waits in the spool is sent too.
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

    /// If Lasthop has not stored the events within this time, put them in the spool and succeed.
    /// `lasthop run` sets it for its command
    #[arg(long, env = SPOOL_AFTER, value_name = "DURATION", help_heading = destination::HEADING)]
    #[arg(value_parser = Settings::parse_duration)]
    spool_after: Option<Duration>,

    #[command(flatten)]
    inputs: Inputs,

    #[command(subcommand)]
    one: Option<One>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (outbox, mut told) = (self.destination.outbox()?, BTreeSet::new());
        let mut send = |batch: Batch| {
            print_warnings(&batch, &mut told);
            match self.spool_after {
                Some(timeout) => outbox.send_or_spool(batch, timeout),
                None => outbox.send(batch),
            }
        };
        if let Some(one) = self.one {
            ensure!(self.inputs.is_empty(), "emit either files or one event, not both at once");
            ensure!(
                !is_typed("--timezone"),
                "--timezone is for tables: give one event's times with their offset"
            );
            send(Batch::from_iter([one.event(Timestamp::now())?]))?;
            return Ok(ExitCode::SUCCESS);
        }

        let scratch = signals::scratch_directory()?;
        let mut sent = 0;
        let totals = self.inputs.read(Purpose::Send, scratch.path(), |batch| {
            let events = batch.events().len();
            send(batch).with_context(|| {
                format!("stopped after sending {sent} events, which are safe to send again")
            })?;
            sent += events;
            Ok(())
        })?;
        if sent == 0 {
            outbox.send(Batch::default()).context("cannot send the events in the spool")?;
        }
        if let Some(finding) = totals.finding {
            inputs::say(&format!("note: {finding}"));
        }
        eprintln!("Events sent: {sent}");
        ensure!(
            totals.rejected == 0,
            "rejected and not sent: {}, as listed above; fix the input and emit it again",
            totals.rejected
        );
        Ok(ExitCode::SUCCESS)
    }
}

fn print_warnings(batch: &Batch, told: &mut BTreeSet<Warning>) {
    for (place, warning) in batch.warnings() {
        if told.len() < MAX_WARNINGS && told.insert(warning.clone()) {
            let subject = subject(batch.events()[*place].event.job_id());
            // A closed standard error must not fail the command that reports a delivery.
            let _ = writeln!(io::stderr(), "warning: {subject}: {warning}");
        }
    }
}
