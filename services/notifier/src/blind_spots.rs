//! Tells a receiver when Lasthop cannot see some jobs, and again when it can.
//!
//! Those jobs raise no alert, so silence would pass for an all clear. Every receiver therefore hears of
//! it, whatever it has asked for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lasthop_events::{Clock, Timestamp};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::dispatcher::REPEAT_EVERY;
use crate::formats::Format;
use crate::notice::{Kind, Notice, Status};
use crate::receiver::{Failure, Receiver};
use crate::source::{BlindSpot, Error, Sight, StateStore, Verdicts};
use crate::target::Target;

const TICK: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// What the store keeps a receiver's blind spot under, apart from its other notifications.
pub(crate) fn key_of(receiver: &Receiver, spot: BlindSpot) -> String {
    format!("{}-{}", receiver.key, spot.name())
}

/// A blind spot that this node has told of, or is about to. It is saved first, so that it is resolved even
/// after a restart.
#[derive(Clone, Serialize, Deserialize)]
struct Told {
    began_at: Timestamp,
    words: String,
}

pub(crate) struct BlindSpotWatch {
    spot: BlindSpot,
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

impl BlindSpotWatch {
    pub(crate) fn new(
        spot: BlindSpot,
        target: Arc<Target>,
        own_url: &str,
        verdicts: Arc<dyn Verdicts>,
        store: Arc<dyn StateStore>,
        clock: Clock,
    ) -> Self {
        let base_url = target.receiver.public_url.as_deref().unwrap_or(own_url).to_owned();
        Self {
            spot,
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
            let Some(sight) = self.verdicts.sight(self.spot) else { continue };
            let step = tokio::task::spawn_blocking(move || (self.step(sight), self));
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

    fn step(&mut self, sight: Sight) -> Result<(), Failure> {
        let told = self.told()?;
        let Sight::Blind { words, grace, is_ours_to_tell } = sight else {
            self.open_since = None;
            return told.map_or(Ok(()), |told| {
                self.send(&told, Status::Resolved)?;
                self.sent_at = None;
                Ok(self.save(None)?)
            });
        };
        if self.open_since.get_or_insert_with(Instant::now).elapsed() < grace {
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
            let saved = self.store.load(&key_of(&self.target.receiver, self.spot))?;
            self.told = Some(saved.first().map(|it| serde_json::from_str(it)).transpose()?);
        }
        Ok(self.told.clone().flatten())
    }

    fn save(&mut self, told: Option<Told>) -> Result<(), Error> {
        let record = told.as_ref().map(serde_json::to_string).transpose()?;
        let key = key_of(&self.target.receiver, self.spot);
        self.store.save_here(&key, vec![(self.spot.name().to_owned(), record)])?;
        self.told = Some(told);
        Ok(())
    }

    fn send(&self, Told { began_at, words }: &Told, status: Status) -> Result<(), Failure> {
        let title = format!("Lasthop cannot see every job: {words}.");
        let detail = match (self.spot, status) {
            (BlindSpot::Gap, Status::Firing) => {
                "Until a node has caught up there, no claim is granted and no other notification is \
                 sent. Start that node again, or another in its place."
            }
            (BlindSpot::Gap, Status::Resolved) => "Every partition has a node again.",
            (BlindSpot::Witness, Status::Firing) => {
                "Until it is reading again, a request that the bot ignores raises no alert. The page \
                 and `lasthop report` say what is wrong."
            }
            (BlindSpot::Witness, Status::Resolved) => {
                "Every witness is reading again, or was retired."
            }
        };
        let title = if status == Status::Resolved { format!("Resolved: {title}") } else { title };
        let words = [title, detail.to_owned()];
        let receiver = &self.target.receiver;
        let notice = Notice::of_no_job(
            Kind::Blind(self.spot),
            words,
            &receiver.filter.route,
            &self.base_url,
            *began_at,
        );
        receiver.post(&[Notice { status, ..notice }], self.clock.now())?;
        self.target.stats.lock().sent += 1;
        self.target.set_error(None, self.clock.now());
        Ok(())
    }
}
