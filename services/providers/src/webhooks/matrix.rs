//! The transactions that a Matrix homeserver sends to an application service.

mod timeline;

use lasthop_events::{Input, Rejection};
use parking_lot::Mutex;
use serde_json::Value;

use self::timeline::{Posted, Timelines};
use super::{Provider, Setup, input, is_same_secret, json, list, word};
use crate::hook::Reading;
use crate::receipts::{Status, Word, missing};
use crate::{Receipts, Request};

struct Matrix {
    hs_token: String,
    timelines: Mutex<Timelines>,
}

pub(super) fn new(setup: Setup<'_>) -> Result<Box<dyn Provider>, String> {
    Ok(Box::new(Matrix { hs_token: setup.secret, timelines: Mutex::default() }))
}

impl Provider for Matrix {
    fn verify(&self, request: &Request<'_>) -> Result<(), String> {
        let given = request.header("authorization").strip_prefix("Bearer ").unwrap_or_default();
        let advice = "the bearer token is not the hs_token of this hook's registration";
        is_same_secret(given, &self.hs_token).then_some(()).ok_or_else(|| advice.to_owned())
    }

    fn read(&self, body: &[u8], reading: &mut Reading<'_>) -> Result<(), Rejection> {
        let (transaction, timelines) = (json(body)?, &mut *self.timelines.lock());
        let ephemeral = transaction["ephemeral"].as_array().map_or(&[][..], Vec::as_slice);
        // A ping has only a transaction's id, or not even that.
        let is_ping =
            transaction.as_object().is_some_and(|it| it.keys().all(|key| key == "transaction_id"));
        if !is_ping && (ephemeral.is_empty() || !transaction["events"].is_null()) {
            for event in list(&transaction, "events")? {
                reading.item(event, |receipts| read_event(event, timelines, receipts));
            }
        }
        for event in ephemeral.iter().filter(|event| event["type"] == "m.receipt") {
            reading.item(event, |receipts| read_marks(event, timelines, receipts));
        }
        Ok(())
    }

    fn harmless_fields(&self) -> &'static [&'static str] {
        &["type", "event_id", "room_id", "sender", "redacts", "origin_server_ts", "ts", "thread_id"]
    }
}

fn read_event(
    event: &Value,
    timelines: &mut Timelines,
    receipts: &mut Receipts,
) -> Result<(), Rejection> {
    let (kind, content) = (word(event, "type")?, &event["content"]);
    if kind == "m.room.redaction" {
        // Newer rooms have it in the content.
        let message_id = content["redacts"].as_str().or(event["redacts"].as_str()).into();
        let status = Status::Failed { permanent: false, code: "deleted".to_owned() };
        let at = input(&event["origin_server_ts"]);
        receipts.add(Word { status, message_id, recipient: Input::Null, at })?;
    }
    let relation = &content["m.relates_to"];
    let root = relation["event_id"].as_str().filter(|_| relation["rel_type"] == "m.thread");
    let posted = Posted {
        id: word(event, "event_id")?.into(),
        sender: word(event, "sender")?.into(),
        thread: root.unwrap_or("main").into(),
        is_message: ["m.room.message", "m.room.encrypted", "m.sticker"].contains(&kind),
    };
    timelines.add(word(event, "room_id")?, posted);
    Ok(())
}

/// Every member's reading is reported, so each receipt's thread is its reader.
fn read_marks(
    event: &Value,
    timelines: &mut Timelines,
    receipts: &mut Receipts,
) -> Result<(), Rejection> {
    let room = word(event, "room_id")?;
    for (up_to, kinds) in event["content"].as_object().ok_or_else(|| missing("content"))? {
        for (reader, mark) in kinds["m.read"].as_object().into_iter().flatten() {
            for id in timelines.read(room, reader, up_to) {
                let (message_id, at) = (id.as_str().into(), input(&mark["ts"]));
                receipts.add(Word {
                    status: Status::Seen,
                    message_id,
                    recipient: reader.into(),
                    at,
                })?;
            }
        }
    }
    Ok(())
}
