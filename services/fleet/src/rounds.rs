//! Tells when nothing that concerns a node is still on its way between the shards.
//!
//! One record can set off a chain of messages. The longest has five links: a misplaced receipt is
//! forwarded; being the first, it has every shard start to match receipts; a job's shard asks for its
//! receipts; it gets a copy; and it tells the job's parent. Under load the messages never stop, so no
//! node can wait for silence. Each counts links instead.
//!
//! Time is told by the *size* of the log: the sum of the ends of all partitions. In a *round*, a node
//! notes what the others have reached, reads and projects all that Kafka then holds for it, and sends
//! the messages that this caused. Its *level* 0 is then the log's size: it has acted on every record up
//! to there. Its level `n + 1` is the least level `n` that it had noted over all partitions: it has
//! acted on every message of that link. A node is *settled* up to its last level.

use lasthop_events::Shard;
use serde::{Deserialize, Serialize};

use crate::heartbeat::Heartbeat;

/// One for the records, and one for each link.
const LEVELS: usize = 6;

/// A size of the log for each level, as far as a node has reached any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Levels(Vec<u64>);

impl Levels {
    /// What all partitions have reached, each through the best of its nodes.
    pub(crate) fn of_fleet<'a>(
        shard: &Shard,
        nodes: impl Iterator<Item = &'a Heartbeat> + Clone,
    ) -> Self {
        let reached = |level: usize| {
            let best = |partition: i32| {
                let owners = nodes.clone().filter(|it| it.partitions.contains(partition));
                owners.filter_map(|it| it.levels.0.get(level).copied()).max()
            };
            shard.all().map(best).min()?
        };
        Self((0..LEVELS - 1).map_while(reached).collect())
    }

    /// A node's own after a round that began with `fleet`, and that covered the log up to `size`.
    #[must_use]
    pub(crate) fn after_round(&self, size: u64, fleet: &Self) -> Self {
        let mut levels: Vec<u64> = [size].into_iter().chain(fleet.0.iter().copied()).collect();
        levels.resize(levels.len().max(self.0.len()), 0);
        levels.iter_mut().zip(&self.0).for_each(|(new, old)| *new = (*new).max(*old));
        Self(levels)
    }

    pub(crate) fn size_read(&self) -> Option<u64> {
        self.0.first().copied()
    }

    pub(crate) fn settled(&self) -> Option<u64> {
        self.0.get(LEVELS - 1).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_settles_only_once_every_partition_has_gone_through_every_link() {
        let shard = Shard { partitions: "0".parse().unwrap(), count: 2 };
        let node =
            |list: &str| Heartbeat { partitions: list.parse().unwrap(), ..Heartbeat::default() };
        let mut nodes = [node("0"), node("1"), node("1")];
        let mut round = |places: &[usize], size: u64| {
            let fleet = Levels::of_fleet(&shard, nodes.iter());
            places
                .iter()
                .for_each(|it| nodes[*it].levels = nodes[*it].levels.after_round(size, &fleet));
            nodes[0].levels.settled()
        };
        assert!((0..20).all(|_| round(&[0], 10).is_none()));
        let settled: Vec<_> = (0..7).map(|_| round(&[0, 1], 10)).collect();
        assert_eq!(settled, [None, None, None, None, None, Some(10), Some(10)]);
        assert!((0..20).all(|_| round(&[0], 30) == Some(10)));
        let settled: Vec<_> = (0..6).map(|_| round(&[0, 2], 30)).collect();
        assert_eq!(settled, [10, 10, 10, 10, 10, 30].map(Some));
    }
}
