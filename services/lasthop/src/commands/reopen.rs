//! `lasthop reopen`: takes dismissals back.

use anyhow::Result;
use lasthop_events::EventType;

use crate::arguments::decision::{self, Decision};

/// Take the dismissal of jobs back, and list them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lasthop reopen r-1 --summary 'dismissed by mistake'")]
pub struct Args {
    /// The jobs' ids
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    #[command(flatten)]
    decision: Decision,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let jobs = self.decision.source.read(|it| decision::find(it, &self.jobs, "reopened"))?;
        self.decision.record(EventType::Reopened, &jobs)?;
        self.decision.print("Reopened", &jobs)
    }
}
