//! Resend's webhooks, which Svix signs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::Hmac;
use lasthop_events::Rejection;
use serde_json::Value;
use sha2::Sha256;

use super::{Provider, Setup, input, is_signed, json, list, required_text};
use crate::Request;
use crate::hook::Reading;
use crate::receipts::{Status, StatusUpdate, missing};

/// Each retry is signed anew.
const TOLERANCE_SECONDS: f64 = 300.0;
/// The one reason for `email.failed` that is known to pass.
const DAILY_QUOTA: &str = "reached_daily_quota";

struct Resend {
    key: Vec<u8>,
}

pub(super) fn new(setup: Setup<'_>) -> Result<Box<dyn Provider>, String> {
    let key = STANDARD.decode(setup.secret.trim_start_matches("whsec_")).unwrap_or_default();
    if key.is_empty() {
        return Err(
            "the secret is not the webhook's signing secret, which starts with whsec_".into()
        );
    }
    Ok(Box::new(Resend { key }))
}

impl Provider for Resend {
    fn verify(&self, request: &Request<'_>) -> Result<(), String> {
        let (id, time) = (request.header("svix-id"), request.header("svix-timestamp"));
        let signed = [id.as_bytes(), b".", time.as_bytes(), b".", request.body];
        // There are two while a secret is being replaced, and each costs a pass over the body.
        let listed = request.header("svix-signature").split(' ').take(8);
        let mut signatures = listed.filter_map(|it| STANDARD.decode(it.strip_prefix("v1,")?).ok());
        if !signatures.any(|it| is_signed::<Hmac<Sha256>>(&self.key, &signed, &it)) {
            return Err("svix-signature is wrong: check the signing secret".to_owned());
        }
        let now = request.arrival.received_at.seconds();
        let is_recent = time.parse().is_ok_and(|at: f64| (now - at).abs() <= TOLERANCE_SECONDS);
        let advice = "svix-timestamp is over five minutes off: check this service's clock";
        is_recent.then_some(()).ok_or_else(|| advice.to_owned())
    }

    fn read(&self, body: &[u8], reading: &mut Reading<'_, '_>) -> Result<(), Rejection> {
        let event = json(body)?;
        let data = &event["data"];
        let status = match required_text(&event, "type")?.strip_prefix("email.") {
            None | Some("scheduled" | "sent" | "delivery_delayed" | "complained" | "received") => {
                return Ok(());
            }
            // With several recipients, nothing says whose open it is.
            Some("opened" | "clicked") if data["to"].as_array().is_none_or(|to| to.len() != 1) => {
                return Ok(());
            }
            Some("opened" | "clicked") => Status::Opened,
            Some("delivered") => Status::Delivered,
            Some("bounced") => bounce(&data["bounce"]),
            Some("failed") => {
                // Any other reason is left out of the code, since it may be free text.
                let quota = data["failed"]["reason"].as_str().filter(|it| *it == DAILY_QUOTA);
                let code = format!("failed {}", quota.unwrap_or_default());
                Status::Failed { permanent: quota.is_none(), code }
            }
            Some("suppressed") => Status::Failed { permanent: true, code: "suppressed".to_owned() },
            Some(other) => {
                let status = Status::Unknown(format!("email.{other}"));
                return reading.receipts.add(update_for(status, &event, None));
            }
        };
        let recipients: Vec<_> = list(data, "to")?.iter().filter_map(Value::as_str).collect();
        if recipients.is_empty() {
            return Err(missing("to"));
        }
        let add = |to| reading.receipts.add(update_for(status.clone(), &event, Some(address(to))));
        recipients.into_iter().try_for_each(add)
    }

    fn harmless_fields(&self) -> &'static [&'static str] {
        &["type", "subType", "created_at", "email_id"]
    }
}

fn bounce(bounce: &Value) -> Status {
    let [kind, detail] = ["type", "subType"].map(|it| bounce[it].as_str().unwrap_or_default());
    let code = format!("bounced {kind} {detail}");
    match (kind, detail) {
        // An out-of-office reply looks the same. `email.delivered` does not tell the two apart,
        // since a real bounce can follow it too.
        ("Transient", "General") => Status::InDoubt { code, why: "it may be an auto-reply" },
        ("Transient", "MailboxFull") => Status::Failed { permanent: false, code },
        _ => Status::Failed { permanent: true, code },
    }
}

/// The inner `created_at` is the send's, and `message_id` is not what the send was answered with.
fn update_for<'a>(
    status: Status,
    event: &'a Value,
    recipient: Option<&'a str>,
) -> StatusUpdate<'a> {
    let (message_id, at) = (input(&event["data"]["email_id"]), input(&event["created_at"]));
    StatusUpdate { status, message_id, recipient: recipient.into(), at }
}

/// The address in `Name <address>`.
fn address(recipient: &str) -> &str {
    let bracketed = recipient.trim().strip_suffix('>').and_then(|it| it.rsplit_once('<'));
    bracketed.map_or(recipient, |(_, address)| address)
}
