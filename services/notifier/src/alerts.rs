//! Lists the alerts that are firing. All receivers share the lists, and each kind is listed again
//! only when its version says that it may have changed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use lasthop_events::{Clock, Text, Timestamp};
use lasthop_verdict::{AlertKind, Finding, Reason, Timetable};
use tokio::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::route::Route;
use crate::source::{Error, ListedJob, Verdicts};

/// A version stays the same when only a job's labels change, so a list is made again at this age.
const OLDEST_LIST: Duration = Duration::from_secs(60);
/// A list is kept for this many times what it cost to make, so that listing leaves time for writes.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(2);

/// The findings that a receiver hears of unless it asks for all. Each may have done harm that
/// nobody has noticed.
pub(crate) const SERIOUS_FINDINGS: [Finding; 3] =
    [Finding::UncheckedHandoff, Finding::DuplicateWork, Finding::Leaked];

/// One problem of one job or schedule.
#[derive(Clone, PartialEq)]
pub(crate) struct Alert {
    pub(crate) key: u64,
    pub(crate) kind: AlertKind,
    /// The job's id, or the schedule's job name.
    pub(crate) subject: Text,
    pub(crate) route: Arc<Route>,
    pub(crate) reason: Option<Reason>,
}

impl Alert {
    pub(crate) fn new(kind: AlertKind, subject: &str, route: Arc<Route>) -> Self {
        Self {
            key: Self::key_of(kind, subject),
            kind,
            subject: subject.into(),
            route,
            reason: None,
        }
    }

    pub(crate) fn of_schedule(name: &str, timetable: &Timetable) -> Self {
        let route = Route::new(None, Some(name), timetable.schedule.labels.clone());
        Self::new(AlertKind::Missed, name, route.into())
    }

    pub(crate) fn key_of(kind: AlertKind, subject: &str) -> u64 {
        xxh3_64_with_seed(subject.as_bytes(), kind as u64)
    }
}

/// The alerts of one kind, sorted by key. It stays the same allocation while nothing changes, so a
/// dispatcher can tell by the pointer that it has nothing to do.
pub(crate) type AlertList = Arc<Vec<Alert>>;

pub(crate) fn find(lists: &[AlertList], key: u64) -> Option<&Alert> {
    lists.iter().find_map(|list| Some(&list[list.binary_search_by_key(&key, |it| it.key).ok()?]))
}

struct List {
    alerts: AlertList,
    version: u64,
    /// Whether the jobs were counted after the list last changed. Until then its version proves
    /// nothing, because an alert that comes and goes between two counts changes no version.
    confirmed: bool,
    changed_at: Timestamp,
    made: Instant,
    cost: Duration,
}

pub(crate) struct FiringAlerts {
    pub(crate) verdicts: Arc<dyn Verdicts>,
    clock: Clock,
    lists: [Mutex<Option<List>>; AlertKind::ALL.len()],
    /// These have a list of their own, since a store may hold very many jobs with other findings.
    serious_findings: Mutex<Option<List>>,
}

impl FiringAlerts {
    pub(crate) fn new(verdicts: Arc<dyn Verdicts>, clock: Clock) -> Self {
        Self { verdicts, clock, lists: Default::default(), serious_findings: Mutex::default() }
    }

    /// `None` while the store is not caught up.
    pub(crate) async fn of(
        &self,
        kind: AlertKind,
        wants_all_findings: bool,
    ) -> Result<Option<AlertList>, Error> {
        let (list, findings): (_, &'static [Finding]) = match kind {
            AlertKind::Finding if !wants_all_findings => {
                (&self.serious_findings, &SERIOUS_FINDINGS)
            }
            _ => (&self.lists[kind as usize], &[]),
        };
        let mut list = list.lock().await;
        let Some(version) = self.verdicts.version(kind) else { return Ok(None) };
        let verdicts = Arc::clone(&self.verdicts);
        let still_holds = |list: &&List| {
            let same = match kind {
                AlertKind::Missed => *list.alerts == missed(&*verdicts, self.clock.now()),
                _ => {
                    list.version == version.number
                        && list.confirmed
                        && list.made.elapsed() < OLDEST_LIST
                }
            };
            same || list.made.elapsed() < LONGEST_REST.min(list.cost * REST)
        };
        if let Some(list) = list.as_ref().filter(still_holds) {
            return Ok(Some(Arc::clone(&list.alerts)));
        }
        if !self.verdicts.catch_up_lists().await {
            return Ok(None);
        }
        let (began, now) = (Instant::now(), self.clock.now());
        let alerts =
            tokio::task::spawn_blocking(move || listed(&*verdicts, kind, findings, now)).await??;
        let (alerts, changed_at) = match list.take() {
            Some(old) if *old.alerts == alerts => (old.alerts, old.changed_at),
            _ => (alerts.into(), self.clock.now()),
        };
        let (confirmed, made) = (version.counted_at > changed_at, Instant::now());
        let new = List {
            alerts,
            version: version.number,
            confirmed,
            changed_at,
            made,
            cost: made - began,
        };
        Ok(Some(Arc::clone(&list.insert(new).alerts)))
    }
}

fn listed(
    verdicts: &dyn Verdicts,
    kind: AlertKind,
    findings: &[Finding],
    now: Timestamp,
) -> Result<Vec<Alert>, Error> {
    if kind == AlertKind::Missed {
        return Ok(missed(verdicts, now));
    }
    let (mut alerts, mut routes) = (Vec::new(), HashSet::<Arc<Route>>::default());
    verdicts.alerting_jobs(kind, findings, &mut |job| {
        let ListedJob { job_id, surface, job_name, labels, reason } = job;
        let route = Route::new(Some(surface), job_name, labels);
        let route = routes.get(&route).cloned().unwrap_or_else(|| route.into());
        routes.insert(Arc::clone(&route));
        alerts.push(Alert { reason, ..Alert::new(kind, job_id, route) });
    })?;
    alerts.sort_unstable_by_key(|alert| alert.key);
    Ok(alerts)
}

fn missed(verdicts: &dyn Verdicts, now: Timestamp) -> Vec<Alert> {
    let timetables = verdicts.timetables();
    let all = timetables.iter().filter(|_| verdicts.notifies_of_schedules());
    let mut alerts: Vec<_> = all
        .filter(|(_, timetable)| timetable.is_overdue(now))
        .map(|(name, timetable)| Alert::of_schedule(name, timetable))
        .collect();
    alerts.sort_unstable_by_key(|alert| alert.key);
    alerts
}
