//! The commands that print rows: `report`, `orphans`, `find`, `waiting`, `rejects`, `query` and `sql`.

use std::io;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use lasthop_store::NamedQuery;

use crate::arguments::filters::Filters;
use crate::arguments::source::SourceArgs;
use crate::printing::doubts::Doubts;
use crate::printing::output::FormatArgs;
use crate::printing::report;

/// Unless --limit says otherwise, since a search may fit every job.
const MOST_FOUND: u32 = 1000;

#[derive(clap::Args)]
struct Listing {
    /// Print no more than this many rows
    #[arg(long, env = "LASTHOP_LIMIT", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl Listing {
    fn print(&self, name: &str, filters: &Filters) -> Result<()> {
        self.source.read(|source| {
            let rows = filters.query(source, name, self.limit, self.format.format)?;
            self.format.print(&rows)?;
            if rows.more {
                eprintln!("There are more rows than --limit allows.");
            }
            if name != "rejects" {
                Doubts::of(source)?.warn_of_gaps();
            }
            Ok(())
        })
    }
}

/// Print the three counts and the orphans of each surface
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lasthop report --format json")]
pub struct Report {
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl Report {
    pub fn run(self) -> Result<()> {
        self.source.read(|source| report::print(source, self.format))
    }
}

/// List the finished jobs whose delivery is overdue, oldest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lasthop orphans --surface slack --reason misrouted")]
pub struct Orphans {
    /// Only those owed to this surface
    #[arg(long, env = "LASTHOP_SURFACE")]
    surface: Option<String>,
    /// Only those with this reason
    #[arg(long, env = "LASTHOP_REASON")]
    reason: Option<String>,
    /// Only this sort of work
    #[arg(long, env = "LASTHOP_JOB_NAME", value_name = "NAME")]
    job_name: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

impl Orphans {
    pub fn run(self) -> Result<()> {
        let Self { surface, reason, job_name, listing } = self;
        listing.print(
            "orphans",
            &Filters::from_options([
                ("surface", surface),
                ("reason", reason),
                ("job_name", job_name),
            ]),
        )
    }
}

/// Find jobs in any state, newest first
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  lasthop find C42\n  lasthop find --label team=billing --state seen"
)]
pub struct Find {
    /// An id, a thread, a message id, a job name, or a label's value
    #[arg(allow_negative_numbers = true)]
    text: Option<String>,
    /// Only those owed to this thread, or with an event in it
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    thread: Option<String>,
    /// Only those that sent this message
    #[arg(long, value_name = "ID")]
    message_id: Option<String>,
    /// Only those with this label
    #[arg(long, value_name = "KEY=VALUE")]
    label: Option<String>,
    /// Only this sort of work
    #[arg(long, value_name = "NAME")]
    job_name: Option<String>,
    /// Only those owed to this surface
    #[arg(long)]
    surface: Option<String>,
    /// Only those whose result went to this surface
    #[arg(long, value_name = "SURFACE")]
    landed_on: Option<String>,
    /// Only those in this state
    #[arg(long)]
    state: Option<String>,
    /// Only those that finished, or were last heard of, from this day or time on
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

impl Find {
    pub fn run(mut self) -> Result<()> {
        let filters = Filters::from_options([
            ("text", self.text),
            ("thread", self.thread),
            ("message_id", self.message_id),
            ("label", self.label),
            ("job_name", self.job_name),
            ("surface", self.surface),
            ("landed_on", self.landed_on),
            ("state", self.state),
            ("since", self.since),
        ]);
        self.listing.limit.get_or_insert(MOST_FOUND);
        self.listing.print("find", &filters)
    }
}

/// List who is blocked on what: open questions, children, and answers or results on their way
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lasthop waiting --work-surface discord")]
pub struct Waiting {
    /// Only the open questions put on this surface: the candidates for a reply there
    #[arg(long, env = "LASTHOP_WORK_SURFACE", value_name = "SURFACE")]
    work_surface: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

impl Waiting {
    pub fn run(self) -> Result<()> {
        self.listing.print("waiting", &Filters::from_options([("work_surface", self.work_surface)]))
    }
}

/// List the input that was rejected, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lasthop rejects --job r-1")]
pub struct Rejects {
    /// Only those that name this job
    #[arg(long = "job-id", visible_alias = "job", value_name = "ID")]
    job_id: Option<String>,
    /// Only those with this cause, such as unknown_schema
    #[arg(long)]
    cause: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

impl Rejects {
    pub fn run(self) -> Result<()> {
        let filters = Filters::from_options([("job_id", self.job_id), ("cause", self.cause)]);
        self.listing.print("rejects", &filters)
    }
}

/// Run a named query
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lasthop query findings --param finding=leaked --format csv")]
pub struct Query {
    /// The query
    #[arg(value_parser = PossibleValuesParser::new(NamedQuery::ALL.iter().map(|query| query.name)))]
    name: String,
    /// One of its parameters; repeatable
    #[arg(long = "param", env = "LASTHOP_PARAM", value_name = "NAME=VALUE", value_parser = pair)]
    parameters: Vec<(String, String)>,
    #[command(flatten)]
    listing: Listing,
}

fn pair(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Query {
    pub fn run(self) -> Result<()> {
        self.listing.print(&self.name, &Filters::from_parameters(self.parameters))
    }
}

/// Run one read-only SQL statement over jobs, deliveries, events and rejected
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  lasthop sql \"SELECT state, count(*) FROM jobs GROUP BY state\""
)]
pub struct Sql {
    /// The statement, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    query: String,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl Sql {
    pub fn run(self) -> Result<()> {
        let statement = match self.query.as_str() {
            "-" => io::read_to_string(io::stdin()).context("cannot read the statement")?,
            _ => self.query,
        };
        self.format.print(&self.source.read(|source| source.sql(&statement))?)
    }
}
