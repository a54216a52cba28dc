//! Where a command reads from: a running service, or a store that it opens itself.

use std::path::PathBuf;

use anyhow::Result;
use lasthop_store::{Limits, NamedQuery, Page, Reader, Rows, Settings, Store};
use serde_json::{Map, Value};

use crate::client::{Client, DEFAULT_URL};
use crate::config::{ConfigArgs, EngineArgs};

#[derive(clap::Args)]
pub struct SourceArgs {
    /// The service to ask [default: http://127.0.0.1:19470]
    #[arg(long, env = "LASTHOP_URL")]
    url: Option<String>,

    /// The service's read token
    #[arg(long, env = "LASTHOP_READ_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    read_token: Option<String>,

    /// A stopped store's directory, to read in place of a service
    #[arg(long, env = "LASTHOP_DATA", value_name = "DIR")]
    data: Option<PathBuf>,

    #[command(flatten)]
    config: ConfigArgs,

    #[command(flatten)]
    engine: EngineArgs,
}

impl SourceArgs {
    /// Opens the source for the length of `read`.
    pub fn read<T>(&self, read: impl FnOnce(&Source) -> Result<T>) -> Result<T> {
        let Some(dir) = self.stopped_store() else {
            let source = Source::Service(self.client()?);
            source.warn_if_unreliable()?;
            return read(&source);
        };
        let mut store = self.engine.open(dir)?;
        let own: Settings = store.settings().clone();
        let borrowed = self.config.settings()?;
        // The views read the settings from the store, which gets its own back afterwards.
        borrowed.iter().try_for_each(|settings| store.apply_settings(settings.clone()))?;
        let source = Source::Store(store.reader()?);
        let result = source.warn_if_unreliable().and_then(|()| read(&source));
        borrowed.iter().try_for_each(|_| store.apply_settings(own.clone()))?;
        result
    }

    /// With both variables set, as on the service's own machine, the service is the one to ask,
    /// unless the command line itself names the directory.
    fn stopped_store(&self) -> Option<&PathBuf> {
        let typed = std::env::args_os()
            .any(|arg| arg == "--data" || arg.as_encoded_bytes().starts_with(b"--data="));
        self.data.as_ref().filter(|_| self.url.is_none() || typed)
    }

    pub fn url(&self) -> &str {
        self.url.as_deref().unwrap_or(DEFAULT_URL)
    }

    fn client(&self) -> Result<Client> {
        Client::new(self.url(), crate::listening::given(&self.read_token))
    }

    /// The stopped store, opened for writing; `None` if the source is a service.
    pub fn store(&self) -> Result<Option<Store>> {
        self.stopped_store().map(|dir| self.engine.open(dir)).transpose()
    }
}

pub enum Source {
    Service(Client),
    Store(Reader),
}

impl Source {
    /// All of a named query's rows, or the first `limit`.
    pub fn query(
        &self,
        name: &str,
        arguments: &[(String, String)],
        limit: Option<u32>,
    ) -> Result<Rows> {
        let query = NamedQuery::find(name)?;
        match self {
            Self::Service(client) => client.query(query, arguments, limit),
            Self::Store(reader) => {
                Ok(reader.query(query, arguments, Page { offset: 0, limit }, Limits::NONE)?)
            }
        }
    }

    pub fn sql(&self, statement: &str) -> Result<Rows> {
        match self {
            Self::Service(client) => client.sql(statement),
            Self::Store(reader) => Ok(reader.sql(statement, Limits::NONE)?),
        }
    }

    pub fn job(&self, job_id: &str) -> Result<Option<Map<String, Value>>> {
        match self {
            Self::Service(client) => client.job(job_id),
            Self::Store(reader) => Ok(reader.job(job_id, Limits::NONE)?),
        }
    }

    /// No rows must never pass for "all clear" when it means "no idea".
    fn warn_if_unreliable(&self) -> Result<()> {
        let (events, warning) = match self {
            Self::Service(client) => {
                let status = client.status()?;
                let behind = "the service is not caught up, so this may be out of date";
                (status["events"].as_u64(), (status["caught_up"] != true).then_some(behind))
            }
            Self::Store(reader) => {
                let ledger = reader.status().ledger;
                let stopped = "the store is stopped, and Kafka may hold events that it lacks";
                (Some(ledger.events.values().sum()), ledger.following.map(|_| stopped))
            }
        };
        let empty = (events == Some(0)).then_some("the store has no events yet");
        warning.into_iter().chain(empty).for_each(|warning| eprintln!("warning: {warning}"));
        Ok(())
    }
}
