//! The task that serves one receiver. A notification is saved before it is sent, and marked once the
//! receiver has taken it, so a crash can repeat one but not lose it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lasthop_events::{Clock, Timestamp};
use lasthop_verdict::AlertKind;
use tokio_util::sync::CancellationToken;

use crate::alerts::{AlertList, FiringAlerts};
use crate::closer::Closer;
use crate::ending::Judge;
use crate::formats::Format;
use crate::new_misses::{NewMisses, forget_removed};
use crate::notice::{Notice, Subject};
use crate::outbox::{Outbox, Request};
use crate::rate_limiter::{Group, RateLimiter};
use crate::receiver::{Failure, digest};
use crate::source::{Error, StateChange, StateStore};
use crate::state::{Notification, ReceiverState};
use crate::target::Target;

const TICK: Duration = Duration::from_millis(250);
/// Alertmanager forgets its alerts when it restarts.
pub(crate) const REPEAT_EVERY: Duration = Duration::from_secs(60);

pub(crate) struct Dispatcher {
    target: Arc<Target>,
    base_url: String,
    alerts: Arc<FiringAlerts>,
    store: Arc<dyn StateStore>,
    clock: Clock,
    /// `None` until it is read, and whenever it may differ from the store's.
    state: Option<ReceiverState>,
    /// The [term](crate::Verdicts::term) in which that was read.
    term: u64,
    limiter: RateLimiter,
    /// How many alerts the rate limiter holds back for a later summary.
    held: usize,
    closer: Closer,
    outbox: Outbox,
    /// The last lists whose alerts are all in `state`. While they stay the same, nothing is new.
    compared: Vec<AlertList>,
    /// The ids of firing notifications to send once more, and when they were listed.
    repeats: (Vec<String>, Option<Instant>),
}

impl Dispatcher {
    pub(crate) fn new(
        target: Arc<Target>,
        own_url: &str,
        alerts: Arc<FiringAlerts>,
        store: Arc<dyn StateStore>,
        clock: Clock,
    ) -> Self {
        let receiver = &target.receiver;
        Self {
            base_url: receiver.public_url.as_deref().unwrap_or(own_url).to_owned(),
            limiter: RateLimiter::new(
                receiver.burst,
                receiver.format.most_groups(),
                Instant::now(),
            ),
            held: 0,
            closer: Closer::default(),
            outbox: Outbox::new(receiver.format, Instant::now()),
            target,
            alerts,
            store,
            clock,
            state: None,
            term: 0,
            compared: Vec::new(),
            repeats: Default::default(),
        }
    }

    pub(crate) async fn run(mut self, stop: CancellationToken) {
        let mut rest = Duration::ZERO;
        while stop.run_until_cancelled(tokio::time::sleep(rest)).await.is_some() {
            let outcome;
            (self, outcome) = match self.lists().await {
                _ if self.term != self.alerts.verdicts.term() => (self.in_new_term(), Ok(())),
                Ok(Some(lists)) => self.round(lists).await,
                other => (self, other.map(drop).map_err(Failure::from)),
            };
            if let Err(failure) = outcome {
                self.target.stats.lock().failures += 1;
                self.outbox.failed(failure, Instant::now());
                self.show_error();
            }
            rest = TICK;
        }
    }

    /// Forgets all that another node may have dealt with since.
    fn in_new_term(mut self) -> Self {
        (self.term, self.state) = (self.alerts.verdicts.term(), None);
        self.outbox = Outbox::new(self.target.receiver.format, Instant::now());
        self.target.stats.lock().pending = 0;
        self.show_error();
        self
    }

    fn show_error(&self) {
        self.target.set_error(self.outbox.error(), self.clock.now());
    }

    async fn lists(&self) -> Result<Option<Vec<AlertList>>, Error> {
        let (receiver, mut lists) = (&self.target.receiver, Vec::new());
        for kind in &receiver.on {
            lists.push(self.alerts.of(*kind, receiver.wants_all_findings).await?);
        }
        Ok(lists.into_iter().collect())
    }

    /// Brings the notifications up to date, and makes at most one request.
    async fn round(mut self, lists: Vec<AlertList>) -> (Self, Result<(), Failure>) {
        self.limiter.renew(self.outbox.is_stuck(), Instant::now());
        let is_compared = self.state.is_some()
            && self.compared.len() == lists.len()
            && self.compared.iter().zip(&lists).all(|(old, new)| Arc::ptr_eq(old, new));
        // A run that is still in the log is no miss, so the store first has to have all up to now.
        let now = self.clock.now();
        let has_misses =
            self.state.as_ref().is_none_or(|it| !self.misses(it, &lists, now).is_empty());
        if has_misses && !self.alerts.verdicts.catch_up_lists().await {
            return (self, Ok(()));
        }
        if !is_compared || has_misses || self.closer.is_due(Instant::now()) {
            let planned;
            (self, planned) = self.blocking(move |it| it.plan(lists, now)).await;
            if planned.is_err() {
                return (self, planned);
            }
        }
        match self.due() {
            Some(request) if self.alerts.verdicts.catch_up_jobs().await => {
                self.blocking(move |it| it.send(request)).await
            }
            _ => (self, Ok(())),
        }
    }

    async fn blocking<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&mut Self) -> T + Send + 'static,
    ) -> (Self, T) {
        let work = move || {
            let outcome = work(&mut self);
            (self, outcome)
        };
        match tokio::task::spawn_blocking(work).await {
            Ok(done) => done,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is stopping, and takes this task with it.
            Err(_) => std::future::pending().await,
        }
    }

    fn misses(&self, state: &ReceiverState, lists: &[AlertList], now: Timestamp) -> NewMisses {
        let (receiver, verdicts) = (&self.target.receiver, &*self.alerts.verdicts);
        match receiver.on.contains(&AlertKind::Missed) {
            true => NewMisses::find(state, verdicts, lists, &receiver.filter, now),
            false => NewMisses::none(now),
        }
    }

    /// Resolves what is over, and makes and saves notifications for the new alerts that the rate
    /// limiter admits.
    fn plan(&mut self, lists: Vec<AlertList>, now: Timestamp) -> Result<(), Failure> {
        let receiver = &self.target.receiver;
        let mut state = match self.state.take() {
            Some(state) => state,
            None => ReceiverState::read(&self.store.load(&receiver.key)?)
                .map_err(|it| it.to_string())?,
        };
        let judge = Judge { verdicts: &*self.alerts.verdicts, findings: receiver.findings(), now };
        state.undo_endings(&lists);
        self.closer.close(&mut state, &lists, &judge, Instant::now())?;
        let all = lists.iter().flat_map(|list| list.iter());
        let wanted: Vec<_> = all.filter(|alert| receiver.filter.passes(alert)).collect();
        let mut new = state.compare(&wanted, receiver.format == Format::Alertmanager);
        let misses = self.misses(&state, &lists, now);
        misses.add_to(&mut new);
        let groups =
            self.limiter.admit(&new, |kind, route| state.is_open(kind, route), Instant::now());
        self.held = new.len() - groups.iter().map(|group| group.alerts.len()).sum::<usize>();
        let mut changes = state.prune_summaries();
        changes.extend(forget_removed(&mut state.misses, &self.alerts.verdicts.timetables()));
        for group in groups {
            let Some(mut id) = self.id_of(&group, &misses)? else { continue };
            // Under other labels it is another alert, and the first has yet to be resolved.
            if state.notifications.get(&id).is_some_and(|it| it.route != group.route) {
                id = digest(&(id, &group.route));
            }
            let keys: Vec<_> = group.alerts.iter().map(|alert| alert.key).collect();
            let mut notification = Notification::of(id, group, self.clock.now());
            changes.extend(misses.note(&keys, &mut notification, &mut state.misses));
            changes.push(notification.to_change());
            state.notifications.insert(notification.id.clone(), notification);
        }
        self.save(changes)?;
        (self.compared, self.state) =
            (if new.is_empty() { lists } else { Vec::new() }, Some(state));
        Ok(())
    }

    /// Gives a notification's id, or `None` if its alert has just ended. A standby gives a job's
    /// alert the same id, so receivers can drop repeats. An alert that comes back gets a new one.
    fn id_of(&self, group: &Group<'_>, misses: &NewMisses) -> Result<Option<String>, Failure> {
        let [alert] = group.alerts[..] else {
            return Ok(Some(digest(&(group.alerts[0].key, self.clock.now()))));
        };
        if let Some(misses) = misses.of(alert) {
            return Ok(Some(digest(&(alert.kind, &alert.subject, misses))));
        }
        let subject =
            Subject::find(&*self.alerts.verdicts, alert.kind, &alert.subject, self.clock.now())?;
        let episode = |it: Subject| [it.row["due_at"].clone(), it.events_total.into()];
        let episode = subject.filter(|it| it.is_firing).map(episode);
        Ok(episode.map(|episode| digest(&(alert.kind, &alert.subject, episode))))
    }

    /// The request to make now, if any.
    fn due(&mut self) -> Option<Request> {
        let (state, format) = (self.state.as_ref()?, self.target.receiver.format);
        let mut waiting = state.in_order(Notification::is_pending);
        self.target.stats.lock().pending = (waiting.len() + self.held) as u64;
        let (repeats, listed) = &mut self.repeats;
        if format == Format::Alertmanager && listed.is_none_or(|at| at.elapsed() > REPEAT_EVERY) {
            (*repeats, *listed) = (state.in_order(|it| it.sent), Some(Instant::now()));
        }
        repeats.retain(|id| state.notifications.get(id).is_some_and(|it| !it.is_pending()));
        waiting.extend(repeats.iter().cloned());
        let is_idle = waiting.is_empty();
        let request = self.outbox.next(waiting, Instant::now());
        if is_idle {
            self.show_error();
        }
        request
    }

    /// Makes one request, with as many of its notifications as fit.
    fn send(&mut self, request: Request) -> Result<(), Failure> {
        let (ids, notices) = self.word(request)?;
        if ids.is_empty() {
            return Ok(());
        }
        let outcome = self.target.receiver.post(&notices, self.clock.now());
        let now = Instant::now();
        match outcome {
            Ok(()) => {
                self.outbox.taken(&ids, now);
                self.note_taken(&ids)?;
            }
            Err(failure) if failure.is_refusal => {
                self.target.stats.lock().failures += 1;
                self.outbox.refused(&ids, &failure.message, now);
                self.drop_hopeless(&ids, now)?;
            }
            Err(failure) => return Err(failure),
        }
        self.show_error();
        Ok(())
    }

    /// The ids of the notifications that fit in one request, and what they have to say now.
    fn word(&mut self, request: Request) -> Result<(Vec<String>, Vec<Notice>), Error> {
        let (receiver, verdicts, now) =
            (&self.target.receiver, &*self.alerts.verdicts, self.clock.now());
        let judge = Judge { verdicts, findings: receiver.findings(), now };
        let (mut ids, mut notices) = (Vec::new(), Vec::new());
        for id in request.ids {
            let Some(it) = self.state.as_mut().and_then(|it| it.notifications.get_mut(&id)) else {
                continue;
            };
            let ending = match it.only_subject() {
                Some(_) if it.resolved && it.undoable().is_none() => {
                    it.endings().into_keys().next()
                }
                Some(subject) => judge.ending(it.kind, subject, it.began_at)?,
                None => None,
            };
            let was_pending = it.is_pending();
            it.revise(ending);
            if was_pending && !it.is_pending() {
                continue;
            }
            let before = notices.len();
            notices.extend(Notice::of(it, ending, verdicts, &self.base_url, now)?);
            if before > 0 && !receiver.format.fits(&notices) {
                notices.truncate(before);
                break;
            }
            ids.push(id);
        }
        notices.iter_mut().filter(|_| request.is_shortened).for_each(Notice::shorten);
        Ok((ids, notices))
    }

    fn note_taken(&mut self, ids: &[String]) -> Result<(), Error> {
        let Some(state) = &mut self.state else { return Ok(()) };
        self.repeats.0.retain(|id| !ids.contains(id));
        let changes: Vec<_> = ids.iter().filter_map(|id| state.mark_taken(id)).collect();
        self.target.stats.lock().sent += changes.len() as u64;
        self.save(changes)
    }

    /// Gives up on what is over and has long been refused, or the receiver would fail for ever.
    fn drop_hopeless(&mut self, ids: &[String], now: Instant) -> Result<(), Error> {
        let Some(state) = &mut self.state else { return Ok(()) };
        let mut changes = Vec::new();
        for id in ids.iter().filter(|id| self.outbox.is_hopeless(id, now)) {
            if state.notifications.get(id).is_some_and(|it| it.resolved) {
                let name = &self.target.receiver.name;
                tracing::warn!("dropped the resolved notification {id}, which {name} refuses");
                state.notifications.remove(id);
                changes.push((id.clone(), None));
            }
        }
        self.save(changes)
    }

    fn save(&self, changes: Vec<StateChange>) -> Result<(), Error> {
        match changes.is_empty() {
            true => Ok(()),
            false => self.store.save(&self.target.receiver.key, changes),
        }
    }
}
