//! The `messages` webhook of WhatsApp's Cloud API.

use hmac::Hmac;
use lasthop_events::{Input, Rejection, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::Sha256;

use super::{Provider, Setup, input, is_same_secret, is_signed, json, list, required_text};
use crate::hook::Reading;
use crate::memory::{Entries, Map};
use crate::receipts::{Status, StatusUpdate};
use crate::{Receipts, Request};

/// The failures that are known to pass. Each stops a message before it is sent to any device.
const TRANSIENT: [u64; 5] = [
    130_429, // The number's rate limit.
    131_016, // A service is down for now.
    131_056, // The rate limit for one recipient.
    131_057, // The account is in maintenance.
    133_004, // The server is down for now.
];

/// By message id.
const OUTCOMES: Map = Map { name: "whatsapp outcomes", capacity: 1_000_000 };

/// A message can reach one of a person's devices and fail on another. WhatsApp then reports both,
/// in either order.
#[derive(Default, Serialize, Deserialize)]
struct Outcome {
    arrived: bool,
    /// The time of the latest failure that became a receipt, in microseconds.
    failed_at: Option<i64>,
}

struct WhatsApp {
    app_secret: String,
    verify_token: Option<String>,
}

pub(super) fn new(setup: Setup<'_>) -> Result<Box<dyn Provider>, String> {
    Ok(Box::new(WhatsApp { app_secret: setup.secret, verify_token: setup.verify_token }))
}

impl Provider for WhatsApp {
    fn verify(&self, request: &Request<'_>) -> Result<(), String> {
        let digits = request.header("x-hub-signature-256").strip_prefix("sha256=");
        let signature = hex::decode(digits.unwrap_or_default()).unwrap_or_default();
        is_signed::<Hmac<Sha256>>(self.app_secret.as_bytes(), &[request.body], &signature)
            .then_some(())
            .ok_or_else(|| "X-Hub-Signature-256 is wrong: check the app secret".to_owned())
    }

    fn read(&self, body: &[u8], reading: &mut Reading<'_, '_>) -> Result<(), Rejection> {
        for entry in list(&json(body)?, "entry")? {
            // Changes with no statuses are messages that came in, and news of the account.
            let values = list(entry, "changes")?.iter().map(|change| &change["value"]);
            for value in values.filter(|value| !value["statuses"].is_null()) {
                for item in list(value, "statuses")? {
                    reading.item(item, |receipts, memory| read_status(item, receipts, memory));
                }
            }
        }
        Ok(())
    }

    fn remembers(&self) -> bool {
        true
    }

    fn harmless_fields(&self) -> &'static [&'static str] {
        &["object", "field", "id", "status", "timestamp", "recipient_id", "code"]
    }

    fn handshake(&self, query: &str) -> Result<String, String> {
        let own = self.verify_token.as_ref().ok_or("give this hook a verify_token_env")?;
        let field = |wanted: &str| {
            let mut pairs = form_urlencoded::parse(query.as_bytes());
            pairs.find(|(name, _)| name == wanted).unwrap_or_default().1
        };
        let is_ours = is_same_secret(&field("hub.verify_token"), own);
        is_ours
            .then(|| field("hub.challenge").into())
            .ok_or_else(|| "the verify token is wrong".into())
    }
}

fn read_status(
    item: &Value,
    receipts: &mut Receipts,
    memory: &mut Entries<'_>,
) -> Result<(), Rejection> {
    let status = match required_text(item, "status")? {
        "sent" => Status::Nothing,
        "delivered" => Status::Delivered,
        "read" | "played" => Status::Seen,
        "failed" => {
            let code = item["errors"][0]["code"].as_u64();
            let permanent = code.is_none_or(|code| !TRANSIENT.contains(&code));
            Status::Failed {
                permanent,
                code: code.map_or("failed".into(), |it| format!("failed {it}")),
            }
        }
        other => Status::Unknown(other.to_owned()),
    };
    // A person's number is spelt in several ways, and the id tells their message from any other.
    let in_group = item["recipient_type"] == "group";
    let recipient = if in_group { input(&item["recipient_id"]) } else { Input::Null };
    let (message_id, at) = (input(&item["id"]), input(&item["timestamp"]));
    let update = StatusUpdate { status, message_id, recipient, at };
    match (&update.status, item["id"].as_str()) {
        (Status::Delivered | Status::Seen | Status::Failed { .. }, Some(id)) => {
            add_outcome(id, update, receipts, memory)
        }
        _ => receipts.add(update),
    }
}

fn add_outcome(
    id: &str,
    update: StatusUpdate<'_>,
    receipts: &mut Receipts,
    memory: &mut Entries<'_>,
) -> Result<(), Rejection> {
    let (mut outcome, at): (Outcome, _) =
        (memory.get(&OUTCOMES, &[id]), receipts.time(update.at.clone())?);
    if matches!(update.status, Status::Failed { .. }) {
        // Unlike a mail, a message that has reached a device does not bounce.
        if outcome.arrived {
            return Ok(());
        }
        outcome.failed_at = outcome.failed_at.max(Some(at.0));
    } else {
        outcome.arrived = true;
        // The failure is stored already, and cannot be taken back.
        if let Some(failed_at) = outcome.failed_at {
            let (code, why) = ("failed".to_owned(), "it reached another device");
            let (status, at) = (Status::InDoubt { code, why }, Timestamp(failed_at).into());
            receipts.add(StatusUpdate { status, at, ..update.clone() })?;
        }
    }
    receipts.add(update)?;
    memory.put(&OUTCOMES, &[id], &outcome);
    Ok(())
}
