//! Reads a compacted topic of one partition from its start, and then whatever is added to it.

use std::thread;
use std::time::Duration;

use lasthop_transport::kafka::KafkaConfig;
use rdkafka::Offset;

use crate::Error;
use crate::native::{Fetched, Fetcher};

const WAIT: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct CompactedTopic {
    fetcher: Fetcher,
    name: String,
}

pub struct Entry<'a> {
    pub key: &'a str,
    /// `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// Whether it was written after the reading had first reached the topic's end.
    pub is_new: bool,
}

impl CompactedTopic {
    /// For the configured topic. It does not connect yet.
    pub fn new(config: &KafkaConfig) -> Result<Self, Error> {
        Ok(Self { fetcher: Fetcher::new(config)?, name: config.topic_name().to_owned() })
    }

    /// Hands `each` every record until it `must_stop`. The topic has to exist.
    pub fn follow(
        mut self,
        must_stop: impl Fn() -> bool,
        mut each: impl FnMut(Entry<'_>),
    ) -> Result<(), Error> {
        let failure = |cause: String| Error::read(&self.name, cause);
        let topic = self.fetcher.open(&self.name).map_err(failure)?;
        let beginning = Offset::Beginning.to_raw().expect("it has a number");
        let (mut is_new, mut is_started, mut wait) = (false, false, WAIT);
        while !must_stop() {
            if !std::mem::replace(&mut is_started, true) {
                self.fetcher.start(topic, 0, beginning).map_err(failure)?;
            }
            self.fetcher.drain_logs();
            let messages = self.fetcher.fetch(wait);
            wait = if messages.is_empty() { WAIT } else { Duration::ZERO };
            for message in messages {
                match message.kind() {
                    Fetched::Record => {
                        let key =
                            str::from_utf8(message.key().unwrap_or_default()).unwrap_or_default();
                        each(Entry { key, value: message.payload(), is_new });
                    }
                    Fetched::End => is_new = true,
                    // The topic may have been made again, so the reading starts over.
                    Fetched::OutOfRange | Fetched::Failure(_) => {
                        (is_new, is_started) = (false, false);
                        thread::sleep(RETRY_PAUSE);
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}
