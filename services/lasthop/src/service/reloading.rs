//! Reads the settings again on SIGHUP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::Result;
use signal_hook::consts::SIGHUP;
use signal_hook::iterator::Signals;

use crate::arguments::config::{Config, ConfigArgs, Secrets};
use crate::printing::output::printable;

pub struct Reloading {
    signals: Signals,
    file: ConfigArgs,
    secrets: &'static [Secrets],
}

impl Reloading {
    /// Reads the settings for the first time. A signal from now on is kept until `serve`.
    pub fn begin(file: &ConfigArgs, secrets: &'static [Secrets]) -> Result<(Self, Config)> {
        let signals = Signals::new([SIGHUP])?;
        Ok((Self { signals, file: file.clone(), secrets }, file.load(secrets)?))
    }

    /// Runs `serve`, and meanwhile hands `apply` each version of the file that is good throughout.
    pub fn during<T>(
        mut self,
        failed: &Arc<AtomicBool>,
        apply: impl Fn(Config) -> Result<()> + Send,
        serve: impl FnOnce() -> T,
    ) -> T {
        let handle = self.signals.handle();
        let reload = move || {
            for _ in self.signals.forever() {
                let reloaded = self.file.load(self.secrets).and_then(&apply);
                failed.store(reloaded.is_err(), Ordering::Relaxed);
                match reloaded.map_err(|error| printable(&format!("{error:#}"), false)) {
                    Ok(()) => tracing::info!("reloaded the settings"),
                    Err(error) => tracing::error!("the old settings stay in force: {error}"),
                }
            }
        };
        thread::scope(|scope| {
            scope.spawn(reload);
            let served = serve();
            handle.close();
            served
        })
    }
}
