//! Publishes the store's positions as a group's offsets, which only lag tools read.

use std::time::Duration;

use lasthop_transport::kafka::{KafkaConfig, Logger};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

const DEFAULT_GROUP: &str = "lasthop";
/// To stop, the service waits for a commit that is under way.
const TIMEOUT_MS: &str = "2000";

/// A consumer that never subscribes. The admin request for this will not do: librdkafka 2.16 uses
/// it after freeing it, and may abort, if the group's coordinator returns after it has timed out.
pub(crate) struct GroupOffsets(BaseConsumer<Logger>);

impl GroupOffsets {
    pub(crate) fn new(config: &KafkaConfig) -> Result<Self, lasthop_transport::Error> {
        let group = config.get("group.id").unwrap_or(DEFAULT_GROUP);
        (config.clone().property("group.protocol", "classic"))
            .property("session.timeout.ms", TIMEOUT_MS)
            .property("socket.timeout.ms", TIMEOUT_MS)
            .client(&[("group.id", group)])
            .map(Self)
    }

    /// It does not wait for the answer, since a failure is of no consequence.
    pub(crate) fn publish(&self, offsets: &TopicPartitionList) {
        // Logs and errors wait on the client's queue.
        while self.0.poll(Duration::from_millis(1)).is_some() {}
        let _ = self.0.commit(offsets, CommitMode::Async);
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use rdkafka::Offset;
    use rdkafka::mocking::{MockCluster, MockCoordinator};

    use super::*;

    #[test]
    fn offsets_are_published_again_once_a_lost_coordinator_is_back() {
        let cluster = MockCluster::new(2).unwrap();
        cluster.create_topic("events", 1, 2).unwrap();
        cluster.coordinator(MockCoordinator::Group(DEFAULT_GROUP.into()), 2).unwrap();
        cluster.broker_down(2).unwrap();
        let group_offsets =
            GroupOffsets::new(&KafkaConfig::new(cluster.bootstrap_servers())).unwrap();
        let at = |offset| {
            let mut offsets = TopicPartitionList::new();
            offsets.add_partition_offset("events", 0, Offset::Offset(offset)).unwrap();
            offsets
        };
        // Longer than any request waits.
        for _ in 0..60 {
            group_offsets.publish(&at(1));
            thread::sleep(Duration::from_millis(100));
        }
        cluster.broker_up(2).unwrap();
        let is_published = || {
            group_offsets.publish(&at(7));
            thread::sleep(Duration::from_millis(100));
            group_offsets
                .0
                .committed_offsets(at(0), Duration::from_secs(5))
                .is_ok_and(|it| it == at(7))
        };
        assert!((0..300).any(|_| is_published()));
    }
}
