//! `lasthop claim`: asks for the sole right to send a job's result.

use std::process::ExitCode;

use anyhow::{Context, Result};
use lasthop_events::{Draft, EventType, Field};
use lasthop_producer::v2::Claim;

use crate::arguments::destination::HttpDestination;
use crate::printing::output;

const URL_HELP: &str = "The service [default: http://127.0.0.1:19470]";

/// Ask to be the one who sends a job's lost result
///
/// Exits 0 if you are, and 1 if you must not send. It prints the answer as JSON. After an error
/// (2), do not send: claim again with the same --attempt-id.
#[derive(clap::Args)]
#[command(mut_arg("url", |it| it.help(URL_HELP)))]
#[command(after_help = "\
Example:
  attempt=$(uuidgen)
  lasthop claim r-1 --attempt-id $attempt && ./send r-1 &&
    lasthop emit delivered --job-id r-1 --attempt-id $attempt --surface slack --thread C42")]
pub struct Args {
    /// The job's id
    #[arg(value_name = "JOB", allow_negative_numbers = true)]
    job_id: String,

    /// Names this send. Two workers that give the same are both granted, so make a new one each time
    #[arg(long, value_name = "ID")]
    attempt_id: String,

    /// The surface that it will go to [default: the job's]
    #[arg(long, value_name = "NAME")]
    surface: Option<String>,

    /// The thread that it will go to [default: the job's]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    thread: Option<String>,

    #[command(flatten)]
    service: HttpDestination,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let attempt = Draft::new(EventType::DeliveryAttempted, self.job_id)
            .with(Field::AttemptId, self.attempt_id)
            .with(Field::Surface, self.surface)
            .with(Field::Thread, self.thread)
            .build();
        let attempt = attempt.context("cannot claim")?;
        let drained = self.service.outbox()?.drain();
        drained.context("cannot send the spool, which may have the job's delivery")?;
        let (answer, code) = match self.service.producer()?.claim_attempt(&attempt)? {
            Claim::Granted(grant) => (serde_json::to_string(&grant)?, 0),
            Claim::Refused(denial) => {
                eprintln!("refused: {}", output::printable(&denial.error, false));
                (serde_json::to_string(&denial)?, 1)
            }
        };
        output::write(|out| writeln!(out, "{answer}")).map(|()| ExitCode::from(code))
    }
}
