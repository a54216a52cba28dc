//! From a job's history to its row.

pub(crate) mod entries;
pub(crate) mod past;
pub(crate) mod refold;
pub(crate) mod refolded;
pub(crate) mod stale;

use foldhash::{HashMap, HashMapExt};

/// Puts each job's items together, with the jobs in the order in which they first appear, and the
/// receipts, whose id is empty, before them all.
pub(crate) fn by_job<'a, T: Copy>(items: Vec<T>, job_id: impl Fn(T) -> &'a str) -> Vec<T> {
    let mut numbers = HashMap::<&str, usize>::with_capacity(items.len() / 2);
    numbers.insert("", 0);
    let mut counts = vec![0];
    let number = |item: &T| {
        let number = *numbers.entry(job_id(*item)).or_insert(counts.len());
        counts.resize(counts.len().max(number + 1), 0);
        counts[number] += 1;
        number
    };
    let numbered: Vec<usize> = items.iter().map(number).collect();
    // A counting sort: each count becomes the place of that job's next item.
    let (mut next, mut start) = (counts, 0);
    for place in &mut next {
        start += std::mem::replace(place, start);
    }
    let mut grouped = items.clone();
    for (item, number) in items.into_iter().zip(numbered) {
        grouped[next[number]] = item;
        next[number] += 1;
    }
    grouped
}
