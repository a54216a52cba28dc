//! Admin requests: ids, partitions, settings and the ends of the log.
//!
//! These use librdkafka's own functions, because the safe calls of rdkafka 0.40 do not suffice:
//!
//! - `fetch_cluster_id` answers from memory, so it would miss a cluster that was replaced.
//! - `fetch_metadata` gives no topic id, which alone shows that a topic was deleted and made again.
//! - `fetch_watermarks` asks about one partition at a time. It also uses the client's isolation
//!   level, under which the log seems to end where an open transaction begins.
//! - `describe_configs` drops a topic's own error, so a topic that the broker does not know yet would
//!   look like one whose settings may not be read.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lasthop_transport::kafka::{KafkaConfig, Logger};
use rdkafka::bindings::*;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Offset, TopicPartitionList};

use super::{Owned, items, text};

const TIMEOUT_MS: i32 = 5_000;

/// A client of its own, since a request would wait behind a fetch on the consumer's connection.
pub(crate) struct Admin(BaseProducer<Logger>);

pub(crate) enum Description {
    /// The id is `None` from brokers older than Kafka 2.8.
    Found {
        id: Option<String>,
        partitions: usize,
    },
    Missing,
    /// The client may not know whether it exists. This is the broker's error.
    Refused(String),
}

#[derive(Clone, Copy)]
pub(crate) enum Edge {
    Start,
    End,
}

/// A request whose answer has not been read. It must not outlive its client.
pub(crate) struct Request<'a>(Owned<rd_kafka_queue_t>, &'a Admin);

impl Admin {
    pub(crate) fn new(config: &KafkaConfig) -> Result<Self, lasthop_transport::Error> {
        config.client(&[]).map(Self)
    }

    fn request(
        &self,
        send: impl FnOnce(*mut rd_kafka_t, *mut rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
    ) -> Request<'_> {
        let client = self.0.client().native_ptr();
        let mut problem = [0; 256];
        // SAFETY: the client lives as long as `self`, and a request copies its options.
        unsafe {
            let options = Owned(
                rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY),
                rd_kafka_AdminOptions_destroy,
            );
            let (buffer, size) = (problem.as_mut_ptr(), problem.len());
            rd_kafka_AdminOptions_set_request_timeout(options.0, TIMEOUT_MS, buffer, size);
            // Under read_committed the log would seem to end where an open transaction begins.
            let everything = rd_kafka_IsolationLevel_t::RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED;
            let refusal = rd_kafka_AdminOptions_set_isolation_level(options.0, everything);
            drop(Owned(refusal, rd_kafka_error_destroy));
            let queue = Owned(rd_kafka_queue_new(client), rd_kafka_queue_destroy);
            send(client, options.0, queue.0);
            Request(queue, self)
        }
    }

    /// Some requests go to the broker that the cluster last named as its controller. If that one
    /// dies, librdkafka does not ask for another for minutes.
    pub(crate) fn find_controller(&self) {
        // Naming a topic could create it.
        let _ = self.0.client().fetch_metadata(None, Duration::from_secs(1));
    }

    pub(crate) fn cluster_id(&self, stop: &AtomicBool) -> Result<String, String> {
        // SAFETY: the id belongs to the answer, and is copied while that lives.
        unsafe {
            let request = self.request(|c, o, q| rd_kafka_DescribeCluster(c, o, q));
            let answer = request.wait(stop)?;
            let result = rd_kafka_event_DescribeCluster_result(answer.0);
            Ok(text(rd_kafka_DescribeCluster_result_cluster_id(result)).unwrap_or_default())
        }
    }

    /// In the order of `topics`.
    pub(crate) fn describe(
        &self,
        topics: &[String],
        stop: &AtomicBool,
    ) -> Result<Vec<Description>, String> {
        let names = topics.iter().map(|name| CString::new(name.as_str()));
        let names = names.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
        let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        // SAFETY: the request copies the names, and all that is read belongs to the live answer.
        unsafe {
            let names = rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), names.len());
            let names = Owned(names, rd_kafka_TopicCollection_destroy);
            let request = self.request(|c, o, q| rd_kafka_DescribeTopics(c, names.0, o, q));
            let answer = request.wait(stop)?;
            let (result, mut count) = (rd_kafka_event_DescribeTopics_result(answer.0), 0);
            let all = rd_kafka_DescribeTopics_result_topics(result, &mut count);
            let all = items(all, count).unwrap_or_default();
            let describe = |topic: &String| {
                let is_it =
                    |it: &&_| text(rd_kafka_TopicDescription_name(**it)).as_ref() == Some(topic);
                let Some(&described) = all.iter().find(is_it) else {
                    return Ok(Description::Missing);
                };
                match rd_kafka_error_code(rd_kafka_TopicDescription_error(described)).into() {
                    RDKafkaErrorCode::NoError => {}
                    RDKafkaErrorCode::UnknownTopicOrPartition => return Ok(Description::Missing),
                    refusal @ RDKafkaErrorCode::TopicAuthorizationFailed => {
                        return Ok(Description::Refused(format!("topic {topic}: {refusal}")));
                    }
                    other => return Err(format!("topic {topic}: {other}")),
                }
                let id = rd_kafka_TopicDescription_topic_id(described);
                let id =
                    text(rd_kafka_Uuid_base64str(id)).filter(|id| id.bytes().any(|b| b != b'A'));
                rd_kafka_TopicDescription_partitions(described, &mut count);
                Ok(Description::Found { id, partitions: count })
            };
            topics.iter().map(describe).collect()
        }
    }

    /// One of the topic's settings; `None` if the broker that was asked knows no such topic.
    pub(crate) fn setting(
        &self,
        topic: &str,
        setting: &str,
        stop: &AtomicBool,
    ) -> Result<Option<String>, String> {
        let name = CString::new(topic).map_err(|error| error.to_string())?;
        // SAFETY: the request copies the resource, and all that is read belongs to the live answer.
        unsafe {
            let kind = rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
            let asked = rd_kafka_ConfigResource_new(kind, name.as_ptr());
            let mut asked = Owned(asked, rd_kafka_ConfigResource_destroy);
            let request =
                self.request(|c, o, q| rd_kafka_DescribeConfigs(c, &mut asked.0, 1, o, q));
            let answer = request.wait(stop)?;
            let (result, mut count) = (rd_kafka_event_DescribeConfigs_result(answer.0), 0);
            let resources = rd_kafka_DescribeConfigs_result_resources(result, &mut count);
            let Some(&[resource]) = items(resources, count) else {
                return Err("the broker left it out".to_owned());
            };
            match rd_kafka_ConfigResource_error(resource).into() {
                RDKafkaErrorCode::NoError => {}
                RDKafkaErrorCode::UnknownTopicOrPartition => return Ok(None),
                other => return Err(other.to_string()),
            }
            let entries = rd_kafka_ConfigResource_configs(resource, &mut count);
            let is_it = |entry: &&_| {
                text(rd_kafka_ConfigEntry_name(**entry)).is_some_and(|it| it == setting)
            };
            let entry = items(entries, count).unwrap_or_default().iter().find(is_it);
            let value = entry.and_then(|entry| text(rd_kafka_ConfigEntry_value(*entry)));
            value.map(Some).ok_or_else(|| "the broker left it out".to_owned())
        }
    }

    /// The first offset, or the one after the last, of each of these partitions, in their order.
    pub(crate) fn offsets(
        &self,
        partitions: &[(&str, i32)],
        edge: Edge,
        stop: &AtomicBool,
    ) -> Result<Vec<i64>, String> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        // These have the same numbers as the protocol's "earliest" and "latest".
        let edge = match edge {
            Edge::Start => Offset::Beginning,
            Edge::End => Offset::End,
        };
        let mut list = TopicPartitionList::new();
        for (topic, partition) in partitions {
            list.add_partition_offset(topic, *partition, edge).map_err(|e| e.to_string())?;
        }
        let mut offsets = BTreeMap::new();
        // SAFETY: the request copies the list, and all that is read belongs to the live answer.
        unsafe {
            let request = self.request(|c, o, q| rd_kafka_ListOffsets(c, list.ptr(), o, q));
            let answer = request.wait(stop)?;
            let (result, mut count) = (rd_kafka_event_ListOffsets_result(answer.0), 0);
            let infos = rd_kafka_ListOffsets_result_infos(result, &mut count);
            for info in items(infos, count).unwrap_or_default() {
                let found = &*rd_kafka_ListOffsetsResultInfo_topic_partition(*info);
                let topic = text(found.topic).unwrap_or_default();
                match found.err.into() {
                    RDKafkaErrorCode::NoError => {
                        offsets.insert((topic, found.partition), found.offset)
                    }
                    other => return Err(format!("{topic}/{}: {other}", found.partition)),
                };
            }
        }
        let offset = |&(topic, partition): &(&str, i32)| {
            let offset = offsets.get(&(topic.to_owned(), partition)).filter(|offset| **offset >= 0);
            offset.copied().ok_or_else(|| format!("{topic}/{partition}: the broker gave no offset"))
        };
        partitions.iter().map(offset).collect()
    }
}

impl Request<'_> {
    /// librdkafka answers every request, if only with its timeout.
    fn wait(&self, stop: &AtomicBool) -> Result<Owned<rd_kafka_event_t>, String> {
        let Self(queue, Admin(client)) = self;
        while !stop.load(Ordering::Relaxed) {
            // SAFETY: the queue is alive, and the event is ours once polled.
            let answer =
                Owned(unsafe { rd_kafka_queue_poll(queue.0, 100) }, rd_kafka_event_destroy);
            // Logs and errors wait on the client's own queue, which gives up one a call.
            for _ in 0..client.in_flight_count() {
                client.poll(Duration::ZERO);
            }
            if answer.0.is_null() {
                continue;
            }
            // SAFETY: the event is alive, and owns its message.
            let (code, message) = unsafe {
                (rd_kafka_event_error(answer.0), text(rd_kafka_event_error_string(answer.0)))
            };
            return match code.into() {
                RDKafkaErrorCode::NoError => Ok(answer),
                _ => Err(client.context().explain(message.unwrap_or_default())),
            };
        }
        Err("stopping".to_owned())
    }
}
