//! `POST /v1/reconcile`: records what an operator saw at a job's address, and says what follows.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Router};
use lasthop_events::{MAX_EVENT_BYTES, Timestamp, json};
use lasthop_store::{Claimable, Limits, Reader};
use lasthop_verdict::{Reconciliation, Refusal, Step};
use serde_json::{Value, json};

use crate::access::Caller;
use crate::claims::{cause, denial};
use crate::explain::rounded_up;
use crate::peers::{Call, Peers};
use crate::receive::receive;
use crate::respond::{self, ApiError};
use crate::sequencer::{Next, Sequencer};

const PATH: &str = "/v1/reconcile";

pub(crate) fn routes(sequencer: Sequencer) -> Router {
    Router::new().route(PATH, post(reconcile)).with_state(sequencer)
}

async fn reconcile(
    State(sequencer): State<Sequencer>,
    Extension(caller): Extension<Caller>,
    peers: Peers,
    body: Body,
) -> Result<Response, ApiError> {
    let body = receive(body, MAX_EVENT_BYTES).await?.0;
    let asked = Reconciliation::read(json::pairs(&body)?, sequencer.now())?;
    let job_id = asked.job_id().to_owned();
    if let Some(answer) = peers.pass_on(&job_id, Call::post(PATH, body)).await? {
        return Ok(answer);
    }
    let decide = move |reader: &Reader, limits: Limits| {
        let answer = |status, body: Value| respond::json(status, &body).map(Next::Answer);
        let next = |(job, step): (Claimable, Step)| match step {
            Step::Store(event) => Ok(Next::Store(caller.stamp(event)?.into())),
            Step::Done => answer(StatusCode::OK, reconciled(&job)),
            Step::TooEarly(from) => {
                answer(StatusCode::CONFLICT, looked_too_early(&asked, &job, from))
            }
        };
        reader.reconcilable(&asked, limits)?.map(next).transpose()
    };
    sequencer.answer(&job_id, Arc::new(decide)).await
}

/// The answer once the look is stored: how the job now stands, and whether it may be sent.
pub fn reconciled(job: &Claimable) -> Value {
    let (row, refusal) = (&job.row, job.refusal());
    let message = match refusal {
        _ if row.state == "seen" => "The job counts as delivered and seen.".to_owned(),
        _ if row.state == "delivered_not_seen" => "The job counts as delivered.".to_owned(),
        None => "The job may be sent. One claim will be granted.".to_owned(),
        Some(Refusal::Verdict) if row.reason == Some("unknown") => {
            "No claim will be granted: a send elsewhere is still in doubt. Look there too, and name \
             its surface and thread."
                .to_owned()
        }
        Some(refusal) => format!("No claim will be granted: {}.", cause(job, refusal)),
    };
    json!({
        "job_id": row.job_id,
        "state": row.state,
        "reason": row.reason,
        "next_action": row.next_action,
        "may_send": refusal.is_none(),
        "message": message,
    })
}

/// The answer to a look that a send or a loss may have overtaken.
pub fn looked_too_early(asked: &Reconciliation, job: &Claimable, from: Timestamp) -> Value {
    let cause = match asked.found() {
        true => "the message has been reported as failed or missing since you looked",
        false => "a send may still have been under way when you looked",
    };
    let error = format!("nothing was recorded: {cause}. Look again after {}", rounded_up(from));
    let mut answer = denial(job, &error);
    answer["may_look_at"] = json!(from);
    answer
}
