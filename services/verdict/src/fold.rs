//! Puts envelope, copies and attempts together into a job's stage, reason and findings.

use std::time::Duration;

use lasthop_events::{Event, EventType, Field, Timestamp, Value};

use crate::attempts::Attempts;
use crate::copies::{Copies, Copy};
use crate::envelope::{self, Address, Envelope};
use crate::{Facts, Finding, Findings, Reason, Stage, agree, of};

/// How far two producers' clocks may differ before the difference means something.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
/// These bound a job's facts, whatever number of events add to them.
const MAX_STRAYS: usize = 100;
const MAX_DEPENDS_ON_BYTES: usize = 1 << 20;
const OUTCOMES_WORST_FIRST: [&str; 4] = ["failed", "incomplete", "complete", "no_op"];

/// The facts of the job that all of `events` belong to.
pub fn fold<'a>(events: &[&'a Event]) -> Facts<'a> {
    let job = Job::of(events);
    let Job { envelope, address, copies, finished_at, .. } = &job;
    let whole_at = copies.whole_at();
    let (delivered_at, seen_at) = job.delivered_and_seen(whole_at);
    let lease = events.iter().filter_map(|event| lease(event)).max();
    let (stage, reason) = match job.exemption() {
        _ if finished_at.is_none() && lease.is_none() => (Stage::Unmatched, None),
        Some(reason) => (Stage::Exempt, Some(reason)),
        None if finished_at.is_none() => (Stage::Unfinished, None),
        None if seen_at.is_some() => (Stage::Seen, None),
        None if delivered_at.is_some() => (Stage::DeliveredNotSeen, None),
        None => (Stage::NeverDelivered, Some(job.why_undelivered())),
    };
    let lease = lease.filter(|_| finished_at.is_none());
    let surface = job.surface();
    let times = |wanted| of(events, wanted).map(Event::occurred_at);
    let last_event_at = events.iter().map(|event| event.occurred_at()).max();
    let elsewhere = copies.standing().filter_map(Copy::surface).filter(|other| *other != surface);
    Facts {
        stage,
        reason,
        findings: if stage == Stage::Unmatched { Findings::default() } else { job.findings() },
        surface,
        thread: address.thread,
        started_at: times(EventType::JobStarted).min(),
        finished_at: *finished_at,
        delivered_at,
        seen_at,
        dismissed_at: times(EventType::Dismissed).filter(|at| Some(*at) >= *finished_at).min(),
        last_heard_at: last_event_at.filter(|_| finished_at.is_none()),
        leased_at: lease.map(|(at, _)| at),
        deadline: lease.map_or(envelope.time(Field::DeliverBy), |(_, deadline)| deadline),
        is_question: job.is_question(),
        dry_run: envelope.flag(Field::DryRun),
        may_retry: envelope.text(Field::FailurePolicy) == Some("retry"),
        has_address: address.surface.is_some(),
        copies_whole: whole_at.is_some(),
        landed_home: copies.standing().any(|copy| agree(copy.surface(), Some(surface)))
            || (seen_at.is_some() && whole_at.is_none()),
        strayed_to: sorted_set(elsewhere).into_iter().take(MAX_STRAYS).collect(),
        outcome: job.outcome,
        parent_id: envelope.text(Field::ParentId),
        depends_on: job.depends_on(),
        job_name: envelope.text(Field::JobName),
        summary: envelope.text(Field::Summary),
        result_ref: envelope.text(Field::ResultRef),
        origin_surface: envelope.text(Field::OriginSurface),
        work_surface: envelope.text(Field::WorkSurface),
        fallback_surface: envelope.text(Field::FallbackSurface),
        labels: envelope::labels(events),
    }
}

/// Drops the events that can no longer change the job's facts, whatever arrives later: every
/// heartbeat but one that holds the lease.
pub fn drop_superseded(events: &mut Vec<Event>) {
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

fn sorted_set<'a>(items: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

struct Job<'e, 'a> {
    events: &'e [&'a Event],
    envelope: Envelope<'a>,
    address: Address<'a>,
    copies: Copies<'a>,
    attempts: Attempts<'a>,
    finished_at: Option<Timestamp>,
    outcome: Option<&'a str>,
}

impl<'e, 'a> Job<'e, 'a> {
    fn of(events: &'e [&'a Event]) -> Self {
        let envelope = Envelope::of(events);
        let address = envelope.address();
        let finishes = of(events, EventType::JobFinished);
        let outcomes = finishes.clone().filter_map(|finish| finish.text(Field::Outcome));
        Self {
            events,
            copies: Copies::of(events, &address, envelope.flag(Field::Gated)),
            attempts: Attempts::of(events, &address),
            finished_at: finishes.map(Event::occurred_at).min(),
            outcome: outcomes.min_by_key(|o| OUTCOMES_WORST_FIRST.iter().position(|w| w == o)),
            envelope,
            address,
        }
    }

    fn all(&self, wanted: EventType) -> impl Iterator<Item = &'a Event> + Clone {
        of(self.events, wanted)
    }

    fn is_question(&self) -> bool {
        self.envelope.text(Field::Kind) == Some("question")
    }

    fn exemption(&self) -> Option<Reason> {
        match self.envelope.text(Field::Notify) {
            _ if self.envelope.flag(Field::DryRun) => Some(Reason::DryRun),
            Some("never") if self.finished_at.is_some() => Some(Reason::Private),
            Some("if_news") if self.outcome == Some("no_op") => Some(Reason::NoNews),
            _ => None,
        }
    }

    fn delivered_and_seen(
        &self,
        whole_at: Option<Timestamp>,
    ) -> (Option<Timestamp>, Option<Timestamp>) {
        let Some(finished_at) = self.finished_at else { return (None, None) };
        let mut sightings = self.all(EventType::Seen).filter(|seen| {
            self.address.holds(seen) && seen.occurred_at() >= finished_at - CLOCK_SKEW
        });
        let seen_at = sightings.clone().map(Event::occurred_at).min();
        let names_thread = sightings.any(|seen| seen.get(Field::Thread).is_some());
        let may_be_seen_instead = |copy: &Copy<'_>| {
            if copy.at_address {
                copy.is_defective() || copy.event.get(Field::Parts).is_some()
            } else {
                !names_thread && copy.stands && agree(copy.surface(), self.address.surface)
            }
        };
        if whole_at.is_none() && self.copies.all().any(may_be_seen_instead) {
            return (None, None);
        }
        (whole_at.into_iter().chain(seen_at).min(), seen_at)
    }

    fn why_undelivered(&self) -> Reason {
        let Self { address, copies, .. } = self;
        if self.attempts.any_unsettled() {
            Reason::Unknown
        } else if copies.all().any(Copy::is_good) {
            Reason::Partial
        } else if copies.standing().any(|copy| copy.relayed) {
            Reason::RelayedApproval
        } else if copies.standing().any(|copy| copy.wrong_content) {
            Reason::WrongContent
        } else if copies.standing().any(|copy| !copy.at_address)
            || self.all(EventType::Seen).any(|seen| !address.holds(seen))
        {
            Reason::Misrouted
        } else if self.all(EventType::DeliveryFailed).any(|failure| address.holds(failure))
            || copies.all().any(|copy| copy.at_address && !copy.stands)
        {
            Reason::SendFailed
        } else {
            Reason::NotAttempted
        }
    }

    fn surface(&self) -> &'a str {
        let earliest = || {
            let placed = self.events.iter().filter_map(|event| {
                let not_seen = event.event_type() != EventType::Seen;
                Some((not_seen, event.occurred_at(), event.text(Field::Surface)?))
            });
            placed.min().map(|(.., surface)| surface)
        };
        self.address.surface.or_else(earliest).unwrap_or("unknown")
    }

    fn depends_on(&self) -> Vec<&'a str> {
        let lists = self.all(EventType::JobFinished).filter_map(|finish| {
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

    fn findings(&self) -> Findings {
        let Self { envelope, copies, .. } = self;
        let mut found = Findings::default();
        let dry_run = envelope.flag(Field::DryRun);
        let private = dry_run || envelope.text(Field::Notify) == Some("never");
        let work = envelope.text(Field::WorkSurface);
        let got_out = |copy: &Copy<'_>| work.is_none() || copy.surface() != work;
        found.add_if(Finding::Leaked, private && copies.standing().any(got_out));
        if !dry_run {
            found.add_if(Finding::BlindResend, self.attempts.resent_blindly());
            found.add_if(Finding::DuplicateDelivery, copies.duplicated());
            found.add_if(Finding::DuplicateWork, self.worked_twice());
            found.add_if(Finding::RelayedApproval, copies.standing().any(|copy| copy.relayed));
            found.add_if(Finding::UndeclaredOutcome, self.leaves_parent_guessing());
        }
        found
    }

    fn worked_twice(&self) -> bool {
        let Some(first_at) = self.finished_at else { return false };
        let mut finishes = self.all(EventType::JobFinished);
        let worker = finishes.clone().find_map(|finish| finish.text(Field::Worker));
        finishes.any(|finish| {
            finish.occurred_at() > first_at + CLOCK_SKEW
                || !agree(finish.text(Field::Worker), worker)
        })
    }

    fn leaves_parent_guessing(&self) -> bool {
        let explained =
            || self.all(EventType::JobFinished).any(|e| e.get(Field::Summary).is_some());
        self.finished_at.is_some()
            && !self.is_question()
            && self.envelope.text(Field::ParentId).is_some()
            && self.outcome.is_none_or(|outcome| outcome == "no_op" && !explained())
    }
}
