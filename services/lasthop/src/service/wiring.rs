//! Runs a store as a service: its writer, its counts and its routes.

use std::net::TcpListener;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Error, Result};
use lasthop_events::{Partitions, Scope};
use lasthop_fleet::{Fleet, Joining};
use lasthop_kafka::Consumer;
use lasthop_notifier::{Notifier, Receiver};
use lasthop_postgres::{Passwords, Postgres};
use lasthop_producer::v2::KafkaProducer;
use lasthop_producer::{KafkaConfig, Registry};
use lasthop_server::{
    Administration, Auditor, AuditorOptions, Back, Claims, Ingest, NotifierBackend,
    PeriodicSnapshot, SeenConfig, Sequencer, Webhooks, Witnesses,
};
use lasthop_store::{Admin, Limits, Publisher, Settings, Store, Writer};
use lasthop_transport::kafka::{TopicKind, messages_topic};
use tokio_util::sync::CancellationToken;

use crate::arguments::config::{Config, EngineArgs};
use crate::arguments::kafka;
use crate::commands::seen_token::SeenArgs;
use crate::service::following::{
    ConsumerThread, KafkaLog, KafkaSharedLog, KafkaUpstream, StoreSink,
};
use crate::service::listening::{ListenArgs, Listening, Offers, bind, given};
use crate::service::postgres::{self, SqlDatabase};
use crate::service::publishing::Publishing;
use crate::service::reloading::Reloading;

/// What `serve` and `demo` share.
#[derive(clap::Args)]
pub struct ServiceArgs {
    #[command(flatten)]
    pub listen: ListenArgs,

    #[command(flatten)]
    seen: SeenArgs,

    #[command(flatten)]
    engine: EngineArgs,

    /// Also answer SQL tools here, as HOST:PORT, in PostgreSQL's protocol. The password is any token that can read
    #[arg(long, env = "LASTHOP_POSTGRES", value_name = "ADDR")]
    postgres: Option<String>,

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

    /// How many statements from /v1/sql and --postgres may run at once
    #[arg(long, env = "LASTHOP_SQL_CONCURRENCY", value_name = "N", default_value = "2", value_parser = clap::value_parser!(u8).range(1..))]
    sql_concurrency: u8,
}

/// Kafka, when it is the log.
pub struct Kafka {
    /// With the topic that the producer writes to.
    pub config: KafkaConfig,
    pub producer: KafkaProducer,
    pub consumer: Consumer,
    /// If the service is a shard: its partitions, and where the other nodes reach it.
    pub node: Option<(Partitions, String)>,
    /// The topic to publish the verdicts to.
    pub publish: Option<String>,
}

impl Kafka {
    fn join_fleet(
        &self,
        store: &Admin,
        stop: &CancellationToken,
    ) -> Result<Option<(Fleet, [JoinHandle<()>; 2])>> {
        let Some((partitions, url)) = self.node.clone() else { return Ok(None) };
        let (config, producer) = (self.config.clone(), self.producer.clone());
        let joining =
            Joining { config, producer, progress: self.consumer.progress(), partitions, url };
        Ok(Some(Fleet::join(joining, store.clone(), stop)?))
    }
}

/// A store that was publishing forgets that, if it is started without.
fn publishing(kafka: Option<&Kafka>, store: &Admin) -> Result<Option<Publishing>> {
    let topic = kafka.and_then(|it| it.publish.as_deref());
    let publishing = |((publisher, kafka), topic): ((Publisher, &Kafka), &str)| Publishing {
        publisher,
        topic: kafka.producer.records_to(topic, Some(TopicKind::Verdicts)),
        published_at: Arc::new(store.reader.now().into()),
    };
    Ok(store.publish_to(topic)?.zip(kafka).zip(topic).map(publishing))
}

/// A service that has its port and its store, and does not answer yet.
pub struct Service<'a> {
    pub store: Store,
    pub listening: Listening,
    postgres: Option<(TcpListener, Passwords)>,
    seen: SeenConfig,
    hooks: Webhooks,
    receivers: Vec<Receiver>,
    witnesses: Witnesses,
    args: &'a ServiceArgs,
}

impl ServiceArgs {
    /// Takes the port before the store, so that a wrong option changes nothing on disk.
    pub fn open(
        &self,
        dir: &Path,
        Config { settings, hooks, receivers, tokens }: Config,
        accept_loss: bool,
    ) -> Result<Service<'_>> {
        let seen = self.seen.config()?;
        let tokens = self.listen.all_tokens(tokens)?;
        let listening = self.listen.bind(Offers::ReadsAndWrites, &tokens)?;
        let postgres = given(&self.postgres).map(|address| {
            let advice = "set LASTHOP_READ_TOKEN, or another token that can read";
            let passwords = Passwords::default();
            passwords.replace(tokens.secrets(Scope::Read));
            bind("--postgres", address, tokens.required().to_read, advice).map(|it| (it, passwords))
        });
        let postgres = postgres.transpose()?;
        let store = self.engine.open_or_create(dir, settings, accept_loss)?;
        let hooks = Webhooks::open(hooks, dir.to_owned()).map_err(Error::msg)?;
        let witnesses = Witnesses::open(dir, store.clock().clone());
        Ok(Service { store, listening, postgres, seen, hooks, receivers, witnesses, args: self })
    }

    fn auditor_options(&self, kafka: Option<&Kafka>) -> AuditorOptions {
        let (time, rows) = (self.sql_timeout, self.sql_max_rows as usize);
        let every = self.snapshot_every;
        AuditorOptions {
            upstream: kafka.map(|it| Arc::new(KafkaUpstream(it.consumer.progress())) as _),
            fleet: None,
            publishing: None,
            limits: Limits { time, rows, ..Limits::default() },
            sql_concurrency: self.sql_concurrency.into(),
            snapshots: self.snapshot.clone().map(|path| PeriodicSnapshot { path, every }),
        }
    }
}

impl Service<'_> {
    /// Serves until told to stop. `started` is called just before the first answer.
    pub fn run(
        self,
        kafka: Option<Kafka>,
        registry: Option<Registry>,
        reloading: Option<Reloading>,
        started: impl FnOnce(&Writer) -> Result<()>,
    ) -> Result<()> {
        let Self { store, listening, postgres, seen, hooks, receivers, witnesses, args } = self;
        let (stop, reader) = (listening.stop.clone(), store.reader());
        let clock = store.clock().clone();
        let admin = store.admin();
        let publishing = publishing(kafka.as_ref(), &admin)?;
        let joined = kafka.as_ref().map(|it| it.join_fleet(&admin, &stop)).transpose()?;
        let (fleet, fleet_threads) = joined.flatten().unzip();
        let options = AuditorOptions {
            fleet,
            publishing: publishing.as_ref().map(|it| Arc::clone(&it.published_at)),
            ..args.auditor_options(kafka.as_ref())
        };
        let (auditor, background) = Auditor::start(reader.clone(), options, &stop);
        let publishing =
            publishing.map(|it| it.start(auditor.clone(), clock.clone(), stop.clone()));
        let (writer, writing) = Writer::start(store, stop.clone().drop_guard())?;
        let shared_log = kafka.as_ref().map(|it| {
            Arc::new(KafkaSharedLog {
                producer: it.producer.clone(),
                topic: it.config.topic_name().to_owned(),
            }) as _
        });
        let (ingest, following) = match kafka {
            Some(Kafka { config, producer, consumer, .. }) => {
                let messages = producer.records_to(&messages_topic(config.topic_name()), None);
                let sink = StoreSink { writer: writer.clone(), reader, messages };
                let following = ConsumerThread::start(consumer, sink, stop.drop_guard())?;
                (Ingest::new(KafkaLog(producer), clock.clone()), Some(following))
            }
            None => (Ingest::new(writer.clone(), clock.clone()), None),
        };
        started(&writer)?;
        let runtime = listening.runtime.handle();
        let passwords = postgres.as_ref().map(|(_, passwords)| passwords.clone());
        if let Some((listener, passwords)) = postgres {
            tracing::info!("speaking PostgreSQL on {}", listener.local_addr()?);
            let database = SqlDatabase(auditor.sql_runner());
            let postgres = Postgres::new(&admin.reader, database, passwords)?;
            let listener = runtime.block_on(async { listener.try_into() })?;
            runtime.spawn(postgres::listen(postgres, listener, listening.stop.clone()));
        }
        let backend = NotifierBackend {
            auditor: auditor.clone(),
            store: admin.clone(),
            witnesses: witnesses.clone(),
        };
        let notifier = Notifier::start(receivers, &listening.url, backend, clock, runtime);
        let sequencer = Sequencer::new(auditor.clone(), ingest.clone(), shared_log);
        let back = Back {
            claims: Claims::new(sequencer.clone()),
            sequencer,
            auditor,
            administration: Administration {
                store: admin.clone(),
                schemas: Arc::new(move || kafka::schemas(registry.clone())),
            },
            notifier: notifier.clone(),
            witnesses,
        };
        let front = listening.front(ingest, seen, hooks);
        let (hooks, failed) = (front.hooks.clone(), front.reload_failed.clone());
        let access = front.access.clone();
        let apply = move |config: Config| {
            let tokens = args.listen.all_tokens(config.tokens)?;
            hooks.replace(config.hooks).map_err(Error::msg)?;
            admin.configure(config.settings)?;
            notifier.replace(config.receivers);
            access.replace(&tokens);
            passwords.iter().for_each(|it| it.replace(tokens.secrets(Scope::Read)));
            Ok(())
        };
        let serve = || listening.serve(lasthop_server::service(front, back));
        match reloading {
            Some(reloading) => reloading.during(&failed, apply, serve)?,
            None => serve()?,
        }
        let followed = following.map_or(Ok(()), ConsumerThread::finish);
        for thread in fleet_threads.into_iter().flatten().chain(publishing) {
            thread.join().unwrap_or_else(|panic| resume_unwind(panic));
        }
        let counted = background.finish();
        writing.finish().and(counted)?;
        Ok(followed?)
    }
}
