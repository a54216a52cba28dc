//! One receiver's task. A notification is stored before it is sent, and marked once it is taken, so
//! a crash can repeat one but not lose it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lasthop_events::Timestamp;
use lasthop_store::Admin;
use lasthop_verdict::Trouble;
use tokio_util::sync::CancellationToken;

use super::Served;
use super::book::{Book, Notification};
use super::formats::Format;
use super::new_misses::{NewMisses, forget_removed};
use super::pace::{Group, Pace};
use super::receiver::{Failure, digest};
use super::troubles::{Items, Troubles};
use super::words::{Notice, Subject};
use crate::respond::ApiError;
use lasthop_store::Reads;

const TICK: Duration = Duration::from_millis(250);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(300);
/// Alertmanager forgets its alerts when it restarts.
const REPEAT_EVERY: Duration = Duration::from_secs(60);
/// A request takes no further notification once its jobs' rows are this large.
const REQUEST_BYTES: usize = 128 << 10;

pub(super) struct Telling {
    served: Arc<Served>,
    base_url: String,
    troubles: Arc<Troubles>,
    store: Admin,
    /// `None` until it is read, and whenever it may differ from the store's.
    book: Option<Book>,
    pace: Pace,
    /// The lists that the book has all of.
    compared: Vec<Items>,
    /// The ids of firing notifications to send once more, and when they were listed.
    repeats: (VecDeque<String>, Option<Instant>),
    /// After a failure: when to try again, and the pause before that.
    retry: Option<(Instant, Duration)>,
}

impl From<lasthop_store::Error> for Failure {
    fn from(error: lasthop_store::Error) -> Self {
        error.to_string().into()
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        error.message.into()
    }
}

impl Telling {
    pub(super) fn new(
        served: Arc<Served>,
        own_url: &str,
        troubles: Arc<Troubles>,
        store: Admin,
    ) -> Self {
        let receiver = &served.receiver;
        Self {
            base_url: receiver.public_url.as_deref().unwrap_or(own_url).to_owned(),
            pace: Pace::new(receiver.burst, receiver.format.most_groups(), Instant::now()),
            served,
            troubles,
            store,
            book: None,
            compared: Vec::new(),
            repeats: Default::default(),
            retry: None,
        }
    }

    pub(super) async fn run(mut self, stop: CancellationToken) {
        let mut rest = Duration::ZERO;
        while stop.run_until_cancelled(tokio::time::sleep(rest)).await.is_some() {
            let outcome;
            (self, outcome) = match self.lists().await {
                Ok(Some(lists)) => self.round(lists).await,
                other => (self, other.map(|_| false).map_err(Failure::from)),
            };
            rest = if matches!(outcome, Ok(true)) { Duration::ZERO } else { TICK };
            outcome.err().into_iter().for_each(|failure| self.note(failure));
        }
    }

    async fn lists(&self) -> Result<Option<Vec<Items>>, ApiError> {
        let mut lists = Vec::new();
        for trouble in &self.served.receiver.on {
            lists.push(self.troubles.of(*trouble).await?);
        }
        Ok(lists.into_iter().collect())
    }

    /// Says whether it made a request, after which there may be more to send.
    async fn round(mut self, lists: Vec<Items>) -> (Self, Result<bool, Failure>) {
        self.pace.renew(self.retry.is_some(), Instant::now());
        let is_compared = self.book.is_some()
            && self.compared.len() == lists.len()
            && self.compared.iter().zip(&lists).all(|(old, new)| Arc::ptr_eq(old, new));
        // A run that is still in the log is no miss, so the store first has to have all up to now.
        let now = Timestamp::now();
        let has_misses =
            self.book.as_ref().is_none_or(|it| !self.misses(it, &lists, now).is_empty());
        if has_misses && !self.troubles.auditor.catch_up(Reads::Rows).await {
            return (self, Ok(false));
        }
        if !is_compared || has_misses {
            let planned;
            (self, planned) = self.blocking(move |it| it.plan(lists, now)).await;
            if planned.is_err() {
                return (self, planned.map(|()| false));
            }
        }
        let due = self.due();
        if due.is_empty() || !self.troubles.auditor.catch_up(Reads::State).await {
            return (self, Ok(false));
        }
        self.blocking(move |it| it.send(&due).map(|()| true)).await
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

    fn misses(&self, book: &Book, lists: &[Items], now: Timestamp) -> NewMisses {
        let (receiver, status) = (&self.served.receiver, self.store.reader.status());
        match receiver.on.contains(&Trouble::Missed) {
            true => NewMisses::find(book, &status, lists, &receiver.pattern, now),
            false => NewMisses::none(now),
        }
    }

    /// Brings the book up to the lists, but for what has to wait.
    fn plan(&mut self, lists: Vec<Items>, now: Timestamp) -> Result<(), Failure> {
        let receiver = &self.served.receiver;
        let mut book = match self.book.take() {
            Some(book) => book,
            None => {
                Book::read(&self.store.notified(&receiver.key)?).map_err(|it| it.to_string())?
            }
        };
        let all = lists.iter().flat_map(|list| list.iter());
        let standing: Vec<_> = all.filter(|item| receiver.pattern.covers(&item.route)).collect();
        let mut new = book.compare(&standing);
        let misses = self.misses(&book, &lists, now);
        misses.add_to(&mut new);
        let groups =
            self.pace.admit(&new, |trouble, route| book.is_open(trouble, route), Instant::now());
        let mut states = book.prune_summaries();
        states.extend(forget_removed(&mut book.1, &self.store.reader.status()));
        for group in groups {
            let Some(id) = self.id_of(&group, &misses)? else { continue };
            let keys: Vec<_> = group.items.iter().map(|item| item.key).collect();
            let mut notification = Notification::of(id, group);
            states.extend(misses.note(&keys, &mut notification, &mut book.1));
            states.push(notification.state());
            book.0.insert(notification.id.clone(), notification);
        }
        if !states.is_empty() {
            self.store.note_notified(&receiver.key, states)?;
        }
        (self.compared, self.book) = (if new.is_empty() { lists } else { Vec::new() }, Some(book));
        Ok(())
    }

    /// A job's is the same on a standby, and another when the trouble comes back. `None` if the
    /// trouble has just ended.
    fn id_of(&self, group: &Group<'_>, misses: &NewMisses) -> Result<Option<String>, Failure> {
        let [item] = group.items[..] else {
            return Ok(Some(digest(&(group.items[0].key, Timestamp::now()))));
        };
        if let Some(misses) = misses.of(item) {
            return Ok(Some(digest(&(item.trouble, &item.subject, misses))));
        }
        let subject = Subject::find(&self.store.reader, item.trouble, &item.subject)?;
        let episode = |it: Subject| [it.row["due_at"].clone(), it.events_total.into()];
        let episode = subject.filter(|it| it.is_troubled).map(episode);
        Ok(episode.map(|episode| digest(&(item.trouble, &item.subject, episode))))
    }

    /// The ids of the notifications to send now.
    fn due(&mut self) -> Vec<String> {
        let (Some(book), format) = (&self.book, self.served.receiver.format) else {
            return Vec::new();
        };
        let pending = book.in_order(Notification::is_pending);
        self.served.progress.lock().pending = pending.len() as u64;
        let (repeats, listed) = &mut self.repeats;
        if format == Format::Alertmanager && listed.is_none_or(|at| at.elapsed() > REPEAT_EVERY) {
            (*repeats, *listed) = (book.in_order(|it| it.sent).into(), Some(Instant::now()));
        }
        repeats.retain(|id| book.0.get(id).is_some_and(|it| !it.is_pending()));
        if pending.is_empty() && repeats.is_empty() {
            // The failure was in reading the store, which works again.
            self.recover();
            return pending;
        }
        let may_try = self.retry.is_none_or(|(at, _)| at <= Instant::now());
        let all = pending.into_iter().chain(repeats.iter().cloned());
        all.take(if may_try { format.most_at_once() } else { 0 }).collect()
    }

    /// Makes one request, with as many of these as fit.
    fn send(&mut self, ids: &[String]) -> Result<(), Failure> {
        let (Some(book), receiver) = (&mut self.book, &self.served.receiver) else { return Ok(()) };
        let (mut notices, mut taken, mut bytes) = (Vec::new(), Vec::new(), 0);
        for id in ids {
            let new = Notice::of(&book.0[id], &self.store.reader, &self.base_url)?;
            bytes += new.iter().map(|notice| notice.job.to_string().len()).sum::<usize>();
            notices.extend(new);
            taken.push(id);
            if bytes > REQUEST_BYTES {
                break;
            }
        }
        receiver.post(&notices)?;
        self.repeats.0.retain(|id| !taken.contains(&id));
        let mut states = Vec::new();
        for id in taken {
            match book.0.get_mut(id) {
                Some(it) if it.resolved => states.extend(book.0.remove(id).map(|it| (it.id, None))),
                Some(it) if !it.sent => {
                    it.sent = true;
                    states.push(it.state());
                }
                _ => {}
            }
        }
        self.served.progress.lock().sent += states.len() as u64;
        if !states.is_empty() {
            self.store.note_notified(&receiver.key, states)?;
        }
        self.recover();
        Ok(())
    }

    fn recover(&mut self) {
        if self.retry.take().is_some() {
            tracing::info!("notifying {} works again", self.served.receiver.name);
            self.served.progress.lock().failing = false;
        }
    }

    fn note(&mut self, Failure { message, retry_after }: Failure) {
        if self.retry.is_none() {
            tracing::warn!(
                "cannot notify {}, and will retry: {message}",
                self.served.receiver.name
            );
        }
        let pause = self.retry.map_or(FIRST_PAUSE, |(_, pause)| LONGEST_PAUSE.min(pause * 2));
        let asked = retry_after.unwrap_or_default().min(LONGEST_ASKED_PAUSE);
        self.retry = Some((Instant::now() + pause.max(asked), pause));
        let mut progress = self.served.progress.lock();
        (progress.failures, progress.failing) = (progress.failures + 1, true);
    }
}
