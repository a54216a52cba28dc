//! Keeps a lasting fault from filling the log.

use std::fmt;
use std::time::{Duration, Instant};

const REPEAT_EVERY: Duration = Duration::from_secs(30);

/// Holds when the warning was last logged, for as long as the fault lasts.
#[derive(Default)]
pub struct ThrottledWarning(Option<Instant>);

impl ThrottledWarning {
    pub fn log(&mut self, message: fmt::Arguments<'_>) {
        if self.0.is_none_or(|last| last.elapsed() >= REPEAT_EVERY) {
            tracing::warn!("{message}");
            self.0 = Some(Instant::now());
        }
    }

    /// Logs that the fault is over, if it was ever logged.
    pub fn clear(&mut self, message: &str) {
        if self.0.take().is_some() {
            tracing::info!("{message}");
        }
    }
}
