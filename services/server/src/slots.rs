//! Runs reads in a limited number of slots, and stops a query when its client has gone.
//!
//! A client that goes shows as a dropped future: hyper drops a request's when its connection closes.

use std::sync::Arc;
use std::time::Duration;

use lasthop_events::Partitions;
use lasthop_store::{Error, IsCancelled, Limits, Reader, Reads};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::Auditor;

use crate::respond::{ApiError, blocking};

const SLOT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long past its time limit a query has to stop, before its client is answered without it.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// No slot came free in time.
pub struct Busy;

impl From<Busy> for ApiError {
    fn from(Busy: Busy) -> Self {
        Self::unavailable("the limit on concurrent queries has been reached")
    }
}

async fn take(slots: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Busy> {
    timeout(SLOT_TIMEOUT, Arc::clone(slots).acquire_owned()).await.or(Err(Busy))?.or(Err(Busy))
}

/// Runs one kind of query, within the service's limits.
pub struct QueryRunner {
    auditor: Auditor,
    slots: Arc<Semaphore>,
}

impl Auditor {
    /// Runs analysts' own statements, whichever protocol brings them.
    pub fn sql_runner(&self) -> QueryRunner {
        QueryRunner { auditor: self.clone(), slots: Arc::clone(&self.turns().sql) }
    }

    pub(crate) fn named_query_runner(&self) -> QueryRunner {
        QueryRunner { auditor: self.clone(), slots: Arc::clone(&self.turns().named_queries) }
    }

    /// Runs a read once it has one of `turns`. It keeps that until it ends, even if the client goes.
    pub(crate) async fn in_turn<T: Send + 'static>(
        &self,
        turns: &Arc<Semaphore>,
        read: impl FnOnce(&Self) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (turn, auditor) = (take(turns).await?, self.clone());
        blocking(move || read(&auditor).inspect(|_| drop(turn))).await
    }
}

impl QueryRunner {
    pub fn limits(&self) -> Limits {
        self.auditor.options().limits
    }

    /// The partitions whose jobs this store lacks, because they are other shards'.
    pub fn lacking(&self) -> Partitions {
        let shard = self.auditor.reader().status().log.shard();
        shard.iter().flat_map(|shard| shard.all().filter(|it| !shard.owns(*it))).collect()
    }

    /// Waits briefly until the rows include all that was acknowledged. False means they may not.
    pub async fn catch_up(&self) -> bool {
        self.auditor.catch_up(Reads::Rows).await
    }

    /// Runs `query` once it has a slot. Dropping the future cancels the query.
    pub async fn run<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader, IsCancelled<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<Result<T, Error>, Busy> {
        let (slot, reader) = (take(&self.slots).await?, self.auditor.reader().clone());
        let cancelled = CancellationToken::new();
        let _cancels_when_dropped = cancelled.clone().drop_guard();
        // The slot goes with the thread, so queries that will not stop can never outnumber the slots.
        let running = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            query(&reader, &|| cancelled.is_cancelled())
        });
        let limit = self.limits().time;
        Ok(match timeout(limit.saturating_add(STOP_TIMEOUT), running).await {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => {
                Err(Error::Failed { doing: "run a query".to_owned(), cause: panic.into() })
            }
            Err(_) => {
                tracing::warn!("a query will not stop, and keeps its slot until it ends");
                Err(Error::Limit(format!(
                    "the query passed the time limit of {}, in a call that cannot be interrupted",
                    humantime::format_duration(limit)
                )))
            }
        })
    }
}
