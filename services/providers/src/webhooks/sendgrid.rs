//! SendGrid's signed Event Webhook.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lasthop_events::{Cause, Rejection};
use p256::ecdsa::signature::Verifier;
use p256::ecdsa::{Signature, VerifyingKey};
use p256::pkcs8::DecodePublicKey;
use serde_json::Value;

use super::{Provider, Setup, input, json, word};
use crate::hook::Reading;
use crate::receipts::{Status, Word, missing};
use crate::{Receipts, Request};

struct SendGrid(VerifyingKey);

pub(super) fn new(setup: Setup<'_>) -> Result<Box<dyn Provider>, String> {
    let der = STANDARD.decode(&setup.secret).unwrap_or_default();
    let key = VerifyingKey::from_public_key_der(&der).map_err(|_| {
        "the secret is not the webhook's verification key, which starts with MFkw; it takes no API key"
    })?;
    Ok(Box::new(SendGrid(key)))
}

impl Provider for SendGrid {
    /// The time is not checked: SendGrid retries for a day, and a repeat is harmless.
    fn verify(&self, request: &Request<'_>) -> Result<(), String> {
        let header = |name| request.header(&format!("x-twilio-email-event-webhook-{name}"));
        let der = STANDARD.decode(header("signature")).unwrap_or_default();
        let signed = [header("timestamp").as_bytes(), request.body].concat();
        Signature::from_der(&der).and_then(|it| self.0.verify(&signed, &it)).map_err(|_| {
            "the signature is wrong: check that signing is on, and the verification key".to_owned()
        })
    }

    fn read(&self, body: &[u8], reading: &mut Reading<'_>) -> Result<(), Rejection> {
        let Value::Array(items) = json(body)? else {
            return Err(Cause::Malformed.because("not a list of events"));
        };
        items.iter().for_each(|item| reading.item(item, |receipts| read_event(item, receipts)));
        Ok(())
    }

    fn harmless_fields(&self) -> &'static [&'static str] {
        &[
            "event",
            "type",
            "status",
            "email",
            "timestamp",
            "sg_message_id",
            "sg_event_id",
            "smtp-id",
        ]
    }
}

fn read_event(item: &Value, receipts: &mut Receipts) -> Result<(), Rejection> {
    let recipient = input(&item["email"]);
    let status = match word(item, "event")? {
        "processed" | "deferred" | "spamreport" | "account_status_change" => Status::Nothing,
        "unsubscribe" | "group_unsubscribe" | "group_resubscribe" => Status::Nothing,
        "open" | "click" if item["sg_machine_open"] == true || recipient.is_absent() => {
            Status::Nothing
        }
        "open" | "click" => Status::Opened,
        // All of a mail's recipients share its id.
        "delivered" | "bounce" | "dropped" if recipient.is_absent() => {
            return Err(missing("email"));
        }
        "delivered" => Status::Delivered,
        name @ ("bounce" | "dropped") => {
            let (blocked, code) = (item["type"] == "blocked", item["status"].as_str());
            let name = if blocked { "blocked" } else { name };
            Status::Failed {
                permanent: !blocked,
                code: format!("{name} {}", code.unwrap_or_default()),
            }
        }
        other => Status::Unknown(other.to_owned()),
    };
    let message_id = item["sg_message_id"].as_str().map(id_of_send).into();
    receipts.add(Word { status, message_id, recipient, at: input(&item["timestamp"]) })
}

/// The `X-Message-Id` that the send was answered with. Routing data follows it after a dot, and
/// older ids have dots of their own.
fn id_of_send(id: &str) -> &str {
    let routing = [".filter", ".recvd", ".stfilter"].iter().filter_map(|it| id.find(it)).min();
    &id[..routing.or(id.find('.')).unwrap_or(id.len())]
}
