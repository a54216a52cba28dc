//! Which partition a job belongs to, and which partitions are one shard's.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Event, Field};

/// The partition that Java's clients, and Lasthop's, give to this job.
pub fn partition_of(job_id: &str, partitions: u32) -> u32 {
    (murmur2::murmur2(job_id.as_bytes(), murmur2::KAFKA_SEED) & 0x7fff_ffff) % partitions
}

/// A set of partitions, which people write as numbers and ranges, such as `0-3,7`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Partitions(pub BTreeSet<i32>);

impl Partitions {
    pub fn contains(&self, partition: i32) -> bool {
        self.0.contains(&partition)
    }

    pub fn first(&self) -> Option<i32> {
        self.0.first().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = i32> {
        self.0.iter().copied()
    }

    /// Every number, with commas between: the value of the metrics' label `shard`.
    pub fn label(&self) -> String {
        self.iter().map(|it| it.to_string()).collect::<Vec<_>>().join(",")
    }

    /// `partition 3`, or `partitions 0-3,7`.
    pub fn in_words(&self) -> String {
        format!("partition{} {self}", if self.0.len() == 1 { "" } else { "s" })
    }
}

impl FromIterator<i32> for Partitions {
    fn from_iter<I: IntoIterator<Item = i32>>(partitions: I) -> Self {
        Self(partitions.into_iter().collect())
    }
}

impl FromStr for Partitions {
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let mut partitions = BTreeSet::new();
        for part in list.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse::<u16>(), last.trim().parse::<u16>()) {
                (Ok(first), Ok(last)) if first <= last => partitions.extend(first..=last),
                _ => return Err("expected numbers and ranges, such as 0-3,7"),
            }
        }
        Ok(partitions.into_iter().map(i32::from).collect())
    }
}

impl fmt::Display for Partitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<i32> = self.iter().collect();
        let range = |run: &[i32]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        f.write_str(&all.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(","))
    }
}

/// The part of a topic that one store owns.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shard {
    pub partitions: Partitions,
    /// How many partitions the topic has.
    pub count: u32,
}

impl Shard {
    /// The partition whose owner keeps the job with this id, or the receipts of this message.
    pub fn home_of(&self, id: &str) -> i32 {
        partition_of(id, self.count).cast_signed()
    }

    pub fn home_of_event(&self, event: &Event) -> i32 {
        let message_id = event.text(Field::MessageId).filter(|_| event.is_receipt());
        self.home_of(message_id.unwrap_or(event.job_id()))
    }

    /// The topic of receipts may have more partitions than the events' topic. Those are dealt out
    /// in a circle, and this gives the partition whose owner reads one.
    pub fn reader_of(&self, partition: i32) -> i32 {
        partition % self.count.cast_signed()
    }

    pub fn owns(&self, partition: i32) -> bool {
        self.partitions.contains(self.reader_of(partition))
    }

    /// Every partition of the topic, whoever owns it.
    pub fn all(&self) -> impl Iterator<Item = i32> + use<> {
        0..self.count.cast_signed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_has_one_spelling_however_it_was_typed() {
        let partitions: Partitions = " 11,6, 7-9,0,8".parse().unwrap();
        assert_eq!(partitions.to_string(), "0,6-9,11");
        assert_eq!(partitions.label(), "0,6,7,8,9,11");
        assert!(["", "3-1", "1;2", "-1"].iter().all(|list| list.parse::<Partitions>().is_err()));
    }
}
