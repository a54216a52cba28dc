//! Accepts connections, within bounds that slow or idle clients cannot get round.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;

/// Leaves the store and Kafka their files under the usual limit of 1,024. More wait to be accepted.
const MAX_CONNECTIONS: usize = 768;
/// For a request's head, which also ends an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(15);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);
const BUFFER_BYTES: usize = 64 * 1024;

type Stream = Pin<Box<TimeoutStream<TcpStream>>>;

pub struct Acceptor {
    listener: TcpListener,
    room: Arc<Semaphore>,
}

impl Acceptor {
    pub fn new(listener: TcpListener, most: usize) -> Self {
        Self { listener, room: Arc::new(Semaphore::new(most)) }
    }

    /// A connection, and its place among the others.
    pub async fn next(&self) -> (OwnedSemaphorePermit, Stream) {
        let place = Arc::clone(&self.room).acquire_owned().await.expect("it is never closed");
        loop {
            let accepted = self.listener.accept().await;
            match accepted.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
                Ok(stream) => {
                    let mut stream = TimeoutStream::new(stream);
                    stream.set_write_timeout(Some(WRITE_TIMEOUT));
                    return (place, Box::pin(stream));
                }
                Err(error) => tracing::warn!(%error, "could not accept a connection"),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

/// Serves until `stop` is cancelled, then lets the requests under way finish.
pub async fn listen(listener: TcpListener, routes: Router, stop: CancellationToken) {
    let (acceptor, draining) = (Acceptor::new(listener, MAX_CONNECTIONS), GracefulShutdown::new());
    let service = TowerToHyperService::new(routes.with_state::<()>(()));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(BUFFER_BYTES);
    while let Some((place, stream)) = stop.run_until_cancelled(acceptor.next()).await {
        let connection = http.serve_connection(TokioIo::new(stream), service.clone());
        let connection = draining.watch(connection);
        tokio::spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%error, "a connection broke off");
            }
            drop(place);
        });
    }
    drop(acceptor);
    if tokio::time::timeout(DRAIN_TIMEOUT, draining.shutdown()).await.is_err() {
        tracing::warn!("stopping with requests still unanswered");
    }
}
