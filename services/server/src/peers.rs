//! Asks other nodes on a caller's behalf, with the caller's own token.
//!
//! A node has no token of its own, so nothing is allowed between nodes that the caller may not do. A
//! request that was passed on is marked, and is answered from the store of the node that gets it.

use std::sync::LazyLock;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Request, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use lasthop_events::Partitions;
use lasthop_fleet::{Fleet, Node, Part};
use lasthop_transport::http::agent_config;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::respond::{self, ApiError};

const PASSED_ON_HEADER: &str = "lasthop-passed-on";
/// Longer than a query may usually run. A request to a node that is gone ends sooner.
const TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const GONE_POLL: Duration = Duration::from_millis(250);
const MAX_ANSWER_BYTES: u64 = 128 << 20;

/// Each request blocks a thread, and those must not take all of the runtime's.
static TURNS: Semaphore = Semaphore::const_new(128);
/// Nodes reach each other directly, and a token must not follow a redirect.
static AGENT: LazyLock<ureq::Agent> = LazyLock::new(|| {
    let config = agent_config().proxy(None).max_redirects(0);
    config.timeout_connect(Some(CONNECT_TIMEOUT)).timeout_global(Some(TIMEOUT)).build().into()
});

/// The rest of the fleet, as one request may use it.
#[derive(Clone)]
pub(crate) struct Peers {
    /// `None` unless this node is a shard.
    fleet: Option<Fleet>,
    is_passed_on: bool,
    authorization: Option<HeaderValue>,
}

/// A request to make of another node.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) method: Method,
    /// With its query.
    pub(crate) path: String,
    pub(crate) body: Bytes,
}

impl Call {
    pub(crate) fn get(path: impl ToString) -> Self {
        Self { method: Method::GET, path: path.to_string(), body: Bytes::new() }
    }

    pub(crate) fn post(path: impl ToString, body: impl Into<Bytes>) -> Self {
        Self { method: Method::POST, path: path.to_string(), body: body.into() }
    }

    pub(crate) fn json(path: impl ToString, body: &impl Serialize) -> Self {
        Self::post(path, serde_json::to_vec(body).expect("strings and numbers are always JSON"))
    }
}

/// What the nodes have answered, and what is left that none has.
pub(crate) struct Gathered<T> {
    /// In the order of their lowest partitions.
    pub(crate) answers: Vec<T>,
    pub(crate) lacking: Partitions,
    /// Why a node gave no answer, if one was asked in vain.
    failure: Option<ApiError>,
}

impl<T> Gathered<T> {
    /// Says what is lacking and why, if anything is.
    pub(crate) fn lack(&self) -> Option<String> {
        lack(&self.lacking, self.failure.as_ref())
    }

    /// For what must not be done by halves.
    pub(crate) fn whole(self) -> Result<Vec<T>, ApiError> {
        self.lack().map_or(Ok(self.answers), |lack| Err(ApiError::unavailable(lack)))
    }
}

pub(crate) fn lack(partitions: &Partitions, why: Option<&ApiError>) -> Option<String> {
    let why = why.map(|it| format!(" ({})", it.cause())).unwrap_or_default();
    (!partitions.is_empty())
        .then(|| format!("no node has answered for {}{why}", partitions.in_words()))
}

/// A request's path and query, to make the same of another node.
pub(crate) fn path_of(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", |it| it.as_str())
}

impl<S: Sync> FromRequestParts<S> for Peers {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Ok(Self {
            fleet: parts.extensions.get::<Option<Fleet>>().cloned().flatten(),
            is_passed_on: parts.headers.contains_key(PASSED_ON_HEADER),
            authorization: parts.headers.get(header::AUTHORIZATION).cloned(),
        })
    }
}

impl Peers {
    /// `None` if this node's own store has to give the whole answer.
    pub(crate) fn fleet(&self) -> Option<&Fleet> {
        self.fleet.as_ref().filter(|_| !self.is_passed_on)
    }

    /// Has the job's owner answer. `None` if that is this node.
    pub(crate) async fn pass_on(
        &self,
        job_id: &str,
        call: Call,
    ) -> Result<Option<Response>, ApiError> {
        let Some(fleet) = &self.fleet else { return Ok(None) };
        let shard = fleet.shard().ok_or_else(|| ApiError::unavailable("waiting for Kafka"))?;
        let home = shard.home_of(job_id);
        if self.is_passed_on && !shard.owns(home) {
            let error = format!("it does not have partition {home}: check each node's --advertise");
            return respond::json(StatusCode::MISDIRECTED_REQUEST, &json!({ "error": error }))
                .map(Some);
        } else if self.is_passed_on {
            return Ok(None);
        }
        let ask = async |Part { node, .. }: Part| {
            if node.is_this_node {
                return Ok(None);
            }
            let (status, body) = self.call(&node, call.clone()).await?;
            match status {
                StatusCode::MISDIRECTED_REQUEST | StatusCode::SERVICE_UNAVAILABLE => {
                    Err(refusal(&node, status, &body))
                }
                _ => Ok(Some((status, respond::body("application/json", body)?).into_response())),
            }
        };
        let mut gathered = self.gather_some(fleet, [home].into_iter().collect(), ask).await?;
        match gathered.answers.pop() {
            Some(answer) => Ok(answer),
            None if shard.owns(home) => Ok(None),
            None => Err(ApiError::unavailable(gathered.lack().unwrap_or_default())),
        }
    }

    /// Has each partition answered for once. If a node fails, another that has its partitions is asked.
    pub(crate) async fn gather<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        fleet: &Fleet,
        ask: impl Fn(Part) -> F,
    ) -> Result<Gathered<T>, ApiError> {
        let shard = fleet.shard().ok_or_else(|| ApiError::unavailable("waiting for Kafka"))?;
        self.gather_some(fleet, shard.all().collect(), ask).await
    }

    async fn gather_some<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        fleet: &Fleet,
        mut lacking: Partitions,
        ask: impl Fn(Part) -> F,
    ) -> Result<Gathered<T>, ApiError> {
        let (layout, mut answers) = (fleet.layout().with_this_node(fleet.partitions()), Vec::new());
        let (mut failed, mut failure) = (Vec::new(), None);
        loop {
            let parts;
            (parts, lacking) = layout.parts(lacking, &failed);
            if parts.is_empty() {
                answers.sort_by_key(|(first, _)| *first);
                let answers = answers.into_iter().map(|(_, answer)| answer).collect();
                return Ok(Gathered { answers, lacking, failure });
            }
            let outcomes = join_all(parts.iter().cloned().map(&ask)).await;
            for (Part { node, partitions }, outcome) in parts.into_iter().zip(outcomes) {
                match outcome {
                    Ok(answer) => answers.push((partitions.first(), answer)),
                    // Every node would refuse such a request alike.
                    Err(error) if error.status.is_client_error() => return Err(error),
                    Err(error) => {
                        lacking.0.extend(partitions.0);
                        failed.push(node);
                        failure = Some(error);
                    }
                }
            }
        }
    }

    /// Makes the same request of every other live node, standbys included.
    pub(crate) async fn ask_others<T: DeserializeOwned>(
        &self,
        call: &Call,
    ) -> Vec<(Node, Result<T, ApiError>)> {
        let layout = self.fleet().map(Fleet::layout).unwrap_or_default();
        let others = layout.alive().filter(|it| !it.is_this_node).cloned();
        join_all(others.map(async |node| {
            let answer = self.ask(&node, call.clone()).await;
            (node, answer)
        }))
        .await
    }

    /// The JSON of a node's answer. An empty one is null.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        node: &Node,
        call: Call,
    ) -> Result<T, ApiError> {
        let (status, body) = self.call(node, call).await?;
        if !status.is_success() {
            return Err(refusal(node, status, &body));
        }
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(|_| {
            ApiError::unavailable(format!("{} does not answer as this release does", node.url))
        })
    }

    async fn call(
        &self,
        node: &Node,
        Call { method, path, body }: Call,
    ) -> Result<(StatusCode, Vec<u8>), ApiError> {
        let failed = |why: &dyn std::fmt::Display| {
            ApiError::unavailable(format!("cannot reach {}: {why}", node.url))
        };
        let turn = TURNS
            .try_acquire()
            .map_err(|_| failed(&"too many requests to other nodes are under way"))?;
        let mut request = Request::builder().method(method).uri(format!("{}{path}", node.url));
        request = request.header(PASSED_ON_HEADER, "1");
        if let Some(token) = &self.authorization {
            request = request.header(header::AUTHORIZATION, token);
        }
        let running = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let mut response = match request.method_ref() == Some(&Method::GET) {
                true => AGENT.run(request.body(())?),
                false => AGENT.run(request.body(&body[..])?),
            }?;
            let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?;
            Ok::<_, ureq::Error>((response.status(), body))
        });
        let is_alive = |fleet: &Fleet| fleet.layout().alive().any(|it| it.url == node.url);
        let gone = async {
            while self.fleet.as_ref().is_some_and(is_alive) {
                tokio::time::sleep(GONE_POLL).await;
            }
        };
        tokio::select! {
            answer = running => answer.map_err(|it| failed(&it))?.map_err(|it| failed(&it)),
            () = gone => Err(failed(&"it is gone")),
        }
    }
}

/// A fault of the request stays one. Anything else, a refused token included, is that node's failure.
fn refusal(node: &Node, status: StatusCode, body: &[u8]) -> ApiError {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let said = ApiError::new(status, body["error"].as_str().unwrap_or("it is no Lasthop service"));
    match status {
        StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY | StatusCode::CONFLICT => said,
        _ => ApiError::unavailable(format!(
            "{} answered {}: {}",
            node.url,
            status.as_u16(),
            said.cause()
        )),
    }
}
