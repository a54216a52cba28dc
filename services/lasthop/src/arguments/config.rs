//! The options that say where a store is and how to judge it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Error, Result};
use lasthop_notifier::{NotifySection, Receiver};
use lasthop_providers::{HookSection, Hooks};
use lasthop_server::Tokens;
use lasthop_store::{Reader, Settings, Store, StoreOptions, read_stopped_store, read_toml};
use serde::Deserialize;

pub const DEFAULT_DATA: &str = "lasthop-data";

#[derive(Clone, clap::Args)]
pub struct ConfigArgs {
    /// A TOML file of settings: deadlines, retention, schedules, receivers, hooks and tokens. See
    /// docs/reference/settings.md
    #[arg(long, env = "LASTHOP_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

/// What a file says. A command reads only the secrets that it has a use for.
#[derive(Default)]
pub struct Config {
    pub settings: Settings,
    pub hooks: Hooks,
    pub receivers: Vec<Receiver>,
    pub tokens: Tokens,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Secrets {
    Hooks,
    Receivers,
    Tokens,
}

/// The settings that are not the store's.
#[derive(Deserialize)]
struct Outward {
    public_url: Option<String>,
    #[serde(default)]
    hooks: BTreeMap<String, HookSection>,
    #[serde(default)]
    notify: Vec<NotifySection>,
    /// It has no type here, since the error for a wrong one would quote what may be a secret.
    #[serde(default)]
    tokens: serde_json::Value,
}

impl ConfigArgs {
    /// `None` if no file was given.
    pub fn settings(&self) -> Result<Option<Settings>> {
        self.read(|text| Ok(text.parse()?))
    }

    pub fn load(&self, secrets: &[Secrets]) -> Result<Config> {
        let parse = |text: &str| {
            let Outward { public_url, hooks, notify, tokens } = read_toml(text)?;
            let mut config = Config { settings: text.parse()?, ..Config::default() };
            let public_url = public_url.as_deref().map(|url| url.trim().trim_end_matches('/'));
            let variable = |name: &str| env::var(name).ok();
            if secrets.contains(&Secrets::Hooks) {
                config.hooks = Hooks::new(hooks, public_url, variable).map_err(Error::msg)?;
            }
            if secrets.contains(&Secrets::Receivers) {
                config.receivers =
                    Receiver::all(notify, public_url, variable).map_err(Error::msg)?;
            }
            if secrets.contains(&Secrets::Tokens) {
                let dir = self.config.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
                config.tokens = Tokens::of_tables(tokens, dir, variable).map_err(Error::msg)?;
            }
            Ok(config)
        };
        Ok(self.read(parse)?.unwrap_or_default())
    }

    fn read<T>(&self, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let read = |path: &PathBuf| {
            let parsed =
                fs::read_to_string(path).map_err(Error::from).and_then(|text| parse(&text));
            parsed.with_context(|| format!("cannot use the settings in {}", path.display()))
        };
        self.config.as_ref().map(read).transpose()
    }
}

#[derive(clap::Args)]
pub struct EngineArgs {
    /// DuckDB's share of memory in MiB, for its cache, the writer and all queries
    #[arg(
        long,
        env = "LASTHOP_MEMORY_LIMIT",
        value_name = "MIB",
        value_parser = clap::value_parser!(u64).range(256..1 << 30),
        default_value_t = StoreOptions::default().memory_mib
    )]
    memory_limit: u64,

    /// How many threads one DuckDB statement may use. More speed up large queries, given spare cores
    #[arg(long, env = "LASTHOP_THREADS", value_name = "N", value_parser = clap::value_parser!(u8).range(1..), default_value_t = StoreOptions::default().threads)]
    threads: u8,
}

impl EngineArgs {
    /// Opens the store in `dir` for a service, or makes it.
    pub fn open_or_create(
        &self,
        dir: &Path,
        settings: Settings,
        accept_loss: bool,
    ) -> Result<Store> {
        let options = StoreOptions {
            settings: Some(settings),
            accept_loss,
            in_background: true,
            ..self.options()
        };
        let store = Store::open(dir, &options)?;
        store.start_clock()?;
        Ok(store)
    }

    /// Opens a stopped store to change it, with the settings that it last ran with.
    pub fn open(&self, dir: &Path) -> Result<Store> {
        Ok(Store::open(dir, &StoreOptions { create: false, ..self.options() })?)
    }

    pub fn rebuild(&self, dir: &Path) -> Result<Store> {
        let options = StoreOptions { create: false, rebuild: true, ..self.options() };
        Ok(Store::open(dir, &options)?)
    }

    /// Opens a stopped store to read it, with these settings or else its own.
    pub fn read(&self, dir: &Path, settings: Option<Settings>, scratch: &Path) -> Result<Reader> {
        Ok(read_stopped_store(dir, &StoreOptions { settings, ..self.options() }, scratch)?)
    }

    fn options(&self) -> StoreOptions {
        StoreOptions {
            memory_mib: self.memory_limit,
            threads: self.threads,
            ..StoreOptions::default()
        }
    }
}
