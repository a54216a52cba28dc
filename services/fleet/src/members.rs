//! The latest heartbeat of each node, and when it was heard.
//!
//! A node is alive for a while after each heartbeat arrives here, so no two clocks have to agree.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::heartbeat::{Heartbeat, NodeState};

/// A node that has been silent for this long is gone. It speaks every second.
const SILENCE: Duration = Duration::from_secs(8);

struct Member {
    heartbeat: Heartbeat,
    /// `None` if it was in the topic before this node began to listen.
    heard_at: Option<Instant>,
}

impl Member {
    fn is_alive(&self, now: Instant) -> bool {
        let is_recent = |at: Instant| now.saturating_duration_since(at) < SILENCE;
        self.heartbeat.state != NodeState::Gone && self.heard_at.is_some_and(is_recent)
    }
}

/// By the heartbeat's key.
#[derive(Default)]
pub(crate) struct Members(BTreeMap<String, Member>);

impl Members {
    pub(crate) fn hear(&mut self, heartbeat: Heartbeat, heard_at: Option<Instant>) {
        // Of the nodes that are gone, the last of each shard is enough to say whom a gap waits for.
        let is_replaced = |it: &Member| {
            it.heartbeat.partitions == heartbeat.partitions && !it.is_alive(Instant::now())
        };
        self.0.retain(|_, member| !is_replaced(member));
        self.0.insert(heartbeat.key(), Member { heartbeat, heard_at });
    }

    pub(crate) fn heard_at(&self, key: &str) -> Option<Instant> {
        self.0.get(key)?.heard_at
    }

    /// Each node's heartbeat, and its state at `now` for a node that reads this log.
    pub(crate) fn states<'a>(
        &'a self,
        log: &'a str,
        now: Instant,
    ) -> impl Iterator<Item = (&'a Heartbeat, NodeState)> + Clone {
        self.0.values().map(move |member| match member.is_alive(now) {
            false => (&member.heartbeat, NodeState::Gone),
            true if member.heartbeat.log != log => (&member.heartbeat, NodeState::Behind),
            true => (&member.heartbeat, member.heartbeat.state),
        })
    }

    /// The heartbeats of the nodes that are alive and read this log.
    pub(crate) fn alive<'a>(
        &'a self,
        log: &'a str,
        now: Instant,
    ) -> impl Iterator<Item = &'a Heartbeat> + Clone {
        let alive = self.states(log, now).filter(|(_, state)| *state != NodeState::Gone);
        alive.map(|(heartbeat, _)| heartbeat).filter(move |it| it.log == log)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn beat(url: &str, log: &str) -> Heartbeat {
        let (url, log, partitions) = (url.into(), log.into(), "0-3".parse().unwrap());
        Heartbeat { url, log, partitions, state: NodeState::CaughtUp, ..Heartbeat::default() }
    }

    #[test]
    fn only_a_recent_heartbeat_from_the_same_log_shows_a_node_that_is_caught_up() {
        let (mut members, now) = (Members::default(), Instant::now());
        let states =
            |members: &Members, at| Vec::from_iter(members.states("log", at).map(|it| it.1));
        members.hear(beat("old", "log"), None);
        assert_eq!(states(&members, now), [NodeState::Gone]);
        members.hear(beat("a", "log"), Some(now));
        members.hear(beat("b", "another log"), Some(now));
        assert_eq!(states(&members, now), [NodeState::CaughtUp, NodeState::Behind]);
        assert_eq!(members.alive("log", now).count(), 1);
        assert_eq!(states(&members, now + SILENCE), [NodeState::Gone; 2]);
    }
}
