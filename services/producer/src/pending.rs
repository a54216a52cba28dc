//! Waits for the acknowledgements of many records at once.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use futures_channel::oneshot;
use lasthop_transport::kafka::{KafkaConfig, Logger};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};

use crate::Error;

/// The topic, and the cause.
type Failure = (String, String);

/// Records on their way. Await it, or [`wait`](Self::wait), to learn whether all arrived.
#[derive(Debug)]
#[must_use = "records are not durable until this has succeeded"]
pub struct Pending {
    outcome: oneshot::Receiver<Result<(), Failure>>,
    config: Arc<KafkaConfig>,
}

/// Each record in flight holds a reference, so it is dropped with the last acknowledgement.
pub(crate) struct Acknowledgements {
    outcome: Mutex<Option<oneshot::Sender<Result<(), Failure>>>>,
    failed: AtomicBool,
}

impl Pending {
    pub(crate) fn new(config: Arc<KafkaConfig>) -> (Self, Arc<Acknowledgements>) {
        let (sender, outcome) = oneshot::channel();
        let acknowledgements =
            Acknowledgements { outcome: Mutex::new(Some(sender)), failed: AtomicBool::new(false) };
        (Self { outcome, config }, Arc::new(acknowledgements))
    }

    /// Blocks until every record is acknowledged, or one has failed.
    pub fn wait(self) -> Result<(), Error> {
        pollster::block_on(self)
    }
}

impl Future for Pending {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(Pin::new(&mut self.outcome).poll(context));
        let outcome = outcome.unwrap_or_else(|closed| {
            Err((self.config.topic_name().to_owned(), closed.to_string()))
        });
        let config = |topic: String| KafkaConfig::clone(&self.config).topic(topic);
        Poll::Ready(outcome.map_err(|(topic, cause)| config(topic).failure("write to", cause)))
    }
}

impl Acknowledgements {
    pub(crate) fn failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    /// Only the first outcome counts.
    fn decide(&self, outcome: Result<(), Failure>) {
        if let Some(sender) = self.outcome.lock().take() {
            // The caller is free to stop waiting.
            let _ = sender.send(outcome);
        }
    }
}

impl Drop for Acknowledgements {
    fn drop(&mut self) {
        self.decide(Ok(()));
    }
}

/// The producer's context, which passes each delivery report to the send that waits for it.
#[derive(Default)]
pub(crate) struct DeliveryReports {
    pub(crate) logger: Logger,
}

impl ClientContext for DeliveryReports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.logger.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.logger.error(error, reason);
    }
}

impl ProducerContext for DeliveryReports {
    type DeliveryOpaque = Arc<Acknowledgements>;

    fn delivery(&self, result: &DeliveryResult<'_>, acknowledgements: Arc<Acknowledgements>) {
        if let Err((error, record)) = result
            && !acknowledgements.failed.swap(true, Ordering::Relaxed)
        {
            acknowledgements.decide(Err((record.topic().to_owned(), self.logger.explain(error))));
        }
    }
}
