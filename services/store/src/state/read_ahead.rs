//! Fetches the records of many jobs on a second thread, while the first jobs are being folded.
//!
//! Each fetch waits for memory and for the file, and a late event always needs one. So in a backlog
//! of those, one thread would spend a quarter of its time on fetching.

use std::sync::mpsc;
use std::thread;

use crate::error::Result;
use crate::key::Key;
use crate::state::file::StateStore;
use crate::state::job::Chain;

/// Jobs are handed over so many at a time, and so many lots may wait.
const LOT: usize = if cfg!(test) { 4 } else { 256 };
const LOTS_AHEAD: usize = 8;

/// Hands `each` every item in order, with its job's key and the records that the store has of it.
pub(crate) fn read_ahead<T: Sync>(
    store: &StateStore,
    items: &[T],
    job_id: impl Fn(&T) -> &str + Sync,
    mut each: impl FnMut(&T, Key, Chain) -> Result<()>,
) -> Result<()> {
    let fetch = |lot: &[T]| {
        let keys: Vec<Key> = lot.iter().map(|item| Key::of_job(job_id(item))).collect();
        store.index.read().prefetch(keys.iter().copied());
        let mut buffer = Vec::new();
        let read = |key| Chain::since_snapshot(store, key, &mut buffer).map(|chain| (key, chain));
        keys.into_iter().map(read).collect::<Result<Vec<_>>>()
    };
    let mut hand_over = |lot: &[T], fetched: Result<Vec<(Key, Chain)>>| {
        lot.iter().zip(fetched?).try_for_each(|(item, (key, chain))| each(item, key, chain))
    };
    if items.len() <= LOT {
        return hand_over(items, fetch(items));
    }
    thread::scope(|scope| {
        let (sender, fetched) = mpsc::sync_channel(LOTS_AHEAD);
        let fetch = &fetch;
        // Sending fails once `each` has, which ends the thread.
        scope.spawn(move || items.chunks(LOT).try_for_each(|lot| sender.send(fetch(lot))).is_ok());
        items.chunks(LOT).zip(fetched).try_for_each(|(lot, fetched)| hand_over(lot, fetched))
    })
}
