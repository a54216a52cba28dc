//! Twilio's status callbacks for messages. They state no time, and each has one recipient.

use std::borrow::Cow;
use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::Hmac;
use http::Uri;
use lasthop_events::{Input, Rejection};
use sha1::Sha1;
use sha2::Sha256;

use super::{Provider, Setup, is_signed};
use crate::Request;
use crate::hook::Reading;
use crate::receipts::{Status, StatusUpdate, missing};

/// The failures that are known to pass.
const TRANSIENT: [&str; 7] = [
    "30001", // Twilio's queue overflowed.
    "30003", // The handset is off or has no signal.
    "30017", // The carrier's network is congested.
    "30022", // The carrier's rate limit.
    "30036", // It expired in Twilio's queue.
    "63017", // The account's rate limit.
    "63018", // The channel's rate limit.
];

struct Twilio {
    token: String,
    /// The public URL as given, with its port and without, since Twilio may sign any of them.
    roots: [String; 3],
}

pub(super) fn new(setup: Setup<'_>) -> Result<Box<dyn Provider>, String> {
    let advice = "Twilio signs the address that it calls: set public_url, above any [table], to \
                  this service's, such as https://lasthop.example.com";
    let given = setup.public_url.ok_or(advice)?;
    let url: Uri = given.parse().map_err(|_| advice)?;
    let (scheme, host) = url.scheme_str().zip(url.host()).ok_or(advice)?;
    let port = url.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
    let root = |port: &str| format!("{scheme}://{host}{port}{}", url.path().trim_end_matches('/'));
    let roots = [given.to_owned(), root(""), root(&format!(":{port}"))];
    Ok(Box::new(Twilio { token: setup.secret, roots }))
}

impl Provider for Twilio {
    fn verify(&self, request: &Request<'_>) -> Result<(), String> {
        let signature = STANDARD.decode(request.header("x-twilio-signature")).unwrap_or_default();
        let pairs: BTreeSet<_> = form_urlencoded::parse(request.body).collect();
        let form: String = pairs.iter().flat_map(|(name, value)| [&**name, &**value]).collect();
        let settings = request.header("x-twilio-webhooks-signature-settings");
        let check = match settings.to_ascii_uppercase().contains("HMAC_SHA256") {
            true => is_signed::<Hmac<Sha256>>,
            false => is_signed::<Hmac<Sha1>>,
        };
        let is_for = |root: &String| {
            let signed = [root, request.target, &form].map(str::as_bytes);
            check(self.token.as_bytes(), &signed, &signature)
        };
        let advice = "X-Twilio-Signature is wrong: check the auth token, and that public_url is \
                      the address that Twilio calls";
        self.roots.iter().any(is_for).then_some(()).ok_or_else(|| advice.to_owned())
    }

    fn read(&self, body: &[u8], reading: &mut Reading<'_, '_>) -> Result<(), Rejection> {
        let field = |wanted: &str| {
            form_urlencoded::parse(body).find(|(name, _)| name == wanted).map(|(_, value)| value)
        };
        let is_read = field("EventType").is_some_and(|it| it == "READ");
        let name = is_read.then_some(Cow::from("read"));
        let name = name.or_else(|| field("MessageStatus")).or_else(|| field("SmsStatus"));
        let status = match &*name.ok_or_else(|| missing("MessageStatus"))? {
            "accepted" | "scheduled" | "queued" | "sending" | "sent" => Status::Nothing,
            "receiving" | "received" => Status::Nothing,
            "delivered" => Status::Delivered,
            "read" => Status::Seen,
            name @ ("failed" | "undelivered" | "canceled") => {
                let code = field("ErrorCode").unwrap_or_default();
                Status::Failed {
                    permanent: !TRANSIENT.contains(&&*code),
                    code: format!("{name} {code}"),
                }
            }
            other => Status::Unknown(other.to_owned()),
        };
        let message_id =
            field("MessageSid").or_else(|| field("SmsSid")).map_or(Input::Null, Input::Text);
        reading.receipts.add(StatusUpdate {
            status,
            message_id,
            recipient: Input::Null,
            at: Input::Null,
        })
    }

    fn harmless_fields(&self) -> &'static [&'static str] {
        &["MessageSid", "SmsSid", "MessageStatus", "SmsStatus", "EventType", "ErrorCode"]
    }
}
