//! Sends a job's events from threads of their own, so that the command never waits for them.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use lasthop_events::{Batch, Event, EventType};

use super::job::Job;
use crate::sending::outbox::Outbox;
use crate::sending::warn;

pub struct Reporter {
    outbox: Outbox,
    timeout: Duration,
    starting: JoinHandle<()>,
    /// Heartbeats stop when this is dropped.
    running: mpsc::Sender<()>,
}

impl Reporter {
    pub fn start(job: Job, outbox: Outbox, timeout: Duration) -> Result<Self> {
        let (started, for_start) = (job.alive(EventType::JobStarted)?, outbox.clone());
        let starting = thread::spawn(move || record(&for_start, started, timeout));
        let ((running, ended), for_beats) = (mpsc::channel(), outbox.clone());
        thread::spawn(move || {
            while ended.recv_timeout(job.heartbeat) == Err(RecvTimeoutError::Timeout) {
                if job.is_past_max_runtime() {
                    return warn("the command has passed --max-runtime, and counts as abandoned");
                }
                // A heartbeat that is lost is made good by the next, so none goes to the spool.
                let _ = for_beats.send(Batch::from_iter(job.alive(EventType::Heartbeat)));
            }
        });
        Ok(Self { outbox, timeout, starting, running })
    }

    pub fn finish(self, event: Event) {
        drop(self.running);
        let _ = self.starting.join();
        record(&self.outbox, event, self.timeout);
    }
}

/// An event that can be neither sent nor spooled is printed, so that it is not lost.
fn record(outbox: &Outbox, event: Event, timeout: Duration) {
    let json = serde_json::to_string(&event).unwrap_or_default();
    if let Err(error) = outbox.send_or_spool(Batch::from_iter([event]), timeout) {
        warn(&format!("{error:#}\nTo record it later, pipe this line to `lasthop emit`:\n{json}"));
    }
}
