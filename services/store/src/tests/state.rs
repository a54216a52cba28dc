//! The state store: what it holds, and when readers see it.

use std::fs;
use std::time::Duration;

use lasthop_events::{Batch, EventType, Field, Reading, Timestamp};
use serde_json::json;

use super::agreement::assert_agrees_with_the_views;
use super::{Scratch, as_of, event, generate};
use crate::Limits;
use crate::key::Key;
use crate::log::packed::Stamp;
use crate::state::STATE_VERSION;
use crate::state::entries::{Dictionary, Entry};
use crate::state::reading::Records;
use crate::state::record::Kind;

#[test]
fn any_events_read_back_as_they_were_written() {
    let mut events = generate::events(&mut fastrand::Rng::with_seed(1), 300);
    events.push(json!({"type": "job_finished", "job_id": "long", "summary": "x".repeat(255),
                       "labels": {"a": "y".repeat(254), "b": "z".repeat(300)}}));
    let events: Vec<_> = events.iter().map(event).collect();
    for own in events.chunk_by(|a, b| a.job_id() == b.job_id()) {
        let (mut writing, mut bytes, mut read) = (Dictionary::default(), Vec::new(), Vec::new());
        for (seq, event) in (0..).zip(own) {
            writing.write_unpacked(Stamp::of(event, 9 - seq, Timestamp(seq)), event, &mut bytes);
        }
        let each = |entry| {
            let Entry::Event(logged) = entry else { panic!("only events were written") };
            assert_eq!([9 - logged.seq, logged.received_at.0], [read.len() as i64; 2]);
            read.push(logged.event);
        };
        Dictionary::default().read(own[0].job_id(), &bytes, each).unwrap();
        assert_eq!(read, own);
    }
}

/// If this fails, raise `STATE_VERSION`, or stores would misread their state.
#[test]
fn what_a_state_store_is_read_by_changes_only_with_its_version() {
    let (scratch, mut batch) = (Scratch::new(""), Batch::default());
    for event_type in ["job_started", "job_finished"] {
        let child = json!({"type": event_type, "job_id": "child", "parent_id": "parent"});
        batch.accept(Reading { event: event(&child), unknown_fields: Vec::new() }, as_of(), None);
    }
    let sent = json!({"type": "delivered", "job_id": "child", "surface": "s", "message_id": "m"});
    let receipt = json!({"type": "seen", "surface": "s", "message_id": "m"});
    for event in [sent, receipt].iter().map(event) {
        batch.accept(Reading { event, unknown_fields: Vec::new() }, as_of(), None);
    }
    scratch.store.commit(batch).unwrap();
    let mut pinned = fs::read(scratch.state_file()).unwrap();
    pinned.extend(format!("{:?}{:?}", EventType::ALL, Field::ALL).bytes());
    assert_eq!(
        (STATE_VERSION, xxhash_rust::xxh3::xxh3_64(&pinned)),
        (3, 16_528_544_939_229_743_769)
    );
}

#[test]
fn a_job_of_many_heartbeats_is_folded_from_a_few_records() {
    let mut scratch = Scratch::new("");
    for second in (0..60).rev() {
        let at = as_of() - Duration::from_secs(second);
        scratch.commit(&[
            json!({"type": "heartbeat", "job_id": "j", "occurred_at": at, "worker": "w"}),
        ]);
    }
    let (state, mut read) = (scratch.store.reader().published.state().unwrap(), 0);
    let until_a_snapshot = state.records().walk(Key::of_job("j"), &mut Vec::new(), |record| {
        read += 1;
        Ok(record.kind != Kind::Snapshot)
    });
    assert!(until_a_snapshot.unwrap().is_some() && read <= 4, "{read}");
    let job = scratch.store.reader().job("j", Limits::NONE).unwrap().unwrap();
    assert_eq!((job.events_total, &job.events[59]["worker"]), (60, &json!("w")));
    assert_eq!(job.row.due_at, Some(as_of() + Duration::from_secs(3600)));
}

#[test]
fn an_event_is_in_the_log_first_then_in_look_ups_and_last_in_the_rows() {
    let mut scratch = Scratch::new("");
    let (reader, projection) = (scratch.store.reader(), scratch.store.admin().projection);
    let state = || reader.job("j", Limits::NONE).unwrap().map(|job| job.row.state);
    for (event_type, then) in
        [("job_finished", "never_delivered"), ("delivered", "delivered_not_seen"), ("seen", "seen")]
    {
        let before = state();
        let batch = [event(&json!({"type": event_type, "job_id": "j"}))].into_iter().collect();
        scratch.store.append(batch).unwrap();
        assert_eq!(state(), before);
        projection.with(|projector| projector.follow(projection.feed.take())).unwrap();
        assert_eq!(state(), Some(then));
    }
    assert!(scratch.sql("FROM jobs").is_empty());
    assert_eq!(scratch.sql("FROM stale_jobs"), [json!({"job_id": "j"})]);
    assert_eq!(reader.status().stale_jobs(), 3);

    scratch.store.catch_up().unwrap();
    assert!(scratch.sql("FROM stale_jobs").is_empty() && reader.status().lag.is_zero());
    assert_eq!(assert_agrees_with_the_views(&reader, "flushed")[0]["state"], "seen");
}

#[test]
fn what_a_crash_left_in_the_log_alone_is_projected_on_opening() {
    let mut scratch = Scratch::new("");
    let finished = |job_id: String, parent| json!({"type": "job_finished", "job_id": job_id, "parent_id": parent});
    scratch.commit(&(0..300).map(|n| finished(format!("child-{n}"), "parent")).collect::<Vec<_>>());
    let events =
        [finished("parent".to_owned(), ""), json!({"type": "delivered", "job_id": "parent"})];
    scratch.store.append(events.iter().map(event).collect()).unwrap();
    assert!(scratch.sql("FROM jobs WHERE id = 'parent'").is_empty());

    let jobs = assert_agrees_with_the_views(&scratch.restart().store.reader(), "reopened");
    assert_eq!(
        (&jobs[300]["state"], &jobs[300]["findings"]),
        (&json!("delivered_not_seen"), &json!(["unchecked_handoff"]))
    );
}
