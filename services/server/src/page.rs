//! The web page, served from inside the binary. It holds no data, so it needs no token.

use axum::Router;
use axum::http::{HeaderName, header};
use axum::routing::get;
use rust_embed::Embed;

/// Nothing but the page's own files may load, and no string may be turned into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub(crate) const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

#[derive(Embed)]
#[folder = "web"]
struct Files;

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let served = |name: &str| {
        let (path, content_type) = match name.rsplit('.').next()? {
            "html" => ("/".to_owned(), "text/html; charset=utf-8"),
            "css" => (format!("/assets/{name}"), "text/css; charset=utf-8"),
            "svg" => (format!("/assets/{name}"), "image/svg+xml"),
            "js" => (format!("/assets/{name}"), JAVASCRIPT),
            // The linters' own files.
            _ => return None,
        };
        Some((path, get((headers(content_type), Files::get(name)?.data))))
    };
    let routes = Files::iter().filter_map(|name| served(&name));
    routes.fold(Router::new(), |router, (path, route)| router.route(&path, route))
}

fn headers(content_type: &'static str) -> [(HeaderName, &'static str); 5] {
    [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // URLs hold job ids.
        (header::REFERRER_POLICY, "same-origin"),
        // After an upgrade, a cached module would not fit its neighbours.
        (header::CACHE_CONTROL, "no-cache"),
    ]
}
