//! Lets a client in: by SCRAM, in which the password never travels, or else without one.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::Sink;
use pgwire::api::auth::noop::NoopStartupHandler;
use pgwire::api::auth::sasl::SASLAuthStartupHandler;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramAuth, gen_salted_password};
use pgwire::api::auth::{
    AuthSource, DefaultServerParameterProvider, LoginInfo, Password, StartupHandler,
};
use pgwire::api::{ClientInfo, ConnectionManager};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use uuid::Uuid;

use crate::Postgres;

#[derive(Debug)]
pub(crate) struct Verifier {
    salt: Vec<u8>,
    salted: Vec<u8>,
}

impl Verifier {
    pub(crate) fn of(password: &str) -> Self {
        let salt = Uuid::new_v4().as_bytes().to_vec();
        Self { salted: gen_salted_password(password, &salt, SCRAM_ITERATIONS), salt }
    }
}

/// Any user's name and any database's will do.
#[async_trait]
impl AuthSource for Verifier {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Ok(Password::new(Some(self.salt.clone()), self.salted.clone()))
    }
}

pub(crate) struct Open(Arc<ConnectionManager>);

impl NoopStartupHandler for Open {
    fn connection_manager(&self) -> Option<Arc<ConnectionManager>> {
        Some(Arc::clone(&self.0))
    }
}

pub(crate) enum Login {
    Scram(Box<SASLAuthStartupHandler<DefaultServerParameterProvider>>),
    Open(Open),
}

impl Postgres {
    /// For one connection.
    pub(crate) fn login(&self) -> Login {
        let connections = Arc::clone(&self.connections);
        let Some(verifier) = self.verifier.clone() else { return Login::Open(Open(connections)) };
        let handler =
            SASLAuthStartupHandler::new(Arc::default()).with_scram(ScramAuth::new(verifier));
        Login::Scram(handler.with_connection_manager(connections).into())
    }
}

#[async_trait]
impl StartupHandler for Login {
    async fn on_startup<C>(
        &self,
        client: &mut C,
        message: PgWireFrontendMessage,
    ) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<<C as Sink<PgWireBackendMessage>>::Error>,
    {
        match self {
            Self::Scram(handler) => handler.on_startup(client, message).await,
            Self::Open(handler) => handler.on_startup(client, message).await,
        }
    }
}
