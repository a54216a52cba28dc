//! Lasthop's HTTP service: ingest, queries, metrics and the web page.

mod access;
mod admin;
mod auditor;
mod explain;
mod exposition;
mod hooks;
mod ingest;
mod listen;
mod metrics;
mod page;
mod reads;
mod receive;
mod respond;
mod seen;
mod snapshots;

use axum::http::StatusCode;
use axum::routing::{get, post};
use lasthop_providers::Hooks;

pub use access::Access;
pub use admin::Administration;
pub use auditor::{Auditor, AuditorOptions, Background, Upstream, UpstreamStatus};
pub use axum::Router;
pub use explain::{explained, to_the_second};
pub use ingest::{Appending, Ingest, Log};
pub use listen::listen;
pub use reads::{CAUGHT_UP_HEADER, TABLE_MEDIA_TYPE};
pub use seen::{Origin, SeenConfig, SeenKey};
pub use snapshots::Schedule;

use access::Role;
use hooks::Webhooks;
use respond::ApiError;

/// The ways in for those who have no write token, but sign what they send.
pub struct Signed {
    pub seen: SeenConfig,
    pub hooks: Hooks,
}

/// The routes of `lasthop serve`.
pub fn service(
    ingest: Ingest,
    access: &Access,
    signed: Signed,
    auditor: Auditor,
    administration: Administration,
) -> Router {
    let hooks = Webhooks::new(signed.hooks, ingest.clone());
    let (scraped, answers, hooked) = (auditor.clone(), ingest.clone(), hooks.clone());
    let reads = Router::new()
        .route("/v1/jobs", get(reads::job_by_parameter))
        .route("/v1/jobs/{*id}", get(reads::job_by_path))
        .route("/v1/queries/{name}", get(reads::named_query))
        .route("/v1/sql", post(reads::sql))
        .route("/v1/snapshot", post(snapshots::download))
        .route("/v1/status", get(reads::status))
        .route("/metrics", get(async move || metrics::scrape(Some(&scraped), &answers, &hooked)));
    let own =
        access.guard(Role::Read, reads).route("/readyz", get(reads::ready)).with_state(auditor);
    let changes = access.guard(Role::Write, administration.routes());
    common(ingest, access, signed.seen, hooks).merge(own).merge(changes).merge(page::routes())
}

/// The routes of `lasthop gateway`, which has no store.
pub fn gateway(ingest: Ingest, access: &Access, signed: Signed) -> Router {
    let hooks = Webhooks::new(signed.hooks, ingest.clone());
    let (answers, hooked) = (ingest.clone(), hooks.clone());
    let reads = Router::new()
        .route("/metrics", get(async move || metrics::scrape(None, &answers, &hooked)));
    let own = access.guard(Role::Read, reads).route("/readyz", get(async || "ready\n"));
    common(ingest, access, signed.seen, hooks).merge(own)
}

fn common(ingest: Ingest, access: &Access, seen: SeenConfig, hooks: Webhooks) -> Router {
    let writes = Router::new().route("/v1/events", post(ingest::post)).with_state(ingest.clone());
    access
        .guard(Role::Write, writes)
        .route("/healthz", get(async || "ok\n"))
        .merge(seen::routes(seen, ingest))
        .merge(hooks.routes())
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route"))
}
