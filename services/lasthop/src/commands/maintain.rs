//! The commands that change a store: `rebuild`, `replay`, `discard` and `warnings --clear`.

use std::path::PathBuf;

use anyhow::Result;
use lasthop_events::Scope;
use lasthop_producer::Registry;
use lasthop_store::{Admin, Error, Operator, Replayed, Rows, Store};
use serde_json::{Value, json};

use crate::arguments::command_line::is_typed;
use crate::arguments::config::{DEFAULT_DATA, EngineArgs};
use crate::arguments::kafka;
use crate::arguments::operator::OperatorArgs;
use crate::arguments::source::SourceArgs;
use crate::client::Client;
use crate::printing::doubts::Doubts;
use crate::printing::output::FormatArgs;

/// Derive every verdict again from the store's own events
///
/// The old verdicts are kept until the new ones are whole. If this is interrupted, the next command
/// that opens the store goes on with it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  lasthop rebuild --data /var/lib/lasthop
  lasthop rebuild --url http://127.0.0.1:19470")]
pub struct Rebuild {
    /// The stopped store's directory
    #[arg(long, env = "LASTHOP_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    /// Ask this running service instead, which goes on answering meanwhile. No variable sets this
    #[arg(long, value_name = "URL")]
    url: Option<String>,
    #[command(flatten)]
    by: OperatorArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

impl Rebuild {
    pub fn run(self) -> Result<()> {
        let Some(url) = &self.url else {
            let store = self.engine.rebuild(&self.data)?;
            store.admin().record_rebuild(&mut self.by.operator())?;
            store.close()?;
            eprintln!("Rebuilt the projections.");
            return Ok(());
        };
        anyhow::ensure!(!is_typed("--data"), "give --url or --data, but not both");
        self.by.client(url, Scope::Operate)?.change::<Value>("rebuild", "")?;
        eprintln!("The service is rebuilding. /v1/status gives its progress.");
        Ok(())
    }
}

/// The service or the stopped store that is to be changed.
#[derive(clap::Args)]
struct Target {
    #[command(flatten)]
    by: OperatorArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl Target {
    /// Makes the change in `stopped` if there is one, and else through the service, where it needs
    /// the `scope`.
    fn change<T>(
        &self,
        stopped: Option<Store>,
        scope: Scope,
        in_store: impl FnOnce(&Admin, &mut Operator) -> Result<T>,
        in_service: impl FnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        let Some(store) = stopped else {
            return in_service(&self.by.client(self.source.url(), scope)?);
        };
        let changed = in_store(&store.admin(), &mut self.by.operator());
        store.close()?;
        changed
    }
}

/// Read the rejects again, and accept those whose cause has been fixed
///
/// With neither --url nor --data, it takes the store in LASTHOP_DATA or ./lasthop-data if that is
/// there and stopped, and otherwise asks the service.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  lasthop replay
  lasthop replay --data /var/lib/lasthop --schema-registry http://localhost:8081")]
pub struct Replay {
    /// For a stopped store, the schema registry that now has the missing schemas. A service uses
    /// its own
    #[arg(long, env = "LASTHOP_SCHEMA_REGISTRY", value_name = "URL", hide_env_values = true)]
    schema_registry: Option<String>,
    /// Delete the rejects that still do not pass. No variable sets this
    #[arg(long)]
    discard: bool,
    #[command(flatten)]
    target: Target,
}

impl Replay {
    pub fn run(self) -> Result<()> {
        let in_store = |store: &Admin, by: &mut Operator| {
            let registry = self.schema_registry.as_deref().map(Registry::new).transpose()?;
            Ok(store.replay(&mut *kafka::schemas(registry), self.discard, by)?)
        };
        let in_service = |client: &Client| {
            anyhow::ensure!(
                !is_typed("--schema-registry"),
                "a running service replays with its own --schema-registry: leave this one out, or \
                 stop the service and give --data"
            );
            client.change(&format!("rejects/replay?discard={}", self.discard), "")
        };
        let scope = if self.discard { Scope::Erase } else { Scope::Operate };
        let Replayed { accepted, discarded, still_rejected } =
            self.target.change(self.stopped_store()?, scope, in_store, in_service)?;
        match self.discard {
            true => eprintln!("Accepted {accepted}; discarded: {discarded}."),
            false => eprintln!("Accepted {accepted}; still rejected: {still_rejected}."),
        }
        Ok(())
    }

    fn stopped_store(&self) -> Result<Option<Store>> {
        let source = &self.target.source;
        if is_typed("--url") || is_typed("--data") {
            return source.store();
        }
        match source.usual_store() {
            Err(error)
                if matches!(error.downcast_ref(), Some(Error::InUse(_) | Error::Missing(_))) =>
            {
                Ok(None)
            }
            opened => opened.map(Some),
        }
    }
}

/// Delete rejects that have been dealt with, by the ids that `lasthop rejects` shows
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lasthop discard 3 4\n  lasthop discard --all")]
pub struct Discard {
    /// The rejects' ids
    #[arg(value_name = "ID", required_unless_present = "all", conflicts_with = "all")]
    ids: Vec<i64>,
    /// Every reject. No variable sets this
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    target: Target,
}

impl Discard {
    pub fn run(self) -> Result<()> {
        let which = if self.all { json!({ "all": true }) } else { json!({ "ids": self.ids }) };
        let discarded = self.target.change(
            self.target.source.store()?,
            Scope::Erase,
            |store, by| Ok(store.discard((!self.all).then(|| self.ids.clone()), by)?.into()),
            |client| {
                Ok(client.change::<Value>("rejects/discard", &which.to_string())?["discarded"]
                    .take())
            },
        )?;
        eprintln!("Discarded: {discarded}.");
        Ok(())
    }
}

/// List the ways in which accepted events look mistaken, such as a misspelt field or a wrong clock
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lasthop warnings\n  lasthop warnings --clear")]
pub struct Warnings {
    /// Forget them after listing them, once the producers are fixed. No variable sets this
    #[arg(long)]
    clear: bool,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    target: Target,
}

impl Warnings {
    pub fn run(self) -> Result<()> {
        let standing = self.target.source.read(Doubts::of)?.warnings.into_iter().map(|it| {
            let last_at = it.last_at.to_string();
            vec![
                it.kind.into(),
                it.field.into(),
                it.events.into(),
                last_at.into(),
                it.job_id.into(),
                it.message.into(),
            ]
        });
        let columns = ["kind", "field", "events", "last_at", "job_id", "message"];
        self.format.print(&Rows::new(&columns, standing))?;
        if self.clear {
            let cleared = self.target.change(
                self.target.source.store()?,
                Scope::Operate,
                |store, by| Ok(store.clear_warnings(by)?.into()),
                |client| Ok(client.change::<Value>("warnings/clear", "")?["cleared"].take()),
            )?;
            eprintln!("Cleared: {cleared}.");
        }
        Ok(())
    }
}
