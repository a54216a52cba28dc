//! Who may use a route: bearer tokens, or else only this machine's own programs and pages.

use std::net::IpAddr;

use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::respond::ApiError;

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Read,
    Write,
}

/// Holds the tokens' digests, whose equal length keeps the comparison's time independent of them.
#[derive(Clone, Copy)]
pub struct Access {
    read: Option<[u8; 32]>,
    write: Option<[u8; 32]>,
    any_host: bool,
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token.trim()).into()
}

impl Access {
    /// `any_host` lets a route with no token answer under a name that is not loopback.
    pub fn new(read_token: Option<&str>, write_token: Option<&str>, any_host: bool) -> Self {
        Self { read: read_token.map(digest), write: write_token.map(digest), any_host }
    }

    pub(crate) fn guard<S>(&self, role: Role, routes: Router<S>) -> Router<S>
    where
        S: Clone + Send + Sync + 'static,
    {
        let access = *self;
        routes.route_layer(middleware::from_fn(move |request: Request, next: Next| async move {
            match access.check(role, request.headers()) {
                Ok(()) => next.run(request).await,
                Err(refusal) => refusal.into_response(),
            }
        }))
    }

    fn check(&self, role: Role, headers: &HeaderMap) -> Result<(), ApiError> {
        let (own, other, variable) = match role {
            Role::Read => (self.read, self.write, "LASTHOP_READ_TOKEN"),
            Role::Write => (self.write, self.read, "LASTHOP_WRITE_TOKEN"),
        };
        let Some(own) = own else { return self.check_site(headers, variable) };
        let given = text(headers, header::AUTHORIZATION.as_str())
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| digest(token));
        let is = |token: [u8; 32]| given.is_some_and(|given| given.ct_eq(&token).into());
        if is(own) {
            Ok(())
        } else if other.is_some_and(is) {
            let message = format!("that is the other token: this route takes {variable}");
            Err(ApiError::new(StatusCode::FORBIDDEN, message))
        } else {
            let message = format!("send the service's {variable} as `Authorization: Bearer TOKEN`");
            Err(ApiError::new(StatusCode::UNAUTHORIZED, message))
        }
    }

    /// Loopback alone keeps nobody out of a browser on the same machine.
    fn check_site(&self, headers: &HeaderMap, variable: &str) -> Result<(), ApiError> {
        let host = text(headers, "host");
        let foreign_page = match text(headers, "sec-fetch-site") {
            Some(site) => !matches!(site, "same-origin" | "none"),
            None => text(headers, "origin").is_some_and(|origin| {
                origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != host)
            }),
        };
        let problem = if foreign_page {
            "requests from another site's page are refused"
        } else if !self.any_host && !host.is_none_or(is_loopback) {
            "the Host header is not a loopback name"
        } else {
            return Ok(());
        };
        Err(ApiError::new(StatusCode::FORBIDDEN, format!("{problem} unless {variable} is set")))
    }
}

/// A value that is not text counts as present, and matches nothing.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
    name == "localhost"
        || name.ends_with(".localhost")
        || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
