//! `POST /v1/claims`: tells one of any number of workers to send a job's result.
//!
//! A claim is granted only on reading its own attempt back, with no other beside it. That alone
//! rules out two grants. The turns here, and in Kafka the claim's basis, see to it that one is
//! granted, and that the others store nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use lasthop_events::{Draft, Event, EventType, Field, Following, MAX_EVENT_BYTES, Rejection, json};
use lasthop_producer::partition_of;
use lasthop_store::Claimable;
use lasthop_verdict::Standing;
use parking_lot::Mutex;
use serde_json::json;

use crate::auditor::Reads;
use crate::receive::receive;
use crate::respond::{self, ApiError};
use crate::{Appending, Auditor, Ingest};

const TURNS: u32 = 256;
const TIMEOUT: Duration = Duration::from_secs(10);
const STATUSES: [u16; 6] = [201, 400, 404, 409, 421, 503];

/// A log in partitions, which other processes write to as well.
pub trait SharedLog: Send + Sync {
    /// The partition that has the job's events; `None` until that is known.
    fn partition(&self, job_id: &str, read: &Following) -> Option<i32>;

    /// Appends an attempt that counts only if the partition has had no claim beyond `read`.
    fn append_claim(&self, attempt: Event, partition: i32, read: &Following) -> Appending<'_>;
}

#[derive(Clone)]
pub struct Claims {
    auditor: Auditor,
    ingest: Ingest,
    shared_log: Option<Arc<dyn SharedLog>>,
    turns: Arc<[tokio::sync::Mutex<()>]>,
    answers: Arc<Mutex<BTreeMap<u16, u64>>>,
}

/// A job, and how far the log had been read before it was looked up.
struct Look {
    job: Claimable,
    read: Following,
    partition: Option<i32>,
}

enum Step {
    Answer(Response),
    Store(Box<Look>),
}

impl Claims {
    pub fn new(auditor: Auditor, ingest: Ingest, shared_log: Option<Arc<dyn SharedLog>>) -> Self {
        let turns = (0..TURNS).map(|_| tokio::sync::Mutex::new(())).collect();
        let answers = Arc::new(Mutex::new(STATUSES.map(|status| (status, 0)).into()));
        Self { auditor, ingest, shared_log, turns, answers }
    }

    pub(crate) fn routes(self) -> Router {
        Router::new().route("/v1/claims", post(answer)).with_state(self)
    }

    /// How many requests got each status.
    pub(crate) fn answers(&self) -> BTreeMap<u16, u64> {
        self.answers.lock().clone()
    }

    async fn decide(self, body: Body) -> Result<Response, ApiError> {
        let (draft, asked) = read(&receive(body, MAX_EVENT_BYTES).await?.0)
            .map_err(|it| ApiError::new(StatusCode::BAD_REQUEST, it.message))?;
        let deadline = Instant::now() + TIMEOUT;
        let partition = match self.look(&draft, &asked).await? {
            Step::Answer(answer) => return Ok(answer),
            Step::Store(look) => look.partition,
        };
        let turn = partition.map_or_else(|| partition_of(asked.job_id(), TURNS), i32::unsigned_abs);
        let busy = || ApiError::unavailable("too many claims are under way");
        let turn =
            tokio::time::timeout_at(deadline.into(), self.turns[(turn % TURNS) as usize].lock());
        let _turn = turn.await.map_err(|_| busy())?;
        let mut has_stored = false;
        loop {
            let Look { job, read, partition } = match self.look(&draft, &asked).await? {
                Step::Answer(answer) => return Ok(answer),
                Step::Store(_) if Instant::now() > deadline => return Err(busy()),
                // Another replica's claim came first. In step, the two would void each other's.
                Step::Store(_) if std::mem::take(&mut has_stored) => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..50))).await;
                    continue;
                }
                Step::Store(look) => *look,
            };
            match self.shared_log.as_ref().zip(partition) {
                Some((log, partition)) => {
                    let stored = log.append_claim(job.attempt, partition, &read).await;
                    stored.map_err(ApiError::unavailable)?;
                }
                None => self.ingest.store([job.attempt].into_iter().collect()).await?,
            }
            has_stored = true;
        }
    }

    async fn look(&self, draft: &Draft, asked: &Event) -> Result<Step, ApiError> {
        let (auditor, job_id) = (&self.auditor, asked.job_id());
        let behind = || ApiError::unavailable("Lasthop is behind, so it cannot know");
        if !auditor.catch_up(Reads::History).await {
            return Err(behind());
        }
        let read = auditor.0.reader.status().ledger.following.unwrap_or_default();
        let partition =
            self.shared_log.as_ref().map(|it| it.partition(job_id, &read).ok_or_else(behind));
        let partition = partition.transpose()?;
        if let Some((ours, partition)) = read.partitions.as_ref().zip(partition)
            && !ours.contains(&partition)
        {
            let error =
                format!("this job is another shard's: ask the one with partition {partition}");
            let answer = json!({ "error": error, "partition": partition });
            return respond::json(StatusCode::MISDIRECTED_REQUEST, &answer).map(Step::Answer);
        }
        let (draft, own) = (draft.clone(), asked.clone());
        let find =
            move |it: &Auditor| Ok(it.0.reader.claimable(draft, &own, it.0.options.limits)?);
        let missing =
            || ApiError::new(StatusCode::NOT_FOUND, format!("there is no job {job_id:?}"));
        let job = auditor.in_turn(&auditor.0.turns.jobs, find).await?.ok_or_else(missing)?;
        match job.standing {
            Standing::Open => Ok(Step::Store(Look { job, read, partition }.into())),
            Standing::Held => grant(&job).map(Step::Answer),
            Standing::Refused => denial(&job).map(Step::Answer),
        }
    }
}

async fn answer(State(claims): State<Claims>, body: Body) -> Response {
    // In a task of its own, it keeps its turn until its write has ended, even if the client goes.
    let decided = tokio::spawn(claims.clone().decide(body)).await;
    let response = decided.unwrap_or_else(|it| Err(ApiError::unavailable(it))).into_response();
    *claims.answers.lock().entry(response.status().as_u16()).or_default() += 1;
    response
}

fn read(body: &[u8]) -> Result<(Draft, Event), Rejection> {
    let mut pairs = json::pairs(body)?;
    pairs.insert(0, ("type".into(), EventType::DeliveryAttempted.name().into()));
    let draft = Draft::from_pairs(pairs)?;
    let asked = draft.clone().build()?;
    let problem = match (asked.event_type(), asked.text(Field::AttemptId)) {
        (EventType::DeliveryAttempted, Some(_)) => return Ok((draft, asked)),
        (EventType::DeliveryAttempted, None) => {
            "attempt_id: missing; give one that no other worker has"
        }
        _ => "type: a claim is a delivery_attempted",
    };
    Err(lasthop_events::Cause::InvalidField.because(problem))
}

fn grant(Claimable { attempt, row, .. }: &Claimable) -> Result<Response, ApiError> {
    let granted = json!({
        "job_id": attempt.job_id(),
        "attempt_id": attempt.text(Field::AttemptId),
        "surface": attempt.text(Field::Surface).or(row["surface"].as_str()),
        "thread": attempt.text(Field::Thread),
        "outcome": row["outcome"],
        "result_ref": row["result_ref"],
    });
    respond::json(StatusCode::CREATED, &granted)
}

fn denial(Claimable { row, reject, .. }: &Claimable) -> Result<Response, ApiError> {
    let (state, reason) = (row["state"].as_str().unwrap_or_default(), row["reason"].as_str());
    let why = match (reject, state, reason.unwrap_or_default()) {
        (Some(id), ..) => format!("reject {id} names the job, and may be its delivery"),
        _ if !row["dismissed_at"].is_null() => "the job is dismissed".to_owned(),
        (_, "never_delivered", "unknown") => "another send has begun, and may have arrived".into(),
        (_, "never_delivered", reason) => format!("the job needs a person to decide ({reason})"),
        _ => format!("the job is {state}"),
    };
    let denied = json!({
        "error": format!("do not send: {why}"),
        "state": state,
        "reason": reason,
        "next_action": row["next_action"],
    });
    respond::json(StatusCode::CONFLICT, &denied)
}
