//! The routes with which an operator deals with rejects and warnings, and asks for a rebuild.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::post;
use lasthop_events::avro::SchemaSource;
use lasthop_store::Admin;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::receive::receive;
use crate::respond::{self, ApiError, SMALL_BODY_BYTES, blocking};

/// One change at a time, so that two replays cannot both accept a reject.
static TURN: Semaphore = Semaphore::const_new(1);

#[derive(Clone)]
pub struct Administration {
    pub store: Admin,
    /// Gives each replay a source of schemas that remembers no earlier failure.
    pub schemas: Arc<dyn Fn() -> Box<dyn SchemaSource> + Send + Sync>,
}

impl Administration {
    pub(crate) fn routes(self) -> Router {
        Router::new()
            .route("/v1/rejects/replay", post(replay))
            .route("/v1/rejects/discard", post(discard))
            .route("/v1/warnings/clear", post(clear_warnings))
            .route("/v1/rebuild", post(rebuild))
            .with_state(self)
    }

    async fn change<T: Serialize>(
        self,
        change: impl FnOnce(&Self) -> lasthop_store::Result<T> + Send + 'static,
    ) -> Result<Response, ApiError> {
        let busy = |_| ApiError::unavailable("another replay or discard is under way");
        let turn = TURN.try_acquire().map_err(busy)?;
        blocking(move || respond::json(StatusCode::OK, &change(&self).inspect(|_| drop(turn))?))
            .await
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Replay {
    #[serde(default)]
    discard: bool,
}

async fn replay(
    State(admin): State<Administration>,
    options: Result<Query<Replay>, QueryRejection>,
) -> Result<Response, ApiError> {
    let discard = options?.discard;
    admin.change(move |admin| admin.store.replay(&mut *(admin.schemas)(), discard)).await
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Discard {
    Ids(Vec<i64>),
    All(bool),
}

async fn discard(State(admin): State<Administration>, body: Body) -> Result<Response, ApiError> {
    let ids = match serde_json::from_slice(&receive(body, SMALL_BODY_BYTES).await?.0) {
        Ok(Discard::Ids(ids)) => Some(ids),
        Ok(Discard::All(true)) => None,
        _ => {
            let message = r#"say which rejects to discard: {"ids":[1,2]} or {"all":true}"#;
            return Err(ApiError::new(StatusCode::BAD_REQUEST, message));
        }
    };
    admin.change(|admin| Ok(json!({ "discarded": admin.store.discard(ids)? }))).await
}

async fn clear_warnings(State(admin): State<Administration>) -> Result<Response, ApiError> {
    admin.change(|admin| Ok(json!({ "cleared": admin.store.clear_warnings()? }))).await
}

async fn rebuild(State(admin): State<Administration>) -> Result<Response, ApiError> {
    if let Some(damage) = admin.store.reader.status().damage {
        return Err(ApiError::new(StatusCode::CONFLICT, damage));
    }
    admin.store.ask_for_rebuild();
    respond::json(StatusCode::ACCEPTED, &json!({}))
}
