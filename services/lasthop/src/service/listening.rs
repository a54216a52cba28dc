//! What the commands that listen share: the address, the tokens, and stopping on a signal.

use std::net::{TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use lasthop_server::{Access, Front, Ingest, Router, SeenConfig, Tokens, Webhooks};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

#[derive(clap::Args)]
pub struct ListenArgs {
    /// Where to listen, as HOST:PORT
    #[arg(long, env = "LASTHOP_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:19470")]
    listen: String,

    /// The bearer token for posting events, claiming and operating. Prefer the variable: others can see a command line
    #[arg(long, env = "LASTHOP_WRITE_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    pub write_token: Option<String>,

    /// The bearer token for queries and /metrics
    #[arg(long, env = "LASTHOP_READ_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    read_token: Option<String>,

    /// The bearer token for everything, erasing included
    #[arg(long, env = "LASTHOP_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    admin_token: Option<String>,

    /// Listen on other addresses than loopback, although reading or posting needs no token
    #[arg(long, env = "LASTHOP_INSECURE", value_parser = clap::builder::BoolishValueParser::new())]
    insecure: bool,
}

/// Which tokens a service needs before it may listen beyond loopback.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Offers {
    Writes,
    ReadsAndWrites,
}

/// A bound socket that is not yet served.
pub struct Listening {
    pub url: String,
    /// Cancelled by SIGTERM and SIGINT, and by any part of the service that fails.
    pub stop: CancellationToken,
    pub runtime: Runtime,
    access: Access,
    listener: TcpListener,
}

/// An empty variable is as good as none.
pub fn given(token: &Option<String>) -> Option<&str> {
    token.as_deref().map(str::trim).filter(|token| !token.is_empty())
}

/// Only on loopback, unless it is `guarded`; `advice` says how it can be.
pub fn bind(option: &str, address: &str, guarded: bool, advice: &str) -> Result<TcpListener> {
    let unreadable = || format!("{option} {address} is not an address such as 127.0.0.1:19470");
    let addresses: Vec<_> = address.to_socket_addrs().with_context(unreadable)?.collect();
    let is_loopback = addresses.iter().all(|address| address.ip().is_loopback());
    ensure!(guarded || is_loopback, "{address} is not loopback: {advice}");
    let listener = TcpListener::bind(&addresses[..])
        .with_context(|| format!("cannot listen on {address}; choose another with {option}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

impl ListenArgs {
    /// The file's tokens, together with those of the variables.
    pub fn all_tokens(&self, of_file: Tokens) -> Result<Tokens> {
        let secrets = [&self.read_token, &self.write_token, &self.admin_token].map(given);
        of_file.with_variables(secrets).map_err(Error::msg)
    }

    /// Whether the address is one such as 0.0.0.0, which names no machine.
    pub fn is_wildcard(&self) -> bool {
        self.listen.to_socket_addrs().is_ok_and(|mut all| all.any(|it| it.ip().is_unspecified()))
    }

    pub fn bind(&self, offers: Offers, tokens: &Tokens) -> Result<Listening> {
        let required = tokens.required();
        let (guarded, needed) = match offers {
            Offers::Writes => (required.to_write, "LASTHOP_WRITE_TOKEN"),
            Offers::ReadsAndWrites => (
                required.to_write && required.to_read,
                "LASTHOP_WRITE_TOKEN and LASTHOP_READ_TOKEN",
            ),
        };
        let advice = format!(
            "set {needed}, or the like in [tokens.NAME], or pass --insecure to let anyone in"
        );
        let listener = bind("--listen", &self.listen, guarded || self.insecure, &advice)?;
        let (runtime, stop) = (Runtime::new()?, CancellationToken::new());
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signals, stop) = (runtime.block_on(async { signal(kind) })?, stop.clone());
            runtime.spawn(async move {
                signals.recv().await;
                tracing::info!("stopping");
                stop.cancel();
            });
        }
        // A gateway's only open read is its own request counter.
        let any_host = self.insecure || guarded;
        let url = format!("http://{}", listener.local_addr()?);
        Ok(Listening { access: Access::new(tokens, any_host), url, stop, runtime, listener })
    }
}

impl Listening {
    pub fn front(&self, ingest: Ingest, seen: SeenConfig, hooks: Webhooks) -> Front {
        Front { ingest, access: self.access.clone(), seen, hooks, reload_failed: Arc::default() }
    }

    /// Serves until told to stop, and returns once the requests under way are answered.
    pub fn serve(self, routes: Router) -> Result<()> {
        tracing::info!("listening on {}", self.url);
        self.runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            lasthop_server::listen(listener, routes, self.stop).await;
            anyhow::Ok(())
        })?;
        self.runtime.shutdown_timeout(Duration::from_secs(2));
        Ok(())
    }
}
