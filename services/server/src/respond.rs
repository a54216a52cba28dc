//! Answers: errors, and bodies whose memory is accounted for until the client has read them.

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Smaller bodies are bounded well enough by the number of connections.
pub(crate) const SMALL_BODY_BYTES: usize = 64 * 1024;

const TRY_AGAIN: &str = ": try again shortly";

/// The bytes of large answers that clients have yet to read.
static UNREAD: Semaphore = Semaphore::const_new(128 << 20);

#[derive(Debug)]
pub struct ApiError {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(crate) fn unavailable(why: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("{why}{TRY_AGAIN}"))
    }

    /// The message, less its advice to try again.
    pub(crate) fn cause(&self) -> &str {
        self.message.trim_end_matches(TRY_AGAIN)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response =
            (self.status, Json(serde_json::json!({ "error": self.message }))).into_response();
        let extra = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response.headers_mut().extend(extra.map(|(name, v)| (name, HeaderValue::from_static(v))));
        response
    }
}

impl From<lasthop_store::Error> for ApiError {
    fn from(error: lasthop_store::Error) -> Self {
        let status = match error {
            lasthop_store::Error::Invalid(_) => StatusCode::BAD_REQUEST,
            lasthop_store::Error::Limit(_) => StatusCode::UNPROCESSABLE_ENTITY,
            lasthop_store::Error::Unavailable(why) => return Self::unavailable(why),
            _ => {
                tracing::error!(%error, "a request failed");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self::new(status, error.to_string())
    }
}

impl From<lasthop_events::Rejection> for ApiError {
    fn from(rejection: lasthop_events::Rejection) -> Self {
        Self::new(StatusCode::BAD_REQUEST, rejection.message)
    }
}

impl From<std::io::Error> for ApiError {
    fn from(error: std::io::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("could not write the answer: {error}"))
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl From<PathRejection> for ApiError {
    fn from(rejection: PathRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

struct Unread {
    bytes: Vec<u8>,
    _room: SemaphorePermit<'static>,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(crate) fn body(media_type: &'static str, mut bytes: Vec<u8>) -> Result<Response, ApiError> {
    let bytes = if bytes.len() <= SMALL_BODY_BYTES {
        Bytes::from(bytes)
    } else {
        bytes.shrink_to_fit();
        let room = UNREAD.try_acquire_many(u32::try_from(bytes.len()).unwrap_or(u32::MAX));
        let _room = room.map_err(|_| ApiError::unavailable("too many large answers are unread"))?;
        Bytes::from_owner(Unread { bytes, _room })
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, bytes).into_response())
}

pub(crate) fn json(
    status: StatusCode,
    value: &impl serde::Serialize,
) -> Result<Response, ApiError> {
    let bytes = serde_json::to_vec(value).map_err(std::io::Error::from)?;
    Ok((status, body("application/json", bytes)?).into_response())
}

/// Runs work that blocks, off the threads that serve connections.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let failed = |error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}"));
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}
