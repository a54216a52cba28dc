//! The troubles that stand. Each kind is listed anew only when the counts say that it has changed,
//! and once for all receivers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use lasthop_events::{Text, Timestamp};
use lasthop_store::{Reader, Troubled};
use lasthop_verdict::{Timetable, Trouble};
use tokio::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::route::Route;
use crate::Auditor;
use crate::respond::{ApiError, blocking};
use lasthop_store::Reads;

/// The counts do not see a job's labels change.
const OLDEST_LIST: Duration = Duration::from_secs(60);
/// Listing rests this many times its cost.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(2);

/// One trouble of one job or schedule.
#[derive(Clone, PartialEq)]
pub(super) struct Item {
    pub(super) key: u64,
    pub(super) trouble: Trouble,
    /// The job's id, or the schedule's job name.
    pub(super) subject: Text,
    pub(super) route: Arc<Route>,
}

impl Item {
    pub(super) fn new(trouble: Trouble, subject: &str, route: Arc<Route>) -> Self {
        Self { key: Self::key_of(trouble, subject), trouble, subject: subject.into(), route }
    }

    pub(super) fn of_schedule(name: &str, timetable: &Timetable) -> Self {
        let route = Route::new(None, Some(name), timetable.schedule.labels.clone());
        Self::new(Trouble::Missed, name, route.into())
    }

    pub(super) fn key_of(trouble: Trouble, subject: &str) -> u64 {
        xxh3_64_with_seed(subject.as_bytes(), trouble as u64)
    }
}

/// Sorted by key. It is the same allocation for as long as nothing changes.
pub(super) type Items = Arc<Vec<Item>>;

struct List {
    items: Items,
    version: u64,
    /// Whether the counts from before it had all that it has. A trouble that comes and goes between
    /// two counts changes no version.
    confirmed: bool,
    changed_at: Timestamp,
    made: Instant,
    cost: Duration,
}

pub(super) struct Troubles {
    pub(super) auditor: Auditor,
    lists: [Mutex<Option<List>>; Trouble::ALL.len()],
}

impl Troubles {
    pub(super) fn new(auditor: Auditor) -> Self {
        Self { auditor, lists: Default::default() }
    }

    /// `None` while the store is not caught up.
    pub(super) async fn of(&self, trouble: Trouble) -> Result<Option<Items>, ApiError> {
        let mut list = self.lists[trouble as usize].lock().await;
        let counted = self.auditor.refreshed().filter(|_| self.auditor.health().caught_up());
        let Some(counted) = counted else { return Ok(None) };
        let (version, reader) =
            (counted.counts.trouble_versions[trouble as usize], self.auditor.0.reader.clone());
        let still_holds = |list: &&List| {
            let same = match trouble {
                Trouble::Missed => *list.items == missed(&reader),
                _ => list.version == version && list.confirmed && list.made.elapsed() < OLDEST_LIST,
            };
            same || list.made.elapsed() < LONGEST_REST.min(list.cost * REST)
        };
        if let Some(list) = list.as_ref().filter(still_holds) {
            return Ok(Some(Arc::clone(&list.items)));
        }
        if !self.auditor.catch_up(Reads::Rows).await {
            return Ok(None);
        }
        let began = Instant::now();
        let items = blocking(move || Ok(listed(&reader, trouble)?)).await?;
        let (items, changed_at) = match list.take() {
            Some(old) if *old.items == items => (old.items, old.changed_at),
            _ => (items.into(), Timestamp::now()),
        };
        let (confirmed, made) = (counted.counts.now > changed_at, Instant::now());
        let new = List { items, version, confirmed, changed_at, made, cost: made - began };
        Ok(Some(Arc::clone(&list.insert(new).items)))
    }
}

fn listed(reader: &Reader, trouble: Trouble) -> lasthop_store::Result<Vec<Item>> {
    if trouble == Trouble::Missed {
        return Ok(missed(reader));
    }
    let (mut items, mut routes) = (Vec::new(), HashSet::<Arc<Route>>::default());
    reader.troubled(trouble, |Troubled { job_id, surface, job_name, labels }| {
        let labels = labels.map(|it| serde_json::from_str(it).expect("labels are a map of text"));
        let route = Route::new(Some(surface), job_name, labels.unwrap_or_default());
        let route = routes.get(&route).cloned().unwrap_or_else(|| route.into());
        routes.insert(Arc::clone(&route));
        items.push(Item::new(trouble, job_id, route));
    })?;
    items.sort_unstable_by_key(|item| item.key);
    Ok(items)
}

/// A shard sees only some runs, and so knows of none that is missed.
fn missed(reader: &Reader) -> Vec<Item> {
    let (status, now) = (reader.status(), Timestamp::now());
    let all = status.schedules.0.iter().filter(|_| !status.log.is_shard());
    let mut items: Vec<_> = all
        .filter(|(_, timetable)| timetable.is_overdue(now))
        .map(|(name, timetable)| Item::of_schedule(name, timetable))
        .collect();
    items.sort_unstable_by_key(|item| item.key);
    items
}
