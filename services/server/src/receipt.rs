//! Seen receipts from browsers.

use axum::Router;

use crate::Ingest;

#[derive(Clone, Default)]
pub struct ReceiptConfig {}

pub(crate) fn routes(_config: ReceiptConfig, _ingest: Ingest) -> Router {
    Router::new()
}
