//! `lasthop serve`: the service.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use lasthop_kafka::{Follower, Plan};
use lasthop_server::{Administration, Auditor, AuditorOptions, Ingest, Schedule};
use lasthop_store::{Admin, Limits, Mode, Settings, Writer};

use super::receipt::ReceiptArgs;
use crate::config::{ConfigArgs, DEFAULT_DATA, EngineArgs};
use crate::following::{FollowerThread, KafkaLog, KafkaUpstream, Partitions, StoreSink};
use crate::kafka::{self, KafkaArgs};
use crate::listening::{ListenArgs, Offers};

/// Run the service: take events, and serve verdicts, metrics and the web page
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

    /// Be a shard: read only these partitions of each topic, such as 0-3,7
    #[arg(long, env = "LASTHOP_PARTITIONS", value_name = "LIST", requires = "brokers", value_parser = Partitions::parse)]
    partitions: Option<Partitions>,

    /// Keep the store although its mode, cluster, topics or partitions have changed
    #[arg(long, env = "LASTHOP_ACCEPT_NEW_LOG", value_parser = clap::builder::BoolishValueParser::new())]
    accept_new_log: bool,
}

/// What `serve` and `demo` share.
#[derive(clap::Args)]
pub struct ServiceArgs {
    #[command(flatten)]
    pub listen: ListenArgs,

    #[command(flatten)]
    pub receipts: ReceiptArgs,

    #[command(flatten)]
    pub engine: EngineArgs,

    /// Publish snapshots here: a .duckdb file, or else a directory of Parquet
    #[arg(long, env = "LASTHOP_SNAPSHOT", value_name = "PATH")]
    snapshot: Option<PathBuf>,

    /// The time between those snapshots
    #[arg(long, env = "LASTHOP_SNAPSHOT_EVERY", value_name = "TIME", default_value = "1h", value_parser = Settings::parse_duration)]
    snapshot_every: Duration,

    /// How long a query may run
    #[arg(long, env = "LASTHOP_SQL_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = Settings::parse_duration)]
    sql_timeout: Duration,

    /// How many rows a query may return
    #[arg(long, env = "LASTHOP_SQL_MAX_ROWS", value_name = "N", default_value = "100000", value_parser = clap::value_parser!(u32).range(1..))]
    sql_max_rows: u32,

    /// How many statements from /v1/sql may run at once
    #[arg(long, env = "LASTHOP_SQL_CONCURRENCY", value_name = "N", default_value = "2", value_parser = clap::value_parser!(u8).range(1..))]
    sql_concurrency: u8,
}

impl ServiceArgs {
    /// For an embedded store.
    pub fn auditor_options(&self) -> AuditorOptions {
        AuditorOptions {
            upstream: None,
            shard: "all".to_owned(),
            limits: Limits {
                time: self.sql_timeout,
                rows: self.sql_max_rows as usize,
                ..Limits::default()
            },
            sql_concurrency: self.sql_concurrency.into(),
            snapshots: self
                .snapshot
                .clone()
                .map(|path| Schedule { path, every: self.snapshot_every }),
        }
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        let settings = self.config.settings()?.unwrap_or_default();
        let receipts = self.service.receipts.config()?;
        let (plan, producer) = (self.plan()?, self.kafka.producer()?);
        let registry = self.kafka.registry()?;
        let listening = self.service.listen.bind(Offers::ReadsAndWrites)?;
        let stop = listening.stop.clone();
        let mut store = self.service.engine.open_or_create(&self.data, settings)?;
        let stored = store.ledger().following.clone();
        let follower = plan.map(|plan| Follower::new(plan, stored)).transpose()?;
        let mode = if follower.is_some() { Mode::Kafka } else { Mode::Embedded };
        store.claim(mode, self.accept_new_log)?;

        let mut options = self.service.auditor_options();
        if let Some(follower) = &follower {
            options.upstream = Some(Arc::new(KafkaUpstream(follower.progress())));
        }
        if let Some(partitions) = &self.partitions {
            options.shard = partitions.to_string();
        }
        let (auditor, background) = Auditor::start(store.reader()?, options, &stop)?;
        let reader = store.reader()?;
        let (writer, writing) = Writer::start(store, stop.clone().drop_guard())?;
        let administration = Administration {
            store: Admin { reader: reader.clone(), writer: writer.clone() },
            schemas: Arc::new(move || kafka::schemas(registry.clone())),
        };
        let sink = StoreSink { writer: writer.clone(), reader };
        let following = follower
            .map(|follower| FollowerThread::start(follower, sink, stop.clone().drop_guard()))
            .transpose()?;
        let ingest = match producer {
            Some(producer) => Ingest::new(KafkaLog(producer)),
            None => Ingest::new(writer),
        };

        let routes =
            lasthop_server::service(ingest, &listening.access, receipts, auditor, administration);
        listening.serve(routes)?;
        let followed = following.map_or(Ok(()), FollowerThread::finish);
        let counted = background.finish();
        writing.finish().and(counted)?;
        Ok(followed?)
    }

    /// What to follow, if there are brokers.
    fn plan(&self) -> Result<Option<Plan>> {
        let Some(config) = self.kafka.config()? else { return Ok(None) };
        Ok(Some(Plan {
            config,
            topics: self.kafka.topics.clone(),
            partitions: self.partitions.clone().map(|Partitions(list)| list),
            registry: self.kafka.registry()?,
            accept_new_log: self.accept_new_log,
        }))
    }
}
