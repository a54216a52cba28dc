//! Receives librdkafka's logs and errors.

use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};

/// How long a connection's failure may still be the cause of a timeout.
const RELEVANT_FOR: Duration = Duration::from_secs(60);

/// Keeps the latest connection failure, since an operation itself reports only "timed out".
#[derive(Debug, Default)]
pub struct Logger {
    latest: Mutex<Option<(Instant, String)>>,
}

impl Logger {
    /// The error, with what probably lies behind it, such as a refused password.
    pub fn explain(&self, error: impl Display) -> String {
        match &*self.latest.lock() {
            Some((when, reason)) if when.elapsed() < RELEVANT_FOR => format!("{error} ({reason})"),
            _ => error.to_string(),
        }
    }
}

impl ClientContext for Logger {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        match (facility, level) {
            // Every client gets every property, and `error` hears of each failure too.
            // A young cluster is always slow to give out its first producer id.
            ("CONFWARN" | "FAIL" | "GETPID", _)
            | (_, RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice) => {
                tracing::debug!("librdkafka: {message}");
            }
            // Only the `debug` property brings these, so whoever set it wants to see them.
            (_, RDKafkaLogLevel::Debug) => tracing::info!("librdkafka: {facility} {message}"),
            _ => tracing::warn!("librdkafka: {message}"),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            let latest = Some((Instant::now(), reason.to_owned()));
            *self.latest.lock() = latest;
        }
    }
}

impl ConsumerContext for Logger {}

/// This is for a client that only makes admin requests, and so has no deliveries to hear of.
impl ProducerContext for Logger {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}
