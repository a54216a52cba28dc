//! What the one-shot commands do about signals.

use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use anyhow::{Context, Result};
use nix::sys::signal::{self, SigHandler, Signal};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

/// A private directory that does not outlive an interrupted command, since it holds copies of the
/// user's data.
pub fn scratch_directory() -> Result<TempDir> {
    let directory = tempfile::Builder::new()
        .prefix("lasthop-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir()
        .context("cannot make a scratch directory; set TMPDIR to a writable one")?;
    let mut signals = Signals::new(heeded([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]))?;
    let path = directory.path().to_owned();
    thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            // The process is ending, with nobody left to tell of a failure.
            let _ = fs::remove_dir_all(path);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(directory)
}

/// Those of the signals that the process was not started ignoring, as `nohup` does: catching one
/// of the others would make it fatal again. Asking leaves each ignored until it is caught.
pub fn heeded(signals: impl IntoIterator<Item = Signal>) -> impl Iterator<Item = i32> {
    let was_ignored = |signal| {
        // SAFETY: ignoring installs no code, and the earlier handler is only compared.
        matches!(unsafe { signal::signal(signal, SigHandler::SigIgn) }, Ok(SigHandler::SigIgn))
    };
    signals.into_iter().filter(move |signal| !was_ignored(*signal)).map(|signal| signal as i32)
}
