//! Fetches records by the thousand, with no consumer group.
//!
//! The crate's `poll` allocates and reads the clock for each record, and its errors do not say
//! which topic they are about.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Duration;

use lasthop_transport::kafka::{KafkaConfig, Logger};
use rdkafka::bindings::*;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use xxhash_rust::xxh3::xxh3_64;

use super::{Owned, items, text};

const CHUNK: usize = 1_024;
const FETCH_BYTES: u64 = 2 << 20;
const DEFAULTS: [(&str, &str); 6] = [
    // A waiting record costs some 400 bytes beside its own, and a whole fetch can land on top of
    // a full queue, so these two and FETCH_BYTES hold the prefetch near 40 MB.
    ("queued.min.messages", "16384"),
    ("queued.max.messages.kbytes", "16384"),
    // The default pause after a full queue is a second, in which the queue would run dry.
    ("fetch.queue.backoff.ms", "10"),
    // Bounds how long it takes to learn that only transaction markers were left.
    ("fetch.wait.max.ms", "300"),
    // Otherwise a batch damaged on the broker's disk would be read as other events.
    ("check.crcs", "true"),
    ("enable.auto.offset.store", "false"),
];

/// Fields drop in order, and the client must go last.
pub(crate) struct Fetcher {
    chunk: Vec<Message>,
    started: BTreeSet<(TopicHandle, i32)>,
    topics: Vec<Owned<rd_kafka_topic_t>>,
    queue: Owned<rd_kafka_queue_t>,
    client: BaseConsumer<Logger>,
}

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Fetcher {}

/// Tells topics apart by address, which is cheaper than by name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TopicHandle(*mut rd_kafka_topic_t);

#[repr(transparent)]
pub(crate) struct Message(*mut rd_kafka_message_t);

pub(crate) enum Fetched {
    Record,
    /// There is no committed record between the last one and this offset.
    End,
    /// The partition does not, or no longer does, hold this offset. A negative one is no offset:
    /// the leader's epochs show that the log was cut back.
    OutOfRange,
    Failure(String),
}

impl Fetcher {
    pub(crate) fn new(config: &KafkaConfig) -> Result<Self, lasthop_transport::Error> {
        // librdkafka refuses a fetch that is smaller than the largest message.
        let largest = config.get("message.max.bytes").and_then(|bytes| bytes.parse().ok());
        let fetch_bytes = FETCH_BYTES.max(largest.unwrap_or(0)).to_string();
        let defaults = [&DEFAULTS[..], &[("fetch.max.bytes", &fetch_bytes)]].concat();
        let client: BaseConsumer<Logger> = config.client(&defaults)?;
        // SAFETY: the client outlives the queue.
        let queue = unsafe { rd_kafka_queue_new(client.client().native_ptr()) };
        Ok(Self {
            chunk: Vec::with_capacity(CHUNK),
            started: BTreeSet::new(),
            topics: Vec::new(),
            queue: Owned(queue, rd_kafka_queue_destroy),
            client,
        })
    }

    pub(crate) fn open(&mut self, topic: &str) -> Result<TopicHandle, String> {
        let name = CString::new(topic).map_err(|error| error.to_string())?;
        let client = self.client.client().native_ptr();
        // SAFETY: the name is copied, and the client outlives the topic.
        let topic = unsafe { rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut()) };
        if topic.is_null() {
            return Err(last_error());
        }
        self.topics.push(Owned(topic, rd_kafka_topic_destroy));
        Ok(TopicHandle(topic))
    }

    /// Reads a partition from this offset on. Records that were fetched before are dropped.
    pub(crate) fn start(
        &mut self,
        topic: TopicHandle,
        partition: i32,
        offset: i64,
    ) -> Result<(), String> {
        // SAFETY: the handle came from `open`, and only a started partition is stopped.
        unsafe {
            if self.started.remove(&(topic, partition)) {
                rd_kafka_consume_stop(topic.0, partition);
            }
            if rd_kafka_consume_start_queue(topic.0, partition, offset, self.queue.0) != 0 {
                return Err(last_error());
            }
        }
        self.started.insert((topic, partition));
        Ok(())
    }

    /// The messages that are waiting, or else the first to come within `timeout`.
    pub(crate) fn fetch(&mut self, timeout: Duration) -> &[Message] {
        self.chunk.clear();
        // librdkafka would wait until it had as many as it was asked for.
        let most = if timeout.is_zero() { CHUNK } else { 1 };
        let milliseconds = timeout.as_millis().try_into().unwrap_or(i32::MAX);
        // SAFETY: the chunk has room for `most` pointers, and `count` of them get written.
        unsafe {
            let slots = self.chunk.as_mut_ptr().cast();
            let count = rd_kafka_consume_batch_queue(self.queue.0, milliseconds, slots, most);
            self.chunk.set_len(count.try_into().unwrap_or(0));
        }
        &self.chunk
    }

    /// Passes on librdkafka's logs, which would otherwise pile up.
    pub(crate) fn drain_logs(&self) {
        // SAFETY: the client is alive.
        for _ in 0..unsafe { rd_kafka_outq_len(self.client.client().native_ptr()) } {
            self.client.poll(Duration::ZERO);
        }
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        self.chunk.clear();
        for (topic, partition) in &self.started {
            // SAFETY: as in `start`.
            unsafe { rd_kafka_consume_stop(topic.0, *partition) };
        }
    }
}

fn last_error() -> String {
    // SAFETY: this reads a thread-local number.
    RDKafkaErrorCode::from(unsafe { rd_kafka_last_error() }).to_string()
}

// SAFETY, for every method: the message is alive until it is dropped, and owns what it points to.
impl Message {
    fn raw(&self) -> &rd_kafka_message_t {
        unsafe { &*self.0 }
    }

    pub(crate) fn kind(&self) -> Fetched {
        match self.raw().err {
            rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR => Fetched::Record,
            rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End,
            rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET => Fetched::OutOfRange,
            _ => Fetched::Failure(
                unsafe { text(rd_kafka_message_errstr(self.0)) }.unwrap_or_default(),
            ),
        }
    }

    pub(crate) fn topic(&self) -> TopicHandle {
        TopicHandle(self.raw().rkt)
    }

    pub(crate) fn partition(&self) -> i32 {
        self.raw().partition
    }

    pub(crate) fn offset(&self) -> i64 {
        self.raw().offset
    }

    pub(crate) fn payload(&self) -> Option<&[u8]> {
        unsafe { items(self.raw().payload.cast(), self.raw().len) }
    }

    pub(crate) fn key(&self) -> Option<&[u8]> {
        unsafe { items(self.raw().key.cast(), self.raw().key_len) }
    }

    /// Tells it from another record that came to have its offset.
    pub(crate) fn checksum(&self) -> u64 {
        xxh3_64(self.payload().unwrap_or_default()) ^ self.milliseconds().cast_unsigned()
    }

    /// Since the epoch; negative if the record has no time.
    pub(crate) fn milliseconds(&self) -> i64 {
        unsafe { rd_kafka_message_timestamp(self.0, ptr::null_mut()) }
    }

    /// The last header of this name, in any letter case.
    pub(crate) fn header(&self, name: &str) -> Option<&[u8]> {
        let named = self.headers().filter(|(own, _)| own.eq_ignore_ascii_case(name.as_bytes()));
        named.last().map(|(_, value)| value)
    }

    /// Names are bytes, since no producer is held to UTF-8.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut headers = ptr::null_mut();
        unsafe { rd_kafka_message_headers(self.0, &mut headers) };
        let count = if headers.is_null() { 0 } else { unsafe { rd_kafka_header_cnt(headers) } };
        (0..count).map(move |index| unsafe {
            let (mut name, mut value, mut size) = (c"".as_ptr(), ptr::null(), 0);
            rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size);
            (CStr::from_ptr(name).to_bytes(), items(value.cast(), size).unwrap_or_default())
        })
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: the message is ours alone.
        unsafe { rd_kafka_message_destroy(self.0) }
    }
}
