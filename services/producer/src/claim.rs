//! Asks a Lasthop server for the sole right to send a job's result.

use lasthop_events::{Draft, Event, EventType, Field};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::http::HttpProducer;

#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "only a granted claim may send"]
pub enum Claim {
    /// Send it, and then report `delivered` or `delivery_failed` with the same `attempt_id`.
    Granted(Grant),
    /// Do not send it.
    Refused(Denial),
}

/// Where to send, and what.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grant {
    pub job_id: String,
    pub attempt_id: String,
    pub surface: String,
    pub thread: Option<String>,
    pub outcome: Option<String>,
    pub result_ref: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Denial {
    /// Why, in words.
    pub error: String,
    pub state: String,
    pub reason: Option<String>,
    pub next_action: String,
}

impl HttpProducer {
    /// Of any number of workers that claim a job, one is granted it. Give each try an `attempt_id`
    /// that no other worker has. After an error, do not send: claim again with the same id.
    pub fn claim(&self, job_id: &str, attempt_id: &str) -> Result<Claim, Error> {
        let draft = Draft::new(EventType::DeliveryAttempted, job_id);
        let attempt = draft.with(Field::AttemptId, attempt_id).build();
        self.claim_attempt(&attempt.map_err(|rejection| Error::Config(rejection.message))?)
    }

    /// Like [`claim`](Self::claim), with a `delivery_attempted` that has more fields.
    pub fn claim_attempt(&self, attempt: &Event) -> Result<Claim, Error> {
        let body = serde_json::to_vec(attempt).expect("an event is always JSON");
        match self.post_patiently("/v1/claims", "application/json", &body)? {
            answer if answer.status == 409 => answer.json(&[409]).map(Claim::Refused),
            answer => answer.json(&[201]).map(Claim::Granted),
        }
    }
}
