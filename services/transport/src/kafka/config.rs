//! How to reach a cluster.

use std::collections::BTreeMap;
use std::fmt;

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};

use crate::{Error, Registry};

pub const DEFAULT_TOPIC: &str = "lasthop.events";

/// Properties on which "nothing is lost" rests, each with the only value that it may have.
const FIXED: [(&str, &str); 8] = [
    ("acks", "all"),
    ("allow.auto.create.topics", "false"),
    ("auto.offset.reset", "error"),
    ("delivery.report.only.error", "false"),
    ("enable.auto.commit", "false"),
    ("enable.partition.eof", "true"),
    ("isolation.level", "read_committed"),
    ("partitioner", "murmur2_random"),
];

/// rdkafka applies properties in no set order, so a default must have the same name as the
/// value that replaces it.
const ALIASES: [(&str, &str); 4] = [
    ("compression.codec", "compression.type"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("request.required.acks", "acks"),
];

#[derive(Clone)]
pub struct KafkaConfig {
    brokers: String,
    pub(super) topic: String,
    registry: Option<Registry>,
    properties: BTreeMap<String, String>,
}

impl KafkaConfig {
    /// `brokers` is `HOST:PORT`, or several with commas between.
    pub fn new(brokers: impl Into<String>) -> Self {
        let topic = DEFAULT_TOPIC.to_owned();
        Self { brokers: brokers.into(), topic, registry: None, properties: BTreeMap::new() }
    }

    /// Sets the topic to write to.
    #[must_use]
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.topic = topic.into();
        self
    }

    /// Writes the Confluent wire format, with the schemas registered here.
    #[must_use]
    pub fn registry(mut self, registry: Registry) -> Self {
        self.registry = Some(registry);
        self
    }

    /// Sets a librdkafka property, such as `security.protocol`.
    #[must_use]
    pub fn property(mut self, name: &str, value: impl Into<String>) -> Self {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, to)| to);
        self.properties.insert(name.to_owned(), value.into());
        self
    }

    pub fn topic_name(&self) -> &str {
        &self.topic
    }

    pub fn schema_registry(&self) -> Option<&Registry> {
        self.registry.as_ref()
    }

    /// The value that [`property`](Self::property) was given.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }

    /// Makes an rdkafka client, with `defaults` where the user set nothing. It does not connect.
    pub fn client<T, C>(&self, defaults: &[(&str, &str)]) -> Result<T, Error>
    where
        T: FromClientConfigAndContext<C>,
        C: ClientContext + Default,
    {
        if self.brokers.trim().is_empty() {
            return Err(Error::Config("no Kafka broker is named: give HOST:PORT".to_owned()));
        }
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers).set("client.id", "lasthop");
        // The default of 10 seconds would outlast a send's whole timeout after a broker returns.
        config.set("reconnect.backoff.max.ms", "1000");
        for (name, value) in defaults {
            config.set(*name, *value);
        }
        // No client joins a group: the name only labels the offsets published for lag tools.
        for (name, value) in self.properties.iter().filter(|(name, _)| *name != "group.id") {
            config.set(name, value);
        }
        for (name, fixed) in FIXED {
            match self.get(name) {
                Some("-1") if name == "acks" => {}
                Some(given) if given != fixed => {
                    return Err(Error::Config(format!(
                        "Kafka property {name} must stay {fixed}, or events could be lost: remove it"
                    )));
                }
                _ => {}
            }
            config.set(name, fixed);
        }
        let debug = self.get("debug").is_some();
        config.set_log_level(if debug { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Info });
        config.create_with_context(C::default()).map_err(|error| {
            Error::Config(match error {
                // This error's own text would quote the value.
                KafkaError::ClientConfig(_, why, name, _) => {
                    format!("Kafka property {name}: {why}")
                }
                other => format!("cannot set up the Kafka client: {other}"),
            })
        })
    }

    /// The error for an operation on the configured topic.
    pub fn failure(&self, operation: &'static str, cause: impl ToString) -> Error {
        let (topic, brokers) = (self.topic.clone(), self.brokers.clone());
        Error::Kafka { operation, topic, brokers, cause: cause.to_string() }
    }
}

/// Shows no property's value, since any may be a secret.
impl fmt::Debug for KafkaConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaConfig")
            .field("brokers", &self.brokers)
            .field("topic", &self.topic)
            .field("registry", &self.registry)
            .field("properties", &self.properties.keys())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::producer::BaseProducer;

    use super::*;
    use crate::kafka::Logger;

    fn refusal(name: &str, value: &str) -> String {
        let config = KafkaConfig::new("127.0.0.1:1").property(name, value);
        config.client::<BaseProducer<Logger>, _>(&[]).err().unwrap().to_string()
    }

    #[test]
    fn secrets_stay_out_of_debug_output_and_errors() {
        let config = KafkaConfig::new("127.0.0.1:1")
            .property("sasl.password", "hush")
            .registry(Registry::new("http://ann:hush@127.0.0.1:1").unwrap());
        assert!(!format!("{config:?}").contains("hush"));
        let misspelt = refusal("sasl.pasword", "hush");
        assert!(misspelt.contains("sasl.pasword") && !misspelt.contains("hush"), "{misspelt}");
    }

    #[test]
    fn a_property_that_could_lose_events_is_refused_under_any_name() {
        assert!(refusal("request.required.acks", "0").contains("acks must stay all"));
    }
}
