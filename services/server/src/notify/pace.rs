//! Decides which new troubles are told one by one, which in a summary, and which must wait for the
//! next summary, so that an outage is no flood.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lasthop_verdict::Trouble;

use super::route::{Grouping, Route};
use super::troubles::Item;

/// A receiver's `burst` is renewed in this time.
const RENEWAL: Duration = Duration::from_secs(600);
/// After a summary, its group waits this long for the next. Each further wait is longer.
const FIRST_WAIT: Duration = Duration::from_secs(2);
const GROWTH: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(1800);
/// A wait this long means that the outage goes on. A group with nothing open waits no longer.
const LASTING: Duration = Duration::from_secs(30);
/// So many earlier routes help to tell which labels are the same for many jobs.
const REMEMBERED: usize = 100;

/// Troubles of one kind to be told together, and what they have in common.
pub(super) struct Group<'a> {
    pub(super) route: Route,
    pub(super) items: Vec<&'a Item>,
}

struct Wait {
    began: Instant,
    length: Duration,
}

pub(super) struct Pace {
    burst: f64,
    most_groups: usize,
    /// How many may be told one by one, as of `renewed`.
    allowance: f64,
    renewed: Instant,
    waits: BTreeMap<(Trouble, Route), Wait>,
    recent: VecDeque<Arc<Route>>,
}

impl Pace {
    pub(super) fn new(burst: u16, most_groups: usize, now: Instant) -> Self {
        let (burst, waits, recent) = (f64::from(burst), BTreeMap::new(), VecDeque::new());
        Self { burst, most_groups, allowance: burst, renewed: now, waits, recent }
    }

    /// A receiver that is down earns nothing, or its return would be the flood.
    pub(super) fn renew(&mut self, is_down: bool, now: Instant) {
        let share = if is_down { 0.0 } else { (now - self.renewed).div_duration_f64(RENEWAL) };
        (self.allowance, self.renewed) = (self.burst.min(self.allowance + share * self.burst), now);
    }

    /// The groups to tell of now; the other items wait. `is_open` says whether a group has a
    /// notification that is not resolved.
    pub(super) fn admit<'a>(
        &mut self,
        new: &[&'a Item],
        is_open: impl Fn(Trouble, &Route) -> bool,
        now: Instant,
    ) -> Vec<Group<'a>> {
        self.waits.retain(|_, wait| now - wait.began < 2 * wait.length + LASTING);
        let in_force = |((trouble, route), wait): &(&(Trouble, Route), &Wait)| {
            let waited = now - wait.began;
            waited < wait.length && (waited < LASTING || is_open(*trouble, route))
        };
        let waiting: Vec<_> = self.waits.iter().filter(in_force).map(|(group, _)| group).collect();
        let waits = |item: &Item| {
            waiting
                .iter()
                .any(|(trouble, route)| *trouble == item.trouble && route.covers(&item.route))
        };
        let fits = |items: &[&Item]| items.len() as f64 <= self.allowance;
        let due: Vec<_> = new.iter().copied().filter(|item| fits(new) || !waits(item)).collect();
        let groups = if fits(&due) {
            self.allowance -= due.len() as f64;
            due.iter().map(|it| Group { route: Route::clone(&it.route), items: vec![it] }).collect()
        } else {
            self.summarise(&due, now)
        };
        self.recent.extend(due.iter().take(REMEMBERED).map(|item| Arc::clone(&item.route)));
        self.recent.drain(..self.recent.len().saturating_sub(REMEMBERED));
        groups
    }

    fn summarise<'a>(&mut self, items: &[&'a Item], now: Instant) -> Vec<Group<'a>> {
        let routes = items.iter().map(|item| &item.route).chain(&self.recent);
        let grouping = Grouping::of(&routes.map(|it| &**it).collect::<Vec<_>>(), self.most_groups);
        let mut groups: BTreeMap<(Trouble, Route), Vec<&Item>> = BTreeMap::new();
        for item in items {
            groups.entry((item.trouble, grouping.group_of(&item.route))).or_default().push(item);
        }
        let lengths: Vec<_> = groups.values().map(|items| self.next_wait(items[0])).collect();
        for (group, length) in groups.keys().zip(lengths) {
            self.waits.insert(group.clone(), Wait { began: now, length });
            if length >= LASTING {
                self.allowance = 0.0;
            }
        }
        groups.into_iter().map(|((_, route), items)| Group { route, items }).collect()
    }

    fn next_wait(&self, item: &Item) -> Duration {
        let own = self.waits.iter().filter(|((trouble, _), _)| *trouble == item.trouble);
        let last = own.filter(|((_, route), _)| route.covers(&item.route)).map(|(_, it)| it.length);
        last.max().map_or(FIRST_WAIT, |length| LONGEST_WAIT.min(length * GROWTH))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(number: u64, team: &str) -> Item {
        let labels = [("team", team.to_owned()), ("customer", number.to_string())];
        let route = Route::new(Some("sms"), None, labels.map(|(k, v)| (k.to_owned(), v)).into());
        Item::new(Trouble::Orphan, &number.to_string(), route.into())
    }

    /// Each group's second, team and size, when `lost` gives the items of each second.
    fn told(seconds: u64, lost: impl Fn(u64) -> Vec<Item>) -> Vec<(u64, String, usize)> {
        let (start, mut new, mut told) = (Instant::now(), Vec::new(), Vec::new());
        let mut pace = Pace::new(30, 5, start);
        for second in 0..seconds {
            new.extend(lost(second));
            let now = start + Duration::from_secs(second);
            pace.renew(false, now);
            let mut keys = foldhash::HashSet::default();
            for Group { route, items } in
                pace.admit(&new.iter().collect::<Vec<_>>(), |_, _| true, now)
            {
                told.push((second, route.labels["team"].clone(), items.len()));
                keys.extend(items.iter().map(|item| item.key));
            }
            new.retain(|item| !keys.contains(&item.key));
        }
        told
    }

    #[test]
    fn a_backlog_is_one_summary_a_team_and_the_next_loss_is_told_at_once() {
        let lost = |second| match second {
            0 => (0..10_000).map(|n| item(n, ["a", "b"][n as usize % 2])).collect(),
            1 => vec![item(10_000, "a")],
            _ => Vec::new(),
        };
        let expected = [(0, "a".into(), 5000), (0, "b".into(), 5000), (1, "a".into(), 1)];
        assert_eq!(told(5, lost), expected);
    }

    #[test]
    fn an_outage_that_lasts_is_a_few_summaries_and_hides_no_other_teams_loss() {
        let lost = |second| match second {
            500 => vec![item(1 << 20, "b")],
            ..1000 => (0..3).map(|n| item(3 * second + n, "a")).collect(),
            _ => Vec::new(),
        };
        let told = told(3000, lost);
        assert_eq!(told.iter().map(|(.., size)| size).sum::<usize>(), 2998);
        assert!(told.contains(&(500, "b".into(), 1)));
        assert_eq!(told.len(), 30 + 1 + 7, "{told:?}");
    }
}
