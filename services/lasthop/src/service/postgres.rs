//! Joins PostgreSQL's protocol to the service's port and its slots for SQL.

use std::sync::Arc;

use async_trait::async_trait;
use lasthop_events::Partitions;
use lasthop_postgres::{Database, MAX_CONNECTIONS, Postgres, Query, Refusal, ResultSet};
use lasthop_server::{Acceptor, Busy, QueryRunner};
use lasthop_store::Limits;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub struct SqlDatabase(pub QueryRunner);

#[async_trait]
impl Database for SqlDatabase {
    fn limits(&self) -> Limits {
        self.0.limits()
    }

    async fn catch_up(&self) -> bool {
        self.0.catch_up().await
    }

    fn lacking(&self) -> Partitions {
        self.0.lacking()
    }

    async fn run(&self, query: Query) -> Result<ResultSet, Refusal> {
        self.0.run(query).await.map_err(|Busy| Refusal::Busy)?.map_err(Refusal::Failed)
    }
}

/// Serves until `stop` is cancelled.
pub async fn listen(postgres: Postgres, listener: TcpListener, stop: CancellationToken) {
    let (postgres, acceptor) = (Arc::new(postgres), Acceptor::new(listener, MAX_CONNECTIONS));
    while let Some((place, stream)) = stop.run_until_cancelled(acceptor.next()).await {
        let (postgres, stop) = (Arc::clone(&postgres), stop.clone());
        tokio::spawn(async move {
            if let Some(Err(error)) = stop.run_until_cancelled(postgres.serve(stream)).await {
                tracing::debug!(%error, "a connection broke off");
            }
            drop(place);
        });
    }
}
