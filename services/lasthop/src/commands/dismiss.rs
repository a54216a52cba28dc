//! `lasthop dismiss`: closes matters, so that they stop being overdue.

use anyhow::{Context, Result, ensure};
use lasthop_events::{Draft, Event, EventType, Field, Timestamp};
use lasthop_store::{Mode, Rows};
use serde_json::{Map, Value};

use crate::arguments::filters::Filters;
use crate::arguments::source::{Source, SourceArgs};
use crate::client;
use crate::printing::output::FormatArgs;

/// Close jobs by id, or all the overdue ones that match a filter, and list them
///
/// No variable sets a filter, so that one left in the environment cannot close jobs.
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("which").required(true).multiple(true),
    after_help = "\
Examples:
  lasthop dismiss r-1 --summary 'sent by hand'
  lasthop dismiss --surface slack --before 2026-09-01 --dry-run"
)]
pub struct Args {
    /// The jobs' ids
    #[arg(group = "which", value_name = "JOB", conflicts_with_all = ["surface", "job_name", "before"])]
    jobs: Vec<String>,
    /// The overdue jobs of this surface
    #[arg(long, group = "which", value_parser = filled)]
    surface: Option<String>,
    /// The overdue jobs of this sort of work
    #[arg(long, group = "which", value_name = "NAME", value_parser = filled)]
    job_name: Option<String>,
    /// The overdue jobs that finished, or were last heard of, before this day or time
    #[arg(long, group = "which", value_name = "TIME", value_parser = Timestamp::parse_day_or_time)]
    before: Option<Timestamp>,

    /// Who closes them [default: $USER]
    #[arg(long, env = "LASTHOP_ACTOR")]
    actor: Option<String>,
    /// Why
    #[arg(long, env = "LASTHOP_SUMMARY", value_name = "TEXT")]
    summary: Option<String>,
    /// Only list what would be dismissed
    #[arg(long)]
    dry_run: bool,

    /// The service's write token
    #[arg(long, env = "LASTHOP_WRITE_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    write_token: Option<String>,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    source: SourceArgs,
}

/// An empty filter, as from an unset shell variable, would match every job.
fn filled(text: &str) -> Result<String> {
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text.to_owned())
}

impl Args {
    pub fn run(self) -> Result<()> {
        let jobs = self.source.read(|source| self.choose(source))?;
        if !self.dry_run {
            self.send(jobs.iter().map(|job| self.event(job)).collect::<Result<_>>()?)?;
        }
        let columns = ["job_id", "surface", "state", "reason"];
        let rows =
            jobs.iter().map(|job| columns.iter().map(|column| job[*column].clone()).collect());
        self.format.print(&Rows::new(&columns, rows))?;
        let did = if self.dry_run { "Would dismiss" } else { "Dismissed" };
        eprintln!("{did} {} job{}.", jobs.len(), if jobs.len() == 1 { "" } else { "s" });
        Ok(())
    }

    fn choose(&self, source: &Source) -> Result<Vec<Map<String, Value>>> {
        if self.jobs.is_empty() {
            let filters = Filters::from_options([
                ("surface", self.surface.clone()),
                ("job_name", self.job_name.clone()),
                ("before", self.before.map(|time| time.to_string())),
            ]);
            return Ok(filters
                .query(source, "overdue", None, self.format.format)?
                .objects()
                .collect());
        }
        let find = |job_id: &String| {
            source.job(job_id)?.with_context(|| {
                format!("there is no job {job_id:?}, so nothing was dismissed: ids are exact")
            })
        };
        self.jobs.iter().map(find).collect()
    }

    fn event(&self, job: &Map<String, Value>) -> Result<Event> {
        // A dismissal from before the finish has no effect, and this clock may be behind.
        let finished_at = job["finished_at"].as_str().and_then(|time| time.parse().ok());
        let draft = Draft::new(EventType::Dismissed, job["job_id"].as_str())
            .at(finished_at.max(Some(Timestamp::now())))
            .with(Field::Actor, self.actor.clone().or_else(|| std::env::var("USER").ok()))
            .with(Field::Summary, self.summary.as_ref());
        Ok(draft.build()?)
    }

    fn send(&self, events: Vec<Event>) -> Result<()> {
        let Some(mut store) = self.source.store()? else {
            let producer = client::producer(self.source.url(), &self.write_token)?;
            return client::all_accepted(producer.send(&events)?);
        };
        ensure!(
            store.ledger().mode != Some(Mode::Kafka),
            "this store's log is Kafka, where the dismissals belong: start it and use --url"
        );
        store.commit(events.into_iter().collect())?;
        Ok(store.close()?)
    }
}
