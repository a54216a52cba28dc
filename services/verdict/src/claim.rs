//! Whether a worker may send a job's result, and the attempt that makes it the only one.

use std::time::Duration;

use lasthop_events::{Draft, Event, EventType, Field, Input, Rejection, Value};

use crate::{Case, Doubt, Facts, Handoff, fold};

/// Marks a claim's attempt. Without it, to guess the id of a sender's own open attempt would pass
/// for repeating a claim.
const CLAIM_LABEL: &str = "lasthop_claim";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The claim's attempt may be stored.
    Open,
    /// It is stored and unsettled, and nothing else speaks against sending.
    Held,
    Refused,
}

/// How a job with these events stands to the claim with this `attempt_id`.
pub fn standing(events: &[&Event], receipts: &[&Event], attempt_id: &str) -> Standing {
    let may_send = |facts: &Facts<'_>| Case::of(facts, Handoff::default()).may_send();
    let facts = fold(events, receipts);
    if may_send(&facts) {
        return Standing::Open;
    }
    let (own, others): (Vec<&Event>, Vec<&Event>) = events.iter().partition(|event| {
        event.event_type() == EventType::DeliveryAttempted
            && event.text(Field::AttemptId) == Some(attempt_id)
    });
    let held = own.iter().any(|attempt| labels(attempt).any(|(key, _)| key == CLAIM_LABEL))
        && matches!(facts.doubt, Some(Doubt::NoOutcome | Doubt::NoReceipt))
        && may_send(&fold(&others, receipts));
    if held { Standing::Held } else { Standing::Refused }
}

/// The attempt to store for a claim, of which `asked` is the draft as built. It comes after all else
/// of the job, whatever the clocks say, so that no earlier failure settles it.
pub fn claimed_attempt(
    mut draft: Draft,
    asked: &Event,
    events: &[&Event],
    receipts: &[&Event],
) -> Result<Event, Rejection> {
    let facts = fold(events, receipts);
    let surface = asked.text(Field::Surface).or(facts.has_address.then_some(facts.surface));
    let is_home = surface.is_none_or(|surface| surface == facts.surface || !facts.has_address);
    draft.set(Field::Surface, surface.into());
    draft.set(Field::Thread, asked.text(Field::Thread).or(facts.thread.filter(|_| is_home)).into());
    let marked = labels(asked).chain([(CLAIM_LABEL, "true")]);
    draft.set(Field::Labels, Input::Map(marked.map(|(k, v)| (k.into(), v.into())).collect()));
    let after = events.iter().chain(receipts).map(|it| it.occurred_at() + Duration::from_micros(1));
    draft.at(after.fold(asked.occurred_at(), Ord::max)).build()
}

fn labels(event: &Event) -> impl Iterator<Item = (&str, &str)> {
    let pairs = if let Some(Value::Labels(all)) = event.get(Field::Labels) { &**all } else { &[] };
    pairs.iter().map(|(key, value)| (key.as_str(), value.as_str()))
}
