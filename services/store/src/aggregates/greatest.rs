//! Follows the greatest of many values as they come and go, without keeping them all.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const KEPT: usize = if cfg!(test) { 4 } else { 256 };

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Greatest {
    /// The greatest few, in ascending order.
    kept: VecDeque<i64>,
    others: u64,
}

impl Greatest {
    pub(crate) fn add(&mut self, value: i64) {
        let among_the_greatest = self.kept.front().is_some_and(|least| value >= *least);
        if self.others > 0 && !among_the_greatest {
            self.others += 1;
            return;
        }
        self.kept.insert(self.kept.partition_point(|other| *other <= value), value);
        if self.kept.len() > KEPT {
            self.kept.pop_front();
            self.others += 1;
        }
    }

    pub(crate) fn remove(&mut self, value: i64) {
        match self.kept.binary_search(&value) {
            Ok(at) => drop(self.kept.remove(at)),
            Err(_) => self.others = self.others.checked_sub(1).expect("the value was added"),
        }
    }

    /// Whether all that were kept have gone, so that the rest must be added anew.
    pub(crate) fn is_lost(&self) -> bool {
        self.kept.is_empty() && self.others > 0
    }

    pub(crate) fn get(&self) -> Option<i64> {
        self.kept.back().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_the_greatest_or_knows_that_it_does_not() {
        let (mut random, mut losses) = (fastrand::Rng::with_seed(1), 0);
        let (mut greatest, mut all) = (Greatest::default(), Vec::new());
        for _ in 0..20_000 {
            if all.is_empty() || (all.len() < 30 && random.bool()) {
                all.push(random.i64(0..12));
                greatest.add(all[all.len() - 1]);
            } else {
                greatest.remove(all.swap_remove(random.usize(..all.len())));
            }
            if greatest.is_lost() {
                (greatest, losses) = (Greatest::default(), losses + 1);
                all.iter().for_each(|value| greatest.add(*value));
            }
            assert_eq!(greatest.get(), all.iter().copied().max());
        }
        assert!(losses > 10);
    }
}
