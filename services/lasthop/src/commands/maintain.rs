//! The commands that change a stopped store: `rebuild` and `replay`.

use std::path::PathBuf;

use anyhow::Result;
use lasthop_events::Timestamp;
use lasthop_events::avro::NoRegistry;
use lasthop_producer::Registry;
use lasthop_store::{Replayed, Store};

use crate::config::{DEFAULT_DATA, EngineArgs};

#[derive(clap::Args)]
struct Stopped {
    /// The stopped store's directory
    #[arg(long, env = "LASTHOP_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    #[command(flatten)]
    engine: EngineArgs,
}

impl Stopped {
    fn change<T>(&self, change: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        let mut store = self.engine.open(&self.data)?;
        let changed = change(&mut store)?;
        store.close()?;
        Ok(changed)
    }
}

/// Derive a stopped store's projections again from its own events, atomically
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lasthop rebuild --data /var/lib/lasthop")]
pub struct Rebuild {
    #[command(flatten)]
    store: Stopped,
}

impl Rebuild {
    pub fn run(self) -> Result<()> {
        self.store.change(|store| Ok(store.rebuild()?))?;
        eprintln!("Rebuilt the projections.");
        Ok(())
    }
}

/// Read a stopped store's rejects again, and accept those whose cause has been fixed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lasthop replay --schema-registry http://localhost:8081")]
pub struct Replay {
    #[command(flatten)]
    store: Stopped,
    /// The schema registry that now knows the schemas that were missing
    #[arg(long, env = "LASTHOP_SCHEMA_REGISTRY", value_name = "URL", hide_env_values = true)]
    schema_registry: Option<String>,
    /// Delete the rejects that still do not pass. No variable sets this
    #[arg(long)]
    discard: bool,
}

impl Replay {
    pub fn run(self) -> Result<()> {
        let Replayed { accepted, still_rejected } = self.store.change(|store| {
            let replayed = match &self.schema_registry {
                Some(url) => store.replay(&mut Registry::new(url)?)?,
                None => store.replay(&mut NoRegistry)?,
            };
            if self.discard {
                store.drop_rejects(Timestamp::now())?;
            }
            Ok(replayed)
        })?;
        let fate = if self.discard { "discarded" } else { "still rejected" };
        eprintln!("Accepted {accepted}; {fate}: {still_rejected}.");
        Ok(())
    }
}
