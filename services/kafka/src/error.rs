//! Why a consumer stops. What time may mend, such as a broker that is down, is waited out instead.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Client(#[from] lasthop_transport::Error),
    #[error(
        "{0}. If that is a mistake, correct the options. Otherwise start with an empty --data \
         directory, or start once with --accept-new-log to keep the stored events and read what \
         is new from its beginning"
    )]
    OtherLog(String),
    #[error(
        "topic {topic} has grown from {before} to {now} partitions, which moves jobs between \
         shards. Give its topic of messages as many, and then start every shard once with \
         --accept-new-log, so that they hand those jobs over"
    )]
    Repartitioned { topic: String, before: usize, now: usize },
    #[error("{0}")]
    Shard(String),
    #[error("cannot start to read Kafka topic {topic}: {cause}")]
    Read { topic: String, cause: String },
}

impl Error {
    pub(crate) fn read(topic: &str, cause: String) -> Self {
        Self::Read { topic: topic.to_owned(), cause }
    }
}
