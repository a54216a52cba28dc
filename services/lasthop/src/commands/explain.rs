//! `lasthop explain`: one job's story, its verdict, and what to do.

use std::io::{self, Write};

use anyhow::{Context, Result};
use lasthop_store::Rows;
use serde_json::{Map, Value};

use crate::arguments::source::SourceArgs;
use crate::printing::doubts::Doubts;
use crate::printing::output::{self, Format, FormatArgs, plain, table};

/// Tell a job's story in time order, why it has its verdict, and what to do next
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lasthop explain r-1")]
pub struct Args {
    /// The job's id
    job: String,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let job = self.source.read(|source| {
            let job = source.job(&self.job)?;
            Doubts::of(source).inspect(Doubts::warn_of_gaps).map(|_| job)
        })?;
        let job = job.with_context(|| {
            format!(
                "there is no job {:?}: ids are exact, and `lasthop orphans` lists some",
                self.job
            )
        })?;
        if self.format.format == Format::Table {
            return output::write(|out| tell(&Value::Object(job), out));
        }
        let columns: Vec<&str> = job.keys().map(String::as_str).collect();
        self.format.print(&Rows::new(&columns, [job.values().cloned().collect()]))
    }
}

fn tell(job: &Value, out: &mut dyn Write) -> io::Result<()> {
    let aside = |value: &Value| {
        if value.is_null() { String::new() } else { format!(" ({})", plain(value)) }
    };
    let flag = if job["orphan"] == true {
        ", an orphan"
    } else if job["overdue"] == true {
        ", overdue"
    } else {
        ""
    };
    let (id, name) = (plain(&job["job_id"]), aside(&job["job_name"]));
    writeln!(out, "{id}{name}: {}{}{flag}\n", plain(&job["state"]), aside(&job["reason"]))?;

    let events = job["events"].as_array().map_or(&[][..], Vec::as_slice);
    let lines = events.iter().filter_map(Value::as_object).map(line);
    writeln!(out, "{}", table(&Rows::new(&["occurred_at", "event", "with"], lines)))?;
    if job["events_total"] != events.len() {
        writeln!(out, "Of {} events, these are the first and the last.", job["events_total"])?;
    }

    let explanation = &job["explanation"];
    writeln!(out, "\nWhy: {}", plain(&explanation["verdict"]))?;
    for (finding, meaning) in explanation["findings"].as_object().into_iter().flatten() {
        writeln!(out, "Finding ({finding}): {}", plain(meaning))?;
    }
    // `next_action` is then unsafe, and `next_step` says so in its place.
    let action = if job["caught_up"] == false { String::new() } else { aside(&job["next_action"]) };
    writeln!(out, "Next{action}: {}", plain(&explanation["next_step"]))
}

fn line(event: &Map<String, Value>) -> Vec<Value> {
    let own = |name: &str| !["type", "job_id", "occurred_at", "received_at"].contains(&name);
    let fields = event.iter().filter(|(name, _)| own(name)).map(|(name, value)| match value {
        Value::String(word) if !word.contains(char::is_whitespace) => format!("{name}={word}"),
        other => format!("{name}={other}"),
    });
    let column = |name: &str| event.get(name).cloned().unwrap_or_default();
    let kind = if event.contains_key("job_id") { "" } else { " (receipt)" };
    let name = format!("{}{kind}", plain(&column("type")));
    vec![column("occurred_at"), name.into(), fields.collect::<Vec<_>>().join(" ").into()]
}
