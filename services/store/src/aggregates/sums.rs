//! Adds jobs to the counts, and takes them away again.

use std::collections::BTreeMap;
use std::time::Duration;

use lasthop_events::Timestamp;
use lasthop_verdict::{AlertKind, Case, DeadlineTable, FOLD_VERSION, Reason, Stage, Verdict};
use serde::{Deserialize, Serialize};

use crate::aggregates::greatest::Greatest;
use crate::aggregates::labels::{Labels, Need};
use crate::aggregates::totals::{Counts, Histogram, LATENCY_BOUNDS, SurfaceCounts};
use crate::log::state::LogState;
use crate::settings::Settings;

/// All that jobs are judged by, but for the time.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub(crate) deadlines: DeadlineTable,
    pub(crate) window: Duration,
    is_shard: bool,
    /// These change when a release judges differently.
    release: (u32, String),
}

impl Rules {
    pub(crate) fn of(settings: &Settings, log: &LogState) -> Self {
        Self {
            deadlines: settings.deadlines.clone(),
            window: settings.window,
            is_shard: log.is_shard(),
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
struct SurfaceSums {
    jobs: u64,
    /// Without its times, which follow.
    counts: SurfaceCounts,
    orphans_due: [Greatest; Reason::UNDELIVERED.len()],
    /// Negated, so that the greatest is the oldest.
    orphans_finished: Greatest,
    deliveries: Greatest,
}

impl SurfaceSums {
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
            let reason = Reason::UNDELIVERED.iter().position(|it| Some(*it) == case.reason);
            let reason = reason.expect("an orphan has a reason");
            sign.count(&mut counts.orphans[reason]);
            sign.follow(&mut self.orphans_due[reason], due_at.0);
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

    fn counts(&self) -> SurfaceCounts {
        SurfaceCounts {
            newest_orphan_due_at: self.orphans_due.each_ref().map(|due| due.get().map(Timestamp)),
            oldest_orphan_finished_at: self.orphans_finished.get().map(|at| Timestamp(-at)),
            newest_delivery_at: self.deliveries.get().map(Timestamp),
            ..self.counts.clone()
        }
    }
}

/// Every job, judged at `now`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sums {
    pub(crate) rules: Rules,
    pub(crate) now: Timestamp,
    pub(crate) labels: Labels,
    by_label: foldhash::HashMap<String, SurfaceSums>,
    unmatched: u64,
    unjudged_handoffs: u64,
    /// For each kind of alert, whether the jobs that have it may have changed.
    pub(crate) touched: [bool; AlertKind::ALL.len()],
}

impl Sums {
    pub(crate) fn new(rules: Rules, now: Timestamp, labels: Labels) -> Self {
        Self {
            rules,
            now,
            labels,
            by_label: Default::default(),
            unmatched: 0,
            unjudged_handoffs: 0,
            touched: [true; _],
        }
    }

    /// Counts a job as it is judged at `now`.
    pub(crate) fn count(&mut self, sign: Sign, case: &Case, now: Timestamp) {
        let (rules, surface) = (&self.rules, case.surface.as_str());
        let verdict = case.judge(&rules.deadlines, rules.is_shard, now);
        let in_window = case.dated_at >= now - rules.window;
        for (alert, touched) in AlertKind::ALL.into_iter().zip(&mut self.touched) {
            *touched |= alert.holds(case, &verdict, in_window);
        }
        if in_window && case.stage == Stage::Unmatched && !case.dismissed {
            sign.count(&mut self.unmatched);
        }
        let one_end = case.handoff.needs_missing || case.handoff.parent_missing;
        if in_window && rules.is_shard && one_end {
            sign.count(&mut self.unjudged_handoffs);
        }
        let own = match self.by_label.get_mut(surface) {
            Some(own) => own,
            None => {
                let need = || {
                    let mut alone = SurfaceSums::default();
                    alone.count(Sign::Plus, case, &verdict, in_window, now);
                    if sign == Sign::Plus { Need::of(&alone.counts()) } else { Need::default() }
                };
                self.by_label.entry(self.labels.label(surface, need).to_owned()).or_default()
            }
        };
        own.count(sign, case, &verdict, in_window, now);
    }

    /// Whether it no longer knows one of its oldest or newest times.
    pub(crate) fn has_lost_a_time(&self) -> bool {
        self.by_label.values().any(|own| {
            let times = own.orphans_due.iter().chain([&own.orphans_finished, &own.deliveries]);
            times.into_iter().any(Greatest::is_lost)
        })
    }

    pub(crate) fn counts(&self, cost: Duration) -> Counts {
        let with_jobs = self.by_label.iter().filter(|(_, own)| own.jobs > 0);
        Counts {
            now: self.now,
            window: self.rules.window,
            surfaces: with_jobs.map(|(label, own)| (label.clone(), own.counts())).collect(),
            unmatched: self.unmatched,
            unmatched_receipts: BTreeMap::new(),
            unjudged_handoffs: self.unjudged_handoffs,
            alert_versions: [0; _],
            cost,
        }
    }
}
