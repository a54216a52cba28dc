//! Waits for the acknowledgements of many records at once.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use futures_channel::oneshot;
use parking_lot::Mutex;
use rdkafka::Message;
use rdkafka::producer::{DeliveryResult, ProducerContext};

use super::{KafkaConfig, Logger};
use crate::Error;

/// The topic, and the cause.
type Failure = (String, String);

/// Records on their way. Await it, or [`wait`](Self::wait), to learn whether all arrived.
#[derive(Debug)]
#[must_use = "records are not durable until this has succeeded"]
pub struct Pending {
    verdict: oneshot::Receiver<Result<(), Failure>>,
    config: Arc<KafkaConfig>,
}

/// Each record in flight holds a reference, so it is dropped with the last acknowledgement.
pub struct Acknowledgements {
    verdict: Mutex<Option<oneshot::Sender<Result<(), Failure>>>>,
    failed: AtomicBool,
}

impl Pending {
    pub(super) fn new(config: Arc<KafkaConfig>) -> (Self, Arc<Acknowledgements>) {
        let (sender, verdict) = oneshot::channel();
        let acknowledgements =
            Acknowledgements { verdict: Mutex::new(Some(sender)), failed: AtomicBool::new(false) };
        (Self { verdict, config }, Arc::new(acknowledgements))
    }

    /// Blocks until every record is acknowledged, or one has failed.
    pub fn wait(self) -> Result<(), Error> {
        pollster::block_on(self)
    }
}

impl Future for Pending {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let verdict = ready!(Pin::new(&mut self.verdict).poll(context));
        let verdict =
            verdict.unwrap_or_else(|closed| Err((self.config.topic.clone(), closed.to_string())));
        let config = |topic: String| KafkaConfig::clone(&self.config).topic(topic);
        Poll::Ready(verdict.map_err(|(topic, cause)| config(topic).failure("write to", cause)))
    }
}

impl Acknowledgements {
    pub(super) fn failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    /// Only the first verdict counts.
    fn decide(&self, verdict: Result<(), Failure>) {
        if let Some(sender) = self.verdict.lock().take() {
            // The caller is free to stop waiting.
            let _ = sender.send(verdict);
        }
    }
}

impl Drop for Acknowledgements {
    fn drop(&mut self) {
        self.decide(Ok(()));
    }
}

impl ProducerContext for Logger {
    type DeliveryOpaque = Arc<Acknowledgements>;

    fn delivery(&self, result: &DeliveryResult<'_>, acknowledgements: Arc<Acknowledgements>) {
        if let Err((error, record)) = result
            && !acknowledgements.failed.swap(true, Ordering::Relaxed)
        {
            acknowledgements.decide(Err((record.topic().to_owned(), self.explain(error))));
        }
    }
}
