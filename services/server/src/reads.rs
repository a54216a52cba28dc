//! The routes that read: jobs, named queries, SQL and status.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use lasthop_events::Timestamp;
use lasthop_store::{NamedQuery, Page, Rows};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::receive::receive;
use crate::respond::{self, ApiError, SMALL_BODY_BYTES, blocking};
use crate::{Auditor, explained};
use lasthop_store::Reads;

/// `Rows` as they are, with their columns even when there is no row: what the command line reads.
pub const TABLE_MEDIA_TYPE: &str = "application/vnd.lasthop.table+json";

/// On rows: `false` when they may lack what was acknowledged before the request.
pub const CAUGHT_UP_HEADER: &str = "lasthop-caught-up";
/// On no rows: the parameters whose value no job has.
const UNSEEN_HEADER: &str = "lasthop-unseen";

const DEFAULT_PAGE: u32 = 10_000;
const TURN_TIMEOUT: Duration = Duration::from_secs(5);

impl Auditor {
    /// Runs a read once it has one of `turns`. It keeps that until it ends, even if the client goes.
    pub(crate) async fn in_turn<T: Send + 'static>(
        &self,
        turns: &Arc<Semaphore>,
        read: impl FnOnce(&Self) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let turn = tokio::time::timeout(TURN_TIMEOUT, Arc::clone(turns).acquire_owned()).await;
        let busy = |_| ApiError::unavailable("the limit on concurrent queries has been reached");
        let (turn, auditor) = (turn.map_err(busy)?, self.clone());
        blocking(move || read(&auditor).inspect(|_| drop(turn))).await
    }
}

#[derive(serde::Deserialize)]
pub(crate) struct JobId {
    id: String,
}

pub(crate) async fn job_by_path(
    State(auditor): State<Auditor>,
    id: Result<Path<String>, PathRejection>,
) -> Result<Response, ApiError> {
    job(auditor, id?.0).await
}

pub(crate) async fn job_by_parameter(
    State(auditor): State<Auditor>,
    query: Result<Query<JobId>, QueryRejection>,
) -> Result<Response, ApiError> {
    job(auditor, query?.0.id).await
}

async fn job(auditor: Auditor, id: String) -> Result<Response, ApiError> {
    let caught_up = auditor.catch_up(Reads::State).await;
    let read = move |auditor: &Auditor| {
        let (reader, id) = (&auditor.0.reader, id.trim());
        let found = reader.job(id, auditor.0.options.limits)?;
        let Some(found) = found else {
            let missing =
                json!({ "error": format!("there is no job {id:?}"), "caught_up": caught_up });
            return respond::json(StatusCode::NOT_FOUND, &missing);
        };
        respond::json(StatusCode::OK, &explained(found, caught_up).map_err(std::io::Error::from)?)
    };
    auditor.in_turn(&auditor.0.turns.jobs, read).await
}

pub(crate) async fn named_query(
    State(auditor): State<Auditor>,
    name: Result<Path<String>, PathRejection>,
    arguments: Result<Query<Vec<(String, String)>>, QueryRejection>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let query = NamedQuery::find(&name?.0)
        .map_err(|unknown| ApiError::new(StatusCode::NOT_FOUND, unknown.to_string()))?;
    let mut arguments = arguments?.0;
    let is_total = |(name, value): &mut (String, String)| name == "total" && value == "true";
    let wants_total = arguments.extract_if(.., is_total).count() > 0;
    let mut number = |wanted: &str, least: u32| {
        let given = arguments.extract_if(.., |(name, _)| name == wanted).last();
        let bad = || {
            ApiError::new(StatusCode::BAD_REQUEST, format!("{wanted}: give a number from {least}"))
        };
        given.map(|(_, text)| text.parse().ok().filter(|n| *n >= least).ok_or_else(bad)).transpose()
    };
    let page = Page {
        offset: number("offset", 0)?.unwrap_or(0),
        limit: Some(number("limit", 1)?.unwrap_or(DEFAULT_PAGE)),
    };
    let caught_up = auditor.catch_up(Reads::Rows).await;
    let read = move |auditor: &Auditor| {
        let (reader, limits) = (&auditor.0.reader, auditor.0.options.limits);
        let rows = match wants_total {
            true => reader.total(query, &arguments, limits)?,
            false => reader.query(query, &arguments, page, limits)?,
        };
        let mut response = render(&rows, caught_up, &headers)?;
        if rows.more {
            let next = next_page(&uri, page.offset as usize + rows.len());
            response
                .headers_mut()
                .extend(HeaderValue::try_from(next).map(|link| (header::LINK, link)));
        }
        Ok(response)
    };
    auditor.in_turn(&auditor.0.turns.named_queries, read).await
}

fn next_page(uri: &Uri, offset: usize) -> String {
    let pairs = uri.query().unwrap_or_default().split('&');
    let kept = pairs.filter(|pair| !pair.is_empty() && !pair.starts_with("offset="));
    let kept: String = kept.flat_map(|pair| [pair, "&"]).collect();
    format!("<{}?{kept}offset={offset}>; rel=\"next\"", uri.path())
}

pub(crate) async fn sql(
    State(auditor): State<Auditor>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let statement = String::from_utf8(receive(body, SMALL_BODY_BYTES).await?.0)
        .map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "the statement is not UTF-8"))?;
    let caught_up = auditor.catch_up(Reads::Rows).await;
    let read = move |auditor: &Auditor| {
        render(&auditor.0.reader.sql(&statement, auditor.0.options.limits)?, caught_up, &headers)
    };
    auditor.in_turn(&auditor.0.turns.sql, read).await
}

fn render(rows: &Rows, caught_up: bool, headers: &HeaderMap) -> Result<Response, ApiError> {
    let accept = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let accepts = |media_type: &str| accept.is_some_and(|a| a.to_lowercase().contains(media_type));
    let mut bytes = Vec::new();
    let media_type = if accepts(TABLE_MEDIA_TYPE) {
        serde_json::to_writer(&mut bytes, rows).map_err(std::io::Error::from)?;
        TABLE_MEDIA_TYPE
    } else if accepts("text/csv") {
        rows.write_csv(&mut bytes)?;
        "text/csv; charset=utf-8"
    } else {
        rows.write_json(&mut bytes)?;
        "application/json"
    };
    let unseen = (!rows.unseen.is_empty()).then(|| [(UNSEEN_HEADER, rows.unseen.join(", "))]);
    let caught_up = [(CAUGHT_UP_HEADER, caught_up.to_string())];
    Ok((caught_up, unseen, respond::body(media_type, bytes)?).into_response())
}

pub(crate) async fn status(State(auditor): State<Auditor>) -> Result<Response, ApiError> {
    let health = auditor.health();
    let log = &health.store.log;
    let status = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "mode": auditor.mode(),
        "caught_up": health.caught_up(),
        "behind": health.behind,
        "lag_records": health.lag_records,
        "stale_jobs": health.store.stale_jobs(),
        "rebuild": health.store.rebuild,
        "events": log.events.values().sum::<u64>(),
        "rejected": log.rejects_kept,
        "skipped_records": log.oddities.skipped_records,
        "complete_since": log.completeness.complete_since(),
        "unjudged_handoffs": auditor.refreshed().map(|it| it.counts.unjudged_handoffs),
        "warnings": log.warnings.standing(Timestamp::now()).collect::<Vec<_>>(),
        "writes_need_token": auditor.0.options.writes_need_token,
        "last_event_at": log.last_event_at.map(Timestamp),
    });
    respond::json(StatusCode::OK, &status)
}

pub(crate) async fn ready(State(auditor): State<Auditor>) -> Result<&'static str, ApiError> {
    let ping = |auditor: &Auditor| auditor.0.reader.ping().map_err(ApiError::unavailable);
    auditor.in_turn(&auditor.0.turns.jobs, ping).await.map(|()| "ready\n")
}
