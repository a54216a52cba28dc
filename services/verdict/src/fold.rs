//! Puts envelope, copies and attempts together into a job's stage, reason and findings.

use lasthop_events::{Event, EventType, Field, Timestamp, Value};

use crate::attempts::Attempts;
use crate::copies::{Copies, Copy};
use crate::delivery::{CLOCK_SKEW, Delivery};
use crate::envelope::{self, Envelope};
use crate::report::{Report, Reports};
use crate::tries::{Tries, is_failure};
use crate::{Facts, Finding, Findings, Reason, Stage, agree, of};

/// These bound a job's facts, whatever number of events add to them.
const MAX_STRAYS: usize = 100;
const MAX_THREADS_BYTES: usize = 1 << 10;
const MAX_DEPENDS_ON_BYTES: usize = 1 << 20;
const OUTCOMES_WORST_FIRST: [&str; 4] = ["failed", "incomplete", "complete", "no_op"];

/// The facts of the job that all of `events` belong to. Receipts that are not its own are ignored.
pub fn fold<'a>(events: &[&'a Event], receipts: &[&'a Event]) -> Facts<'a> {
    let job = Job::of(events, receipts);
    let Job { envelope, delivery, .. } = &job;
    let Delivery { address, copies, reports, finished_at, .. } = delivery;
    let (delivered_at, seen_at) = delivery.delivered_and_seen();
    let lease = events.iter().filter_map(|event| lease(event)).max();
    let (stage, reason) = match job.exemption() {
        _ if finished_at.is_none() && lease.is_none() => (Stage::Unmatched, None),
        Some(reason) => (Stage::Exempt, Some(reason)),
        None if finished_at.is_none() => (Stage::Unfinished, None),
        None if seen_at.is_some() => (Stage::Seen, None),
        None if delivered_at.is_some() => (Stage::DeliveredNotSeen, None),
        None => (Stage::NeverDelivered, Some(delivery.why_undelivered())),
    };
    let lease = lease.filter(|_| finished_at.is_none());
    let surface = job.surface();
    let times = events.iter().map(|event| event.occurred_at());
    let last_event_at = times.clone().chain(reports.all().last().map(|report| report.at)).max();
    let landed = || copies.standing().map(|copy| copy.report.surface);
    let failed_for_good = delivery.failed_for_good();
    Facts {
        stage,
        reason,
        doubt: (reason == Some(Reason::Unknown)).then(|| delivery.doubt()).flatten(),
        stray: (reason == Some(Reason::Misrouted)).then(|| delivery.stray()).flatten(),
        findings: job.findings(stage),
        surface,
        thread: address.thread,
        other_threads: other_threads(events, address.thread),
        first_event_at: times.min().expect("a job has an event"),
        started_at: of(events, EventType::JobStarted).map(Event::occurred_at).min(),
        finished_at: *finished_at,
        delivered_at,
        seen_at,
        dismissed_at: job.dismissed_at(),
        last_sent_at: delivery.last_sent_at(),
        looked_at: delivery.looked_at(),
        last_heard_at: last_event_at.filter(|_| finished_at.is_none()),
        leased_at: lease.map(|(at, _)| at),
        deadline: lease.map_or(envelope.time(Field::DeliverBy), |(_, deadline)| deadline),
        is_question: job.is_question(),
        dry_run: envelope.flag(Field::DryRun),
        lossy_reporting: events.iter().any(|event| event.flag(Field::LossyReporting)),
        may_retry: envelope.text(Field::FailurePolicy) == Some("retry") && !failed_for_good
            || delivery.is_resend_allowed(),
        failed_for_good,
        has_address: address.surface.is_some(),
        owed_to_parent: envelope.is_owed_to_parent(),
        copies_whole: copies.whole_at.is_some(),
        landed_home: landed().any(|on| agree(on, Some(surface)))
            || (seen_at.is_some() && copies.whole_at.is_none()),
        strayed_to: sorted_set(landed().flatten().filter(|other| *other != surface))
            .into_iter()
            .take(MAX_STRAYS)
            .collect(),
        confirmed_by: delivery.confirmed_by(),
        outcome: job.outcome,
        parent_id: envelope.parent_id,
        depends_on: job.depends_on(),
        job_name: envelope.text(Field::JobName),
        summary: envelope.text(Field::Summary),
        result_ref: envelope.text(Field::ResultRef),
        origin_surface: envelope.origin_surface,
        work_surface: envelope.text(Field::WorkSurface),
        fallback_surface: envelope.text(Field::FallbackSurface),
        labels: envelope::labels(events),
    }
}

/// Drops the events that can no longer change the job's facts, whatever arrives later: every
/// heartbeat but one that holds the lease.
pub fn drop_old_heartbeats(events: &mut Vec<Event>) {
    let is_beat = |event: &Event| event.event_type() == EventType::Heartbeat;
    let mut latest = events.iter().filter(|event| is_beat(event)).filter_map(lease).max();
    if latest.is_some() {
        events.retain(|e| !is_beat(e) || latest.take_if(|held| Some(*held) == lease(e)).is_some());
    }
}

/// The time and deadline of a start or heartbeat, which order as leases do.
fn lease(event: &Event) -> Option<(Timestamp, Option<Timestamp>)> {
    matches!(event.event_type(), EventType::JobStarted | EventType::Heartbeat)
        .then(|| (event.occurred_at(), event.get(Field::Deadline).and_then(Value::time)))
}

fn other_threads<'a>(events: &[&'a Event], owed: Option<&str>) -> Option<Vec<&'a str>> {
    let threads =
        events.iter().filter_map(|it| it.text(Field::Thread).or(it.text(Field::OriginThread)));
    let others = sorted_set(threads.filter(|thread| Some(*thread) != owed));
    (others.iter().map(|thread| thread.len()).sum::<usize>() <= MAX_THREADS_BYTES).then_some(others)
}

fn sorted_set<'a>(items: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

pub(crate) struct Job<'e, 'a> {
    events: &'e [&'a Event],
    pub(crate) tries: Tries,
    envelope: Envelope<'a>,
    pub(crate) delivery: Delivery<'a>,
    outcome: Option<&'a str>,
}

impl<'e, 'a> Job<'e, 'a> {
    pub(crate) fn of(events: &'e [&'a Event], receipts: &[&'a Event]) -> Self {
        let tries = Tries::of(events);
        let finishes = of(events, EventType::JobFinished).filter(|it| !tries.is_superseded(it));
        let outcomes = finishes.clone().filter_map(|finish| finish.text(Field::Outcome));
        let outcome = outcomes.min_by_key(|o| OUTCOMES_WORST_FIRST.iter().position(|w| w == o));
        let hashes = sorted_set(finishes.clone().filter_map(|it| it.text(Field::ContentHash)));
        let envelope = Envelope::of(events, &tries);
        let address = envelope.address(events, is_failure(outcome));
        let reports = Reports::of(events, receipts, &tries, address.thread);
        let delivery = Delivery {
            copies: Copies::of(&reports, &address, envelope.flag(Field::Gated), &hashes),
            attempts: Attempts::of(&reports, &address),
            finished_at: finishes.map(Event::occurred_at).min(),
            address,
            reports,
        };
        Self { events, tries, envelope, delivery, outcome }
    }

    /// The finishes that no later try has superseded.
    fn finishes(&self) -> impl Iterator<Item = &'a Event> + Clone {
        of(self.events, EventType::JobFinished).filter(|it| !self.tries.is_superseded(it))
    }

    fn is_question(&self) -> bool {
        self.envelope.text(Field::Kind) == Some("question")
    }

    fn exemption(&self) -> Option<Reason> {
        match self.envelope.text(Field::Notify) {
            _ if self.envelope.flag(Field::DryRun) => Some(Reason::DryRun),
            _ if self.delivery.finished_at.is_none() => None,
            Some("never") => Some(Reason::Private),
            Some("if_news") if self.outcome == Some("no_op") => Some(Reason::NoNews),
            Some("on_failure") if !is_failure(self.outcome) => Some(Reason::NoNews),
            _ => None,
        }
    }

    fn dismissed_at(&self) -> Option<Timestamp> {
        let times = |wanted| of(self.events, wanted).map(Event::occurred_at);
        let reopened_at = times(EventType::Reopened).max();
        let covered_at = self.delivery.finished_at.max(self.delivery.last_loss_at());
        let holds = |at: &Timestamp| {
            Some(*at) >= covered_at && Some(*at) > reopened_at && !self.tries.is_before_restart(*at)
        };
        times(EventType::Dismissed).filter(holds).min()
    }

    fn surface(&self) -> &'a str {
        let Delivery { address, reports, .. } = &self.delivery;
        let placed = |report: &Report<'a>| Some((report.at, report.surface?));
        let earliest = || {
            let seen = self.delivery.seen().filter_map(placed).min();
            seen.or_else(|| reports.all().iter().filter_map(placed).min())
        };
        address.surface.or_else(|| earliest().map(|(_, surface)| surface)).unwrap_or("unknown")
    }

    fn depends_on(&self) -> Vec<&'a str> {
        let lists = self.finishes().filter_map(|finish| {
            if let Value::Ids(ids) = finish.get(Field::DependsOn)? { Some(ids) } else { None }
        });
        let mut ids = sorted_set(lists.flatten().map(|id| id.as_str()));
        let mut bytes = 0;
        let too_many = ids.iter().position(|id| {
            bytes += id.len() + 1;
            bytes > MAX_DEPENDS_ON_BYTES
        });
        // No job has the empty id, so the handoff cannot pass for checked.
        if let Some(fitting) = too_many {
            ids.truncate(fitting);
            ids.insert(0, "");
        }
        ids
    }

    fn findings(&self, stage: Stage) -> Findings {
        let Self { envelope, delivery, .. } = self;
        let (mut found, Delivery { address, copies, attempts, .. }) =
            (Findings::default(), delivery);
        if stage == Stage::Unmatched {
            return found;
        }
        let dry_run = envelope.flag(Field::DryRun);
        let private = dry_run || envelope.text(Field::Notify) == Some("never");
        let work = envelope.text(Field::WorkSurface);
        let got_out = |copy: &Copy<'_>| work.is_none() || copy.report.surface != work;
        found.add_if(Finding::Leaked, private && copies.standing().any(got_out));
        if !dry_run {
            found.add_if(Finding::BlindResend, attempts.resent_blindly());
            found.add_if(Finding::DuplicateDelivery, copies.duplicated());
            found.add_if(Finding::DuplicateWork, self.worked_twice());
            found.add_if(Finding::RelayedApproval, copies.standing().any(|copy| copy.relayed));
            found.add_if(Finding::UndeclaredOutcome, self.leaves_parent_guessing());
            let delivered = matches!(stage, Stage::Seen | Stage::DeliveredNotSeen);
            let in_thread = address.thread.is_some() && address.thread != envelope.parent_id;
            let unchecked = delivered && in_thread && !delivery.shows_thread();
            found.add_if(Finding::UncheckedThread, unchecked);
        }
        found
    }

    fn worked_twice(&self) -> bool {
        let Some(first_at) = self.delivery.finished_at else { return false };
        let differ_in = |field: Field| {
            let mut stated = self.finishes().filter_map(|finish| finish.text(field));
            stated.next().is_some_and(|first| stated.any(|other| other != first))
        };
        self.finishes().any(|finish| finish.occurred_at() > first_at + CLOCK_SKEW)
            || [Field::Worker, Field::JobName, Field::ContentHash].into_iter().any(differ_in)
    }

    fn leaves_parent_guessing(&self) -> bool {
        let explained = || self.finishes().any(|e| e.get(Field::Summary).is_some());
        self.delivery.finished_at.is_some()
            && !self.is_question()
            && self.envelope.parent_id.is_some()
            && self.outcome.is_none_or(|outcome| outcome == "no_op" && !explained())
    }
}
