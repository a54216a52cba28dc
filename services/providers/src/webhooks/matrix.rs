//! The transactions that a Matrix homeserver sends to an application service.

mod timeline;

use lasthop_events::{Input, Rejection};
use serde_json::Value;

use self::timeline::{Posted, Timeline};
use super::{Provider, Setup, id, input, is_same_secret, json, list, required_text};
use crate::hook::Reading;
use crate::memory::Entries;
use crate::receipts::{Status, StatusUpdate, missing};
use crate::{Receipts, Request};

struct Matrix {
    hs_token: String,
}

pub(super) fn new(setup: Setup<'_>) -> Result<Box<dyn Provider>, String> {
    Ok(Box::new(Matrix { hs_token: setup.secret }))
}

impl Provider for Matrix {
    fn verify(&self, request: &Request<'_>) -> Result<(), String> {
        let given = request.header("authorization").strip_prefix("Bearer ").unwrap_or_default();
        let advice = "the bearer token is not the hs_token of this hook's registration";
        is_same_secret(given, &self.hs_token).then_some(()).ok_or_else(|| advice.to_owned())
    }

    fn read(&self, body: &[u8], reading: &mut Reading<'_, '_>) -> Result<(), Rejection> {
        let transaction = json(body)?;
        let ephemeral = transaction["ephemeral"].as_array().map_or(&[][..], Vec::as_slice);
        // A ping has only a transaction's id, or not even that.
        let is_ping =
            transaction.as_object().is_some_and(|it| it.keys().all(|key| key == "transaction_id"));
        if !is_ping && (ephemeral.is_empty() || !transaction["events"].is_null()) {
            for event in list(&transaction, "events")? {
                reading.item(event, |receipts, memory| read_event(event, receipts, memory));
            }
        }
        for event in ephemeral.iter().filter(|event| event["type"] == "m.receipt") {
            reading.item(event, |receipts, memory| read_marks(event, receipts, memory));
        }
        Ok(())
    }

    fn remembers(&self) -> bool {
        true
    }

    fn harmless_fields(&self) -> &'static [&'static str] {
        &["type", "event_id", "room_id", "sender", "redacts", "origin_server_ts", "ts", "thread_id"]
    }
}

fn read_event(
    event: &Value,
    receipts: &mut Receipts,
    memory: &mut Entries<'_>,
) -> Result<(), Rejection> {
    let kind = required_text(event, "type")?;
    let mut timeline = Timeline { room: required_text(event, "room_id")?, memory };
    if kind == "m.room.redaction" {
        read_redaction(event, &mut timeline, receipts)?;
    }
    let relation = &event["content"]["m.relates_to"];
    let root = relation["event_id"].as_str().filter(|_| relation["rel_type"] == "m.thread");
    let is_message = ["m.room.message", "m.room.encrypted", "m.sticker"].contains(&kind);
    timeline.add(Posted::new(
        id(event, "event_id")?,
        required_text(event, "sender")?,
        root,
        is_message,
    ));
    Ok(())
}

/// Someone meant the message to go, so the failure is permanent.
fn read_redaction(
    event: &Value,
    timeline: &mut Timeline<'_, '_>,
    receipts: &mut Receipts,
) -> Result<(), Rejection> {
    // Newer rooms have it in the content.
    let target =
        required_text(&event["content"], "redacts").or_else(|_| required_text(event, "redacts"))?;
    let (member, at) =
        (required_text(event, "sender")?, receipts.time(input(&event["origin_server_ts"]))?);
    let posted = timeline.redact(target, at);
    if posted.as_ref().is_some_and(|it| !it.is_message) {
        return Ok(());
    }
    let status = Status::Failed { permanent: true, code: "deleted".to_owned() };
    let failure =
        StatusUpdate { status, message_id: target.into(), recipient: Input::Null, at: at.into() };
    receipts.add(failure.clone())?;
    if posted.is_some_and(|it| it.is_from(member)) {
        return Ok(());
    }
    // It did not fail for the member who deleted it. That is not `seen`, because a job that names
    // no recipient takes any member's receipt, and a moderator would then turn it green.
    let status = Status::InDoubt { code: "deleted".to_owned(), why: "this member deleted it" };
    receipts.add(StatusUpdate { status, recipient: member.into(), ..failure })
}

/// Every member's reading is reported, so each receipt's thread is its reader.
fn read_marks(
    event: &Value,
    receipts: &mut Receipts,
    memory: &mut Entries<'_>,
) -> Result<(), Rejection> {
    let mut timeline = Timeline { room: required_text(event, "room_id")?, memory };
    for (up_to, kinds) in event["content"].as_object().ok_or_else(|| missing("content"))? {
        for (reader, mark) in kinds["m.read"].as_object().into_iter().flatten() {
            let at = receipts.time(input(&mark["ts"]))?;
            for id in timeline.read(reader, up_to, at) {
                let (message_id, recipient) = (id.as_str().into(), reader.into());
                receipts.add(StatusUpdate {
                    status: Status::Seen,
                    message_id,
                    recipient,
                    at: at.into(),
                })?;
            }
        }
    }
    Ok(())
}
