//! Finds the message of a bounce that came back by mail, which SendGrid reports with no
//! `sg_message_id`. It has the mail's `smtp-id`, as do the other events, which have both.

use lasthop_events::{Cause, Rejection, Text, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Receipts;
use crate::memory::{Entries, Map};
use crate::receipts::{Status, StatusUpdate};

/// By `smtp-id` and recipient.
const MAILS: Map = Map { name: "sendgrid mails", capacity: 1_000_000 };
/// A sender that sets its own Message-ID may use it again for a resend.
const MAX_SENDS_A_MAIL: usize = 8;

/// What is known of one `smtp-id` and recipient.
#[derive(Default, Serialize, Deserialize)]
struct Known {
    message_ids: Vec<Text>,
    /// A bounce that came before any event that names its message.
    #[serde(skip_serializing_if = "Option::is_none")]
    early: Option<Bounce>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Bounce {
    pub(super) permanent: bool,
    pub(super) code: String,
    pub(super) micros: i64,
}

pub(super) struct Mail<'a> {
    pub(super) smtp_id: &'a str,
    pub(super) recipient: &'a str,
}

impl Mail<'_> {
    /// Learns the mail's message id from an event of the time `at`.
    pub(super) fn learn(
        &self,
        message_id: &str,
        at: Timestamp,
        receipts: &mut Receipts,
        memory: &mut Entries<'_>,
    ) -> Result<(), Rejection> {
        let mut known = self.recall(memory);
        if known.message_ids.iter().all(|id| id != message_id) {
            let ids = &mut known.message_ids;
            ids.drain(..(ids.len() + 1).saturating_sub(MAX_SENDS_A_MAIL));
            ids.push(message_id.into());
            self.remember(&known, memory);
        }
        // The bounce is kept, because this request may yet fail to be stored, and come again.
        match known.early.filter(|bounce| at.0 <= bounce.micros) {
            Some(bounce) => self.report(&bounce, &known.message_ids, receipts),
            None => Ok(()),
        }
    }

    /// A bounce whose message is not known is an error, so that it cannot go unnoticed.
    pub(super) fn bounce(
        &self,
        bounce: Bounce,
        receipts: &mut Receipts,
        memory: &mut Entries<'_>,
    ) -> Result<(), Rejection> {
        let known = self.recall(memory);
        if !known.message_ids.is_empty() {
            return self.report(&bounce, &known.message_ids, receipts);
        }
        self.report(&bounce, self.likely_message_id().as_slice(), receipts)?;
        self.remember(&Known { early: Some(bounce), ..known }, memory);
        Err(Cause::MissingField.because(
            "sg_message_id: missing, and this hook has had no other event with this smtp-id and email",
        ))
    }

    /// An `smtp-id` that SendGrid made itself usually starts with the message's id.
    fn likely_message_id(&self) -> Option<Text> {
        let (id, host) = self.smtp_id.split_once('@')?;
        (host.contains("ismtpd") && !id.is_empty()).then(|| id.into())
    }

    fn report(
        &self,
        bounce: &Bounce,
        message_ids: &[Text],
        receipts: &mut Receipts,
    ) -> Result<(), Rejection> {
        let code = bounce.code.clone();
        let status = match message_ids {
            [_] => Status::Failed { permanent: bounce.permanent, code },
            _ => Status::InDoubt { code, why: "several sends have its smtp-id" },
        };
        message_ids.iter().try_for_each(|id| {
            receipts.add(StatusUpdate {
                status: status.clone(),
                message_id: id.as_str().into(),
                recipient: self.recipient.into(),
                at: Timestamp(bounce.micros).into(),
            })
        })
    }

    fn recall(&self, memory: &mut Entries<'_>) -> Known {
        memory.get(&MAILS, &[self.smtp_id, &self.recipient.to_lowercase()])
    }

    fn remember(&self, known: &Known, memory: &mut Entries<'_>) {
        memory.put(&MAILS, &[self.smtp_id, &self.recipient.to_lowercase()], known);
    }
}
