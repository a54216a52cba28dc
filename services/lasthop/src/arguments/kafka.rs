//! The options that every command which talks to Kafka shares.

use std::path::PathBuf;
use std::{fmt, fs};

use anyhow::{Context, Result};
use lasthop_events::avro::{NoRegistry, SchemaSource};
use lasthop_producer::v2::KafkaProducer;
use lasthop_producer::{DEFAULT_TOPIC, KafkaConfig, Registry};

#[derive(clap::Args, Clone)]
pub struct KafkaArgs {
    /// Kafka's bootstrap servers, as HOST:PORT with commas between
    #[arg(long, env = "LASTHOP_BROKERS", value_name = "HOSTS")]
    pub brokers: Option<String>,

    /// The topic; repeatable. Events are written to the first, which is created if it is missing,
    /// and `serve` reads them all
    #[arg(
        long = "topic",
        env = "LASTHOP_TOPIC",
        value_name = "NAME",
        value_delimiter = ',',
        value_parser = topic_name,
        default_value = DEFAULT_TOPIC
    )]
    pub topics: Vec<String>,

    /// A schema registry, as http[s]://[USER:PASSWORD@]HOST, for the Confluent wire format
    #[arg(long, env = "LASTHOP_SCHEMA_REGISTRY", value_name = "URL", hide_env_values = true)]
    pub schema_registry: Option<String>,

    /// A librdkafka property, such as security.protocol=SASL_SSL; repeatable. In the variable,
    /// put one on each line
    #[arg(
        long = "kafka-property",
        env = "LASTHOP_KAFKA_PROPERTY",
        value_name = "KEY=VALUE",
        hide_env_values = true
    )]
    properties: Vec<String>,

    /// A file of librdkafka properties, one KEY=VALUE a line: the place for passwords
    #[arg(long = "kafka-config", env = "LASTHOP_KAFKA_CONFIG", value_name = "FILE")]
    properties_file: Option<PathBuf>,
}

impl KafkaArgs {
    /// A producer to the first topic, if there are brokers. It does not connect yet.
    pub fn producer(&self) -> Result<Option<KafkaProducer>> {
        Ok(self.config()?.map(KafkaProducer::new).transpose()?)
    }

    pub fn registry(&self) -> Result<Option<Registry>> {
        Ok(self.schema_registry.as_deref().map(Registry::new).transpose()?)
    }

    pub fn config(&self) -> Result<Option<KafkaConfig>> {
        let Some(brokers) = &self.brokers else { return Ok(None) };
        let mut config = KafkaConfig::new(brokers).topic(&self.topics[0]);
        if let Some(registry) = self.registry()? {
            config = config.registry(registry);
        }
        if let Some(path) = &self.properties_file {
            let name = path.display().to_string();
            let text = fs::read_to_string(path)
                .with_context(|| format!("cannot read the Kafka properties in {name}"))?;
            config = with_properties(config, &text, &name)?;
        }
        with_properties(config, &self.properties.join("\n"), "--kafka-property").map(Some)
    }
}

/// Where a replay finds writers' schemas.
pub fn schemas(registry: Option<Registry>) -> Box<dyn SchemaSource> {
    match registry {
        Some(registry) => Box::new(registry),
        None => Box::new(NoRegistry),
    }
}

/// Leaves out what may be secret.
impl fmt::Debug for KafkaArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaArgs")
            .field("brokers", &self.brokers)
            .field("topics", &self.topics)
            .finish_non_exhaustive()
    }
}

/// An error gives a bad line's number and not its text, which may be a password.
fn with_properties(mut config: KafkaConfig, text: &str, source: &str) -> Result<KafkaConfig> {
    let is_name =
        |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b"._".contains(&b));
    for (index, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (name, value) = line
            .split_once('=')
            .filter(|(name, _)| is_name(name.trim()))
            .with_context(|| format!("{source}, line {}: expected KEY=VALUE", index + 1))?;
        config = config.property(name.trim(), value.trim());
    }
    Ok(config)
}

pub fn topic_name(name: &str) -> Result<String, &'static str> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(legal) {
        return Ok(name.to_owned());
    }
    Err("a topic's name is 1 to 249 letters, digits, dots, dashes and underscores")
}
