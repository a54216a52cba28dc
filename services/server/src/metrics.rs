//! The catalogue of metrics. `docs/reference/metrics.md` describes each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::response::Response;
use lasthop_events::{Cause, EventType, Text, Timestamp};
use lasthop_fleet::{Layout, NodeState};
use lasthop_notifier::{Notifier, ReceiverStats};
use lasthop_store::{Counts, GroupCounters, GroupCounts, LogState, Rebuild};
use lasthop_verdict::{DueTimes, Finding, Reason, Schedule};
use parking_lot::Mutex;
use prometheus::proto::MetricType::{COUNTER, GAUGE, HISTOGRAM};
use strum::VariantArray;

use crate::auditor::Refreshed;
use crate::exposition::Exposition;
use crate::respond::{self, ApiError};
use crate::{
    Auditor, Back, Claims, Front, Ingest, Webhooks, WitnessState, WitnessStatus, Witnesses,
};

#[derive(Clone)]
pub(crate) struct Sources {
    ingest: Ingest,
    hooks: Webhooks,
    reload_failed: Arc<AtomicBool>,
    /// A gateway has none of these.
    back: Option<(Auditor, Claims, Notifier, Witnesses)>,
}

impl Sources {
    pub(crate) fn of(front: &Front, back: Option<&Back>) -> Self {
        Self {
            ingest: front.ingest.clone(),
            hooks: front.hooks.clone(),
            reload_failed: Arc::clone(&front.reload_failed),
            back: back.map(|it| {
                (it.auditor.clone(), it.claims.clone(), it.notifier.clone(), it.witnesses.clone())
            }),
        }
    }

    pub(crate) fn scrape(&self) -> Result<Response, ApiError> {
        let mut out = Exposition::default();
        if let Some((auditor, claims, notifier, known)) = &self.back {
            let refreshed = auditor.refreshed();
            if let Some(refreshed) = &refreshed {
                results(&mut out, &refreshed.counts);
                counters(&mut out, &refreshed.counts);
                times(&mut out, &refreshed.counts);
                schedules(&mut out, refreshed);
            }
            health(&mut out, auditor, refreshed.as_deref());
            auditor.options().fleet.iter().for_each(|fleet| shards(&mut out, &fleet.layout()));
            auditor.options().publishing.iter().for_each(|it| publishing(&mut out, it));
            answers(&mut out, "claims_total", "Answers to POST /v1/claims.", claims.answers());
            notifications(&mut out, notifier);
            witnesses(&mut out, &known.status());
        }
        let help = "Answers to POST /v1/events.";
        answers(&mut out, "ingest_requests_total", help, self.ingest.answers());
        let help =
            "Posted events that were refused, and not kept, because their token lacked a scope.";
        let mut family = out.family(COUNTER, "forbidden_events_total", ["scope"], help);
        self.ingest.forbidden().for_each(|(scope, count)| family.set([scope.name()], count as f64));
        webhooks(&mut out, &self.hooks);
        let help = "1 when the last reload failed, so that older settings are in force.";
        let failed = self.reload_failed.load(Ordering::Relaxed);
        out.family(GAUGE, "reload_failed", [], help).set([], failed.into());
        let text = out.encode().map_err(std::io::Error::other)?;
        respond::body("text/plain; version=0.0.4; charset=utf-8", text)
    }
}

fn answers(out: &mut Exposition, name: &str, help: &str, counts: BTreeMap<u16, u64>) {
    let mut family = out.family(COUNTER, name, ["status"], help);
    counts.into_iter().for_each(|(status, count)| family.set([&status.to_string()], count as f64));
}

fn shards(out: &mut Exposition, layout: &Layout) {
    let help = "How many nodes of each shard are caught up, as this node has heard.";
    let (mut family, mut counts) =
        (out.family(GAUGE, "shard_nodes", ["member"], help), BTreeMap::<_, u32>::new());
    for node in layout.alive() {
        *counts.entry(node.partitions.label()).or_default() +=
            u32::from(node.state == NodeState::CaughtUp);
    }
    counts.iter().for_each(|(member, count)| family.set([member], (*count).into()));
    let mut gauge =
        |name, help, count: usize| out.family(GAUGE, name, [], help).set([], count as f64);
    gauge(
        "partitions_missing",
        "Partitions that have no node which is caught up.",
        layout.missing.0.len(),
    );
    gauge(
        "partitions_overlapping",
        "Partitions that two different shards have.",
        layout.overlap().0.len(),
    );
    let help = "Live nodes whose deadlines or schedules differ from this one's.";
    gauge(
        "nodes_with_other_settings",
        help,
        layout.alive().filter(|it| it.has_other_settings).count(),
    );
}

fn publishing(out: &mut Exposition, published_at: &Mutex<Timestamp>) {
    let help =
        "When the topic of --publish last had every verdict; until then, when the service started.";
    out.family(GAUGE, "published_timestamp_seconds", [], help)
        .set([], published_at.lock().seconds());
}

fn schedules(out: &mut Exposition, Refreshed { health, counts, .. }: &Refreshed) {
    let help = "1 while the latest run is overdue to start.";
    let mut family = out.family(GAUGE, "schedule_missed", ["job_name"], help);
    let all = &health.store.schedules.0;
    for (name, timetable) in all.iter() {
        let missed = timetable.is_overdue(counts.now);
        family.set_with(labels_of(&timetable.schedule, counts), [name], missed.into());
    }
    let help = "Due times in the window that had no run.";
    let mut family = out.family(GAUGE, "schedule_missed_runs", ["job_name"], help);
    for (name, timetable) in all.iter() {
        let missed: u64 = timetable.misses(counts.now).map(DueTimes::count).sum();
        family.set_with(labels_of(&timetable.schedule, counts), [name], missed as f64);
    }
}

/// Those that the metrics are split by. The series has its `job_name` already.
fn labels_of<'a>(
    schedule: &'a Schedule,
    counts: &Counts,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let labels = schedule.labels.iter();
    let wanted = labels.filter(|(name, _)| *name != "job_name" && counts.labels.contains(name));
    wanted.map(|(name, value)| (name.as_str(), value.as_str()))
}

fn notifications(out: &mut Exposition, notifier: &Notifier) {
    let receivers = notifier.stats();
    let mut each = |kind, name, help, value: fn(&ReceiverStats) -> u64| {
        let mut family = out.family(kind, name, ["receiver"], help);
        receivers.iter().for_each(|(name, own)| family.set([name], value(own) as f64));
    };
    each(COUNTER, "notifications_total", "Notifications that a receiver took.", |it| it.sent);
    each(COUNTER, "notifier_failures_total", "Tries to notify that failed.", |it| it.failures);
    each(
        GAUGE,
        "notifier_failing",
        "1 while a receiver is down or refuses a notification.",
        |it| it.failing.is_some().into(),
    );
    each(
        GAUGE,
        "notifications_pending",
        "Notifications yet to be taken, and alerts that wait for a summary.",
        |it| it.pending,
    );
}

fn witnesses(out: &mut Exposition, all: &[WitnessStatus]) {
    let help = "1 for the state that a witness is in, and 0 for the others.";
    let mut family = out.family(GAUGE, "witness_state", ["witness", "surface", "state"], help);
    for it in all {
        for &state in WitnessState::VARIANTS {
            family.set([&it.name, &it.surface, state.into()], (it.state == state).into());
        }
    }
    let help = "The time up to which a witness has read every channel that it can.";
    let mut family =
        out.family(GAUGE, "witness_read_timestamp_seconds", ["witness", "surface"], help);
    all.iter().for_each(|it| family.set([&it.name, &it.surface], it.read_until.seconds()));
}

fn webhooks(out: &mut Exposition, hooks: &Webhooks) {
    let (traffic, labels) = (hooks.traffic(), ["hook", "status"]);
    let mut family = out.family(COUNTER, "hook_requests_total", labels, "Answers to webhooks.");
    for (hook, own) in &traffic {
        own.answers
            .iter()
            .for_each(|(it, count)| family.set([hook, &it.to_string()], *count as f64));
    }
    let help = "Providers' statuses that were ignored because they are not known.";
    let mut family = out.family(COUNTER, "hook_unknown_statuses_total", labels, help);
    for (hook, own) in &traffic {
        own.unknown_statuses.iter().for_each(|(it, count)| family.set([hook, it], *count as f64));
    }
}

fn results(out: &mut Exposition, counts: &Counts) {
    let mut by = |name, label, values: &[&str], help, pick: fn(&GroupCounts) -> &[u64]| {
        let mut family = out.family(GAUGE, name, [label], help);
        for (group, own) in &counts.groups {
            for (value, count) in values.iter().zip(pick(own)) {
                family.set_for(group, [value], *count as f64);
            }
        }
    };
    let help = "Owed jobs that finished within the window.";
    by("results", "state", &GroupCounts::RESULT_STATES, help, |own| &own.results);
    let help = "Finished jobs of any age whose delivery is overdue.";
    by("orphans", "reason", &Reason::UNDELIVERED.map(Reason::name), help, |own| &own.orphans);
    let help = "Findings on jobs within the window that are not dismissed.";
    by("findings", "finding", &Finding::ALL.map(Finding::name), help, |own| &own.findings);

    let help = "Jobs of any age that have not finished and are not dismissed.";
    let mut unfinished = out.family(GAUGE, "unfinished", ["kind", "state"], help);
    for (group, own) in &counts.groups {
        for (kind, by_state) in GroupCounts::KINDS.into_iter().zip(own.unfinished) {
            for (state, count) in GroupCounts::UNFINISHED_STATES.into_iter().zip(by_state) {
                unfinished.set_for(group, [kind, state], count as f64);
            }
        }
    }
    let help = "Results within the window that are overdue to be seen.";
    per_group(out, counts, "unseen_overdue", help, |own| own.unseen_overdue as f64);
    let help = "Delivered results within the window that a witness confirmed.";
    per_group(out, counts, "confirmed", help, |own| own.confirmed as f64);
    let help = "Receipts within the window that belong to no job.";
    let mut receipts = out.family(GAUGE, "unmatched_receipts", ["surface"], help);
    let strays = &counts.unmatched_receipts;
    let surfaces = counts.groups.keys().map(|group| &group.surface);
    for surface in surfaces.chain(strays.keys()).collect::<BTreeSet<_>>() {
        receipts.set([surface], strays.get(surface).map_or(0.0, |count| *count as f64));
    }
    let help = "Jobs within the window that have no start, heartbeat or finish.";
    out.family(GAUGE, "unmatched", [], help).set([], counts.unmatched as f64);
}

fn counters(out: &mut Exposition, counts: &Counts) {
    let mut by = |name,
                  label,
                  values: &[&str],
                  help,
                  pick: fn(&GroupCounters) -> &BTreeMap<Text, u64>| {
        let mut family = out.family(COUNTER, name, [label], help);
        for (group, own) in &counts.counters {
            for value in values {
                family.set_for(group, [value], pick(own).get(*value).map_or(0.0, |it| *it as f64));
            }
        }
    };
    let (reasons, help) = (Reason::UNDELIVERED.map(Reason::name), "Jobs that became orphans.");
    by("orphaned_total", "reason", &reasons, help, |own| &own.orphaned);
    let help = "Jobs that passed their deadline unfinished.";
    by("abandoned_total", "kind", &GroupCounts::KINDS, help, |own| &own.abandoned);
    let help = "Owed or abandoned jobs, each once, by whether it was delivered in time.";
    let mut family = out.family(COUNTER, "deadlines_total", ["met"], help);
    for (group, own) in &counts.counters {
        for (met, count) in ["false", "true"].into_iter().zip(own.deadlines) {
            family.set_for(group, [met], count as f64);
        }
    }
}

fn times(out: &mut Exposition, counts: &Counts) {
    let help = "How long ago the oldest orphan finished; 0 if there is none.";
    per_group(out, counts, "oldest_orphan_age_seconds", help, |own| {
        own.oldest_orphan_finished_at
            .map_or(0.0, |at| (counts.now.seconds() - at.seconds()).max(0.0))
    });
    let help = "The latest due_at among the orphans; 0 if there is none.";
    per_group(out, counts, "newest_orphan_timestamp_seconds", help, |own| {
        own.newest_orphan_due_at.map_or(0.0, Timestamp::seconds)
    });
    let help = "The latest delivery of an owed job, up to now; 0 if there is none.";
    per_group(out, counts, "newest_delivery_timestamp_seconds", help, |own| {
        own.newest_delivery_at.map_or(0.0, Timestamp::seconds)
    });
    let help = "From finished to delivered, for the jobs within the window. Do not take its rate.";
    let mut family = out.family(HISTOGRAM, "time_to_deliver_seconds", [], help);
    counts.groups.iter().for_each(|(group, own)| family.set_histogram(group, [], &own.to_deliver));
    let help = "From delivered to seen, for the jobs within the window. Do not take its rate.";
    let mut family = out.family(HISTOGRAM, "time_to_see_seconds", [], help);
    counts.groups.iter().for_each(|(group, own)| family.set_histogram(group, [], &own.to_see));
}

fn per_group(
    out: &mut Exposition,
    counts: &Counts,
    name: &str,
    help: &str,
    value: impl Fn(&GroupCounts) -> f64,
) {
    let mut family = out.family(GAUGE, name, [], help);
    counts.groups.iter().for_each(|(group, own)| family.set_for(group, [], value(own)));
}

fn intake(out: &mut Exposition, log: &LogState, counted: &LogState, now: Timestamp) {
    let mut events = out.family(COUNTER, "events_total", ["type"], "Accepted events.");
    for name in EventType::ALL.iter().map(|it| it.name()) {
        events.set([name], counted.events.get(name).map_or(0.0, |count| *count as f64));
    }
    let mut rejected = out.family(COUNTER, "rejected_total", ["cause"], "Rejected input.");
    for name in Cause::ALL.map(Cause::name) {
        rejected.set([name], log.rejects.get(name).map_or(0.0, |count| *count as f64));
    }
    let anomalies = &log.anomalies;
    let mut unknown = out.family(COUNTER, "unknown_fields_total", ["field"], "Ignored fields.");
    anomalies.unknown_fields.iter().for_each(|(name, count)| unknown.set([name], *count as f64));
    let help = "Accepted events that look mistaken, for as long as the warning stands.";
    let mut warnings = out.family(GAUGE, "warnings", ["kind", "field"], help);
    for warning in log.warnings.standing(now) {
        warnings.set([&warning.kind, &warning.field], warning.events as f64);
    }
    let mut total =
        |name, help, count: u64| out.family(COUNTER, name, [], help).set([], count as f64);
    total("skipped_records_total", "Records that Kafka deleted unread.", anomalies.skipped_records);
    let help = "Events that a shard read from another partition than their own, and passed on.";
    total("wrong_partition_records_total", help, anomalies.wrong_partition_records);
    let help = "Events and rejects that were dropped because their job had been erased.";
    total("after_erasure_total", help, log.after_erasure);
    total("tombstones_total", "Kafka records with no value.", anomalies.tombstones);
}

/// Until a large store has its first counts, this is all that is exported.
fn health(out: &mut Exposition, auditor: &Auditor, refreshed: Option<&Refreshed>) {
    let now = auditor.health_of(refreshed);
    let then = refreshed.map_or(&now, |refreshed| &refreshed.health);
    let counted = refreshed.map_or(&now.store.log, |refreshed| &refreshed.intake.counted);
    intake(out, &then.store.log, counted, auditor.reader().now());
    let counts = refreshed.map(|refreshed| &refreshed.counts);
    let seconds = |micros: i64| Timestamp(micros).seconds();
    let last_event_at = then.store.log.last_event_at.map_or(0.0, seconds);
    let snapshot_at = auditor.snapshot_at().map_or(0.0, Timestamp::seconds);

    let mut gauge = |name, help, value: Option<f64>| {
        value.into_iter().for_each(|value| out.family(GAUGE, name, [], help).set([], value));
    };
    let help = "1 when the counts include all that was recently in the log.";
    gauge("caught_up", help, Some(f64::from(u8::from(now.caught_up()))));
    let help = "Records in Kafka that are not yet committed here.";
    gauge("consumer_lag_records", help, now.lag_records.map(|lag| lag as f64));
    let help = "At most this many jobs have stored events that are not yet counted.";
    gauge("stale_jobs", help, Some(then.store.stale_jobs() as f64));
    let help = "How much of the log a rebuild has projected; absent unless one is under way.";
    gauge("rebuild_progress_ratio", help, now.store.rebuild.as_ref().map(Rebuild::share_done));
    let help = "1 when a part of the stored log cannot be read.";
    gauge("store_damaged", help, Some(f64::from(u8::from(now.store.damage.is_some()))));
    let help = "When the latest event was received, receipts aside; 0 if none was.";
    gauge("last_event_timestamp_seconds", help, Some(last_event_at));
    let help = "When the counts were computed.";
    gauge(
        "refreshed_timestamp_seconds",
        help,
        Some(counts.map_or(0.0, |counts| counts.now.seconds())),
    );
    let help = "When the last scheduled snapshot was published; 0 before the first.";
    gauge(
        "snapshot_timestamp_seconds",
        help,
        auditor.options().snapshots.as_ref().map(|_| snapshot_at),
    );
    gauge(
        "window_seconds",
        "The window setting.",
        counts.map(|counts| counts.window.as_secs_f64()),
    );
    gauge(
        "store_bytes",
        "The size of the store's files.",
        Some(auditor.reader().bytes_on_disk() as f64),
    );

    out.family(COUNTER, "commits_total", [], "The transactions that wrote to the log.")
        .set([], now.store.commits as f64);
    out.family(COUNTER, "commit_seconds_total", [], "The time that those transactions took.")
        .set([], now.store.commit_time.as_secs_f64());
    let shard =
        auditor.options().fleet.as_ref().map_or("all".to_owned(), |it| it.partitions().label());
    out.family(GAUGE, "info", ["version", "mode", "shard"], "What this service is; always 1.")
        .set([env!("CARGO_PKG_VERSION"), auditor.mode(), &shard], 1.0);
}
