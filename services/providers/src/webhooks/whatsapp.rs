//! The `messages` webhook of WhatsApp's Cloud API.

use hmac::Hmac;
use lasthop_events::{Input, Rejection};
use serde_json::Value;
use sha2::Sha256;

use super::{Provider, Setup, input, is_same_secret, is_signed, json, list, word};
use crate::hook::Reading;
use crate::receipts::{Status, Word};
use crate::{Receipts, Request};

/// The number cannot take messages or has opted out, or the window for a reply has closed.
const PERMANENT: [u64; 4] = [131_021, 131_026, 131_047, 131_050];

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

    fn read(&self, body: &[u8], reading: &mut Reading<'_>) -> Result<(), Rejection> {
        for entry in list(&json(body)?, "entry")? {
            // Changes with no statuses are messages that came in, and news of the account.
            let values = list(entry, "changes")?.iter().map(|change| &change["value"]);
            for value in values.filter(|value| !value["statuses"].is_null()) {
                for item in list(value, "statuses")? {
                    reading.item(item, |receipts| read_status(item, receipts));
                }
            }
        }
        Ok(())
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

fn read_status(item: &Value, receipts: &mut Receipts) -> Result<(), Rejection> {
    let status = match word(item, "status")? {
        "sent" => Status::Nothing,
        "delivered" => Status::Delivered,
        "read" | "played" => Status::Seen,
        "failed" => {
            let code = item["errors"][0]["code"].as_u64();
            let permanent = code.is_some_and(|code| PERMANENT.contains(&code));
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
    receipts.add(Word { status, message_id, recipient, at })
}
