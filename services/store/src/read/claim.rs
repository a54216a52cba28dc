//! How a job stands to a claim, from its history.

use lasthop_events::{Draft, Event, Field};
use lasthop_verdict::{Standing, claimed_attempt, standing};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::{Limits, Reader};

pub struct Claimable {
    pub standing: Standing,
    /// What the claim stores.
    pub attempt: Event,
    /// From `jobs`.
    pub row: Map<String, Value>,
    /// The id of the latest reject that names the job. With one, the claim is refused.
    pub reject: Option<i64>,
}

impl Reader {
    /// `asked` is the draft as built. `None` if the store has no verdict on the job.
    pub fn claimable(
        &self,
        draft: Draft,
        asked: &Event,
        limits: Limits,
    ) -> Result<Option<Claimable>> {
        let Some(found) = self.look_up(asked.job_id(), limits)? else { return Ok(None) };
        let events: Vec<_> = found.past.events.iter().collect();
        let receipts: Vec<_> = found.past.receipts.values().collect();
        let attempt = claimed_attempt(draft, asked, &events, &receipts);
        let attempt = attempt.map_err(|rejection| Error::Invalid(rejection.message))?;
        let attempt_id = asked.text(Field::AttemptId).unwrap_or_default();
        let reject = found.rejects.first().and_then(|reject| reject["id"].as_i64());
        let stands = |events: &[&Event]| standing(events, &receipts, attempt_id);
        let standing = if reject.is_some() { Standing::Refused } else { stands(&events) };
        if standing == Standing::Open
            && stands(&[&events[..], &[&attempt]].concat()) != Standing::Held
        {
            let problem = "an attempt there would keep no other worker away, since the result is \
                           owed elsewhere: leave out surface and thread";
            return Err(Error::Invalid(problem.to_owned()));
        }
        let (row, _) = self.row(asked.job_id(), &found.past.facts(), &found.past);
        Ok(Some(Claimable { standing, attempt, row, reject }))
    }
}
