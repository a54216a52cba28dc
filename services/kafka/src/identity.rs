//! Decides whether stored positions belong to the log that is there now.

use std::collections::BTreeSet;

use lasthop_events::{FollowedTopic, Following, Partitions};

use crate::consumer::Role;
use crate::metadata::{Metadata, TopicMetadata};
use crate::{Error, Subscription};

/// Stored in place of a topic's id once its log has lost records that were read. The log may
/// grow past our positions again, and a restart must not take that for all being well.
pub(crate) const DIVERGED: &str = "diverged";

/// The positions to start from. This much can be checked while the brokers are down.
pub(crate) fn resume(
    subscription: &Subscription,
    stored: Option<Following>,
) -> Result<Following, Error> {
    let mut following = stored.unwrap_or_default();
    if !following.topics.is_empty() && !subscription.accept_new_log {
        let came_along =
            |name: &str| subscription.role_of(name) != Role::Events && following.is_companion(name);
        let before: BTreeSet<_> = following.topics.keys().filter(|it| !came_along(it)).collect();
        let now: BTreeSet<_> = subscription.topics.iter().collect();
        if before != now {
            let change = format!("the store follows the topics {before:?}, not {now:?}");
            return Err(Error::OtherLog(change));
        }
        if following.partitions != subscription.partitions {
            let [before, now] =
                [&following.partitions, &subscription.partitions].map(|list| match list {
                    Some(list) => list.in_words(),
                    None => "all partitions".to_owned(),
                });
            return Err(Error::OtherLog(format!("the store follows {before}, not {now}")));
        }
    }
    following.partitions.clone_from(&subscription.partitions);
    let companions: Vec<_> = subscription.companions().collect();
    following
        .topics
        .retain(|name, _| subscription.topics.contains(name) || companions.contains(name));
    for name in &subscription.topics {
        following.topics.entry(name.clone()).or_default();
    }
    Ok(following)
}

pub(crate) fn check_cluster(
    following: &mut Following,
    metadata: &Metadata,
    accept: bool,
) -> Result<(), Error> {
    let (before, now) = (&following.cluster_id, &metadata.cluster_id);
    if before != now && !before.is_empty() {
        if !accept {
            let change = format!("the store follows Kafka cluster {before}, not {now}");
            return Err(Error::OtherLog(change));
        }
        tracing::warn!("leaving Kafka cluster {before} for {now}");
        following.topics.values_mut().for_each(|topic| *topic = FollowedTopic::default());
    }
    following.cluster_id.clone_from(now);
    Ok(())
}

/// More partitions would move jobs from one shard to another.
pub(crate) fn check_growth(
    subscription: &Subscription,
    following: &Following,
    metadata: &Metadata,
    accept: bool,
) -> Result<(), Error> {
    for name in subscription.topics.iter().filter(|_| subscription.partitions.is_some() && !accept)
    {
        let (before, now) =
            (following.topics[name].next_offsets.len(), metadata.topics[name].partitions);
        if (1..now).contains(&before) {
            return Err(Error::Repartitioned { topic: name.clone(), before, now });
        }
    }
    Ok(())
}

/// Shards share out one set of partitions, so every topic of events and of messages must have them all.
pub(crate) fn check_shard(subscription: &Subscription, metadata: &Metadata) -> Result<(), Error> {
    let Some(last) = subscription.partitions.iter().flat_map(Partitions::iter).max() else {
        return Ok(());
    };
    let shared_out = metadata.topics.iter().filter(|(_, topic)| topic.role != Role::Receipts);
    let counts: Vec<_> = shared_out.map(|(name, it)| (name, it.partitions)).collect();
    if counts.windows(2).any(|pair| pair[0].1 != pair[1].1) {
        return Err(Error::Shard(format!(
            "--partitions needs every topic to have as many partitions, but they have {counts:?}: \
             add partitions to the smaller, or run one process without --partitions"
        )));
    }
    match counts.first() {
        Some((name, count)) if usize::try_from(last).is_ok_and(|last| last >= *count) => {
            Err(Error::Shard(format!(
                "--partitions names {last}, but topic {name} has only {count}, counted from 0"
            )))
        }
        _ => Ok(()),
    }
}

/// Brings a topic's entry up to date, with a position for each partition. A shard keeps those of
/// the other shards too, unmoved, and so remembers how many there were.
///
/// `unread` is whether this process has yet to read the topic, so that the positions are older
/// than the metadata.
pub(crate) fn check_topic(
    subscription: &Subscription,
    name: &str,
    followed: &mut FollowedTopic,
    found: &TopicMetadata,
    unread: bool,
) -> Result<(), Error> {
    let accept = subscription.accept_new_log && unread;
    let change = match followed.id.as_deref() {
        Some(DIVERGED) => Some(diverged(name)),
        Some(id) if found.id.as_deref().is_some_and(|now| now != id) => {
            Some(format!("topic {name} was deleted and created again after the store read it"))
        }
        _ if unread && found.ends_before(followed) => Some(diverged(name)),
        _ => None,
    };
    if let Some(change) = change {
        if !accept {
            return Err(Error::OtherLog(change));
        }
        tracing::warn!("{change}: reading it from its beginning");
        *followed = FollowedTopic::default();
    }
    let (before, now) = (followed.next_offsets.len(), found.partitions);
    followed.id.clone_from(&found.id);
    for partition in (0..).take(now) {
        // What retention took before the store first met the topic is no gap in its reading.
        let start = found.held.get(&partition).filter(|_| before == 0).map_or(0, |held| held.start);
        followed.next_offsets.entry(partition).or_insert(start);
    }
    Ok(())
}

pub(crate) fn diverged(topic: &str) -> String {
    format!(
        "topic {topic} has lost records that the store read, as after a restore or an unclean \
         leader election, so its offsets now name other records"
    )
}

#[cfg(test)]
mod tests {
    use lasthop_transport::kafka::KafkaConfig;

    use super::*;

    /// The positions after a store that read `before` starts on `now`.
    fn restart(before: &Metadata, now: &Metadata, accept_new_log: bool) -> Result<Vec<i64>, Error> {
        let config = KafkaConfig::new("127.0.0.1:1");
        let topics = vec!["t".to_owned()];
        let subscription =
            Subscription { config, topics, partitions: None, registry: None, accept_new_log };
        let mut following = resume(&subscription, Some(before.read_to_the_end()))?;
        check_cluster(&mut following, now, accept_new_log)?;
        let followed = following.topics.get_mut("t").unwrap();
        check_topic(&subscription, "t", followed, &now.topics["t"], true)?;
        Ok(followed.next_offsets.values().copied().collect())
    }

    #[test]
    fn the_same_log_keeps_its_positions_and_a_new_partition_starts_at_zero() {
        let (before, now) = (Metadata::of("a", &[(0, 10)]), Metadata::of("a", &[(4, 20), (3, 5)]));
        for accept in [false, true] {
            assert_eq!(restart(&before, &now, accept).unwrap(), [10, 0]);
        }
    }

    #[test]
    fn another_log_is_refused_or_read_from_its_beginning() {
        let same = Metadata::of("a", &[(0, 10)]);
        let elsewhere = Metadata { cluster_id: "d".to_owned(), ..Metadata::of("a", &[(2, 20)]) };
        for (before, now, cause) in [
            (&same, elsewhere, "cluster c, not d"),
            (&same, Metadata::of("b", &[(2, 20)]), "created again"),
            (&same, Metadata::of("a", &[(2, 9)]), "lost records"),
            (&Metadata::of(DIVERGED, &[(0, 10)]), Metadata::of("a", &[(2, 20)]), "lost records"),
        ] {
            assert!(restart(before, &now, false).unwrap_err().to_string().contains(cause));
            assert_eq!(restart(before, &now, true).unwrap(), [2]);
        }
    }
}
