//! The agent workload's events, in the order in which they are sent.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use lasthop_events::EventType::{Delivered, DeliveryAttempted, JobFinished, JobStarted, Seen};
use lasthop_events::{Draft, Event, EventType, Field, Timestamp};
use serde_json::Value as Json;

use super::agent_jobs::{Job, Jobs};
use super::{AGE, Kind, Stream};

const TYPES: [EventType; 5] = [JobStarted, JobFinished, DeliveryAttempted, Delivered, Seen];

pub struct Agent {
    jobs: Jobs,
    with_receipts: bool,
    start: i64,
    /// The types that each remaining pass over the jobs sends. The last is under way.
    passes: Vec<&'static [EventType]>,
    next_job: u32,
    /// Mostly sightings: 16 bytes each for a third of the jobs.
    planned: BinaryHeap<Reverse<(i64, u32, EventType)>>,
}

impl Agent {
    pub fn new(kind: Kind, count: u32, seed: u64, now: Timestamp) -> Self {
        let types_a_pass = if kind == Kind::AgentSorted { 1 } else { TYPES.len() };
        Self {
            jobs: Jobs { count, seed, with_depends_on: kind == Kind::AgentDepends },
            with_receipts: kind == Kind::AgentReceipts,
            start: now.0 - AGE,
            passes: TYPES.chunks(types_a_pass).rev().collect(),
            next_job: 0,
            planned: BinaryHeap::new(),
        }
    }

    /// Plans jobs until no further one could come before the first planned event.
    fn plan(&mut self, types: &[EventType]) {
        while self.next_job < self.jobs.count
            && self.planned.peek().is_none_or(|next| next.0.0 >= self.jobs.earliest(self.next_job))
        {
            let job = self.jobs.get(self.next_job);
            let sent = job.delivered.filter(|_| self.with_receipts).map(|_| job.finished + 1);
            let times = [Some(job.started), Some(job.finished), sent, job.delivered, job.seen];
            for (event_type, at) in TYPES.into_iter().zip(times) {
                if let Some(at) = at.filter(|_| types.contains(&event_type)) {
                    self.planned.push(Reverse((at, job.number, event_type)));
                }
            }
            self.next_job += 1;
        }
    }

    fn event(&self, at: i64, job: &Job, event_type: EventType) -> Event {
        let (jobs, at) = (&self.jobs, self.start + at);
        let bits = jobs.bits(job.number, 4);
        let labels = BTreeMap::from([
            ("model", format!("model-{}", bits % 6)),
            ("team", format!("team-{:02}", (bits >> 8) % 30)),
            ("tenant", format!("tenant-{:04}", (bits >> 16) % 2_000)),
        ]);
        let draft = Draft::new(event_type, jobs.id(job.number)).with(Field::Labels, labels);
        let (surface, thread) = jobs.address(job);
        let message_id = || format!("SM{:016x}{:016x}", jobs.bits(job.number, 5), job.number);
        let draft = match event_type {
            DeliveryAttempted => draft
                .with(Field::Surface, surface)
                .with(Field::Thread, thread)
                .with(Field::MessageId, message_id()),
            Delivered | Seen if self.with_receipts => {
                Draft::receipt(event_type, surface, message_id()).with(Field::Witness, "carrier")
            }
            JobStarted => {
                let (ticket, name) = (bits >> 40, job.number % 50);
                let summary = format!("Look into ticket {ticket} and report what has changed");
                let draft = draft
                    .with(Field::JobName, format!("research-{name}"))
                    .with(Field::Summary, summary);
                match job.parent {
                    Some(_) => draft.with(Field::ParentId, thread),
                    None => {
                        draft.with(Field::OriginSurface, surface).with(Field::OriginThread, thread)
                    }
                }
            }
            JobFinished => {
                let needed = job.depends_on.iter().flatten().map(|number| jobs.id(*number));
                draft
                    .with(Field::Outcome, if job.failed { "failed" } else { "complete" })
                    .with(Field::DependsOn, needed.collect::<Vec<_>>())
            }
            _ => {
                let draft = draft.with(Field::Surface, surface).with(Field::Thread, thread);
                if event_type == Delivered { draft.with(Field::MessageId, at) } else { draft }
            }
        };
        draft.at(Timestamp(at)).build().expect("the workload's events are valid")
    }
}

impl Iterator for Agent {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        loop {
            self.plan(self.passes.last()?);
            if let Some(Reverse((at, number, event_type))) = self.planned.pop() {
                return Some(self.event(at, &self.jobs.get(number), event_type));
            }
            self.passes.pop();
            self.next_job = 0;
        }
    }
}

impl Stream for Agent {
    fn truth(&self) -> Json {
        self.jobs.truth()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::super::agent_jobs::RUN;
    use super::*;

    const NOW: Timestamp = Timestamp(1_700_000_000_000_000);

    fn events(kind: Kind, seed: u64) -> Vec<Event> {
        Agent::new(kind, 2_000, seed, NOW).collect()
    }

    fn having(events: &[Event], field: Field) -> usize {
        events.iter().filter(|event| event.get(field).is_some()).count()
    }

    #[test]
    fn the_stream_has_the_stated_shape() {
        let all = events(Kind::Agent, 1);
        assert!(all == events(Kind::Agent, 1) && all != events(Kind::Agent, 2));
        assert!(all.is_sorted_by_key(Event::occurred_at));
        assert!(all.iter().all(|e| (NOW.0 - AGE..NOW.0).contains(&e.occurred_at().0)));
        assert!(all.iter().all(|event| event.job_id().len() == 75));
        assert_eq!(having(&all, Field::Labels), all.len());
        assert_eq!([having(&all, Field::Summary), having(&all, Field::DependsOn)], [2_000, 0]);
        assert!((540..660).contains(&having(&all, Field::ParentId)));

        let of = |wanted| all.iter().filter(move |event| event.event_type() == wanted);
        let delivered: HashMap<_, _> = of(Delivered).map(|e| (e.job_id(), e)).collect();
        assert!((1_890..1_950).contains(&delivered.len()));
        let sent_at = |seen: &Event| delivered[seen.job_id()].occurred_at().0;
        assert!(!of(Seen).map(sent_at).is_sorted());
        let waited: i64 = of(Seen).map(|seen| seen.occurred_at().0 - sent_at(seen)).sum();
        assert!((RUN * 32 / 100..RUN * 35 / 100).contains(&(waited / delivered.len() as i64)));

        let truth = Agent::new(Kind::Agent, 2_000, 1, NOW).truth();
        let on_agent = of(Seen).filter(|seen| seen.text(Field::Surface) == Some("agent"));
        assert_eq!(truth["counts"]["agent"][2], on_agent.count());
    }

    #[test]
    fn each_variant_differs_as_it_says() {
        let mut by_type = events(Kind::Agent, 1);
        by_type.sort_by_key(Event::event_type);
        assert!(by_type == events(Kind::AgentSorted, 1));
        assert!((930..1_070).contains(&having(&events(Kind::AgentDepends, 1), Field::DependsOn)));
        let receipts = events(Kind::AgentReceipts, 1).iter().filter(|it| it.is_receipt()).count();
        assert_eq!(receipts, having(&by_type, Field::Surface));
    }
}
