//! Sends that began at the address, and whether their outcome became known.

use lasthop_events::{Event, EventType, Field, Timestamp};

use crate::agreeing::Agreeing;
use crate::envelope::Address;
use crate::of;

struct Attempt<'a> {
    part: Option<u16>,
    began_at: Timestamp,
    id: Option<&'a str>,
    settled_at: Option<Timestamp>,
}

/// Sorted by part, then time.
pub(crate) struct Attempts<'a>(Vec<Attempt<'a>>);

impl<'a> Attempts<'a> {
    pub(crate) fn of(events: &[&'a Event], address: &Address<'_>) -> Self {
        let mut attempts = of(events, EventType::DeliveryAttempted)
            .filter(|event| address.holds(event))
            .peekable();
        if attempts.peek().is_none() {
            return Self(Vec::new());
        }
        let outcomes =
            of(events, EventType::Delivered).chain(of(events, EventType::DeliveryFailed));
        let outcomes = Agreeing::on(Field::AttemptId, outcomes);
        let mut attempts: Vec<_> = attempts
            .map(|event| Attempt {
                part: event.count(Field::Part),
                began_at: event.occurred_at(),
                id: event.text(Field::AttemptId),
                settled_at: outcomes.earliest(event, event.occurred_at()),
            })
            .collect();
        attempts.sort_unstable_by_key(|attempt| (attempt.part, attempt.began_at));
        Self(attempts)
    }

    pub(crate) fn any_unsettled(&self) -> bool {
        self.0.iter().any(|attempt| attempt.settled_at.is_none())
    }

    /// Whether a send began under a new id while an earlier one of the same part was open.
    pub(crate) fn resent_blindly(&self) -> bool {
        self.0.chunk_by(|a, b| a.part == b.part).any(|of_part| {
            // The two ids that stay open longest, of the attempts so far: whatever the next
            // attempt's id is, one of them differs from it.
            let mut open: Vec<(Timestamp, &str)> = Vec::new();
            of_part.chunk_by(|a, b| a.began_at == b.began_at).any(|at_once| {
                let named = || at_once.iter().filter_map(|attempt| Some((attempt, attempt.id?)));
                let blind = named().any(|(attempt, id)| {
                    open.iter().any(|(until, other)| *other != id && *until > attempt.began_at)
                });
                for (attempt, id) in named() {
                    let until = attempt.settled_at.unwrap_or(Timestamp(i64::MAX));
                    match open.iter_mut().find(|(_, other)| *other == id) {
                        Some((held, _)) => *held = until.max(*held),
                        None => open.push((until, id)),
                    }
                    open.sort_unstable_by(|a, b| b.cmp(a));
                    open.truncate(2);
                }
                blind
            })
        })
    }
}
