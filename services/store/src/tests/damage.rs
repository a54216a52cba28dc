//! What is derived is made again when it is damaged, and nothing is destroyed when the log is.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde_json::{Value, json};

use super::agreement::{EVERYTHING, assert_agrees_with_the_views};
use super::{Scratch, event, generate, scenarios};
use crate::db::database::DATABASE_FILE;
use crate::{Error, Limits, Store, StoreOptions};

/// Closes the store, and opens it again as a service does.
fn reopened(scratch: Scratch, meanwhile: impl FnOnce(&Path)) -> Scratch {
    let Scratch { store, options, dir } = scratch;
    store.close().unwrap();
    meanwhile(dir.path());
    let serving = StoreOptions { in_background: true, ..options.clone() };
    Scratch { store: Store::open(dir.path(), &serving).unwrap(), options, dir }
}

pub fn flip(path: &Path, offset: u64) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ 1], offset).unwrap();
}

/// Damages the block that has this column of a table.
pub fn with_a_bad_block(scratch: Scratch, table: &str, column: &str) -> Scratch {
    let scratch = reopened(scratch, |_| {});
    let query = format!(
        "SELECT max(block_id) FROM pragma_storage_info('{table}')
         WHERE column_name = '{column}' AND segment_type = 'VARCHAR'"
    );
    let block: u64 = scratch.connection().query_row(&query, [], |row| row.get(0)).unwrap();
    reopened(scratch, |dir| flip(&dir.join(DATABASE_FILE), 3 * 4096 + (block << 18) + 100))
}

/// A store whose texts take whole blocks.
fn wordy() -> Scratch {
    let (mut scratch, mut random) = (Scratch::of_scenarios(), fastrand::Rng::with_seed(1));
    let job = |n| {
        let summary: String = (0..1_000).map(|_| random.alphanumeric()).collect();
        json!({"type": "job_finished", "job_id": format!("wordy-{n}"), "summary": summary})
    };
    scratch.commit(&(0..1_000).map(job).collect::<Vec<_>>());
    scratch
}

fn check(scratch: &Scratch) {
    scratch.store.admin().check(&mut || true).unwrap_or_default();
}

#[test]
fn another_stores_state_is_not_believed_and_the_rows_answer_until_it_is_rebuilt() {
    let mut other = Scratch::of_scenarios();
    other.commit(&[json!({"type": "delivered", "job_id": "kept-private"})]);
    let scratch = Scratch::of_scenarios();
    let (before, own) =
        (assert_agrees_with_the_views(&scratch.store.reader(), ""), scratch.state_file());
    let mut scratch = reopened(scratch, |_| fs::rename(other.state_file(), own).unwrap());
    let reader = scratch.store.reader();
    assert!(reader.status().is_halted);
    assert!(matches!(reader.job("kept-private", Limits::NONE), Err(Error::Unavailable(_))));
    assert_eq!(scratch.sql(EVERYTHING), before);

    scratch.store.catch_up().unwrap();
    assert_eq!(assert_agrees_with_the_views(&reader, "rebuilt"), before);
    assert_eq!((reader.status().is_halted, reader.status().rebuild), (false, None));
}

#[test]
fn a_damaged_record_is_made_again_whoever_meets_it() {
    let delivered = || [event(&json!({"type": "delivered", "job_id": "j"}))].into_iter().collect();
    let ways: [&dyn Fn(&Scratch); 3] = [
        &check,
        &|it| {
            assert!(matches!(it.store.reader().job("j", Limits::NONE), Err(Error::Unavailable(_))))
        },
        &|it| {
            it.store
                .append(delivered())
                .and_then(|()| it.store.projection.advance())
                .map(drop)
                .unwrap()
        },
    ];
    for meet in ways {
        let mut scratch = Scratch::new("");
        scratch.commit(&[json!({"type": "job_finished", "job_id": "j"})]);
        scratch.commit(&scenarios("events"));
        let file = scratch.state_file();
        let scratch = reopened(scratch, |_| flip(&file, 40));
        let reader = scratch.store.reader();
        assert_eq!(reader.status().rebuild, None);
        meet(&scratch);
        assert!(reader.status().rebuild.unwrap().cause.contains("record at byte 0 is damaged"));
        assert!(reader.job("kept-private", Limits::NONE).unwrap().is_some());

        scratch.store.commit(delivered()).unwrap();
        assert_eq!(reader.job("j", Limits::NONE).unwrap().unwrap().row.state, "delivered_not_seen");
        assert_agrees_with_the_views(&reader, "mended");
    }
}

#[test]
fn missing_rows_and_damaged_rows_are_made_again() {
    let mut scratch = Scratch::of_scenarios();
    let jobs = scratch.sql("FROM jobs").len();
    scratch.connection().execute_batch("DELETE FROM job_rows").unwrap();
    scratch.commit(&[json!({"type": "delivered", "job_id": "kept-private"})]);
    assert_eq!(assert_agrees_with_the_views(&scratch.store.reader(), "mended").len(), jobs);

    let mut scratch = wordy();
    let before = scratch.sql(EVERYTHING);
    let mut scratch = with_a_bad_block(scratch, "job_rows", "summary");
    check(&scratch);
    let status = scratch.store.reader().status();
    assert!(status.rebuild.unwrap().cause.contains("job_rows") && status.damage.is_none());
    scratch.store.catch_up().unwrap();
    assert_eq!(scratch.sql(EVERYTHING), before);
}

#[test]
fn a_damaged_log_is_named_and_no_rebuild_destroys_the_last_good_copy() {
    let mut scratch = wordy();
    let before = scratch.sql(EVERYTHING);
    let scratch = with_a_bad_block(scratch, "event_log", "details");
    assert_eq!(scratch.store.reader().status().damage, None);
    check(&scratch);
    let damage = scratch.store.reader().status().damage.unwrap();
    assert!(damage.contains("the events from seq 0 to"), "{damage}");

    let scratch = reopened(scratch, |dir| {
        let refusal = Store::open(dir, &StoreOptions { rebuild: true, ..StoreOptions::default() });
        assert!(refusal.err().unwrap().to_string().contains("lasthop.duckdb is damaged"));
    });
    assert_eq!(scratch.store.reader().status().rebuild, None);
    assert_eq!(assert_agrees_with_the_views(&scratch.store.reader(), "kept"), before);
}

#[test]
fn once_the_loss_is_accepted_the_store_goes_on_without_the_damaged_events() {
    let mut scratch = with_a_bad_block(wordy(), "event_log", "details");
    scratch.options.accept_loss = true;
    let mut scratch = reopened(scratch, |_| {});
    scratch.commit(&[json!({"type": "job_finished", "job_id": "later"})]);
    let mut scratch = reopened(scratch, |_| {});
    check(&scratch);
    let status = scratch.store.reader().status();
    assert!(status.damage.is_none() && status.log.own_completeness.records_lost_at.is_some());
    assert_eq!(scratch.sql("SELECT id FROM jobs"), [json!({"id": "later"})]);
}

#[test]
fn the_old_projection_follows_the_log_during_a_rebuild_which_survives_a_restart() {
    let events = generate::events(&mut fastrand::Rng::with_seed(1), 400);
    let (mut plain, mut scratch) = (Scratch::new(""), Scratch::new(""));
    plain.commit(&events);
    let (first, rest) = events.split_at(events.len() - 30);
    scratch.commit(first);
    scratch.store.admin().ask_for_rebuild();
    let steps = Cell::new(0);
    scratch.store.projection.rebuild(&|| steps.replace(steps.get() + 1) == 3).unwrap();
    let progress = scratch.store.reader().status().rebuild.unwrap();
    assert!((1..progress.events_total).contains(&progress.events_done), "{progress}");

    let append = |scratch: &Scratch, events: &[Value]| {
        scratch.store.append(events.iter().map(event).collect()).unwrap();
        scratch.store.projection.when_caught_up(|_| Ok(())).unwrap();
    };
    append(&scratch, rest);
    assert_eq!(scratch.sql(EVERYTHING), plain.sql(EVERYTHING));

    let mut scratch = reopened(scratch, |_| {});
    scratch.store.projection.rebuild(&|| true).unwrap();
    assert_eq!(scratch.store.reader().status().rebuild.unwrap().events_done, progress.events_done);
    scratch.store.catch_up().unwrap();
    assert_eq!(scratch.store.reader().status().rebuild, None);
    assert_eq!(scratch.sql(EVERYTHING), plain.sql(EVERYTHING));
    assert_agrees_with_the_views(&scratch.store.reader(), "rebuilt");
}
