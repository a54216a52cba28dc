//! A module for each provider that calls a webhook, behind one interface.

mod matrix;
mod resend;
mod sendgrid;
mod twilio;
mod whatsapp;

use hmac::{KeyInit, Mac};
use lasthop_events::{Cause, Input, MAX_ID_BYTES, Rejection};
use serde_json::Value;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::Request;
use crate::hook::Reading;
use crate::receipts::missing;

/// Each provider's name, which is also the `witness` of its receipts, and how to set it up.
pub(crate) const PROVIDERS: [(&str, Make); 5] = [
    ("twilio", twilio::new),
    ("whatsapp", whatsapp::new),
    ("sendgrid", sendgrid::new),
    ("resend", resend::new),
    ("matrix", matrix::new),
];

type Make = fn(Setup<'_>) -> Result<Box<dyn Provider>, String>;

pub(crate) struct Setup<'a> {
    pub(crate) secret: String,
    pub(crate) verify_token: Option<String>,
    /// The service's public URL, with no slash at its end.
    pub(crate) public_url: Option<&'a str>,
}

/// No error may quote a secret or a message's text.
pub(crate) trait Provider: Send + Sync {
    /// Checks that the request is the provider's, before anything in it is believed.
    fn verify(&self, request: &Request<'_>) -> Result<(), String>;

    /// After an error, the body is kept in `rejected`.
    fn read(&self, body: &[u8], reading: &mut Reading<'_, '_>) -> Result<(), Rejection>;

    /// The fields whose values stay in a payload that is kept.
    fn harmless_fields(&self) -> &'static [&'static str];

    /// Whether it uses its memory, which then needs a file.
    fn remembers(&self) -> bool {
        false
    }

    fn handshake(&self, _query: &str) -> Result<String, String> {
        Err("this provider makes no GET requests".to_owned())
    }
}

/// Whether `signature` is the HMAC of these pieces, joined.
fn is_signed<M: Mac + KeyInit>(key: &[u8], pieces: &[&[u8]], signature: &[u8]) -> bool {
    let mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
    pieces.iter().fold(mac, Mac::chain_update).verify_slice(signature).is_ok()
}

/// Takes the same time whatever the two are.
fn is_same_secret(given: &str, own: &str) -> bool {
    Sha256::digest(given).ct_eq(&Sha256::digest(own)).into()
}

fn json(body: &[u8]) -> Result<Value, Rejection> {
    serde_json::from_slice(body)
        .map_err(|error| Cause::Malformed.because(format!("not JSON: {error}")))
}

fn list<'a>(object: &'a Value, name: &str) -> Result<&'a [Value], Rejection> {
    object[name].as_array().map(Vec::as_slice).ok_or_else(|| missing(&format!("the list {name}")))
}

fn required_text<'a>(object: &'a Value, name: &str) -> Result<&'a str, Rejection> {
    object[name].as_str().ok_or_else(|| missing(name))
}

/// An id that is to be remembered. Its length is bounded, as it is in an event.
fn id<'a>(object: &'a Value, name: &str) -> Result<&'a str, Rejection> {
    let too_long = || Cause::InvalidField.because(format!("{name}: over {MAX_ID_BYTES} bytes"));
    Some(required_text(object, name)?).filter(|id| id.len() <= MAX_ID_BYTES).ok_or_else(too_long)
}

fn input(value: &Value) -> Input<'_> {
    match value {
        Value::Null => Input::Null,
        Value::String(text) => text.into(),
        Value::Number(number) => Input::Number(number.to_string().into()),
        _ => Input::Unusable,
    }
}
