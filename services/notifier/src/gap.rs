//! Tells a receiver when some partitions have no shard, and again when they all have one.
//!
//! No other alert is sent or resolved during a gap, so silence would pass for an all clear. Every
//! receiver therefore hears of it, whatever it has asked for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lasthop_events::{Clock, Timestamp};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::dispatcher::REPEAT_EVERY;
use crate::formats::Format;
use crate::notice::{Kind, Notice, Status};
use crate::receiver::{Failure, Receiver};
use crate::source::{Error, Gap, StateStore, Verdicts};
use crate::target::Target;

const TICK: Duration = Duration::from_secs(1);
/// A shorter gap is only a restart.
const GRACE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(5);
const RECORD_ID: &str = "gap";

/// What the store keeps a receiver's gap under, apart from its other notifications.
pub(crate) fn key_of(receiver: &Receiver) -> String {
    format!("{}-gap", receiver.key)
}

/// A gap that this node has told of, or is about to. It is saved first, so that it is resolved even
/// after a restart.
#[derive(Clone, Serialize, Deserialize)]
struct Told {
    began_at: Timestamp,
    words: String,
}

pub(crate) struct GapWatch {
    target: Arc<Target>,
    base_url: String,
    verdicts: Arc<dyn Verdicts>,
    store: Arc<dyn StateStore>,
    clock: Clock,
    /// `None` until the store has been read.
    told: Option<Option<Told>>,
    open_since: Option<Instant>,
    sent_at: Option<Instant>,
}

impl GapWatch {
    pub(crate) fn new(
        target: Arc<Target>,
        own_url: &str,
        verdicts: Arc<dyn Verdicts>,
        store: Arc<dyn StateStore>,
        clock: Clock,
    ) -> Self {
        let base_url = target.receiver.public_url.as_deref().unwrap_or(own_url).to_owned();
        Self {
            target,
            base_url,
            verdicts,
            store,
            clock,
            told: None,
            open_since: None,
            sent_at: None,
        }
    }

    pub(crate) async fn run(mut self, stop: CancellationToken) {
        let mut rest = TICK;
        while stop.run_until_cancelled(tokio::time::sleep(rest)).await.is_some() {
            let Some(gap) = self.verdicts.gap() else { continue };
            let step = tokio::task::spawn_blocking(move || (self.step(gap), self));
            // It fails only when the runtime is stopping.
            let Ok((outcome, watch)) = step.await else { return };
            (self, rest) = (watch, TICK);
            if let Err(Failure { message, retry_after, .. }) = outcome {
                self.target.stats.lock().failures += 1;
                self.target.set_error(Some(&message), self.clock.now());
                rest = RETRY_PAUSE.max(retry_after.unwrap_or_default().min(REPEAT_EVERY));
            }
        }
    }

    fn step(&mut self, gap: Gap) -> Result<(), Failure> {
        let told = self.told()?;
        let Gap::Open { words, is_ours_to_tell } = gap else {
            self.open_since = None;
            return told.map_or(Ok(()), |told| {
                self.send(&told, Status::Resolved)?;
                self.sent_at = None;
                Ok(self.save(None)?)
            });
        };
        if self.open_since.get_or_insert_with(Instant::now).elapsed() < GRACE {
            return Ok(());
        }
        let is_alertmanager = self.target.receiver.format == Format::Alertmanager;
        match told {
            None if is_ours_to_tell => {
                Ok(self.save(Some(Told { began_at: self.clock.now(), words }))?)
            }
            Some(told)
                if self.sent_at.is_none_or(|at| is_alertmanager && at.elapsed() > REPEAT_EVERY) =>
            {
                self.send(&told, Status::Firing)?;
                self.sent_at = Some(Instant::now());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn told(&mut self) -> Result<Option<Told>, Error> {
        if self.told.is_none() {
            let saved = self.store.load(&key_of(&self.target.receiver))?;
            self.told = Some(saved.first().map(|it| serde_json::from_str(it)).transpose()?);
        }
        Ok(self.told.clone().flatten())
    }

    fn save(&mut self, told: Option<Told>) -> Result<(), Error> {
        let record = told.as_ref().map(serde_json::to_string).transpose()?;
        self.store
            .save_here(&key_of(&self.target.receiver), vec![(RECORD_ID.to_owned(), record)])?;
        self.told = Some(told);
        Ok(())
    }

    fn send(&self, Told { began_at, words }: &Told, status: Status) -> Result<(), Failure> {
        let title = format!("Lasthop cannot see every job: {words}.");
        let words = match status {
            Status::Firing => [
                title,
                "Until a node has caught up there, no claim is granted and no other notification is \
                 sent. Start that node again, or another in its place."
                    .to_owned(),
            ],
            Status::Resolved => [format!("Resolved: {title}"), "Every partition has a node again.".to_owned()],
        };
        let receiver = &self.target.receiver;
        let notice =
            Notice::of_no_job(Kind::Gap, words, &receiver.filter.route, &self.base_url, *began_at);
        receiver.post(&[Notice { status, ..notice }], self.clock.now())?;
        self.target.stats.lock().sent += 1;
        self.target.set_error(None, self.clock.now());
        Ok(())
    }
}
