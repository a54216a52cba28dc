//! Gathers a provider's word on its messages as a batch of receipts.

use lasthop_events::{Arrival, Batch, Draft, EventType, Field, Input, Rejection};

/// What a provider's status means.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Status {
    /// Accepted, delayed, or not about delivery at all.
    Nothing,
    Delivered,
    /// `code` is the provider's own, and never free text, which may quote the message.
    Failed {
        permanent: bool,
        code: String,
    },
    Seen,
    /// A mail was opened, which counts as seen only if the user says so.
    Opened,
    Unknown(String),
}

/// One thing that a provider says.
pub(crate) struct Word<'a> {
    pub(crate) status: Status,
    pub(crate) message_id: Input<'a>,
    /// Needed where one message has several.
    pub(crate) recipient: Input<'a>,
    /// Absent for the time of arrival.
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

    pub(crate) fn add(&mut self, word: Word<'_>) -> Result<(), Rejection> {
        let is_named = !word.message_id.is_absent();
        let draft = |event_type| Draft::receipt(event_type, &self.surface, word.message_id);
        let draft = match word.status {
            Status::Delivered => draft(EventType::Delivered),
            Status::Failed { permanent, code } => draft(EventType::DeliveryFailed)
                .with(Field::Permanent, permanent.then_some(true))
                .with(Field::Summary, label(code.trim())),
            Status::Seen => draft(EventType::Seen),
            Status::Opened if self.opens_are_seen => draft(EventType::Seen),
            Status::Opened | Status::Nothing => return Ok(()),
            Status::Unknown(status) => {
                self.unknown_statuses.push(label(&status));
                return Ok(());
            }
        };
        if !is_named {
            return Err(missing("the message's id"));
        }
        let draft = draft.with(Field::Thread, word.recipient).with(Field::Witness, self.witness);
        let reading = draft.at(word.at).finish(self.arrival)?;
        self.batch.accept(reading, self.arrival.received_at, None);
        Ok(())
    }
}

fn label(text: &str) -> String {
    text.chars().take(64).collect()
}

pub(crate) fn missing(what: &str) -> Rejection {
    lasthop_events::Cause::MissingField.because(format!("{what}: missing"))
}
