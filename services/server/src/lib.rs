//! Lasthop's HTTP service: ingest, queries, claims, reconciling, metrics and the web page.

mod access;
mod admin;
mod auditor;
mod claims;
mod erase;
mod explain;
mod exposition;
mod hooks;
mod ingest;
mod intake;
mod listen;
mod metrics;
mod notifying;
mod operator;
mod page;
mod peers;
mod queries;
mod reads;
mod receive;
mod reconcile;
mod respond;
mod seen;
mod sequencer;
mod slots;
mod snapshots;
mod status;
mod tokens;
mod witnesses;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use axum::Extension;
use axum::http::StatusCode;
use axum::routing::{get, post};
use lasthop_events::Scope;
use lasthop_notifier::Notifier;

pub use access::Access;
pub use admin::Administration;
pub use auditor::{Auditor, AuditorOptions, Background, Upstream, UpstreamStatus};
pub use axum::Router;
pub use claims::Claims;
pub use explain::{explained, to_the_second};
pub use hooks::Webhooks;
pub use ingest::{Appending, Ingest, Log};
pub use listen::{Acceptor, listen};
pub use notifying::NotifierBackend;
pub use queries::{CAUGHT_UP_HEADER, LACKING_HEADER, TABLE_MEDIA_TYPE};
pub use reconcile::{looked_too_early, reconciled};
pub use seen::{Origin, SeenConfig, SeenKey};
pub use sequencer::{Sequencer, SharedLog};
pub use slots::{Busy, QueryRunner};
pub use snapshots::PeriodicSnapshot;
pub use tokens::{Required, Tokens, variable_for};
pub use witnesses::{WitnessReport, WitnessState, WitnessStatus, Witnesses};

use respond::ApiError;

/// What a service and a gateway both have: the ways in.
pub struct Front {
    pub ingest: Ingest,
    pub access: Access,
    pub seen: SeenConfig,
    pub hooks: Webhooks,
    /// Set while the file of settings is not the one in force.
    pub reload_failed: Arc<AtomicBool>,
}

/// What only a service has, since it needs a store.
pub struct Back {
    pub auditor: Auditor,
    pub administration: Administration,
    pub sequencer: Sequencer,
    pub claims: Claims,
    pub notifier: Notifier,
    pub witnesses: Witnesses,
}

/// The routes of `lasthop serve`.
pub fn service(front: Front, back: Back) -> Router {
    let (scraped, access) = (metrics::Sources::of(&front, Some(&back)), front.access.clone());
    let (notifier, witnesses) = (Extension(back.notifier), Extension(back.witnesses.clone()));
    let status = get(status::status).layer((notifier, witnesses, Extension(access.clone())));
    let reads = Router::new()
        .route("/v1/jobs", get(reads::job_by_parameter))
        .route("/v1/jobs/{*id}", get(reads::job_by_path))
        .route("/v1/queries/{name}", get(queries::named_query))
        .route(queries::PART_PATH, post(queries::part))
        .route("/v1/sql", post(queries::sql))
        .route("/v1/snapshot", post(snapshots::download))
        .route("/v1/status", status)
        .route("/metrics", get(async move || scraped.scrape()));
    let own = access.guard(&[Scope::Read], reads).route("/readyz", get(reads::ready));
    let (ingest, store) = (front.ingest.clone(), back.administration.store.clone());
    let erasing = erase::routes(back.auditor.clone(), ingest.clone(), store);
    let fleet = Extension(back.auditor.options().fleet.clone());
    let with_store = (own.with_state(back.auditor))
        .merge(access.guard(&[Scope::Claim], back.claims.routes()))
        .merge(access.guard(&[Scope::Operate], reconcile::routes(back.sequencer)))
        .merge(access.guard(&[Scope::Erase], erasing))
        .merge(admin::routes(back.administration, &access, ingest))
        .merge(back.witnesses.routes(&access));
    common(front).merge(with_store.layer(fleet)).merge(page::routes())
}

/// The routes of `lasthop gateway`, which has no store.
pub fn gateway(front: Front) -> Router {
    let scraped = metrics::Sources::of(&front, None);
    let reads = Router::new().route("/metrics", get(async move || scraped.scrape()));
    let misdirected = async || {
        let message = "a gateway has no verdicts: claim and reconcile at `lasthop serve`";
        ApiError::new(StatusCode::MISDIRECTED_REQUEST, message)
    };
    let own = (front.access.guard(&[Scope::Read], reads))
        .route("/readyz", get(async || "ready\n"))
        .route("/v1/claims", post(misdirected))
        .route("/v1/reconcile", post(misdirected));
    common(front).merge(own)
}

fn common(Front { ingest, access, seen, hooks, .. }: Front) -> Router {
    let writes = Router::new().route("/v1/events", post(ingest::post)).with_state(ingest.clone());
    access
        .guard(&Scope::OF_EVENTS, writes)
        .route("/healthz", get(async || "ok\n"))
        .merge(seen::routes(seen, ingest.clone()))
        .merge(hooks.routes(ingest))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route"))
}
