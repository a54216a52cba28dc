//! Runs a command as if no wrapper stood between it and its caller.

use std::io;
use std::process::{Command, ExitStatus};
use std::thread;

use nix::sys::signal::{self, SigHandler, Signal};
use nix::unistd::Pid;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

const PASSED: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];

/// The command shares this process's streams and process group, and so its terminal.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let caught = PASSED.into_iter().filter(|signal| !was_ignored(*signal));
    let mut signals = SignalsInfo::<WithOrigin>::new(caught.map(|signal| signal as i32))?;
    let mut child = command.spawn()?;
    let (pid, handle) = (Pid::from_raw(child.id().cast_signed()), signals.handle());
    thread::spawn(move || {
        for origin in &mut signals {
            let Ok(signal) = Signal::try_from(origin.signal) else { continue };
            // The terminal has already given Ctrl-C to the whole group, and many programs take
            // a second one as an order to skip their cleanup.
            let typed =
                origin.process.is_none() && matches!(signal, Signal::SIGINT | Signal::SIGQUIT);
            if !typed {
                // It fails only if the command has just ended.
                let _ = signal::kill(pid, signal);
            }
        }
    });
    let status = child.wait();
    handle.close();
    status
}

/// Catching a signal that `nohup` set to be ignored would make it fatal to the command again.
/// Asking leaves the signal ignored, until the caller catches it.
fn was_ignored(signal: Signal) -> bool {
    // SAFETY: ignoring installs no code, and the earlier handler is only compared.
    matches!(unsafe { signal::signal(signal, SigHandler::SigIgn) }, Ok(SigHandler::SigIgn))
}
