//! Passes a record that was read from the wrong partition on to its owner, once in effect.
//!
//! The shard that read it sends it before committing its offset, so a crash repeats it, and so does
//! each replica. The owner tells repeats by the offset at which the record was first read. It keeps
//! the ranges of offsets that it has taken, and commits them with the events. Each record says how
//! far back the one before it lies, so the ranges join up, and are usually one.

use lasthop_events::messages::{Content, Envelope, Message, Origin, Outgoing};
use lasthop_events::{FollowedTopic, Position, Taken};

/// Adds what a record held to `out`, and notes that in the positions of its topic.
pub(crate) fn forward(
    (at, timestamp_ms): (Position, i64),
    (to, content): (i32, Content),
    followed: &mut FollowedTopic,
    out: &mut Outgoing,
) {
    let Position { topic, partition, offset } = at;
    let last = followed.last_forwarded.entry(partition).or_default().insert(to, offset);
    let (topic, topic_id, after) = (topic.into(), followed.id.clone(), last.unwrap_or(offset - 1));
    let origin = Origin { topic, topic_id, partition, offset, after, timestamp_ms };
    out.add(to, &Envelope { from: partition, message: Message::Forwarded { origin, content } });
}

/// Notes that a record has come to the partition `to`. False if it had come before.
pub(crate) fn take(origin: &Origin, to: i32, messages: &mut FollowedTopic) -> bool {
    let Origin { topic, topic_id, partition, .. } = origin;
    let way = format!("{topic}/{}/{partition}>{to}", topic_id.as_deref().unwrap_or_default());
    add(messages.taken.entry(way).or_default(), origin)
}

fn add(Taken { ranges, latest_ms }: &mut Taken, origin: &Origin) -> bool {
    let Origin { offset, after, timestamp_ms, .. } = *origin;
    let has_offset = ranges.iter().any(|[first, last]| (*first..=*last).contains(&offset));
    // If it is newer than all that were taken, the log was cut back and has used its offset again.
    let is_rewritten = has_offset && timestamp_ms > *latest_ms;
    if is_rewritten {
        ranges.retain(|[first, _]| *first <= after);
        ranges.iter_mut().for_each(|[_, last]| *last = after.min(*last));
    }
    let mut joined = [after + 1, offset];
    for [first, last] in
        ranges.extract_if(.., |[first, last]| *first <= offset + 1 && *last >= after)
    {
        joined = [joined[0].min(first), joined[1].max(last)];
    }
    ranges.push(joined);
    *latest_ms = timestamp_ms.max(*latest_ms);
    !has_offset || is_rewritten
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a reader sends that starts at the first of these offsets, in a log written at `time`.
    fn sent(offsets: &[i64], time: i64) -> Vec<Origin> {
        let before = [offsets[0] - 1].into_iter().chain(offsets.iter().copied());
        let origin = |(offset, after): (&i64, i64)| Origin {
            topic: "t".into(),
            topic_id: None,
            partition: 0,
            offset: *offset,
            after,
            timestamp_ms: time + offset,
        };
        offsets.iter().zip(before).map(origin).collect()
    }

    fn taken(all: &mut Taken, origins: &[Origin]) -> Vec<i64> {
        origins.iter().filter(|it| add(all, it)).map(|it| it.offset).collect()
    }

    #[test]
    fn each_record_is_taken_once_in_any_order_and_the_ranges_join_up() {
        let offsets = [2, 3, 7, 20, 21, 40, 90];
        for seed in 0..200 {
            let mut origins =
                [sent(&offsets, 0), sent(&offsets[3..], 0), sent(&offsets[..5], 0)].concat();
            fastrand::Rng::with_seed(seed).shuffle(&mut origins);
            let mut all = Taken::default();
            let mut found = taken(&mut all, &origins);
            found.sort_unstable();
            assert_eq!(
                (&found[..], &all.ranges[..]),
                (&offsets[..], &[[2, 90]][..]),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn new_records_at_the_offsets_of_a_log_that_was_cut_back_are_no_repeats() {
        let mut all = Taken::default();
        taken(&mut all, &sent(&[2, 7, 20, 40], 0));
        let rewritten = [&sent(&[2, 7], 0)[..], &sent(&[7, 9, 20, 30], 1000)[1..]].concat();
        assert_eq!(taken(&mut all, &rewritten), [9, 20, 30]);
        assert!(taken(&mut all, &rewritten).is_empty());
    }
}
