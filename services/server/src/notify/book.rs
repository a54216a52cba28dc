//! One receiver's notifications, from when they are decided until they are told as resolved.

use std::collections::BTreeMap;

use foldhash::HashSet;
use lasthop_events::Timestamp;
use lasthop_verdict::Trouble;
use serde::{Deserialize, Serialize};

use super::misses::{AllNotified, Misses, Notified};
use super::pace::Group;
use super::route::Route;
use super::troubles::Item;

/// How many of its jobs a summary names.
const NAMED: usize = 10;

/// The store keeps this as JSON, so a new field needs a default.
#[derive(Serialize, Deserialize)]
pub(super) struct Notification {
    pub(super) id: String,
    pub(super) trouble: Trouble,
    /// As it was at first, since Alertmanager knows an alert by its labels.
    pub(super) route: Route,
    pub(super) began_at: Timestamp,
    /// More than one makes it a summary.
    pub(super) count: usize,
    pub(super) subjects: Vec<String>,
    /// Of its items that still stand.
    keys: Vec<u64>,
    /// The due times that it tells of, if it is about one schedule.
    pub(super) misses: Option<Misses>,
    /// Whether it tells only of misses after which a run had already started. Stores of format 2
    /// hold notifications without it.
    #[serde(default)]
    pub(super) is_past: bool,
    /// Whether the receiver has taken it as firing.
    pub(super) sent: bool,
    #[serde(skip)]
    pub(super) resolved: bool,
}

impl Notification {
    pub(super) fn of(id: String, Group { route, items }: Group<'_>) -> Self {
        Self {
            id,
            trouble: items[0].trouble,
            route: if let [only] = items[..] { Route::clone(&only.route) } else { route },
            began_at: Timestamp::now(),
            count: items.len(),
            subjects: items.iter().take(NAMED).map(|item| item.subject.to_string()).collect(),
            keys: items.iter().map(|item| item.key).collect(),
            misses: None,
            is_past: false,
            sent: false,
            resolved: false,
        }
    }

    /// Has it end as soon as it is sent.
    pub(super) fn mark_past(&mut self) {
        (self.is_past, self.resolved, self.keys) = (true, true, Vec::new());
    }

    pub(super) fn is_pending(&self) -> bool {
        !self.sent || self.resolved
    }

    pub(super) fn state(&self) -> (String, Option<String>) {
        let state = serde_json::to_string(self).expect("strings and numbers are always JSON");
        (self.id.clone(), Some(state))
    }
}

/// The notifications by id, and the missed runs that have been in one.
#[derive(Default)]
pub(super) struct Book(pub(super) BTreeMap<String, Notification>, pub(super) AllNotified);

#[derive(Deserialize)]
#[serde(untagged)]
enum State {
    Notification(Notification),
    Notified(Notified),
}

impl Book {
    pub(super) fn read(states: &[String]) -> serde_json::Result<Self> {
        let mut book = Self::default();
        for state in states {
            match serde_json::from_str(state)? {
                State::Notification(it) => drop(book.0.insert(it.id.clone(), it)),
                State::Notified(it) => drop(book.1.insert(it.job_name.clone(), it)),
            }
        }
        Ok(book)
    }

    /// When each of the open notifications that have this item began.
    pub(super) fn open_since(&self, item: &Item) -> impl Iterator<Item = Timestamp> {
        let has = |it: &&Notification| it.trouble == item.trouble && it.keys.contains(&item.key);
        self.0.values().filter(has).map(|it| it.began_at)
    }

    /// Notes which items no longer stand, and gives those that are in no notification.
    pub(super) fn compare<'a>(&mut self, standing: &[&'a Item]) -> Vec<&'a Item> {
        let stands: HashSet<u64> = standing.iter().map(|item| item.key).collect();
        self.0.values_mut().for_each(|it| it.keys.retain(|key| stands.contains(key)));
        let known: HashSet<u64> = self.0.values().flat_map(|it| &it.keys).copied().collect();
        let new: Vec<_> = standing.iter().copied().filter(|it| !known.contains(&it.key)).collect();
        for it in self.0.values_mut().filter(|it| it.keys.is_empty()) {
            // While more of its kind are yet to be told, the end of a summary would be an all clear.
            let is_alike =
                |item: &&Item| item.trouble == it.trouble && it.route.covers(&item.route);
            it.resolved |= it.count == 1 || it.is_past || !new.iter().any(is_alike);
        }
        new
    }

    /// Has summaries name only what still stands, since the rest may have been erased. Gives the
    /// states of those that changed.
    pub(super) fn prune_summaries(&mut self) -> Vec<(String, Option<String>)> {
        let prune = |it: &mut Notification| {
            let (named, keys, trouble) = (it.subjects.len(), &it.keys, it.trouble);
            it.subjects.retain(|subject| keys.contains(&Item::key_of(trouble, subject)));
            (it.subjects.len() < named).then(|| it.state())
        };
        self.0.values_mut().filter(|it| it.count > 1 && !it.is_past).filter_map(prune).collect()
    }

    pub(super) fn is_open(&self, trouble: Trouble, group: &Route) -> bool {
        self.0.values().any(|it| it.trouble == trouble && !it.resolved && group.covers(&it.route))
    }

    /// The ids of those that `wanted` picks, oldest first.
    pub(super) fn in_order(&self, wanted: impl Fn(&Notification) -> bool) -> Vec<String> {
        let mut all: Vec<_> = self.0.values().filter(|it| wanted(it)).collect();
        all.sort_by_key(|it| it.began_at);
        all.into_iter().map(|it| it.id.clone()).collect()
    }
}
