//! The read-only relations over PostgreSQL's protocol, through the sandbox and limits of `/v1/sql`.

mod connection;
mod dialect;
mod login;
mod parameters;
mod queries;
mod values;

use std::sync::Arc;

use pgwire::api::ConnectionManager;
use pgwire::error::{ErrorInfo, PgWireError};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::login::Verifier;
use self::queries::Queries;
use crate::Auditor;
use crate::listen::Acceptor;

/// More wait to be accepted. Each may hold an answer that it has yet to read.
const MAX_CONNECTIONS: usize = 64;

pub struct Postgres {
    queries: Arc<Queries>,
    /// Of the password, if there is one.
    verifier: Option<Arc<Verifier>>,
    connections: Arc<ConnectionManager>,
}

impl Postgres {
    pub fn new(auditor: Auditor, password: Option<&str>) -> lasthop_store::Result<Self> {
        auditor.0.reader.open_catalog()?;
        Ok(Self {
            queries: Arc::new(Queries { auditor }),
            verifier: password.map(|password| Verifier::of(password).into()),
            connections: Arc::default(),
        })
    }

    /// Serves until `stop` is cancelled.
    pub async fn listen(self, listener: TcpListener, stop: CancellationToken) {
        let (postgres, acceptor) = (Arc::new(self), Acceptor::new(listener, MAX_CONNECTIONS));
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
}

/// `code` is one of PostgreSQL's.
fn report(severity: &str, code: &str, message: impl ToString) -> ErrorInfo {
    ErrorInfo::new(severity.to_owned(), code.to_owned(), message.to_string().replace('\0', " "))
}

fn error(code: &str, message: impl ToString) -> PgWireError {
    PgWireError::UserError(report("ERROR", code, message).into())
}
