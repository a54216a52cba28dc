//! Which node has which partitions at one moment, and so whom to ask.

use std::collections::BTreeSet;

use lasthop_events::{Partitions, Timestamp};
use serde::Serialize;

use crate::heartbeat::NodeState;

/// This is also `shards` in `/v1/status`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Layout {
    /// How many partitions the topic has. `None` until the brokers have said.
    pub partitions: Option<u32>,
    /// Those that are caught up come first, and among equals the one that has run longest. A node
    /// that is gone is listed only while one of its partitions is missing.
    pub nodes: Vec<Node>,
    /// The gap: the partitions that have no node which is caught up.
    pub missing: Partitions,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Node {
    pub partitions: Partitions,
    pub url: String,
    pub state: NodeState,
    pub started_at: Option<Timestamp>,
    pub is_this_node: bool,
    /// Whether its deadlines, its window or its schedules differ from this node's.
    pub has_other_settings: bool,
    /// Only such a node can send notifications in place of this one.
    #[serde(skip)]
    pub(crate) has_same_receivers: bool,
}

/// A node, and those of its partitions that it is to answer for.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub node: Node,
    pub partitions: Partitions,
}

impl Layout {
    pub(crate) fn new(partitions: Option<u32>, mut nodes: Vec<Node>) -> Self {
        nodes.sort_by(|a, b| (a.state, a.started_at, &a.url).cmp(&(b.state, b.started_at, &b.url)));
        let mut layout = Self { partitions, nodes, missing: Partitions::default() };
        let caught_up = layout.nodes.iter().filter(|it| it.state == NodeState::CaughtUp);
        let (_, missing) = share_out(layout.all(), caught_up);
        layout
            .nodes
            .retain(|it| it.state != NodeState::Gone || !it.partitions.0.is_disjoint(&missing.0));
        Self { missing, ..layout }
    }

    /// A node can answer for its own `partitions` even while it does not hear its own heartbeats.
    #[must_use]
    pub fn with_this_node(mut self, partitions: Partitions) -> Self {
        if !self.alive().any(|it| it.is_this_node) {
            let (url, state) = (String::new(), NodeState::Behind);
            self.nodes.push(Node {
                partitions,
                url,
                state,
                started_at: None,
                is_this_node: true,
                has_other_settings: false,
                has_same_receivers: true,
            });
        }
        self
    }

    pub fn all(&self) -> Partitions {
        (0..self.partitions.unwrap_or(0).cast_signed()).collect()
    }

    pub fn alive(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|it| it.state != NodeState::Gone)
    }

    /// Says which partitions are missing, if any are, and what is known of their nodes.
    pub fn gap(&self) -> Option<String> {
        let is_awaited = |it: &&Node| !it.partitions.0.is_disjoint(&self.missing.0);
        let state = |it: &Node| {
            format!("{} is {}", it.url, if it.state == NodeState::Gone { "gone" } else { "behind" })
        };
        let awaited: Vec<_> = self.nodes.iter().filter(is_awaited).map(state).collect();
        let awaited =
            if awaited.is_empty() { String::new() } else { format!(" ({})", awaited.join("; ")) };
        let gap = || format!("no node that is caught up has {}{awaited}", self.missing.in_words());
        (!self.missing.is_empty()).then(gap)
    }

    /// Gives each of the `wanted` partitions to one live node that has not `failed`, and also says which
    /// are left over. It prefers a node that is caught up, and then this one.
    pub fn parts(&self, wanted: Partitions, failed: &[Node]) -> (Vec<Part>, Partitions) {
        let mut nodes: Vec<_> = self.alive().filter(|it| !failed.contains(it)).collect();
        nodes.sort_by_key(|it| (it.state, !it.is_this_node));
        share_out(wanted, nodes.into_iter())
    }

    /// The partitions whose alerts this node sends. Every node works out the same shares, and they
    /// move only when a node goes or falls behind.
    pub fn own_duty(&self) -> Partitions {
        let caught_up =
            self.nodes.iter().filter(|it| it.state == NodeState::CaughtUp && it.has_same_receivers);
        let own = share_out(self.all(), caught_up).0.into_iter().find(|it| it.node.is_this_node);
        own.map(|it| it.partitions).unwrap_or_default()
    }

    /// The partitions that two different shards have, so that a sum of their metrics counts them twice.
    pub fn overlap(&self) -> Partitions {
        let shards: BTreeSet<_> = self.alive().map(|it| &it.partitions).collect();
        let is_shared =
            |partition: &i32| shards.iter().filter(|it| it.contains(*partition)).count() > 1;
        self.all().iter().filter(is_shared).collect()
    }
}

/// Gives each partition to the first node that has it, and also says which no node has.
fn share_out<'a>(
    mut left: Partitions,
    nodes: impl Iterator<Item = &'a Node>,
) -> (Vec<Part>, Partitions) {
    let mut parts = Vec::new();
    for node in nodes {
        let partitions = Partitions(&left.0 & &node.partitions.0);
        left = Partitions(&left.0 - &partitions.0);
        parts.extend((!partitions.is_empty()).then(|| Part { node: node.clone(), partitions }));
    }
    (parts, left)
}

#[cfg(test)]
mod tests {
    use super::*;
    use NodeState::{Behind, CaughtUp, Gone};

    /// They started in this order, and the last is this node.
    fn layout(nodes: &[(&str, &str, NodeState)]) -> Layout {
        let node = |(place, (url, list, state)): (usize, &(&str, &str, NodeState))| Node {
            partitions: list.parse().unwrap(),
            url: (*url).into(),
            state: *state,
            started_at: Some(Timestamp(place as i64)),
            is_this_node: place + 1 == nodes.len(),
            has_other_settings: false,
            has_same_receivers: true,
        };
        Layout::new(Some(6), nodes.iter().enumerate().map(node).collect())
    }

    fn shares(parts: &[Part]) -> Vec<String> {
        parts.iter().map(|it| format!("{} {}", it.node.url, it.partitions)).collect()
    }

    #[test]
    fn a_gap_names_its_partitions_and_a_node_that_was_replaced_is_forgotten() {
        let gap = layout(&[("a", "0-1", Gone), ("b", "2", Behind), ("c", "3-4", CaughtUp)]);
        assert_eq!(
            gap.gap().unwrap(),
            "no node that is caught up has partitions 0-2,5 (b is behind; a is gone)"
        );
        let whole = layout(&[("a", "0-1", Gone), ("b", "0-2", CaughtUp), ("c", "3-5", CaughtUp)]);
        assert_eq!((whole.gap(), whole.nodes.len()), (None, 2));
    }

    #[test]
    fn each_partition_is_asked_for_once_and_notified_by_its_oldest_node() {
        let layout =
            layout(&[("a", "0-3", CaughtUp), ("b", "4-5", Behind), ("c", "2-5", CaughtUp)]);
        let (parts, left) = layout.parts(layout.all(), &[]);
        assert_eq!((shares(&parts), left.is_empty()), (vec!["c 2-5".into(), "a 0-1".into()], true));
        let (parts, left) = layout.parts(layout.all(), &[parts[0].node.clone()]);
        assert_eq!((shares(&parts), left.is_empty()), (vec!["a 0-3".into(), "b 4-5".into()], true));
        assert_eq!([layout.own_duty(), layout.overlap()].map(|it| it.to_string()), ["4-5", "2-5"]);
    }
}
