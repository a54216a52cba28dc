//! Adds jobs to the counts, and takes them away again.

use std::collections::BTreeMap;
use std::time::Duration;

use lasthop_events::Timestamp;
use lasthop_verdict::{AlertKind, Case, DeadlineTable, FOLD_VERSION, Reason, Stage, Verdict};
use serde::{Deserialize, Serialize};

use crate::aggregates::greatest::Greatest;
use crate::aggregates::job::Job;
use crate::aggregates::losses::{Marks, News, Suspects, Uncounted};
use crate::aggregates::names::{Named, Names, Need};
use crate::aggregates::totals::{Counts, Group, GroupCounts, Histogram, LATENCY_BOUNDS};
use crate::log::state::LogState;
use crate::settings::Settings;

/// All that jobs are judged by, but for the time.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub(crate) deadlines: DeadlineTable,
    pub(crate) window: Duration,
    pub(crate) labels: Vec<String>,
    /// These change when a release judges differently.
    pub(super) release: (u32, String),
}

impl Rules {
    pub(crate) fn of(settings: &Settings, log: &LogState) -> Self {
        Self {
            deadlines: settings.deadlines.clone(),
            window: settings.window,
            labels: settings.metric_labels.clone(),
            release: (FOLD_VERSION, log.views_checksum.clone()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

impl Sign {
    fn count(self, count: &mut u64) {
        let by = if self == Self::Plus { 1 } else { -1 };
        *count = count.checked_add_signed(by).expect("only what was counted is taken away");
    }

    fn follow(self, greatest: &mut Greatest, value: i64) {
        if self == Self::Plus { greatest.add(value) } else { greatest.remove(value) }
    }

    fn observe(self, histogram: &mut Histogram, micros: i64) {
        let bucket = LATENCY_BOUNDS.partition_point(|bound| i64::from(*bound) * 1_000_000 < micros);
        self.count(&mut histogram.buckets[bucket]);
        histogram.micros += i128::from(if self == Self::Plus { micros } else { -micros });
    }
}

#[derive(Default, Serialize, Deserialize)]
struct GroupSums {
    jobs: u64,
    /// The delivered jobs of any age that have no mark: those that came late, and those in time.
    delivered: [u64; 2],
    /// Without its times, which follow.
    counts: GroupCounts,
    orphans_due: Greatest,
    /// Negated, so that the greatest is the oldest.
    orphans_finished: Greatest,
    deliveries: Greatest,
}

impl GroupSums {
    fn count(
        &mut self,
        sign: Sign,
        case: &Case,
        verdict: &Verdict,
        in_window: bool,
        now: Timestamp,
    ) {
        let counts = &mut self.counts;
        sign.count(&mut self.jobs);
        if case.stage == Stage::Unfinished && !case.dismissed {
            let by_state = &mut counts.unfinished[usize::from(case.is_question)];
            sign.count(&mut by_state[usize::from(verdict.overdue)]);
        }
        if let Some(due_at) = verdict.due_at.filter(|_| verdict.orphan) {
            let reason = case.reason.and_then(Reason::place_among_undelivered);
            let reason = reason.expect("an orphan has a reason");
            sign.count(&mut counts.orphans[reason]);
            sign.follow(&mut self.orphans_due, due_at.0);
            sign.follow(&mut self.orphans_finished, -case.dated_at.0);
        }
        let delivered_at = case.delivered_at.filter(|_| case.stage.is_owed());
        if let Some(delivered_at) = delivered_at.filter(|at| *at <= now) {
            sign.follow(&mut self.deliveries, delivered_at.0);
        }
        if !in_window {
            return;
        }
        if !case.dismissed {
            verdict.findings.iter().for_each(|it| sign.count(&mut counts.findings[it as usize]));
        }
        if case.stage.is_owed() {
            let state = usize::from(delivered_at.is_some()) + usize::from(case.seen_at.is_some());
            sign.count(&mut counts.results[state]);
        }
        if let Some(delivered_at) = delivered_at {
            if case.confirmed {
                sign.count(&mut counts.confirmed);
            }
            sign.observe(&mut counts.to_deliver, (delivered_at.0 - case.dated_at.0).max(0));
            match case.seen_at {
                Some(seen_at) => sign.observe(&mut counts.to_see, seen_at.0 - delivered_at.0),
                None if verdict.overdue => sign.count(&mut counts.unseen_overdue),
                None => {}
            }
        }
    }

    fn counts(&self) -> GroupCounts {
        GroupCounts {
            newest_orphan_due_at: self.orphans_due.get().map(Timestamp),
            oldest_orphan_finished_at: self.orphans_finished.get().map(|at| Timestamp(-at)),
            newest_delivery_at: self.deliveries.get().map(Timestamp),
            ..self.counts.clone()
        }
    }
}

/// The places in [`Sums::groups`] of one surface's jobs, as far as they have been looked up.
#[derive(Default, Serialize, Deserialize)]
struct Places {
    unlabelled: Option<u16>,
    by_values: foldhash::HashMap<Box<str>, u16>,
}

/// Every job, judged at `now`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sums {
    pub(crate) rules: Rules,
    pub(crate) now: Timestamp,
    pub(crate) names: Names,
    /// That of the counters whose marks and offsets go with these sums.
    pub(crate) counters_version: i64,
    groups: Vec<(Group, GroupSums)>,
    places: BTreeMap<Group, u16>,
    /// By surface. It spares making a [`Group`] for each job that is counted under its own names.
    shortcuts: foldhash::HashMap<String, Places>,
    pub(crate) uncounted: Uncounted,
    unmatched: u64,
    /// For each kind of alert, whether the jobs that have it may have changed.
    pub(crate) touched: [bool; AlertKind::ALL.len()],
}

impl Sums {
    pub(crate) fn new(rules: Rules, now: Timestamp, named: Named) -> Self {
        Self {
            names: named.within(&rules.labels).into(),
            rules,
            now,
            counters_version: 0,
            groups: Vec::new(),
            places: BTreeMap::new(),
            shortcuts: Default::default(),
            uncounted: Uncounted::default(),
            unmatched: 0,
            touched: [true; _],
        }
    }

    /// Counts a job as it is judged at `now`.
    pub(crate) fn count(&mut self, sign: Sign, job: &Job, marks: &Marks, now: Timestamp) {
        let (rules, case) = (&self.rules, &job.case);
        let verdict = case.judge(&rules.deadlines, now);
        let in_window = case.dated_at >= now - rules.window;
        for (alert, touched) in AlertKind::ALL.into_iter().zip(&mut self.touched) {
            *touched |= alert.holds(case, &verdict, in_window);
        }
        if in_window && case.stage == Stage::Unmatched && !case.dismissed {
            sign.count(&mut self.unmatched);
        }
        let place = self.shortcut(job).unwrap_or_else(|| {
            let mut alone = GroupSums::default();
            if sign == Sign::Plus {
                alone.count(sign, case, &verdict, in_window, now);
            }
            self.find_place(job, Need::of(&alone.counts()))
        });
        let own = &mut self.groups[usize::from(place)].1;
        own.count(sign, case, &verdict, in_window, now);

        let marks = marks.get(&job.key).copied().unwrap_or_default();
        if let Some(met) = job.met_deadline(&verdict).filter(|_| marks == 0) {
            sign.count(&mut own.delivered[usize::from(met)]);
        } else if let Some(news) = News::of(case, &verdict, marks, now) {
            match sign {
                Sign::Plus => self.uncounted.add(job.key, news, place),
                Sign::Minus => self.uncounted.remove(job.key),
            }
        }
    }

    fn shortcut(&self, job: &Job) -> Option<u16> {
        let places = self.shortcuts.get(job.case.surface.as_str())?;
        job.values.as_ref().map_or(places.unlabelled, |it| places.by_values.get(it).copied())
    }

    fn find_place(&mut self, job: &Job, need: Need) -> u16 {
        let own = job.group(&self.rules.labels);
        let group = self.names.choose(&own, &self.rules.labels, need);
        let has_own_names = group == own;
        let place = *self.places.entry(group).or_insert_with_key(|group| {
            self.groups.push((group.clone(), GroupSums::default()));
            u16::try_from(self.groups.len() - 1).expect("the names bound the groups")
        });
        if has_own_names {
            let places = self.shortcuts.entry(own.surface).or_default();
            match &job.values {
                Some(values) => drop(places.by_values.insert(values.clone(), place)),
                None => places.unlabelled = Some(place),
            }
        }
        place
    }

    pub(crate) fn group(&self, place: u16) -> &Group {
        &self.groups[usize::from(place)].0
    }

    /// For each group, how many delivered jobs with no mark came late, and how many in time.
    pub(crate) fn delivered(&self) -> impl Iterator<Item = (&Group, [u64; 2])> {
        self.groups.iter().map(|(group, own)| (group, own.delivered))
    }

    /// The names to count all jobs again with, if others are needed more, or one of the oldest and
    /// newest times is no longer known.
    pub(crate) fn names_for_recount(&self) -> Option<Named> {
        let need = |(group, own): &(Group, GroupSums)| (group.clone(), Need::of(&own.counts()));
        let has_lost_a_time = self.groups.iter().any(|(_, own)| {
            [&own.orphans_due, &own.orphans_finished, &own.deliveries]
                .into_iter()
                .any(Greatest::is_lost)
        });
        let better = self.names.better(|| self.groups.iter().map(need).collect());
        better.or_else(|| has_lost_a_time.then(|| self.names.named()))
    }

    pub(crate) fn counts(&self, cost: Duration) -> Counts {
        let with_jobs = self.groups.iter().filter(|(_, own)| own.jobs > 0);
        Counts {
            now: self.now,
            window: self.rules.window,
            labels: self.rules.labels.clone(),
            groups: with_jobs.map(|(group, own)| (group.clone(), own.counts())).collect(),
            counters: BTreeMap::new(),
            suspects: Suspects::default(),
            unmatched: self.unmatched,
            unmatched_receipts: BTreeMap::new(),
            alert_versions: [0; _],
            cost,
        }
    }
}
