//! `lasthop gateway`: HTTP in, Kafka out, and no state.

use anyhow::{Context, Result};
use lasthop_server::{Ingest, Signed};

use super::seen_token::SeenArgs;
use crate::arguments::config::ConfigArgs;
use crate::arguments::kafka::KafkaArgs;
use crate::service::following::KafkaLog;
use crate::service::listening::{ListenArgs, Offers};

/// Take events over HTTP and write them to Kafka, with no store; run any number of copies
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  lasthop gateway --brokers localhost:9092 --listen 127.0.0.1:19471")]
pub struct Args {
    #[command(flatten)]
    kafka: KafkaArgs,

    #[command(flatten)]
    listen: ListenArgs,

    #[command(flatten)]
    seen: SeenArgs,

    #[command(flatten)]
    config: ConfigArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let producer =
            self.kafka.producer()?.context("a gateway writes to Kafka: give --brokers HOSTS")?;
        let signed = Signed { seen: self.seen.config()?, hooks: self.config.hooks()? };
        // It has no use for the other settings, but a misspelt table must not pass for no hooks.
        self.config.settings()?;
        let listening = self.listen.bind(Offers::Writes)?;
        let ingest = Ingest::new(KafkaLog(producer));
        let routes = lasthop_server::gateway(ingest, &listening.access, signed);
        listening.serve(routes)
    }
}
