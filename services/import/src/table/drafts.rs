//! The events that one row stands for. Each has the row's own time and nothing that depends on
//! the row's position, so reading a table again repeats its events exactly.

use std::borrow::Cow;
use std::collections::BTreeMap;

use lasthop_events::{Cause, Draft, EventType, Field, Input, Rejection};

use super::Role;

/// A row's cells that have a value, by the name under which they are read.
pub(super) type Values<'a> = BTreeMap<&'static str, Input<'a>>;

pub(super) fn of_row<'a>(
    mut values: Values<'a>,
    role: Role,
    origin_surface: Option<&'a str>,
) -> Result<Vec<Draft>, Rejection> {
    let has_envelope = match (role, values.get("type")) {
        (Role::Events, Some(Input::Text(name))) => {
            EventType::named(name).is_some_and(|of| of.fields().contains(&Field::OriginSurface))
        }
        _ => role == Role::Jobs,
    };
    if let Some(surface) = origin_surface.filter(|_| has_envelope) {
        values.entry("origin_surface").or_insert(surface.into());
    }
    if role == Role::Events {
        if !values.contains_key("occurred_at") {
            return Err(Cause::MissingField.because("occurred_at: missing"));
        }
        let pairs = values.into_iter().map(|(name, value)| (Cow::from(name), value));
        return Ok(vec![Draft::from_pairs(pairs.collect())?]);
    }

    // Only an event may stand for a receipt.
    if !values.contains_key("job_id") {
        return Err(Cause::MissingField.because("job_id: missing"));
    }
    let time = |name| if let Input::Time(time) = values.get(name)? { Some(*time) } else { None };
    let (delivered, failed) = (time("delivered_at"), time("failed_at"));
    // Ties the row's outcome to its own attempt, and its failure to its own copy.
    let send = time("attempted_at").or(delivered.filter(|_| failed.is_some()));
    let recovered = failed.is_some() && failed < delivered;

    let mut drafts = Vec::new();
    for &(column, event_type) in role.times() {
        let Some(at) = time(column) else { continue };
        let mut draft = Draft::new(event_type, values.get("job_id").cloned()).at(at);
        for &field in event_type.fields() {
            let value = match (field, values.get(field.name())) {
                // It would withdraw the copy that the retry delivered.
                (Field::MessageId, _) if recovered && event_type == EventType::DeliveryFailed => {
                    continue;
                }
                (Field::AttemptId, None) => send.map(|at| format!("sent-{at}")).into(),
                (_, value) => value.cloned().into(),
            };
            draft.set(field, value);
        }
        drafts.push(draft);
    }
    Ok(drafts)
}
