//! `lasthop serve`: the service.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use lasthop_events::Partitions;
use lasthop_kafka::{Consumer, Subscription};
use lasthop_store::Mode;
use lasthop_transport::kafka::{messages_topic, receipts_topic, shards_topic};
use ureq::http::Uri;

use crate::arguments::config::{ConfigArgs, DEFAULT_DATA, Secrets};
use crate::arguments::kafka::{KafkaArgs, topic_name};
use crate::service::reloading::Reloading;
use crate::service::wiring::{Kafka, ServiceArgs};

/// Run the service: take events, and serve verdicts, metrics and the web page
///
/// SIGHUP reads the settings and the tokens again.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  lasthop serve
  lasthop serve --data /var/lib/lasthop --brokers localhost:9092 --config lasthop.toml")]
pub struct Args {
    /// The store's directory, which is made if it is missing
    #[arg(long, env = "LASTHOP_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,

    #[command(flatten)]
    config: ConfigArgs,

    #[command(flatten)]
    service: ServiceArgs,

    #[command(flatten)]
    kafka: KafkaArgs,

    /// Be a shard: keep only the jobs of these partitions, such as 0-3,7, and work with the other shards
    #[arg(long, env = "LASTHOP_PARTITIONS", value_name = "LIST", requires = "brokers")]
    partitions: Option<Partitions>,

    /// Where the other shards reach this one [default: the listening address, unless that is a wildcard]
    #[arg(long, env = "LASTHOP_ADVERTISE", value_name = "URL", value_parser = base_url)]
    advertise: Option<String>,

    /// Keep each job's latest verdict in this compacted topic, which is created if it is missing
    #[arg(long, env = "LASTHOP_PUBLISH", value_name = "TOPIC", requires = "brokers", value_parser = topic_name)]
    publish: Option<String>,

    /// Keep the store although it was filled from another Kafka cluster, from other topics or
    /// partitions, or with Kafka where it now runs without, or the reverse
    #[arg(long, env = "LASTHOP_ACCEPT_NEW_LOG", value_parser = clap::builder::BoolishValueParser::new())]
    accept_new_log: bool,

    /// Go on although the store has lost events that it had acknowledged, or cannot read some.
    /// No variable sets this
    #[arg(long)]
    accept_loss: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (reloading, config) =
            Reloading::begin(&self.config, &[Secrets::Hooks, Secrets::Receivers, Secrets::Tokens])?;
        let (log, registry) =
            (self.subscription()?.zip(self.kafka.producer()?), self.kafka.registry()?);
        self.check_topics()?;
        ensure!(
            self.partitions.is_none()
                || self.advertise.is_some()
                || !self.service.listen.is_wildcard(),
            "other shards cannot reach a wildcard address: give --advertise, as in http://lasthop-2:19470"
        );
        let service = self.service.open(&self.data, config, self.accept_loss)?;
        let follow = |(subscription, producer): (Subscription, _)| {
            let (stored, config) =
                (service.store.log().following.clone(), subscription.config.clone());
            let consumer = Consumer::new(subscription, stored, service.store.clock().clone())?;
            let url = self.advertise.as_ref().unwrap_or(&service.listening.url);
            let node = self.partitions.clone().map(|partitions| (partitions, url.clone()));
            anyhow::Ok(Kafka { config, producer, consumer, node, publish: self.publish.clone() })
        };
        let kafka = log.map(follow).transpose()?;
        let mode = if kafka.is_some() { Mode::Kafka } else { Mode::Embedded };
        service.store.set_mode(mode, self.accept_new_log)?;
        service.run(kafka, registry, Some(reloading), |_| Ok(()))
    }

    /// No topic may have two uses.
    fn check_topics(&self) -> Result<()> {
        let read = &self.kafka.topics;
        let own =
            self.partitions.as_ref().map(|_| [messages_topic(&read[0]), shards_topic(&read[0])]);
        for name in own.iter().flatten() {
            ensure!(
                topic_name(name).is_ok(),
                "shards need the topic {name}, whose name is too long"
            );
            ensure!(!read.contains(name), "--topic {name} is the shards' own: leave it out");
        }
        let mut others = read
            .iter()
            .flat_map(|it| [it.clone(), receipts_topic(it), messages_topic(it), shards_topic(it)]);
        match others.find(|it| self.publish.as_ref() == Some(it)) {
            Some(name) => bail!("--publish {name} is a topic that Lasthop reads: name another"),
            None => Ok(()),
        }
    }

    /// What to follow, if there are brokers.
    fn subscription(&self) -> Result<Option<Subscription>> {
        let Some(config) = self.kafka.config()? else { return Ok(None) };
        Ok(Some(Subscription {
            config,
            topics: self.kafka.topics.clone(),
            partitions: self.partitions.clone(),
            registry: self.kafka.registry()?,
            accept_new_log: self.accept_new_log,
        }))
    }
}

/// It is shown to whoever can read, so it may hold no password.
fn base_url(text: &str) -> Result<String, &'static str> {
    let is_plain = |uri: Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.authority().is_some_and(|it| !it.as_str().contains('@'))
            && uri.query().is_none()
    };
    let url = text.trim().trim_end_matches('/');
    url.parse()
        .is_ok_and(is_plain)
        .then(|| url.to_owned())
        .ok_or("expected http://HOST:PORT, or https://HOST:PORT")
}
