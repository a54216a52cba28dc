//! `lasthop reconcile`: records what someone saw where a job's result is owed.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use lasthop_events::{Timestamp, json};
use lasthop_producer::v2::{Look, Reconciled};
use lasthop_server::{looked_too_early, reconciled};
use lasthop_store::{Limits, Mode, Rows, Store};
use lasthop_verdict::{Reconciliation, Step};
use serde_json::from_value;

use crate::arguments::config::EngineArgs;
use crate::arguments::destination::HttpDestination;
use crate::printing::output::{FormatArgs, printable};

const URL_HELP: &str = "The service [default: http://127.0.0.1:19470]";
const COLUMNS: [&str; 5] = ["job_id", "state", "reason", "next_action", "may_send"];

/// Say whether a job's result is there, once you have looked
///
/// It lists the jobs as they then stand. It exits 1 if a look was refused as too early, as when a
/// send may still have been under way, and 2 after an error. Either way it goes on to the next job.
#[derive(clap::Args)]
#[command(
    mut_arg("url", |it| it.help(URL_HELP)),
    group = clap::ArgGroup::new("answer").required(true),
    after_help = "\
Examples:
  lasthop reconcile r-1 --arrived
  lasthop reconcile r-2 --not-found --resend --summary 'read the whole thread'"
)]
pub struct Args {
    /// The jobs' ids
    #[arg(required = true, value_name = "JOB", allow_negative_numbers = true)]
    jobs: Vec<String>,

    /// The whole result is there
    #[arg(long, group = "answer")]
    arrived: bool,
    /// None of the result is there
    #[arg(long, group = "answer")]
    not_found: bool,
    /// With --not-found: allow one more try, whatever the job's failure_policy
    #[arg(long, conflicts_with = "arrived")]
    resend: bool,

    /// The surface that you looked at [default: the owed one]
    #[arg(long, value_name = "NAME")]
    surface: Option<String>,
    /// The thread that you looked in [default: the owed one]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    thread: Option<String>,
    /// The id of the message that you found, so that its receipts count for the job
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    message_id: Option<String>,
    /// Who looked [default: $USER]
    #[arg(long, env = "LASTHOP_ACTOR")]
    actor: Option<String>,
    /// A note on what you saw
    #[arg(long, env = "LASTHOP_SUMMARY", value_name = "TEXT")]
    summary: Option<String>,
    /// When you began to look [default: now]
    #[arg(long, value_name = "TIME")]
    looked_at: Option<Timestamp>,

    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    service: HttpDestination,
    /// A stopped store's directory, to use in place of a service
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let Some(dir) = &self.data else {
            let drained = self.service.outbox()?.drain();
            drained.context("cannot send the spool, which may have a send of the job")?;
            let producer = self.service.producer()?;
            return self.each_job(|look| Ok(producer.reconcile(look)?));
        };
        let store = self.engine.open(dir)?;
        ensure!(
            store.log().mode != Some(Mode::Kafka),
            "this store's log is Kafka, where the look belongs: start it and use --url"
        );
        let code = self.each_job(|look| reconcile_in(&store, look))?;
        Ok(store.close().map(|()| code)?)
    }

    fn each_job(&self, mut reconcile: impl FnMut(&Look) -> Result<Reconciled>) -> Result<ExitCode> {
        let (mut rows, mut code) = (Vec::new(), 0);
        for job_id in &self.jobs {
            let (said, own_code) = match reconcile(&self.look(job_id)) {
                Ok(Reconciled::Recorded(job)) => {
                    let row = serde_json::to_value(&job)?;
                    rows.push(COLUMNS.map(|column| row[column].clone()).to_vec());
                    (job.message, 0)
                }
                Ok(Reconciled::TooEarly(denial)) => (format!("refused: {}", denial.error), 1),
                Err(error) => (format!("error: {error:#}"), 2),
            };
            eprintln!("{}", printable(&format!("{job_id}: {said}"), false));
            code = own_code.max(code);
        }
        self.format.print(&Rows::new(&COLUMNS, rows)).map(|()| ExitCode::from(code))
    }

    fn look(&self, job_id: &str) -> Look {
        let mut look = if self.arrived { Look::arrived(job_id) } else { Look::not_found(job_id) };
        (look.resend, look.looked_at) = (self.resend, self.looked_at);
        (look.surface, look.thread) = (self.surface.clone(), self.thread.clone());
        (look.message_id, look.summary) = (self.message_id.clone(), self.summary.clone());
        look.actor = self.actor.clone().or_else(|| std::env::var("USER").ok());
        look
    }
}

/// Does what the service would. Nothing else writes to a stopped store, so no order needs keeping.
fn reconcile_in(store: &Store, look: &Look) -> Result<Reconciled> {
    let body = serde_json::to_vec(look)?;
    let asked = Reconciliation::read(json::pairs(&body)?, store.clock().now())?;
    loop {
        let found = store.reader().reconcilable(&asked, Limits::NONE)?;
        match found.context("there is no such job: ids are exact")? {
            (_, Step::Store(event)) => store.commit([event].into_iter().collect())?,
            (job, Step::Done) => return Ok(Reconciled::Recorded(from_value(reconciled(&job))?)),
            (job, Step::TooEarly(from)) => {
                return Ok(Reconciled::TooEarly(from_value(looked_too_early(&asked, &job, from))?));
            }
        }
    }
}
