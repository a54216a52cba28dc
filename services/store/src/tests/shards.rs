//! Shards that exchange their messages give one store's answers, however they are laid out, and
//! whichever of them lag, crash or die.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use lasthop_events::messages::{Envelope, Message};
use lasthop_events::{
    Batch, Erasure, Event, FollowedTopic, Following, Partitions, Position, Shard, Timestamp,
};
use serde_json::{Value, json};

use super::agreement::{EVERYTHING, assert_agrees_with_the_views};
use super::erasing::erase;
use super::{Scratch, as_of, event, generate, ids, objects};
use crate::{Erasable, Limits, NamedQuery, Page, Question, Selection};

const PARTITIONS: u32 = 6;

struct Node {
    scratch: Scratch,
    shard: Shard,
    /// The events of its partitions that it has yet to read.
    unread: Vec<Event>,
    /// How far it has read the topic of messages, and sent its outbox.
    heard: usize,
    sent: i64,
}

#[derive(Default)]
struct Fleet {
    nodes: Vec<Node>,
    /// The topic of messages.
    topic: Vec<(i32, Envelope)>,
}

fn shard(list: &str) -> Shard {
    Shard { partitions: list.parse().unwrap(), count: PARTITIONS }
}

/// A batch as a shard's consumer makes it.
fn batch_of(shard: &Shard, events: impl IntoIterator<Item = Event>) -> Batch {
    let mut batch = Batch::default();
    for event in events {
        let at = Position { topic: "t".into(), partition: shard.home_of_event(&event), offset: 0 };
        batch.accept_again(event, as_of(), Some(at));
    }
    let next_offsets = shard.all().map(|partition| (partition, 0)).collect();
    let topics = [("t".to_owned(), FollowedTopic { next_offsets, ..Default::default() })].into();
    let partitions = Some(shard.partitions.clone());
    batch.following = Some(Following { partitions, topics, ..Default::default() });
    batch
}

impl Node {
    /// Reads some events and some messages, and sends what they cause. Says whether it did anything.
    fn step(&mut self, topic: &mut Vec<(i32, Envelope)>, events: usize, messages: usize) -> bool {
        let read = self.unread.split_off(self.unread.len().saturating_sub(events));
        let heard = &topic[self.heard..topic.len().min(self.heard.saturating_add(messages))];
        let (was_idle, known) = (read.is_empty() && heard.is_empty(), topic.len());
        let mut batch = batch_of(&self.shard, read);
        self.heard += heard.len();
        for (to, envelope) in heard {
            let at = Position { topic: "t.messages".into(), partition: *to, offset: 0 };
            match &envelope.message {
                _ if !self.shard.owns(*to) || !envelope.is_news_to(&self.shard) => {}
                Message::Copy(it) => {
                    batch.accept_again(it.read(as_of()).unwrap().event, as_of(), None)
                }
                Message::Moved(it) => {
                    batch.accept_again(it.read(as_of()).unwrap().event, as_of(), Some(at))
                }
                _ => batch.messages.push(envelope.clone()),
            }
        }
        self.scratch.store.commit(batch).unwrap();
        let admin = self.scratch.store.admin();
        while self.sent < admin.outbox_end() {
            let records;
            (records, self.sent) = admin.outgoing(self.sent).unwrap();
            for (to, value) in records {
                let mut rest = &value[..];
                topic.extend(std::iter::from_fn(|| Some((to, Envelope::take(&mut rest)?))));
            }
        }
        !was_idle || topic.len() > known
    }
}

impl Fleet {
    fn of(settings: &str, lists: &[&str]) -> Self {
        let node = |list: &&str| {
            let (scratch, shard) = (Scratch::new(settings), shard(list));
            scratch.store.commit(batch_of(&shard, [])).unwrap();
            Node { scratch, shard, unread: Vec::new(), heard: 0, sent: 0 }
        };
        Self { nodes: lists.iter().map(node).collect(), topic: Vec::new() }
    }

    /// Each node reads its events in an order of its own.
    fn produce(&mut self, events: &[Value], random: &mut Rng) {
        for Node { shard, unread, .. } in &mut self.nodes {
            unread
                .extend(events.iter().map(event).filter(|it| shard.owns(shard.home_of_event(it))));
            random.shuffle(unread);
        }
    }

    /// Runs until nothing is on its way, and says how many rounds that took.
    fn settle(&mut self) -> usize {
        let mut round = || {
            if self.nodes.iter().any(|it| it.scratch.store.reader().status().has_receipts) {
                self.nodes
                    .iter()
                    .for_each(|it| it.scratch.store.admin().expect_receipts().unwrap());
            }
            let steps =
                self.nodes.iter_mut().map(|it| it.step(&mut self.topic, usize::MAX, usize::MAX));
            steps.filter(|moved| *moved).count() > 0
        };
        (0..20).position(|_| !round()).expect("messages come to an end")
    }

    fn change_node(&mut self, place: usize, change: impl FnOnce(Scratch) -> Scratch) {
        let node = self.nodes.remove(place);
        self.nodes.insert(place, Node { scratch: change(node.scratch), sent: 0, ..node });
    }

    /// Each partition is answered for by the first node that has it.
    fn answer(&self, question: &Question) -> Vec<Value> {
        let (mut left, mut parts) = (BTreeSet::from_iter(0..PARTITIONS as i32), Vec::new());
        for Node { scratch, shard, .. } in &self.nodes {
            let own = Partitions(&left & &shard.partitions.0);
            left = &left - &own.0;
            let part =
                || scratch.store.reader().part(question, &own, Limits::NONE, &|| false).unwrap();
            parts.extend((!own.is_empty()).then(part));
        }
        objects(&question.answer(&parts, Limits::NONE).unwrap())
    }

    fn erasure_of(&self, selection: &Selection) -> Erasure {
        let readers = || self.nodes.iter().map(|it| it.scratch.store.reader());
        let all =
            Erasable::merge(readers().map(|it| it.erasable(selection).unwrap()).collect()).unwrap();
        let shared = readers().flat_map(|it| it.shared_receipts(&all).unwrap()).collect();
        all.into_erasure(&shared)
    }

    fn assert_has_the_jobs_of(&mut self, whole: &mut Scratch, case: &str) {
        let all = whole.sql(EVERYTHING);
        for Node { scratch, shard, .. } in &mut self.nodes {
            let is_own = |job: &&Value| shard.owns(shard.home_of(job["id"].as_str().unwrap()));
            let (expected, found): (Vec<_>, _) =
                (all.iter().filter(is_own).collect(), scratch.sql(EVERYTHING));
            assert_eq!(found.len(), expected.len(), "{case}");
            found
                .iter()
                .zip(expected)
                .for_each(|(found, expected)| assert_eq!(found, expected, "{case}"));
        }
    }

    fn assert_answers_as(&mut self, whole: &mut Scratch, case: &str) {
        self.assert_has_the_jobs_of(whole, case);
        let (reader, whole_page) = (whole.store.reader(), Page::default());
        let newest = [("order".to_owned(), "newest".to_owned())];
        for &query in NamedQuery::ALL {
            let arguments = newest.iter().filter(|_| query.name == "overdue").cloned().collect();
            let mut question = Question {
                name: query.name.into(),
                arguments,
                page: whole_page,
                wants_total: false,
            };
            let own = |page| reader.query(query, &question.arguments, page, Limits::NONE).unwrap();
            let mut both = [self.answer(&question), objects(&own(whole_page))];
            // A version holds an event's place in its own store.
            both.iter_mut()
                .flatten()
                .for_each(|row| drop(row.as_object_mut().unwrap().remove("version")));
            assert_eq!(both[0], both[1], "{case}: {}", query.name);
            question.page = Page { offset: 2, limit: Some(3) };
            assert_eq!(self.answer(&question).len(), both[1].len().saturating_sub(2).min(3));
            question.wants_total = true;
            assert_eq!(
                self.answer(&question),
                [json!({ "total": both[1].len() })],
                "{}",
                query.name
            );
        }
    }
}

#[test]
fn shards_that_lag_crash_and_overlap_give_one_stores_answers() {
    let seeds = if std::env::var_os("LASTHOP_TEST_LONG").is_some() { 0..40 } else { 0..2 };
    for seed in seeds {
        let (random, case) = (&mut Rng::with_seed(seed), format!("seed {seed}"));
        let events = generate::events(random, 200);
        let mut whole = Scratch::new(generate::SETTINGS);
        whole.commit(&events);
        let layouts: [&[&str]; 2] = [&["0-1", "2-3", "4-5", "2-3"], &["0-3", "2-5", "1,4"]];
        let mut fleet = Fleet::of(generate::SETTINGS, layouts[seed as usize % 2]);
        fleet.produce(&events, random);
        for _ in 0..30 {
            let place = random.usize(..fleet.nodes.len());
            fleet.nodes[place].step(&mut fleet.topic, random.usize(..90), random.usize(..300));
            match random.u8(..12) {
                0 => fleet.change_node(place, Scratch::restart),
                1 => fleet.change_node(place, Scratch::rebuilt),
                _ => {}
            }
        }
        // The last node has half of the story when the others have finished. It tells that, and dies.
        let mut dying = fleet.nodes.pop().unwrap();
        fleet.settle();
        for _ in 0..8 {
            dying.step(&mut fleet.topic, 10, 0);
        }
        fleet.settle();
        let backdate = |scratch: &Scratch| scratch.store.backdate_schedules().unwrap();
        fleet.nodes.iter().map(|it| &it.scratch).chain([&whole]).for_each(backdate);
        fleet.assert_answers_as(&mut whole, &case);
        assert_agrees_with_the_views(&fleet.nodes[0].scratch.store.reader(), &case);

        let mut erased: Vec<String> = serde_json::from_value(ids(&mut whole, "jobs")).unwrap();
        erased.retain(|_| random.u8(..4) == 0);
        let selection = Selection::Jobs(erased);
        let erasure = whole.store.reader().erasure_of(&selection).unwrap();
        assert_eq!(fleet.erasure_of(&selection).receipts, erasure.receipts, "{case}");
        erase(&mut whole, &erasure);
        fleet.nodes.iter_mut().for_each(|it| erase(&mut it.scratch, &erasure));
        fleet.settle();
        fleet.change_node(0, Scratch::rebuilt);
        fleet.settle();
        fleet.assert_answers_as(&mut whole, &format!("{case}, after an erasure"));
    }
}

/// An id with this prefix that belongs to the partition.
fn on(partition: i32, prefix: &str) -> String {
    let mut all = (0..).map(|number| format!("{prefix}{number}"));
    all.find(|id| shard("0").home_of(id) == partition).unwrap()
}

fn at(minutes_ago: i64) -> Timestamp {
    Timestamp(as_of().0 - minutes_ago * 60_000_000)
}

/// A child on partition 1, whose delivery is a receipt on 2, and its parent on 0.
fn family() -> [Value; 4] {
    let (parent, child, message) = (on(0, "parent"), on(1, "child"), on(2, "m"));
    let sent = |mut event: Value| {
        (event["surface"], event["message_id"]) = ("agent".into(), message.as_str().into());
        event
    };
    [
        json!({ "type": "job_finished", "job_id": parent, "notify": "never", "occurred_at": at(70) }),
        json!({ "type": "job_finished", "job_id": child, "parent_id": parent, "outcome": "complete", "occurred_at": at(90) }),
        sent(
            json!({ "type": "delivery_attempted", "job_id": child, "thread": parent, "occurred_at": at(89) }),
        ),
        sent(json!({ "type": "delivered", "occurred_at": at(88) })),
    ]
}

#[test]
fn retention_leaves_nothing_of_a_family_on_any_shard_and_raises_no_finding_meanwhile() {
    let mut fleet = Fleet::of("", &["0", "1", "2-5"]);
    fleet.produce(&family(), &mut Rng::with_seed(0));
    fleet.settle();
    assert_eq!(
        fleet.nodes[1].scratch.sql("SELECT state FROM jobs")[0]["state"],
        "delivered_not_seen"
    );
    let cutoff = Timestamp::now() + Duration::from_secs(3600);
    let drop_on = |fleet: &mut Fleet, place: usize| {
        fleet.nodes[place].scratch.store.admin().drop_expired(cutoff, &|| false).unwrap();
        fleet.settle();
    };
    drop_on(&mut fleet, 1);
    assert!(fleet.nodes[2].scratch.sql("FROM events").is_empty());
    fleet.change_node(0, Scratch::rebuilt);
    assert_eq!(
        fleet.nodes[0].scratch.sql("SELECT findings FROM jobs"),
        [json!({ "findings": [] })]
    );
    for place in 0..3 {
        drop_on(&mut fleet, place);
        assert!(
            fleet.nodes[place]
                .scratch
                .sql("SELECT seq FROM events UNION ALL SELECT id FROM messages")
                .is_empty()
        );
    }
}

#[test]
fn events_that_a_shard_kept_for_another_are_handed_over() {
    let (mut fleet, mut whole) = (Fleet::of("", &["0", "1", "2-5"]), Scratch::new(""));
    let [of_jobs @ .., receipt] = family();
    fleet.nodes[0].unread = of_jobs.iter().map(event).collect();
    fleet.nodes[2].unread = vec![event(&receipt)];
    whole.commit(&family());
    fleet.settle();
    fleet.assert_answers_as(&mut whole, "");
    assert_eq!(ids(&mut fleet.nodes[0].scratch, "events"), json!([on(0, "parent")]));
}

#[test]
fn a_store_that_is_given_other_partitions_derives_its_verdicts_again() {
    let (mut fleet, mut whole) = (Fleet::of("", &["0-2", "1-5"]), Scratch::new(""));
    fleet.nodes[0].unread = family().iter().map(event).collect();
    whole.commit(&family());
    fleet.settle();
    fleet.nodes[0].shard = shard("0");
    fleet.settle();
    fleet.assert_has_the_jobs_of(&mut whole, "");
}

#[test]
fn a_schedule_that_is_added_later_knows_of_the_runs_on_every_shard() {
    let mut fleet = Fleet::of("", &["0-2", "3-5"]);
    let run = json!({ "type": "job_started", "job_id": on(4, "run"), "job_name": "nightly", "occurred_at": at(5) });
    fleet.produce(&[run], &mut Rng::with_seed(0));
    fleet.settle();
    for node in &fleet.nodes {
        node.scratch.store.admin().configure("jobs.nightly.every = '1d'".parse().unwrap()).unwrap();
    }
    fleet.settle();
    for node in &mut fleet.nodes {
        assert_eq!(
            node.scratch.sql("SELECT last_run_at FROM schedules"),
            [json!({ "last_run_at": at(5) })]
        );
    }
}
