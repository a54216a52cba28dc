//! The routes that look up one job, and the one that says whether the store answers.

use std::io;

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use lasthop_store::Reads;
use serde_json::json;

use crate::peers::{Call, Peers, path_of};
use crate::respond::{self, ApiError};
use crate::{Auditor, explained};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct JobId {
    id: String,
}

/// Refuses any parameter of a route that has none, so that a filter is never taken to have worked.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoParameters {}

pub(crate) async fn job_by_path(
    State(auditor): State<Auditor>,
    peers: Peers,
    uri: Uri,
    id: Result<Path<String>, PathRejection>,
    parameters: Result<Query<NoParameters>, QueryRejection>,
) -> Result<Response, ApiError> {
    let Query(NoParameters {}) = parameters?;
    job(auditor, id?.0, &peers, &uri).await
}

pub(crate) async fn job_by_parameter(
    State(auditor): State<Auditor>,
    peers: Peers,
    uri: Uri,
    query: Result<Query<JobId>, QueryRejection>,
) -> Result<Response, ApiError> {
    job(auditor, query?.0.id, &peers, &uri).await
}

async fn job(auditor: Auditor, id: String, peers: &Peers, uri: &Uri) -> Result<Response, ApiError> {
    if let Some(answer) = peers.pass_on(id.trim(), Call::get(path_of(uri))).await? {
        return Ok(answer);
    }
    let caught_up = auditor.catch_up(Reads::State).await;
    let read = move |auditor: &Auditor| {
        let (reader, id) = (auditor.reader(), id.trim());
        let found = reader.job(id, auditor.options().limits)?;
        let Some(found) = found else {
            let missing =
                json!({ "error": format!("there is no job {id:?}"), "caught_up": caught_up });
            return respond::json(StatusCode::NOT_FOUND, &missing);
        };
        respond::json(StatusCode::OK, &explained(found, caught_up).map_err(io::Error::from)?)
    };
    auditor.in_turn(&auditor.turns().jobs, read).await
}

pub(crate) async fn ready(State(auditor): State<Auditor>) -> Result<&'static str, ApiError> {
    let ping = |auditor: &Auditor| auditor.reader().ping().map_err(ApiError::unavailable);
    auditor.in_turn(&auditor.turns().jobs, ping).await.map(|()| "ready\n")
}
