//! Finds the missed runs that one receiver is to hear of now. One notification covers all of a
//! schedule's misses that are new.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lasthop_events::Timestamp;
use lasthop_verdict::{DueTimes, Timetable};

use crate::alerts::{self, Alert, AlertList};
use crate::filter::Filter;
use crate::misses::{AllNotified, Misses, Notified};
use crate::source::{StateChange, Timetables, Verdicts};
use crate::state::{Notification, ReceiverState};

/// While no run starts, each notification of further misses waits longer than the one before, or a
/// job that is due every minute would be a flood.
const FIRST_WAIT: Duration = Duration::from_secs(2);
const GROWTH: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(12 * 3600);

/// One schedule's misses that are to be notified now.
struct News {
    alert: Alert,
    timetable: Arc<Timetable>,
    gaps: Vec<DueTimes>,
    is_overdue: bool,
}

/// What one receiver is to hear of the schedules, as they stood at one time.
pub(crate) struct NewMisses {
    /// By the key of the schedule's alert.
    news: BTreeMap<u64, News>,
    at: Timestamp,
}

impl NewMisses {
    /// `lists` are the alerts that are firing, and `filter` is what the receiver asks for.
    pub(crate) fn find(
        state: &ReceiverState,
        verdicts: &dyn Verdicts,
        lists: &[AlertList],
        filter: &Filter,
        at: Timestamp,
    ) -> Self {
        let mut news = BTreeMap::new();
        for (name, timetable) in
            verdicts.timetables().iter().filter(|_| verdicts.notifies_of_schedules())
        {
            let gaps = match state.misses.get(name) {
                Some(notified) => notified.lacks(timetable, at),
                None => timetable.misses(at).collect(),
            };
            if gaps.is_empty() {
                continue;
            }
            let (alert, is_overdue) =
                (Alert::of_schedule(name, timetable), timetable.is_overdue(at));
            // The lists are what ends a notification, so it waits until they agree.
            if filter.passes(&alert)
                && alerts::find(lists, alert.key).is_some() == is_overdue
                && (!is_overdue || may_follow(state.open_since(&alert), at))
            {
                let timetable = Arc::clone(timetable);
                news.insert(alert.key, News { alert, timetable, gaps, is_overdue });
            }
        }
        Self { news, at }
    }

    pub(crate) fn none(at: Timestamp) -> Self {
        Self { news: BTreeMap::new(), at }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.news.is_empty()
    }

    /// Adds the schedules that are not yet among the new alerts.
    pub(crate) fn add_to<'a>(&'a self, new: &mut Vec<&'a Alert>) {
        if !self.is_empty() {
            new.retain(|alert| !self.news.contains_key(&alert.key));
            new.extend(self.news.values().map(|news| &news.alert));
        }
    }

    pub(crate) fn of(&self, alert: &Alert) -> Option<Misses> {
        Misses::of(&self.news.get(&alert.key)?.gaps)
    }

    /// Puts the misses of the alerts with these keys in their notification. Gives the changes to save
    /// with it, so that a crash neither loses nor repeats them.
    pub(crate) fn note(
        &self,
        keys: &[u64],
        notification: &mut Notification,
        all: &mut AllNotified,
    ) -> Vec<StateChange> {
        let sent: Vec<_> = keys.iter().filter_map(|key| self.news.get(key)).collect();
        if let ([only], [_]) = (&sent[..], keys) {
            notification.misses = Misses::of(&only.gaps);
        }
        if sent.len() == keys.len() && sent.iter().all(|news| !news.is_overdue) {
            notification.mark_past();
        }
        let note = |news: &News| {
            let name = news.alert.subject.as_str();
            let notified = all.entry(name.to_owned()).or_insert_with(|| Notified::new(name));
            notified.add(&news.gaps, &news.timetable, self.at);
            notified.to_change()
        };
        sent.into_iter().map(note).collect()
    }
}

/// Forgets the schedules that are no longer in the settings, and gives the changes to save.
pub(crate) fn forget_removed(all: &mut AllNotified, timetables: &Timetables) -> Vec<StateChange> {
    let is_kept = |name: &String| timetables.contains_key(name);
    let changes =
        all.values().filter(|it| !is_kept(&it.job_name)).map(|it| (it.id(), None)).collect();
    all.retain(|name, _| is_kept(name));
    changes
}

/// Whether an overdue schedule may have another notification, given when its open ones began.
fn may_follow(open: impl Iterator<Item = Timestamp>, now: Timestamp) -> bool {
    let (count, latest) =
        open.fold((0, None), |(count, latest), at| (count + 1, latest.max(Some(at))));
    latest.is_none_or(|latest| {
        now >= latest + LONGEST_WAIT.min(FIRST_WAIT * GROWTH.saturating_pow(count - 1))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_stays_down_is_notified_ever_less_often_but_twice_a_day() {
        let minute = |number: i64| Timestamp(number * 60_000_000);
        let mut open = Vec::new();
        for now in (0..2 * 1440).map(minute) {
            if may_follow(open.iter().copied(), now) {
                open.push(now);
            }
        }
        assert_eq!(open, [0, 1, 2, 3, 6, 15, 50, 187, 734, 1454, 2174].map(minute));
    }
}
