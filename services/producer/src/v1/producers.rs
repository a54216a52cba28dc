//! The producers of the first interface. [`v2`] describes each method.

use std::time::Duration;

use super::{Batch, Event};
use crate::{Error, KafkaConfig, Outcome, Pending, v2};

fn current<'a>(events: impl IntoIterator<Item = &'a Event>) -> impl Iterator<Item = &'a v2::Event> {
    events.into_iter().map(|event| &event.current)
}

/// As [`v2::HttpProducer`].
#[derive(Clone, Debug)]
pub struct HttpProducer(v2::HttpProducer);

impl HttpProducer {
    pub fn new(url: &str) -> Result<Self, Error> {
        v2::HttpProducer::new(url).map(Self)
    }

    #[must_use]
    pub fn token(self, token: &str) -> Self {
        Self(self.0.token(token))
    }

    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self(self.0.timeout(timeout))
    }

    #[must_use]
    pub fn retries(self, retries: u32) -> Self {
        Self(self.0.retries(retries))
    }

    pub fn send<'a>(&self, events: impl IntoIterator<Item = &'a Event>) -> Result<Outcome, Error> {
        self.0.send(current(events))
    }
}

/// As [`v2::KafkaProducer`].
#[derive(Clone, Debug)]
pub struct KafkaProducer(v2::KafkaProducer);

impl KafkaProducer {
    pub fn new(config: KafkaConfig) -> Result<Self, Error> {
        v2::KafkaProducer::new(config).map(Self)
    }

    pub fn send<'a>(&self, events: impl IntoIterator<Item = &'a Event>) -> Result<(), Error> {
        self.0.send(current(events))
    }

    pub fn send_batch(&self, batch: &Batch) -> Result<(), Error> {
        self.enqueue_batch(batch)?.wait()
    }

    pub async fn send_async(&self, events: Vec<Event>) -> Result<(), Error> {
        self.0.send_async(events.into_iter().map(Into::into).collect()).await
    }

    pub async fn send_batch_async(&self, batch: Batch) -> Result<(), Error> {
        self.send_async(batch.into_events().into_iter().map(|it| it.event).collect()).await
    }

    pub fn enqueue<'a>(
        &self,
        events: impl IntoIterator<Item = &'a Event>,
    ) -> Result<Pending, Error> {
        self.0.enqueue(current(events))
    }

    pub fn enqueue_batch(&self, batch: &Batch) -> Result<Pending, Error> {
        self.enqueue(batch.events().iter().map(|accepted| &accepted.event))
    }
}
