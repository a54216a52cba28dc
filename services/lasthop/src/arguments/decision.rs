//! How `dismiss` and `reopen` put an operator's decision on record.

use anyhow::{Context, Result, ensure};
use lasthop_events::{Draft, Event, EventType, Field, Timestamp};
use lasthop_store::{Mode, Rows};
use serde_json::{Map, Value};

use crate::arguments::source::{Source, SourceArgs};
use crate::client;
use crate::printing::output::FormatArgs;

pub type Job = Map<String, Value>;

#[derive(clap::Args)]
pub struct Decision {
    /// Who decides this, for the record [default: $USER]
    #[arg(long, env = "LASTHOP_ACTOR")]
    actor: Option<String>,
    /// The reason, for the record
    #[arg(long, env = "LASTHOP_SUMMARY", value_name = "TEXT")]
    summary: Option<String>,
    /// A token that can operate, such as the service's write token
    #[arg(long, env = "LASTHOP_WRITE_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    write_token: Option<String>,
    #[command(flatten)]
    pub format: FormatArgs,
    #[command(flatten)]
    pub source: SourceArgs,
}

/// All of these jobs, or an error that says that none was `done`.
pub fn find(source: &Source, job_ids: &[String], done: &str) -> Result<Vec<Job>> {
    let find = |job_id: &String| {
        let missing =
            || format!("there is no job {job_id:?}, so nothing was {done}: ids are exact");
        source.job(job_id)?.with_context(missing)
    };
    job_ids.iter().map(find).collect()
}

impl Decision {
    pub fn record(&self, event_type: EventType, jobs: &[Job]) -> Result<()> {
        let now = Timestamp::now();
        let events =
            jobs.iter().map(|job| self.event(event_type, job, now)).collect::<Result<Vec<_>>>()?;
        let Some(store) = self.source.store()? else {
            let producer = client::producer(self.source.url(), &self.write_token)?;
            return client::all_accepted(producer.send(&events)?);
        };
        ensure!(
            store.log().mode != Some(Mode::Kafka),
            "this store's log is Kafka, where the decision belongs: start it and use --url"
        );
        store.commit(events.into_iter().collect())?;
        Ok(store.close()?)
    }

    pub fn print(&self, did: &str, jobs: &[Job]) -> Result<()> {
        let columns = ["job_id", "surface", "state", "reason"];
        let rows =
            jobs.iter().map(|job| columns.iter().map(|column| job[*column].clone()).collect());
        self.format.print(&Rows::new(&columns, rows))?;
        eprintln!("{did} {} job{}.", jobs.len(), if jobs.len() == 1 { "" } else { "s" });
        Ok(())
    }

    /// It has no effect unless it follows the finish, the losses and the decisions before, and this
    /// clock may be behind.
    fn event(&self, event_type: EventType, job: &Job, now: Timestamp) -> Result<Event> {
        let time = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
        let story = job.get("events").and_then(Value::as_array).into_iter().flatten();
        let followed = ["dismissed", "reopened", "delivery_failed", "not_found"];
        let earlier = story.filter(|it| followed.iter().any(|name| it["type"] == *name));
        let after = earlier.filter_map(|it| time(&it["occurred_at"])).map(|at| Timestamp(at.0 + 1));
        let draft = Draft::new(event_type, job["job_id"].as_str())
            .at(after.chain(time(&job["finished_at"])).fold(now, Ord::max))
            .with(Field::Actor, self.actor.clone().or_else(|| std::env::var("USER").ok()))
            .with(Field::Summary, self.summary.as_ref());
        Ok(draft.build()?)
    }
}
