//! The `delivered` events of a job: which stand, which are good, and when they make a whole.

use std::collections::{BTreeMap, BTreeSet};

use lasthop_events::{Event, EventType, Field, Timestamp};

use crate::agreeing::Agreeing;
use crate::envelope::Address;
use crate::of;

pub(crate) struct Copy<'a> {
    pub(crate) event: &'a Event,
    pub(crate) stands: bool,
    pub(crate) at_address: bool,
    /// At the address, but with a hash that the job did not finish with.
    pub(crate) wrong_content: bool,
    /// At the address, but second-hand although the job is gated.
    pub(crate) relayed: bool,
}

impl<'a> Copy<'a> {
    pub(crate) fn surface(&self) -> Option<&'a str> {
        self.event.text(Field::Surface)
    }

    pub(crate) fn is_defective(&self) -> bool {
        self.wrong_content || self.relayed
    }

    pub(crate) fn is_good(&self) -> bool {
        self.stands && self.at_address && !self.is_defective()
    }
}

/// Sorted by time.
pub(crate) struct Copies<'a>(Vec<Copy<'a>>);

impl<'a> Copies<'a> {
    pub(crate) fn of(events: &[&'a Event], address: &Address<'_>, gated: bool) -> Self {
        let failures = Failures::of(events);
        let mut hashes: Vec<&str> =
            of(events, EventType::JobFinished).filter_map(|e| e.text(Field::ContentHash)).collect();
        hashes.sort_unstable();
        let is_foreign = |hash: &str| !hashes.is_empty() && hashes.binary_search(&hash).is_err();
        let copy = |event: &'a Event| {
            let at_address = address.holds(event);
            Copy {
                event,
                stands: !failures.withdraw(event),
                at_address,
                wrong_content: at_address && event.text(Field::ContentHash).is_some_and(is_foreign),
                relayed: at_address && gated && event.get(Field::RelayedBy).is_some(),
            }
        };
        let mut copies: Vec<_> = of(events, EventType::Delivered).map(copy).collect();
        copies.sort_unstable_by_key(|copy| copy.event.occurred_at());
        Self(copies)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Copy<'a>> {
        self.0.iter()
    }

    pub(crate) fn standing(&self) -> impl Iterator<Item = &Copy<'a>> {
        self.all().filter(|copy| copy.stands)
    }

    fn good(&self) -> impl Iterator<Item = &'a Event> {
        self.all().filter(|copy| copy.is_good()).map(|copy| copy.event)
    }

    /// The first moment at which the good copies were the whole result.
    pub(crate) fn whole_at(&self) -> Option<Timestamp> {
        let mut covered = BTreeMap::<u16, BTreeSet<Option<u16>>>::new();
        let completes = |copy: &&Event| {
            copy.count(Field::Parts).is_none_or(|parts| {
                let arrived = covered.entry(parts).or_default();
                arrived.insert(copy.count(Field::Part));
                arrived.len() == usize::from(parts)
            })
        };
        self.good().find(completes).map(Event::occurred_at)
    }

    /// Whether one surface got one part in two messages. Edits of a message are one copy.
    pub(crate) fn duplicated(&self) -> bool {
        let mut first = BTreeMap::new();
        self.0.len() > 1
            && self.good().any(|copy| {
                let message = copy.text(Field::MessageId);
                let key = (copy.text(Field::Surface), copy.count(Field::Part), message.is_some());
                let id = message.or(copy.text(Field::AttemptId));
                id.is_some_and(|id| *first.entry(key).or_insert(id) != id)
            })
    }
}

/// The failures that can withdraw a copy. Each index holds only events that have its id, so
/// agreeing on the id there means having the same one.
struct Failures<'a> {
    by_message: Agreeing<'a>,
    by_attempt: Agreeing<'a>,
    by_attempt_without_message: Agreeing<'a>,
}

impl<'a> Failures<'a> {
    fn of(events: &[&'a Event]) -> Self {
        let having = |id: Field| {
            of(events, EventType::DeliveryFailed).filter(move |failure| failure.get(id).is_some())
        };
        let unnamed = having(Field::AttemptId).filter(|e| e.get(Field::MessageId).is_none());
        Self {
            by_message: Agreeing::on(Field::MessageId, having(Field::MessageId)),
            by_attempt: Agreeing::on(Field::AttemptId, having(Field::AttemptId)),
            by_attempt_without_message: Agreeing::on(Field::AttemptId, unnamed),
        }
    }

    fn withdraw(&self, copy: &'a Event) -> bool {
        let has_message = copy.get(Field::MessageId).is_some();
        let of_attempt =
            if has_message { &self.by_attempt_without_message } else { &self.by_attempt };
        (has_message && self.by_message.earliest(copy, Timestamp(i64::MIN)).is_some())
            || (copy.get(Field::AttemptId).is_some()
                && of_attempt.earliest(copy, copy.occurred_at()).is_some())
    }
}
