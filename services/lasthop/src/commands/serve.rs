//! `lasthop serve`: the service.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use lasthop_server::{Auditor, AuditorOptions, Ingest, Schedule};
use lasthop_store::{Limits, Mode, Settings, Writer};

use super::receipt::ReceiptArgs;
use crate::config::{ConfigArgs, DEFAULT_DATA, MemoryArgs};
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
    pub memory: MemoryArgs,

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
        let listening = self.service.listen.bind(Offers::ReadsAndWrites)?;
        let stop = listening.stop.clone();
        let mut store = self.service.memory.open_or_create(&self.data, settings)?;
        store.claim(Mode::Embedded, self.accept_new_log)?;
        let reader = store.reader()?;
        let (auditor, background) = Auditor::start(reader, self.service.auditor_options(), &stop)?;
        let (writer, writing) = Writer::start(store, stop.drop_guard())?;
        let routes =
            lasthop_server::service(Ingest::new(writer), &listening.access, receipts, auditor);
        listening.serve(routes)?;
        let counted = background.finish();
        Ok(writing.finish().and(counted)?)
    }
}
