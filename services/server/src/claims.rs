//! `POST /v1/claims`: tells one of any number of workers to send a job's result.
//!
//! A claim is granted only on reading its own attempt back, with no other beside it. That alone
//! rules out two grants. The [`Sequencer`] sees to it that one is granted, and that the others store
//! nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};
use lasthop_events::{Draft, Event, EventType, Field, MAX_EVENT_BYTES, Rejection, json};
use lasthop_store::{Claimable, Limits, Reader};
use lasthop_verdict::{Gap, Refusal, Standing};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::access::Caller;
use crate::explain::gap_in_words;
use crate::peers::{Call, Peers};
use crate::receive::receive;
use crate::respond::{self, ApiError};
use crate::sequencer::{Next, Sequencer};

const PATH: &str = "/v1/claims";
const STATUSES: [u16; 5] = [201, 400, 404, 409, 503];

#[derive(Clone)]
pub struct Claims {
    sequencer: Sequencer,
    answers: Arc<Mutex<BTreeMap<u16, u64>>>,
}

impl Claims {
    pub fn new(sequencer: Sequencer) -> Self {
        let answers = Arc::new(Mutex::new(STATUSES.map(|status| (status, 0)).into()));
        Self { sequencer, answers }
    }

    pub(crate) fn routes(self) -> Router {
        Router::new().route(PATH, post(answer)).with_state(self)
    }

    /// How many requests got each status.
    pub(crate) fn answers(&self) -> BTreeMap<u16, u64> {
        self.answers.lock().clone()
    }

    async fn decide(
        &self,
        caller: Caller,
        (draft, asked): (Draft, Event),
    ) -> Result<Response, ApiError> {
        let (job_id, now) = (asked.job_id().to_owned(), self.sequencer.now());
        let decide = move |reader: &Reader, limits: Limits| {
            let next = |(job, attempt): (Claimable, Event)| match job.standing {
                Standing::Open => Ok(Next::Store(caller.stamp(attempt)?.into())),
                Standing::Held => grant(&job, &attempt).map(Next::Answer),
                Standing::Refused(refusal) => {
                    let error = format!("do not send: {}", cause(&job, refusal));
                    respond::json(StatusCode::CONFLICT, &denial(&job, &error)).map(Next::Answer)
                }
            };
            reader.claimable(draft.clone(), &asked, now, limits)?.map(next).transpose()
        };
        self.sequencer.answer(&job_id, Arc::new(decide)).await
    }
}

async fn answer(
    State(claims): State<Claims>,
    Extension(caller): Extension<Caller>,
    peers: Peers,
    body: Body,
) -> Response {
    let answer = async {
        let body = receive(body, MAX_EVENT_BYTES).await?.0;
        let claim = read(&body)?;
        match peers.pass_on(claim.1.job_id(), Call::post(PATH, body)).await? {
            Some(answer) => Ok((answer, true)),
            None => claims.decide(caller, claim).await.map(|answer| (answer, false)),
        }
    };
    let response = match answer.await {
        // The node that decided it has counted it.
        Ok((response, true)) => return response,
        other => other.map(|(response, _)| response).into_response(),
    };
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

fn grant(Claimable { row, .. }: &Claimable, attempt: &Event) -> Result<Response, ApiError> {
    let granted = json!({
        "job_id": attempt.job_id(),
        "attempt_id": attempt.text(Field::AttemptId),
        "surface": attempt.text(Field::Surface).or(Some(&row.surface)),
        "thread": attempt.text(Field::Thread),
        "outcome": row.outcome,
        "result_ref": row.result_ref,
    });
    respond::json(StatusCode::CREATED, &granted)
}

/// Why a claim is refused, as a clause.
pub(crate) fn cause(Claimable { row, reject, .. }: &Claimable, refusal: Refusal) -> String {
    let [state, reason] = [row.state, row.reason.unwrap_or_default()];
    match (refusal, state, reason) {
        (Refusal::Gap(Gap::Reject), ..) => {
            format!("reject {} names the job, and may be its delivery", reject.unwrap_or_default())
        }
        (Refusal::Gap(gap), ..) => {
            format!("{}, so someone has to look first (`lasthop reconcile`)", gap_in_words(gap))
        }
        (Refusal::Accepted, ..) => "a provider has already taken this attempt's message".into(),
        (Refusal::ReusedId, ..) => "an earlier send had this attempt_id, so give a new one".into(),
        _ if row.dismissed_at.is_some() => "the job is dismissed".into(),
        (_, "never_delivered", "unknown") => "another send has begun, and may have arrived".into(),
        (_, "never_delivered", _) => format!("the job needs a person to decide ({reason})"),
        _ => format!("the job is {state}"),
    }
}

/// The body of a 409.
pub(crate) fn denial(Claimable { row, .. }: &Claimable, error: &str) -> Value {
    json!({
        "error": error,
        "state": row.state,
        "reason": row.reason,
        "next_action": row.next_action,
    })
}
