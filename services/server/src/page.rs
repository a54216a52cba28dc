//! The web page, served from inside the binary. It holds no data, so it needs no token.

use axum::Router;
use axum::http::{HeaderName, header};
use axum::routing::get;

/// Nothing but the page's own files may load, and no string may be turned into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SVG: &str = "image/svg+xml";
pub(crate) const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! files {
    ($($content_type:ident: $($name:literal),+;)+) => {
        &[
            ("/", HTML, include_str!("../web/index.html")),
            $($((
                concat!("/assets/", $name),
                $content_type,
                include_str!(concat!("../web/", $name)),
            ),)+)+
        ]
    };
}

/// Each file's path, content type and text.
const FILES: &[(&str, &str, &str)] = files! {
    SVG: "icon.svg";
    CSS: "css/base.css", "css/charts.css", "css/job.css", "css/parts.css";
    JAVASCRIPT: "api.js", "app.js", "dismiss.js", "dom.js", "format.js", "parts.js", "screen.js",
        "states.js", "tokens.js", "words.js";
    JAVASCRIPT: "views/charts.js", "views/findings.js", "views/headline.js", "views/job.js",
        "views/list.js", "views/orphans.js", "views/overdue.js", "views/overview.js",
        "views/routes.js", "views/timeline.js", "views/waiting.js";
};

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(path, content_type, text)| {
        router.route(path, get((headers(content_type), text)))
    })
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
