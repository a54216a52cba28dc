//! Sends a job's events from a thread of its own, so that the command never waits for them.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use lasthop_events::{Event, EventType};

use super::job::Job;
use crate::arguments::destination::Sender;

pub struct Reporter {
    finish: SyncSender<Event>,
    sent: Receiver<Result<()>>,
}

impl Reporter {
    pub fn start(job: Job, mut sender: Sender) -> Result<Self> {
        let mut started = Some(job.alive(EventType::JobStarted)?);
        let (finish, finished) = mpsc::sync_channel(1);
        let (report, sent) = mpsc::sync_channel(1);
        thread::spawn(move || {
            // The start goes with each later event until it has arrived. A lost heartbeat is
            // made good by the next.
            let mut send = |event: Option<Event>| {
                sender.send(started.iter().cloned().chain(event))?;
                started = None;
                Ok(())
            };
            let (mut next, mut failing) = (None, false);
            loop {
                let result: Result<()> = send(next);
                if let (Err(error), false) = (&result, failing) {
                    warn(&format!("the command runs, but Lasthop has not heard of it: {error:#}"));
                }
                failing = result.is_err();
                match finished.recv_timeout(job.heartbeat) {
                    Ok(event) => return report.send(send(Some(event))).unwrap_or_default(),
                    Err(RecvTimeoutError::Timeout) => next = job.alive(EventType::Heartbeat).ok(),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        Ok(Self { finish, sent })
    }

    /// An event that cannot be sent in time is printed, so that it is not lost.
    pub fn finish(self, event: Event, timeout: Duration) {
        let json = serde_json::to_string(&event).unwrap_or_default();
        // If the thread is gone, the wait below says so.
        let _ = self.finish.send(event);
        let waited = humantime::format_duration(timeout);
        let sent = self.sent.recv_timeout(timeout);
        if let Err(error) = sent.unwrap_or_else(|_| Err(anyhow!("no answer within {waited}"))) {
            warn(&format!(
                "Lasthop may not know that the job finished: {error:#}\n\
                 To record it later, pipe this line to `lasthop emit`:\n{json}"
            ));
        }
    }
}

/// Never panics, since a closed standard error must not change the command's exit code.
pub fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "lasthop: warning: {message}");
}
