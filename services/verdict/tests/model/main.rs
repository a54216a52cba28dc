//! A seeded model of the whole loop, one job at a time.
//!
//! The [`world`] holds what really arrived. The [`actors`] send, crash, time out, repeat themselves
//! and race, and their reports reach the [`service`] late, twice or never. They keep only to what
//! "What the promise assumes" in `docs/guides/reconciling.md` asks of them. Then, in every history:
//!
//! - nobody who follows the advice and the claims causes a double;
//! - the advice on an overdue job is to send exactly when a claim would be granted;
//! - a job is green only if its result arrived, and otherwise it ends flagged;
//! - once the faults stop, a truthful operator and one healthy worker get the result there.
//!
//! `LASTHOP_MODEL_SEEDS=FIRST..END` chooses the histories. A failure prints its seed and its story.

mod actors;
mod service;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use actors::History;

const USUAL_SEEDS: Range<u64> = 0..3_000;

fn seeds() -> Range<u64> {
    let Ok(given) = std::env::var("LASTHOP_MODEL_SEEDS") else { return USUAL_SEEDS };
    let (first, end) = given.split_once("..").expect("LASTHOP_MODEL_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn a_look_at_the_instant_of_a_deletion_does_not_outweigh_it() {
    let notable = History::run(409_128);
    assert!(notable.contains("a message was deleted"));
    assert!(notable.contains("the operator looked too early"));
}

#[test]
fn nobody_who_follows_the_advice_causes_a_double_and_no_loss_goes_unflagged() {
    let mut counts = BTreeMap::<&str, u64>::new();
    for seed in seeds() {
        History::run(seed).into_iter().for_each(|what| *counts.entry(what).or_default() += 1);
    }
    println!("in how many of the histories {:?} each thing happened: {counts:#?}", seeds());
    // A model in which nothing dangerous happens would pass too.
    if seeds().count() >= USUAL_SEEDS.count() {
        let rare: Vec<_> =
            actors::NOTABLE.iter().filter(|it| counts.get(**it) < Some(&3)).collect();
        assert!(rare.is_empty(), "these hardly happened: {rare:?}");
    }
}
