//! SendGrid's signed Event Webhook.

mod late_bounce;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lasthop_events::{Cause, Rejection};
use p256::ecdsa::signature::Verifier;
use p256::ecdsa::{Signature, VerifyingKey};
use p256::pkcs8::DecodePublicKey;
use serde_json::Value;

use self::late_bounce::{Bounce, Mail};
use super::{Provider, Setup, id, input, json, required_text};
use crate::hook::Reading;
use crate::memory::Entries;
use crate::receipts::{Status, StatusUpdate, label, missing};
use crate::{Receipts, Request, smtp};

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

    fn read(&self, body: &[u8], reading: &mut Reading<'_, '_>) -> Result<(), Rejection> {
        let Value::Array(items) = json(body)? else {
            return Err(Cause::Malformed.because("not a list of events"));
        };
        // SendGrid keeps no order, and a late bounce needs the events that name its message.
        let (named, nameless): (Vec<_>, Vec<_>) = items.iter().partition(|item| is_named(item));
        for item in named.into_iter().chain(nameless) {
            reading.item(item, |receipts, memory| read_event(item, receipts, memory));
        }
        Ok(())
    }

    fn remembers(&self) -> bool {
        true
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

fn is_named(item: &Value) -> bool {
    !input(&item["sg_message_id"]).is_absent()
}

fn read_event(
    item: &Value,
    receipts: &mut Receipts,
    memory: &mut Entries<'_>,
) -> Result<(), Rejection> {
    let (status, at) = (status(item)?, input(&item["timestamp"]));
    let message_id = is_named(item).then(|| id(item, "sg_message_id")).transpose()?.map(id_of_send);
    let text = |name: &str| {
        let text = item[name].as_str()?.trim().trim_matches(['<', '>']);
        (!text.is_empty()).then_some(text)
    };
    let mail = text("smtp-id").zip(text("email"));
    match (mail.map(|(smtp_id, recipient)| Mail { smtp_id, recipient }), message_id, &status) {
        (Some(mail), Some(message_id), _) => {
            mail.learn(message_id, receipts.time(at.clone())?, receipts, memory)?;
        }
        (Some(mail), None, Status::Failed { permanent, code }) => {
            let (permanent, code, micros) = (*permanent, label(code), receipts.time(at)?.0);
            return mail.bounce(Bounce { permanent, code, micros }, receipts, memory);
        }
        _ => {}
    }
    let (message_id, recipient) = (message_id.into(), input(&item["email"]));
    receipts.add(StatusUpdate { status, message_id, recipient, at })
}

fn status(item: &Value) -> Result<Status, Rejection> {
    let recipient = input(&item["email"]);
    Ok(match required_text(item, "event")? {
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
            let code = item["status"].as_str().unwrap_or_default().trim();
            let blocked = name == "bounce" && item["type"] == "blocked";
            // SendGrid calls every block temporary, though the server's own code may deny that.
            let passes = blocked && (code.is_empty() || smtp::may_pass(code));
            let name = if blocked { "blocked" } else { name };
            Status::Failed { permanent: !passes, code: format!("{name} {code}") }
        }
        other => Status::Unknown(other.to_owned()),
    })
}

/// The `X-Message-Id` that the send was answered with. Routing data follows it after a dot, and
/// older ids have dots of their own.
fn id_of_send(id: &str) -> &str {
    let routing = [".filter", ".recvd", ".stfilter"].iter().filter_map(|it| id.find(it)).min();
    &id[..routing.or(id.find('.')).unwrap_or(id.len())]
}
