//! Runs a command as if no wrapper stood between it and its caller.

use std::io;
use std::process::{Command, ExitStatus};
use std::thread;

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use crate::signals::heeded;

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
    let mut signals = SignalsInfo::<WithOrigin>::new(heeded(PASSED))?;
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
