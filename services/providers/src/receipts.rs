//! Turns a provider's status updates into a batch of receipts.

use std::collections::BTreeMap;

use lasthop_events::{
    Arrival, Batch, DOUBT_LABEL, Draft, EventType, Field, Input, Rejection, Timestamp,
};

/// What a provider's status means.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Status {
    /// Accepted, delayed, or not about delivery at all.
    Nothing,
    Delivered,
    /// It is `permanent` unless its cause is known to pass. `code` is the provider's own, and never
    /// free text, which may quote the message.
    Failed {
        permanent: bool,
        code: String,
    },
    /// It is said to have failed, but may have arrived all the same, for the reason `why`.
    InDoubt {
        code: String,
        why: &'static str,
    },
    Seen,
    /// A mail was opened, which counts as seen only if the user says so.
    Opened,
    Unknown(String),
}

/// What a provider says of one message.
#[derive(Clone)]
pub(crate) struct StatusUpdate<'a> {
    pub(crate) status: Status,
    pub(crate) message_id: Input<'a>,
    /// It is needed where one message has several recipients.
    pub(crate) recipient: Input<'a>,
    /// If it is absent, the time of arrival is used.
    pub(crate) at: Input<'a>,
}

pub struct Receipts {
    pub batch: Batch,
    /// Each status that this release does not know, as often as it came.
    pub unknown_statuses: Vec<String>,
    pub arrival: Arrival,
    witness: &'static str,
    surface: String,
    pub(crate) opens_are_seen: bool,
}

impl Receipts {
    pub fn new(witness: &'static str, surface: &str, arrival: Arrival) -> Self {
        Self {
            batch: Batch::default(),
            unknown_statuses: Vec::new(),
            arrival,
            witness,
            surface: surface.to_owned(),
            opens_are_seen: false,
        }
    }

    pub(crate) fn add(&mut self, update: StatusUpdate<'_>) -> Result<(), Rejection> {
        let draft = |event_type| self.draft(event_type, &update);
        let failure = |permanent: bool, summary: String| {
            Ok(draft(EventType::DeliveryFailed)?
                .with(Field::Permanent, permanent.then_some(true))
                .with(Field::Summary, summary))
        };
        match &update.status {
            Status::Delivered => self.accept(draft(EventType::Delivered)?),
            Status::Failed { permanent, code } => self.accept(failure(*permanent, label(code))?),
            Status::InDoubt { code, why } => {
                let doubt = BTreeMap::from([(DOUBT_LABEL, *why)]);
                self.accept(failure(true, label(code))?.with(Field::Labels, doubt))
            }
            Status::Seen => self.accept(draft(EventType::Seen)?),
            Status::Opened if self.opens_are_seen => self.accept(draft(EventType::Seen)?),
            Status::Opened | Status::Nothing => Ok(()),
            Status::Unknown(status) => {
                self.unknown_statuses.push(label(status));
                Ok(())
            }
        }
    }

    /// The time that a receipt would have, read as any event's is.
    pub(crate) fn time(&self, at: Input<'_>) -> Result<Timestamp, Rejection> {
        let any = Draft::receipt(EventType::Seen, &self.surface, "any");
        Ok(any.at(at).finish(self.arrival)?.event.occurred_at())
    }

    fn draft(&self, event_type: EventType, update: &StatusUpdate<'_>) -> Result<Draft, Rejection> {
        if update.message_id.is_absent() {
            return Err(missing("the message's id"));
        }
        Ok(Draft::receipt(event_type, &self.surface, update.message_id.clone())
            .with(Field::Thread, update.recipient.clone())
            .with(Field::Witness, self.witness)
            .at(update.at.clone()))
    }

    fn accept(&mut self, draft: Draft) -> Result<(), Rejection> {
        self.batch.accept(draft.finish(self.arrival)?, self.arrival.received_at, None);
        Ok(())
    }
}

/// Cuts a provider's status or code to a length that is safe to keep.
pub(crate) fn label(text: &str) -> String {
    text.trim().chars().take(64).collect()
}

pub(crate) fn missing(what: &str) -> Rejection {
    lasthop_events::Cause::MissingField.because(format!("{what}: missing"))
}
