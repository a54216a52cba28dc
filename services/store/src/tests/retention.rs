//! What retention drops, and what it must not change.

use std::time::Duration;

use lasthop_events::{Batch, Reading};
use serde_json::{Value, json};

use super::{Scratch, as_of, event, ids, scenarios};

/// A store that received each event when it occurred.
pub fn live(events: &[Value]) -> Scratch {
    let (scratch, mut events) = (Scratch::new(""), events.iter().map(event).collect::<Vec<_>>());
    events.sort();
    for event in events {
        let (mut batch, received_at) = (Batch::default(), event.occurred_at());
        batch.accept(Reading { event, unknown_fields: Vec::new() }, received_at, None);
        scratch.store.commit(batch).unwrap();
    }
    scratch
}

pub fn keep_only(hours: u64, scratch: Scratch) -> Scratch {
    let cutoff = as_of() - Duration::from_secs(hours * 3600);
    scratch.store.admin().drop_expired(cutoff, &|| false).unwrap();
    scratch.store.catch_up().unwrap();
    scratch.restart()
}

/// A job that was delivered so many hours ago.
fn closed(job_id: &str, hours: u64, depends_on: &[&str]) -> [Value; 2] {
    let at = as_of() - Duration::from_secs(hours * 3600);
    [
        json!({"type": "job_finished", "job_id": job_id, "occurred_at": at, "depends_on": depends_on}),
        json!({"type": "delivered", "job_id": job_id, "occurred_at": at}),
    ]
}

#[test]
fn whole_closed_jobs_go_and_the_others_change_only_in_needing_a_look() {
    let mut scratch = live(&scenarios("events"));
    let mut jobs = scratch.sql("FROM jobs ORDER BY id");
    let mut scratch = keep_only(3, scratch);

    let kept = ids(&mut scratch, "jobs");
    assert_eq!(ids(&mut scratch, "events WHERE job_id IS NOT NULL"), kept);
    let kept = |id: &Value| kept.as_array().unwrap().contains(id);
    for job in &jobs {
        let open = job["next_action"] != "none" && job["state"] != "unmatched";
        assert_eq!(kept(&job["id"]), open || job["id"] == "m-next-run", "{job}");
    }
    jobs.retain(|job| kept(&job["id"]));
    // The events of a job from before the cut-off may be only what was sent again of a dropped one.
    let old = ids(&mut scratch, "events WHERE occurred_at < '2026-09-01T13:00:00Z'");
    for job in jobs.iter_mut().filter(|job| old.as_array().unwrap().contains(&job["id"])) {
        if job["next_action"] == "deliver" || job["next_action"] == "retry" {
            job["next_action"] = "reconcile".into();
        }
    }
    assert_eq!(scratch.sql("FROM jobs ORDER BY id"), jobs);
    assert_eq!(scratch.rebuilt().sql("FROM jobs ORDER BY id"), jobs);
}

#[test]
fn a_kept_parent_keeps_its_children() {
    let mut scratch = live(&scenarios("events"));
    let handoffs = "SELECT id, findings FROM jobs WHERE id LIKE 'm-%' ORDER BY id";
    let before = scratch.sql(handoffs);
    let mut scratch = keep_only(5, scratch);
    assert_eq!(scratch.sql(handoffs), before);
    assert_eq!(ids(&mut scratch, "jobs WHERE id = 'noticed'"), Value::Null);
}

#[test]
fn a_kept_job_keeps_a_whole_chain_and_an_old_circle_goes() {
    let chain = [
        closed("a", 1, &["b"]),
        closed("b", 8, &["c"]),
        closed("c", 9, &["d"]),
        closed("d", 10, &[]),
    ];
    let circle = [closed("x", 8, &["y"]), closed("y", 8, &["x", "d"])];
    let mut scratch = keep_only(5, live(&[chain.as_flattened(), circle.as_flattened()].concat()));
    assert_eq!(ids(&mut scratch, "jobs"), json!(["a", "b", "c", "d"]));
    assert_eq!(ids(&mut scratch, "jobs WHERE len(findings) > 0"), Value::Null);
}

#[test]
fn the_state_store_shrinks_to_the_jobs_that_are_kept() {
    let child = |n: u64| {
        let mut events = closed(&format!("old-{n}"), 9, &["never-heard-of"]);
        events[0]["parent_id"] = "nor-this".into();
        events
    };
    let kept = closed("kept", 1, &[]);
    let all = [&(0..40).flat_map(child).collect::<Vec<_>>()[..], &kept].concat();
    let size = |scratch: &Scratch| scratch.state_file().metadata().unwrap().len();
    let mut scratch = keep_only(5, live(&all));
    assert_eq!(ids(&mut scratch, "jobs"), json!(["kept"]));
    // Its two events are now one record, where they came in two.
    assert!((1..size(&live(&kept))).contains(&size(&scratch)));
}

#[test]
fn a_backfilled_job_is_as_young_as_its_arrival() {
    let mut scratch = live(&closed("old", 9, &[]));
    scratch.commit(&closed("backfilled", 9, &[]));
    assert_eq!(ids(&mut keep_only(5, scratch), "jobs"), json!(["backfilled"]));
}

#[test]
fn a_cut_off_is_noted_once_anything_is_gone_even_if_an_older_format_dropped_it() {
    let since = |scratch: &Scratch| scratch.store.log().own_completeness.complete_since();
    let untouched = keep_only(10, live(&closed("old", 9, &[])));
    assert_eq!(since(&untouched), None);
    let scratch = keep_only(5, untouched);
    assert_eq!(since(&scratch), Some(as_of() - Duration::from_secs(5 * 3600)));

    scratch.store.log.update(|state| state.own_completeness = Default::default()).unwrap();
    assert_eq!(since(&keep_only(4, scratch)), Some(as_of() - Duration::from_secs(4 * 3600)));
}

#[test]
fn a_job_stays_until_its_deadline_is_as_old() {
    let mut digest = closed("digest", 9, &[]);
    digest[0]["deliver_by"] = json!(as_of());
    assert_eq!(ids(&mut keep_only(5, live(&digest)), "jobs"), json!(["digest"]));
}
