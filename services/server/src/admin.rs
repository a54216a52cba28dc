//! The routes with which an operator deals with rejects and warnings, and asks for a rebuild.
//!
//! Each store keeps its own rejects and warnings, so a shard has every other live node do the same.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use axum::routing::post;
use futures_util::future::join_all;
use lasthop_events::avro::SchemaSource;
use lasthop_events::{Batch, Operation, Scope};
use lasthop_fleet::Node;
use lasthop_store::{Admin, Operator, no_such_reject};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::operator::By;
use crate::peers::{Call, Peers, lack, path_of};
use crate::receive::{receive, receive_json};
use crate::respond::{self, ApiError, SMALL_BODY_BYTES, blocking};
use crate::{Access, Ingest};

const DISCARD_PATH: &str = "/v1/rejects/discard";
const LISTED_PATH: &str = "/v1/shard/listed-rejects";

/// One change to the rejects at a time, so that two replays cannot both accept one.
static TURN: Semaphore = Semaphore::const_new(1);

#[derive(Clone)]
pub struct Administration {
    pub store: Admin,
    /// Gives each replay a source of schemas that remembers no earlier failure.
    pub schemas: Arc<dyn Fn() -> Box<dyn SchemaSource> + Send + Sync>,
}

#[derive(Clone)]
struct Routes {
    admin: Administration,
    access: Access,
    ingest: Ingest,
}

pub(crate) fn routes(admin: Administration, access: &Access, ingest: Ingest) -> Router {
    let operating = Router::new()
        .route("/v1/rejects/replay", post(replay))
        .route("/v1/warnings/clear", post(clear_warnings))
        .route("/v1/rebuild", post(rebuild));
    let erasing = Router::new().route(DISCARD_PATH, post(discard)).route(LISTED_PATH, post(listed));
    access
        .guard(&[Scope::Operate], operating)
        .merge(access.guard(&[Scope::Erase], erasing))
        .with_state(Routes { admin, access: access.clone(), ingest })
}

impl Routes {
    /// Makes a change, which records itself in this store, and then passes the record on.
    async fn change<T: Serialize + Send + 'static>(
        self,
        By(mut by): By,
        change: impl FnOnce(&Administration, &mut Operator) -> lasthop_store::Result<T> + Send + 'static,
    ) -> Result<Value, ApiError> {
        let Self { admin, ingest, .. } = self;
        // In a task of its own, the record is passed on even if the client goes.
        let changed = tokio::spawn(async move {
            let (changed, by) = blocking(move || Ok((change(&admin, &mut by), by))).await?;
            publish(&ingest, by.recorded).await;
            Ok::<_, ApiError>(changed?)
        });
        Ok(json!(changed.await.map_err(ApiError::unavailable)??))
    }
}

/// Adds the other nodes' counts to this one's `own`, with those of each shard once. It is an error if
/// any node or any partition was left out, although the others have made the change.
fn sum(
    peers: &Peers,
    mut own: Value,
    others: Vec<(Node, Result<Value, ApiError>)>,
) -> Result<Response, ApiError> {
    if let Some(fleet) = peers.fleet() {
        let mut counted = BTreeSet::from([fleet.partitions()]);
        let partly =
            |why: &str| ApiError::unavailable(format!("it was done on only some nodes ({why})"));
        for (node, answer) in others {
            let answer = answer.map_err(|error| partly(error.cause()))?;
            for (name, count) in own
                .as_object_mut()
                .filter(|_| counted.insert(node.partitions))
                .into_iter()
                .flatten()
            {
                *count = (count.as_u64().unwrap_or(0) + answer[name].as_u64().unwrap_or(0)).into();
            }
        }
        let all = fleet.shard().into_iter().flat_map(|it| it.all());
        let lacking = all.filter(|it| !counted.iter().any(|shard| shard.contains(*it))).collect();
        lack(&lacking, None).map_or(Ok(()), |why| Err(partly(&why)))?;
    }
    respond::json(StatusCode::OK, &own)
}

/// Puts the rows in the log that standbys and shards read. The change is made by now, so a failure
/// here must not pass for its failure.
async fn publish(ingest: &Ingest, operations: Vec<Operation>) {
    if operations.is_empty() {
        return;
    }
    let mut batch = Batch::default();
    batch.operations = operations;
    if let Err(error) = ingest.store(batch).await {
        tracing::warn!("other stores may lack an operation that this one has: {}", error.message);
    }
}

fn take_turn() -> lasthop_store::Result<impl Drop> {
    let busy =
        |_| lasthop_store::Error::Unavailable("another replay or discard is under way".into());
    TURN.try_acquire().map_err(busy)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Replay {
    #[serde(default)]
    discard: bool,
    /// [`By`] reads it.
    #[serde(rename = "actor")]
    _actor: Option<IgnoredAny>,
}

async fn replay(
    State(routes): State<Routes>,
    By(mut by): By,
    options: Result<Query<Replay>, QueryRejection>,
    peers: Peers,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let discard = options?.discard;
    if discard {
        by.sent_by = routes.access.check(&[Scope::Erase], &headers)?.name();
    }
    let replay = move |admin: &Administration, by: &mut Operator| {
        let _turn = take_turn()?;
        admin.store.replay(&mut *(admin.schemas)(), discard, by)
    };
    let own = routes.change(By(by), replay).await?;
    sum(&peers, own, peers.ask_others(&Call::post(path_of(&uri), "")).await)
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Discard {
    Ids(Vec<i64>),
    All(bool),
}

/// Those of some ids under which this store lists a reject.
async fn listed(State(routes): State<Routes>, body: Body) -> Result<Response, ApiError> {
    let ids: Vec<i64> = receive_json(body, SMALL_BODY_BYTES).await?;
    blocking(move || respond::json(StatusCode::OK, &routes.admin.store.listed_among(&ids)?)).await
}

async fn discard(
    State(routes): State<Routes>,
    by: By,
    peers: Peers,
    uri: Uri,
    body: Body,
) -> Result<Response, ApiError> {
    let mut ids = match serde_json::from_slice(&receive(body, SMALL_BODY_BYTES).await?.0) {
        Ok(Discard::Ids(ids)) => Some(ids),
        Ok(Discard::All(true)) => None,
        _ => {
            let message = r#"say which rejects to discard: {"ids":[1,2]} or {"all":true}"#;
            return Err(ApiError::new(StatusCode::BAD_REQUEST, message));
        }
    };
    let call = |ids: Option<Vec<i64>>| {
        Call::json(path_of(&uri), &ids.map_or(Discard::All(true), Discard::Ids))
    };
    let others = match ids.as_mut().filter(|_| peers.fleet().is_some()) {
        None => peers.ask_others(&call(None)).await,
        // A node refuses an id that it does not have, so each is given only its own.
        Some(ids) => {
            let mut found = Vec::<(Node, BTreeSet<i64>)>::new();
            for (node, listed) in peers.ask_others(&Call::json(LISTED_PATH, ids)).await {
                found.push((node, listed?));
            }
            let (store, asked) = (routes.admin.store.clone(), ids.clone());
            let own = blocking(move || Ok(store.listed_among(&asked)?)).await?;
            let is_listed =
                |id: &i64| own.contains(id) || found.iter().any(|(_, listed)| listed.contains(id));
            if let Some(id) = ids.iter().find(|id| !is_listed(id)) {
                return Err(no_such_reject(*id).into());
            }
            *ids = own.into_iter().collect();
            let ask = async |(node, listed): (Node, BTreeSet<i64>)| {
                let answer = peers.ask(&node, call(Some(listed.into_iter().collect()))).await;
                (node, answer)
            };
            join_all(found.into_iter().map(ask)).await
        }
    };
    let discard = |admin: &Administration, by: &mut Operator| {
        let _turn = take_turn()?;
        Ok(json!({ "discarded": admin.store.discard(ids, by)? }))
    };
    sum(&peers, routes.change(by, discard).await?, others)
}

async fn clear_warnings(
    State(routes): State<Routes>,
    by: By,
    peers: Peers,
    uri: Uri,
) -> Result<Response, ApiError> {
    let clear = |admin: &Administration, by: &mut Operator| {
        Ok(json!({ "cleared": admin.store.clear_warnings(by)? }))
    };
    let own = routes.change(by, clear).await?;
    sum(&peers, own, peers.ask_others(&Call::post(path_of(&uri), "")).await)
}

async fn rebuild(State(routes): State<Routes>, by: By) -> Result<Response, ApiError> {
    if let Some(damage) = routes.admin.store.reader.status().damage {
        return Err(ApiError::new(StatusCode::CONFLICT, damage));
    }
    let ask = |admin: &Administration, by: &mut Operator| {
        admin.store.record_rebuild(by)?;
        admin.store.ask_for_rebuild();
        Ok(json!({}))
    };
    respond::json(StatusCode::ACCEPTED, &routes.change(by, ask).await?)
}
