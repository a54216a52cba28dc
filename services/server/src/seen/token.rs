//! The form of a token: a JSON Web Token signed with HS256, so that any JWT library can make one.
//!
//! The `jsonwebtoken` crate is not used. Its backends bring either AWS-LC, a large C library, or RSA
//! and three elliptic curves, where one HMAC is all that a token needs here.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use lasthop_events::{Draft, Event, EventType, Field, Input, Timestamp, json};
use sha2::Sha256;

const HEADER: &str = r#"{"alg":"HS256","typ":"JWT"}"#;
/// Everyone who is shown a token can try guesses against it, so a short secret would not last.
const LEAST_SECRET_BYTES: usize = 32;
/// The year 5138. A later `exp` is in milliseconds by mistake, and would never pass.
const LATEST_EXPIRY: f64 = 1e11;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("the secret is under 32 bytes: make one with `openssl rand -hex 32`")]
    ShortSecret,
    #[error("not a valid token: {0}")]
    Invalid(String),
    #[error("the token is not signed with this service's LASTHOP_RECEIPT_SECRET, using HS256")]
    Signature,
    #[error("the token has expired: sign a new one each time that the result is shown")]
    Expired,
}

fn invalid(cause: impl ToString) -> TokenError {
    TokenError::Invalid(cause.to_string())
}

/// Signs and checks tokens. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct SeenKey(Hmac<Sha256>);

impl SeenKey {
    pub fn new(secret: &str) -> Result<Self, TokenError> {
        let mac = Hmac::new_from_slice(secret.as_bytes()).ok();
        mac.filter(|_| secret.len() >= LEAST_SECRET_BYTES).map(Self).ok_or(TokenError::ShortSecret)
    }

    /// Refuses a payload that the service would refuse, so that the fault shows where it is made.
    pub fn sign(&self, payload: &serde_json::Value) -> Result<String, TokenError> {
        let payload = payload.to_string();
        read_payload(payload.as_bytes())?;
        let signed = format!("{}.{}", BASE64.encode(HEADER), BASE64.encode(payload));
        let signature = self.0.clone().chain_update(&signed).finalize().into_bytes();
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }

    /// The `seen` event that a token stands for. The header is signed but never read, so it
    /// cannot choose another algorithm.
    pub(super) fn verify(&self, token: &str, now: Timestamp) -> Result<Event, TokenError> {
        let shape = || invalid("expected a JSON Web Token, which has three parts joined by dots");
        let (signed, signature) = token.rsplit_once('.').ok_or_else(shape)?;
        let (_, payload) = signed.split_once('.').ok_or_else(shape)?;
        let signature = BASE64.decode(signature).map_err(invalid)?;
        let mac = self.0.clone().chain_update(signed);
        mac.verify_slice(&signature).map_err(|_| TokenError::Signature)?;

        let (sighting, expiry) = read_payload(&BASE64.decode(payload).map_err(invalid)?)?;
        if now.seconds() < expiry { Ok(sighting) } else { Err(TokenError::Expired) }
    }
}

/// The sighting that a payload describes, and when the token expires. It takes the service's time,
/// since a browser that could choose the time could hide a late delivery.
fn read_payload(payload: &[u8]) -> Result<(Event, f64), TokenError> {
    let mut draft = Draft::new(EventType::Seen, Input::Null);
    let mut expiry = None;
    for (name, value) in json::pairs(payload).map_err(invalid)? {
        match (&*name, value) {
            ("exp", Input::Number(seconds)) => expiry = seconds.parse::<f64>().ok(),
            ("job_id" | "surface" | "thread" | "actor", value) => draft.set_named(&name, value),
            _ => {}
        }
    }
    let sighting = draft.build().map_err(invalid)?;
    // Without a surface, a sighting would count wherever the result was owed.
    sighting.get(Field::Surface).ok_or_else(|| invalid("surface: missing"))?;
    let expiry = expiry.filter(|seconds| *seconds < LATEST_EXPIRY);
    Ok((sighting, expiry.ok_or_else(|| invalid("exp: expected seconds since the epoch"))?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const EXPIRY: Timestamp = Timestamp(1_790_000_000_000_000);
    const JUST_BEFORE: Timestamp = Timestamp(EXPIRY.0 - 1_000);

    fn signed() -> (SeenKey, String) {
        let key = SeenKey::new(&"k".repeat(32)).unwrap();
        let payload = json!({"job_id": "r-1", "surface": "panel", "exp": 1_790_000_000});
        let token = key.sign(&payload).unwrap();
        (key, token)
    }

    #[test]
    fn a_token_holds_until_its_expiry_and_no_longer() {
        let (key, token) = signed();
        assert_eq!(key.verify(&token, JUST_BEFORE).unwrap().job_id(), "r-1");
        assert_eq!(key.verify(&token, EXPIRY), Err(TokenError::Expired));
    }

    #[test]
    fn no_character_of_a_token_can_be_changed_or_cut() {
        let (key, token) = signed();
        for at in 0..token.len() {
            let (before, after) = (&token[..at], &token[at + 1..]);
            assert!(key.verify(before, JUST_BEFORE).is_err(), "{before}");
            for other in ['A', 'B', '.', 'é'] {
                let changed = format!("{before}{other}{after}");
                assert_eq!(key.verify(&changed, JUST_BEFORE).is_ok(), changed == token);
            }
        }
    }
}
