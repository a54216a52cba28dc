//! `POST /v1/erase`: removes jobs for good, and answers once no shard has any of them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::post;
use lasthop_events::{Batch, ErasedJob, Erasure};
use lasthop_fleet::Part;
use lasthop_store::{Admin, Erasable, Reads, Selection};
use serde::Deserialize;
use serde_json::json;

use crate::auditor::TICK;
use crate::operator::By;
use crate::peers::{Call, Peers};
use crate::receive::{MAX_BODY_BYTES, receive, receive_json};
use crate::respond::{self, ApiError};
use crate::{Auditor, Ingest};

const ERASABLE_PATH: &str = "/v1/shard/erasable";
const SHARED_PATH: &str = "/v1/shard/shared-receipts";
/// The hashes of about 200,000 jobs.
const MAX_ERASABLE_BYTES: usize = 2 * MAX_BODY_BYTES;
/// The projector does nothing else while it erases so many.
const AT_ONCE: usize = 2_000;
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Asked {
    #[serde(default)]
    jobs: Vec<String>,
    label: Option<String>,
    thread: Option<String>,
    #[serde(default)]
    dry_run: bool,
}

impl Asked {
    fn selection(&self) -> Option<Selection> {
        match (&self.jobs[..], &self.label, self.thread.as_deref().map(str::trim)) {
            ([_, ..], None, None) => Some(Selection::Jobs(self.jobs.clone())),
            ([], Some(label), None) => {
                let (key, value) = label.split_once('=').filter(|(_, value)| !value.is_empty())?;
                Some(Selection::Label { key: key.to_owned(), value: value.to_owned() })
            }
            ([], None, Some(thread)) if !thread.is_empty() => {
                Some(Selection::Thread(thread.into()))
            }
            _ => None,
        }
    }
}

pub(crate) fn routes(auditor: Auditor, ingest: Ingest, store: Admin) -> Router {
    let for_nodes =
        Router::new().route(ERASABLE_PATH, post(erasable)).route(SHARED_PATH, post(shared));
    let own =
        Router::new().route("/v1/erase", post(erase)).with_state((auditor.clone(), ingest, store));
    own.merge(for_nodes.with_state(auditor))
}

async fn erasable(State(auditor): State<Auditor>, body: Body) -> Result<Response, ApiError> {
    let selection = receive_json(body, MAX_ERASABLE_BYTES).await?;
    respond::json(StatusCode::OK, &own_erasable(&auditor, selection).await?)
}

async fn shared(State(auditor): State<Auditor>, body: Body) -> Result<Response, ApiError> {
    let erasable = receive_json(body, MAX_ERASABLE_BYTES).await?;
    respond::json(StatusCode::OK, &own_shared(&auditor, erasable).await?)
}

async fn own_erasable(auditor: &Auditor, selection: Selection) -> Result<Erasable, ApiError> {
    if !auditor.catch_up(Reads::Rows).await {
        return Err(ApiError::unavailable("Lasthop is behind, and would miss some jobs"));
    }
    auditor
        .in_turn(&auditor.turns().named_queries, move |it| Ok(it.reader().erasable(&selection)?))
        .await
}

async fn own_shared(auditor: &Auditor, erasable: Erasable) -> Result<BTreeSet<u64>, ApiError> {
    auditor
        .in_turn(&auditor.turns().named_queries, move |it| {
            Ok(it.reader().shared_receipts(&erasable)?)
        })
        .await
}

/// Asks each shard what it has of the selection, and then which of those receipts its other jobs have.
async fn find(auditor: &Auditor, peers: &Peers, selection: Selection) -> Result<Erasure, ApiError> {
    let Some(fleet) = peers.fleet() else {
        let all = Erasable::merge(vec![own_erasable(auditor, selection).await?])?;
        let shared = own_shared(auditor, all.clone()).await?;
        return Ok(all.into_erasure(&shared));
    };
    let ask = async |Part { node, .. }: Part| match node.is_this_node {
        true => own_erasable(auditor, selection.clone()).await,
        false => peers.ask(&node, Call::json(ERASABLE_PATH, &selection)).await,
    };
    let all = Erasable::merge(peers.gather(fleet, ask).await?.whole()?)?;
    let ask = async |Part { node, .. }: Part| match node.is_this_node {
        true => own_shared(auditor, all.clone()).await,
        false => peers.ask(&node, Call::json(SHARED_PATH, &all)).await,
    };
    let shared = peers.gather(fleet, ask).await?.whole()?.into_iter().flatten().collect();
    Ok(all.into_erasure(&shared))
}

async fn erase(
    State((auditor, ingest, store)): State<(Auditor, Ingest, Admin)>,
    By(by): By,
    peers: Peers,
    body: Body,
) -> Result<Response, ApiError> {
    let asked = serde_json::from_slice::<Asked>(&receive(body, MAX_BODY_BYTES).await?.0).ok();
    let Some((selection, dry_run)) = asked.and_then(|it| Some((it.selection()?, it.dry_run)))
    else {
        let message = r#"give one of {"jobs":["ID"]}, {"label":"KEY=VALUE"} and {"thread":"ID"}"#;
        return Err(ApiError::new(StatusCode::BAD_REQUEST, message));
    };
    let erasure = find(&auditor, &peers, selection).await?;
    if !dry_run {
        // The record comes first, so that a crash cannot leave an erasure without one.
        for operation in store.operations_of(&erasure, &by) {
            let mut batch = Batch::default();
            batch.operations.push(operation);
            ingest.store(batch).await?;
        }
    }
    let Erasure { jobs, receipts } = erasure;
    // The receipts go first, since they cannot be found again once their jobs are gone.
    let of_receipts = |some: &[u64]| Erasure { receipts: some.to_vec(), jobs: Vec::new() };
    let of_jobs = |some: &[ErasedJob]| Erasure { jobs: some.to_vec(), receipts: Vec::new() };
    let mut steps: Vec<_> = receipts.chunks(AT_ONCE).map(of_receipts).collect();
    steps.extend(jobs.chunks(AT_ONCE).map(of_jobs));
    let unfinished = || ApiError::unavailable("the erasure is only partly carried out");
    for erasure in steps.into_iter().filter(|_| !dry_run) {
        let (mut batch, began) = (Batch::default(), Instant::now());
        batch.erasure = erasure.clone();
        ingest.store(batch).await?;
        while !auditor.reader().has_erased(&erasure) {
            if began.elapsed() > TIMEOUT {
                return Err(unfinished());
            }
            tokio::time::sleep(TICK).await;
        }
    }
    if !dry_run && !auditor.settle().await {
        return Err(unfinished());
    }
    respond::json(StatusCode::OK, &json!({ "jobs": jobs.len(), "receipts": receipts.len() }))
}
