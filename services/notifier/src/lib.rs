//! Sends a notification when an alert starts to fire, and another when it is resolved.
//!
//! An alert is one problem of one job or schedule, such as an orphan or a missed run. A receiver is
//! a `[[notify]]` table in the settings. Each receiver has a dispatcher, a task that compares the
//! alerts that are firing with those that it has sent. There is no queue of messages: each is worded
//! as it is sent, so a late one gives no stale advice.
//!
//! ```text
//! Verdicts ─► firing alerts ─► filter ─► rate limiter ─► outbox ─► notice ─► format ─► receiver's URL
//!                   │                         ▼            ▲
//!                   └───────► closer ───► StateStore ──────┘
//! ```
//!
//! The crate knows the service only through [`Verdicts`] and [`StateStore`].

mod alerts;
mod blind_spots;
mod chat;
mod closer;
mod dispatcher;
mod ending;
mod filter;
mod formats;
mod misses;
mod new_misses;
mod notice;
mod outbox;
mod outliers;
mod rate_limiter;
mod receiver;
mod route;
mod source;
mod state;
mod target;

use std::sync::Arc;

use lasthop_events::Clock;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use alerts::FiringAlerts;
use blind_spots::BlindSpotWatch;
use dispatcher::Dispatcher;
use target::Target;

pub use receiver::{NotifySection, Receiver};
pub use source::{
    BlindSpot, Error, Job, JobState, ListedJob, Sight, StateChange, StateStore, Timetables,
    Verdicts, Version,
};
pub use target::{Failing, ReceiverStats};

#[derive(Clone)]
pub struct Notifier(watch::Sender<Vec<Arc<Target>>>);

impl Notifier {
    /// It runs for as long as the runtime does. Links start with `own_url`, unless the settings
    /// have a `public_url`. `clock` must be the one by which the backend counts its jobs.
    pub fn start(
        receivers: Vec<Receiver>,
        own_url: &str,
        backend: impl Verdicts + StateStore + 'static,
        clock: Clock,
        runtime: &Handle,
    ) -> Self {
        let (notifier, backend) = (Self(watch::Sender::default()), Arc::new(backend));
        notifier.replace(receivers);
        let settings = notifier.0.subscribe();
        runtime.spawn(supervise(settings, own_url.into(), backend.clone(), backend, clock));
        notifier
    }

    pub fn replace(&self, receivers: Vec<Receiver>) {
        let old = self.0.borrow().clone();
        let target = |receiver: Receiver| {
            let before = old.iter().find(|it| it.receiver.key == receiver.key);
            Arc::new(Target::new(receiver, before.map(|it| &**it)))
        };
        self.0.send_replace(receivers.into_iter().map(target).collect());
    }

    /// Gives each receiver's name and its figures.
    pub fn stats(&self) -> Vec<(String, ReceiverStats)> {
        self.0
            .borrow()
            .iter()
            .map(|it| (it.receiver.name.clone(), it.stats.lock().clone()))
            .collect()
    }
}

/// Runs one dispatcher for each receiver. After a reload the old ones end before the new ones
/// start, since two for one receiver would send everything twice.
async fn supervise(
    mut settings: watch::Receiver<Vec<Arc<Target>>>,
    own_url: Arc<str>,
    verdicts: Arc<dyn Verdicts>,
    store: Arc<dyn StateStore>,
    clock: Clock,
) {
    let alerts = Arc::new(FiringAlerts::new(Arc::clone(&verdicts), clock.clone()));
    loop {
        let (targets, stop) = (settings.borrow_and_update().clone(), CancellationToken::new());
        forget_other_receivers(targets.clone(), Arc::clone(&store)).await;
        let mut tasks = JoinSet::new();
        for target in targets {
            for spot in BlindSpot::ALL {
                let (verdicts, store) = (verdicts.clone(), store.clone());
                let watch = BlindSpotWatch::new(
                    spot,
                    target.clone(),
                    &own_url,
                    verdicts,
                    store,
                    clock.clone(),
                );
                tasks.spawn(watch.run(stop.clone()));
            }
            let dispatcher =
                Dispatcher::new(target, &own_url, alerts.clone(), store.clone(), clock.clone());
            tasks.spawn(dispatcher.run(stop.clone()));
        }
        let closed = settings.changed().await.is_err();
        stop.cancel();
        tasks.join_all().await;
        if closed {
            return;
        }
    }
}

/// A failure is only logged, since the records that are left do no harm.
async fn forget_other_receivers(targets: Vec<Arc<Target>>, store: Arc<dyn StateStore>) {
    let forget = move || {
        let keys_of = |it: &Arc<Target>| {
            let spots = BlindSpot::ALL.map(|spot| blind_spots::key_of(&it.receiver, spot));
            spots.into_iter().chain([it.receiver.key.clone()])
        };
        let keys: Vec<_> = targets.iter().flat_map(keys_of).collect();
        store.retain(&keys.iter().map(String::as_str).collect::<Vec<_>>())
    };
    if let Ok(Err(error)) = tokio::task::spawn_blocking(forget).await {
        tracing::error!(%error, "the state of removed receivers was not deleted");
    }
}
