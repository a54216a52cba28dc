//! Where `emit` and `run` send events.

use std::collections::BTreeSet;
use std::env;
use std::io::{self, Write};
use std::process::Command;

use anyhow::{Result, ensure};
use lasthop_events::{Batch, Event, Warning};
use lasthop_producer::v2::{HttpProducer, KafkaProducer};

use crate::arguments::kafka::KafkaArgs;
use crate::client::{self, DEFAULT_URL};
use crate::printing::doubts::subject;

pub const HEADING: &str = "Destination";
/// How many different warnings are printed. The service hears of them all.
const MAX_WARNINGS: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct Destination {
    /// The service or gateway [default, unless there are --brokers: http://127.0.0.1:19470]
    #[arg(long, env = "LASTHOP_URL")]
    url: Option<String>,

    /// The service's write token
    #[arg(long, env = "LASTHOP_WRITE_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    write_token: Option<String>,

    #[command(flatten)]
    kafka: KafkaArgs,
}

impl Destination {
    /// Checks the settings, and does not connect yet.
    pub fn sender(&self) -> Result<Sender> {
        let producer = if self.is_kafka()? { self.kafka.producer()? } else { None };
        let url = self.url.as_deref().unwrap_or(DEFAULT_URL);
        let route = match producer {
            Some(producer) => Route::Kafka(producer),
            None => Route::Http(client::producer(url, &self.write_token)?),
        };
        Ok(Sender { route, told: BTreeSet::new() })
    }

    /// Given both, an option outranks a variable.
    fn is_kafka(&self) -> Result<bool> {
        let (Some(url), Some(brokers)) = (&self.url, &self.kafka.brokers) else {
            return Ok(self.kafka.brokers.is_some());
        };
        let inherited = |name, value| env::var(name).is_ok_and(|set| set == value);
        let url_inherited = inherited("LASTHOP_URL", url.as_str());
        ensure!(
            url_inherited != inherited("LASTHOP_BROKERS", brokers),
            "events go to a service or to Kafka, not both: drop --url (LASTHOP_URL) or --brokers \
             (LASTHOP_BROKERS)"
        );
        Ok(url_inherited)
    }

    /// Makes a wrapped command's own `lasthop emit` reach the same place.
    pub fn pass_on(&self, command: &mut Command) -> Result<()> {
        let KafkaArgs { brokers, topics, schema_registry, .. } = &self.kafka;
        let (unused, variables) = if self.is_kafka()? {
            let variables = vec![
                ("LASTHOP_BROKERS", brokers.as_ref()),
                ("LASTHOP_TOPIC", topics.first()),
                ("LASTHOP_SCHEMA_REGISTRY", schema_registry.as_ref()),
            ];
            ("LASTHOP_URL", variables)
        } else {
            let token = ("LASTHOP_WRITE_TOKEN", self.write_token.as_ref());
            ("LASTHOP_BROKERS", vec![("LASTHOP_URL", self.url.as_ref()), token])
        };
        let variables = variables.into_iter().filter_map(|(name, value)| Some((name, value?)));
        command.env_remove(unused).envs(variables);
        Ok(())
    }
}

enum Route {
    Http(HttpProducer),
    Kafka(KafkaProducer),
}

pub struct Sender {
    route: Route,
    /// The warnings that have been printed.
    told: BTreeSet<Warning>,
}

impl Sender {
    /// Returns once every event is durable.
    pub fn send(&mut self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        self.send_batch(events.into_iter().collect())
    }

    /// The same for a batch, whose rejects are the caller's to report.
    pub fn send_batch(&mut self, mut batch: Batch) -> Result<()> {
        for (place, warning) in batch.warnings() {
            if self.told.len() < MAX_WARNINGS && self.told.insert(warning.clone()) {
                let subject = subject(batch.events()[*place].event.job_id());
                // A closed standard error must not change a wrapped command's exit code.
                let _ = writeln!(io::stderr(), "warning: {subject}: {warning}");
            }
        }
        batch.drop_rejects();
        match &self.route {
            Route::Kafka(producer) => Ok(producer.send_batch(&batch)?),
            Route::Http(producer) => client::all_accepted(
                producer.send_with_unknown_fields(batch.with_unknown_fields())?,
            ),
        }
    }
}
