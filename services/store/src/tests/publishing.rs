//! A topic that is given what the publisher finds always comes to hold the store's rows.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::erasing::erase;
use super::{Scratch, as_of, generate, ids};
use crate::{Changes, Error, Publisher, Selection};

#[derive(Default)]
struct Topic {
    latest: BTreeMap<String, Value>,
    records: usize,
}

impl Topic {
    /// The brokers fail now and then, before or after they have taken the records.
    fn follow(&mut self, publisher: &mut Publisher, random: &mut Rng) {
        let mut send = |changes: &Changes| {
            let fate = random.u8(..40);
            for (job_id, row) in changes.iter().filter(|_| fate != 0) {
                self.records += 1;
                match row {
                    Some(row) => self.latest.insert(job_id.clone(), row.parse().unwrap()),
                    None => self.latest.remove(job_id),
                };
            }
            if fate < 2 { Err(Error::Unavailable("down".into())) } else { Ok(()) }
        };
        while publisher.publish(&mut send).is_err() {}
    }

    fn assert_holds(&self, scratch: &mut Scratch, case: &str) {
        let rows =
            scratch.sql("SELECT * EXCLUDE (id, in_window, last_seq) FROM jobs ORDER BY job_id");
        assert_eq!(self.latest.len(), rows.len(), "{case}");
        self.latest.values().zip(&rows).for_each(|(held, row)| assert_eq!(held, row, "{case}"));
    }
}

fn publisher(scratch: &Scratch) -> Publisher {
    scratch.store.admin().publish_to(Some("verdicts")).unwrap().unwrap()
}

#[test]
fn it_follows_events_handoffs_the_clock_erasures_and_settings() {
    let (random, mut topic) = (&mut Rng::with_seed(3), Topic::default());
    let (mut events, mut scratch) =
        (generate::events(random, 80), Scratch::new(generate::SETTINGS));
    random.shuffle(&mut events);
    let mut publishing = publisher(&scratch);
    for (round, some) in (0..).zip(events.chunks(events.len() / 5)) {
        scratch.store.freeze_clock(as_of() + Duration::from_secs(round * round * 200)).unwrap();
        topic.follow(&mut publishing, random);
        topic.assert_holds(&mut scratch, &format!("the time of round {round}"));
        scratch.commit(some);
        topic.follow(&mut publishing, random);
        topic.assert_holds(&mut scratch, &format!("the events of round {round}"));
    }
    let before = topic.records;
    topic.follow(&mut publishing, random);
    assert_eq!(topic.records, before, "nothing has changed");

    let nameless =
        |state: &mut crate::LogState| state.own_completeness.nameless_reject_at = Some(as_of());
    scratch.store.log.update(nameless).unwrap();
    topic.follow(&mut publishing, random);
    topic.assert_holds(&mut scratch, "advice that a reject has changed");

    // A crash comes between an erasure and its tombstones.
    drop(publishing);
    let erased: Vec<String> = serde_json::from_value(ids(&mut scratch, "jobs WHERE owed")).unwrap();
    let erasure = scratch.store.reader().erasure_of(&Selection::Jobs(erased)).unwrap();
    erase(&mut scratch, &erasure);
    scratch = scratch.restart();
    let mut publishing = publisher(&scratch);
    topic.follow(&mut publishing, random);
    topic.assert_holds(&mut scratch, "an erasure");
    assert!(scratch.sql("FROM unpublished").is_empty());

    scratch.store.admin().configure("finish_within = '30d'".parse().unwrap()).unwrap();
    topic.follow(&mut publishing, random);
    topic.assert_holds(&mut scratch, "other settings");
}

#[test]
fn a_row_has_the_fields_of_the_schema() {
    let (scratch, mut topic) = (Scratch::of_scenarios(), Topic::default());
    topic.follow(&mut publisher(&scratch), &mut Rng::with_seed(0));
    let schema: Value = include_str!("../../../../schemas/job.schema.json").parse().unwrap();
    let names = |object: &Value| json!(object.as_object().unwrap().keys().collect::<Vec<_>>());
    let row = topic.latest.values().next().unwrap();
    assert_eq!(
        [names(row), names(&schema["properties"])],
        [0, 1].map(|_| schema["required"].clone())
    );
}
