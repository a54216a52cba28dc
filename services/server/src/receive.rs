//! Receives a request's body within bounds on size, time and memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::respond::{ApiError, SMALL_BODY_BYTES};

pub(crate) const MAX_BODY_BYTES: usize = 16 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Large bodies get their shares in the order of asking, and wait this long for one.
const TURN_TIMEOUT: Duration = Duration::from_secs(5);

/// The bytes of large bodies that are being received or stored. Small ones need no share, so slow
/// uploads cannot shut them out.
static RECEIVING: Semaphore = Semaphore::const_new(2 * MAX_BODY_BYTES);

/// A body, and its share of memory.
type Received = (Vec<u8>, Option<SemaphorePermit<'static>>);

/// A request's body, within `limit` and the time allowed.
pub(crate) async fn receive(body: Body, limit: usize) -> Result<Received, ApiError> {
    receive_within(&RECEIVING, body, limit).await
}

/// The same, with its share taken from another `memory`.
pub(crate) async fn receive_within(
    memory: &'static Semaphore,
    mut body: Body,
    limit: usize,
) -> Result<Received, ApiError> {
    let too_large = || {
        let message = format!("the body is over the limit of {limit} bytes: send it in parts");
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    let receiving = async {
        let (mut bytes, mut room) = (Vec::new(), None);
        // A declared length is refused at once, and takes its share whole: bodies that grew side
        // by side could fill the room with none of them complete.
        let size = body.size_hint().exact().map_or(limit, |size| size as usize);
        while size <= limit
            && let Some(frame) = body.frame().await
        {
            let broke =
                |e| ApiError::new(StatusCode::BAD_REQUEST, format!("the body broke off: {e}"));
            let Ok(data) = frame.map_err(broke)?.into_data() else { continue };
            if bytes.len() + data.len() > limit {
                return Err(too_large());
            }
            if bytes.len() + data.len() > SMALL_BODY_BYTES && room.is_none() {
                let busy = || ApiError::unavailable("too many large requests are under way");
                let share =
                    tokio::time::timeout(TURN_TIMEOUT, memory.acquire_many(size as u32)).await;
                room = Some(share.ok().and_then(Result::ok).ok_or_else(busy)?);
                bytes.reserve_exact(size - bytes.len());
            }
            bytes.extend_from_slice(&data);
        }
        if size > limit { Err(too_large()) } else { Ok((bytes, room)) }
    };
    let slow = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took over 30 seconds");
    let received = tokio::time::timeout(BODY_TIMEOUT, receiving).await.map_err(slow)?;
    if received.is_err() {
        tokio::spawn(discard(body));
    }
    received
}

/// Reads on for a while after a refusal. Many clients send their whole body before they look for
/// an answer, and would otherwise see only a broken connection.
async fn discard(mut body: Body) {
    let drained = async { while let Some(Ok(_)) = body.frame().await {} };
    tokio::time::timeout(BODY_TIMEOUT / 6, drained).await.unwrap_or_default();
}

pub(crate) async fn receive_json<T: DeserializeOwned>(
    body: Body,
    limit: usize,
) -> Result<T, ApiError> {
    serde_json::from_slice(&receive(body, limit).await?.0)
        .map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, error.to_string()))
}
