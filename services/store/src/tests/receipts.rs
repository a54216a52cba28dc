//! Receipts in the store: crowded messages, and retention.

use std::time::Duration;

use serde_json::{Value, json};

use super::retention::{keep_only, live};
use super::{Scratch, as_of, ids};

/// A job whose mail a provider took so many hours ago.
fn sent(job_id: &str, message_id: &str, thread: &str, hours: u64) -> [Value; 2] {
    let at = as_of() - Duration::from_secs(hours * 3600);
    [
        json!({"type": "job_finished", "job_id": job_id, "occurred_at": at, "origin_surface": "mail"}),
        json!({"type": "delivery_attempted", "job_id": job_id, "occurred_at": at,
               "surface": "mail", "thread": thread, "message_id": message_id}),
    ]
}

fn receipt(event_type: &str, message_id: &str, thread: &str, hours: u64) -> Value {
    let at = as_of() - Duration::from_secs(hours * 3600);
    json!({"type": event_type, "occurred_at": at, "surface": "mail", "thread": thread,
           "message_id": message_id, "witness": "relay"})
}

fn column(scratch: &mut Scratch, name: &str, from: &str) -> Value {
    scratch.sql(&format!("SELECT list({name} ORDER BY {name}) AS all FROM {from}"))[0]["all"].take()
}

fn state_bytes(scratch: &Scratch) -> u64 {
    scratch.state_file().metadata().unwrap().len()
}

#[test]
fn a_crowded_message_id_reaches_the_jobs_of_its_thread_and_costs_no_more_for_each() {
    let bytes_a_job = |jobs: usize| {
        let mut scratch = Scratch::new("");
        let chats = (0..jobs).flat_map(|n| sent(&format!("chat-{n}"), "1", &format!("t{n}"), 1));
        let digest = (0..jobs).flat_map(|n| sent(&format!("digest-{n}"), "1", "ann", 1));
        scratch.commit(&[receipt("seen", "1", "ann", 0)]);
        assert_eq!(scratch.store.log().last_event_at, None);
        scratch.commit(&chats.chain(digest).collect::<Vec<_>>());
        scratch.commit(&[receipt("delivery_failed", "1", "t7", 0), receipt("seen", "1", "bob", 0)]);
        assert_eq!(ids(&mut scratch, "jobs WHERE reason = 'send_failed'"), json!(["chat-7"]));
        let seen = ids(&mut scratch, "jobs WHERE state = 'seen' AND confirmed_by = 'relay'");
        assert_eq!(seen.as_array().unwrap().len(), jobs);
        assert_eq!(column(&mut scratch, "thread", "unmatched_receipts"), json!(["bob"]));
        state_bytes(&scratch) / jobs as u64
    };
    assert!(bytes_a_job(1_000) < bytes_a_job(100) * 11 / 10);
}

#[test]
fn receipts_that_many_jobs_share_are_stored_once() {
    let bytes_a_job = |jobs: usize| {
        let mut scratch = Scratch::new("");
        let sends: Vec<_> = (0..jobs).flat_map(|n| sent(&format!("j{n}"), "1", "", 1)).collect();
        let receipts: Vec<_> =
            (0..jobs).map(|n| receipt("delivered", "1", &format!("t{n}"), 0)).collect();
        let (early, late) = receipts.split_at(jobs / 2);
        [early, &sends, late].into_iter().for_each(|events| scratch.commit(events));
        assert_eq!(scratch.sql("FROM jobs WHERE confirmed_by = 'relay'").len(), jobs);
        assert!(scratch.sql("FROM unmatched_receipts").is_empty());
        state_bytes(&scratch) / jobs as u64
    };
    assert!(bytes_a_job(300) < bytes_a_job(60) * 11 / 10);
}

#[test]
fn retention_keeps_a_receipt_for_as_long_as_any_of_its_jobs() {
    let jobs = [
        sent("old", "own", "", 9),
        sent("old-in-digest", "digest", "", 9),
        sent("new-in-digest", "digest", "", 1),
        sent("read-late", "late", "", 9),
    ];
    let receipts = [
        receipt("delivered", "own", "", 9),
        receipt("delivered", "own", "", 9),
        receipt("delivered", "digest", "", 9),
        receipt("seen", "late", "", 1),
        receipt("delivered", "old-stray", "", 9),
        receipt("delivered", "old-stray", "", 9),
        receipt("delivered", "new-stray", "", 1),
    ];
    let mut scratch = keep_only(5, live(&[jobs.as_flattened(), &receipts].concat()));
    for _ in 0..2 {
        let delivered = ids(&mut scratch, "jobs WHERE confirmed_by = 'relay'");
        assert_eq!(ids(&mut scratch, "jobs"), delivered);
        assert_eq!(delivered, json!(["new-in-digest", "read-late"]));
        let kept = column(&mut scratch, "message_id", "events WHERE job_id IS NULL");
        assert_eq!(kept, json!(["digest", "late", "new-stray"]));
        assert_eq!(column(&mut scratch, "message_id", "unmatched_receipts"), json!(["new-stray"]));
        scratch = scratch.rebuilt();
    }
}

#[test]
fn retention_leaves_nothing_of_a_message_in_the_state_store() {
    let jobs = (0..30).flat_map(|n| sent(&format!("j{n}"), "1", &format!("t{}", n % 7), 9));
    let receipts = (0..20).map(|n| receipt("delivered", "1", &format!("t{}", n % 10), 8));
    let mut scratch = keep_only(5, live(&jobs.chain(receipts).collect::<Vec<_>>()));
    assert!(scratch.sql("FROM events").is_empty());
    assert_eq!(state_bytes(&scratch), 0);
}
