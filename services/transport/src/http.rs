//! An HTTP service and the credentials for it, kept apart so that messages can name the first.
//!
//! URLs are parsed by the `Uri` of the `http` crate, which the client needs anyway. The `url` crate
//! would add Unicode's tables for host names, and would mend input that is better refused.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::http::{Request, Uri};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::typestate::AgentScope;

use crate::Error;

#[derive(Clone)]
pub struct Endpoint {
    agent: Agent,
    /// With no credentials and no final slash.
    base: String,
    pub authorization: Option<String>,
    pub timeout: Duration,
    max_answer_bytes: u64,
}

pub struct Answer {
    url: String,
    pub status: u16,
    pub retry_after: Option<Duration>,
    body: Vec<u8>,
}

/// What every HTTP client of Lasthop's has: the system's TLS and roots, and any status an answer.
pub fn agent_config() -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(RootCerts::PlatformVerifier);
    Agent::config_builder().tls_config(tls.build()).http_status_as_error(false)
}

impl Endpoint {
    /// `what` names the service in an error, which never quotes a URL that may hold a password.
    pub fn new(
        what: &str,
        url: &str,
        timeout: Duration,
        max_answer_bytes: u64,
    ) -> Result<Self, Error> {
        let unusable = || {
            Error::Config(format!(
                "the URL of {what} is not of the form http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH], \
                 with any / ? # or @ in the credentials percent-encoded"
            ))
        };
        let uri: Uri = url.parse().map_err(|_| unusable())?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (uri.scheme_str(), uri.authority())
        else {
            return Err(unusable());
        };
        // An unencoded delimiter in a password would move part of it into the host or the path.
        if url.contains(['?', '#']) || uri.path().contains('@') {
            return Err(unusable());
        }
        let (credentials, host) = match authority.as_str().rsplit_once('@') {
            Some((credentials, host)) => (Some(credentials), host),
            None => (None, authority.as_str()),
        };
        let authorization = credentials.map(|credentials| {
            let decoded: Vec<u8> = percent_decode_str(credentials).collect();
            format!("Basic {}", STANDARD.encode(decoded))
        });
        // A redirected POST would become a GET, whose 200 says nothing about the events.
        let config = agent_config().max_redirects(0);
        let base = format!("{scheme}://{host}{}", uri.path().trim_end_matches('/'));
        Ok(Self { agent: config.build().into(), base, authorization, timeout, max_answer_bytes })
    }

    pub(crate) fn get(&self, path: &str) -> Result<Answer, Error> {
        self.run(Request::get(self.url(path)), path, ())
    }

    pub fn post(&self, path: &str, media_type: &str, body: &[u8]) -> Result<Answer, Error> {
        self.run(Request::post(self.url(path)).header("content-type", media_type), path, body)
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    fn run(
        &self,
        mut request: ureq::http::request::Builder,
        path: &str,
        body: impl ureq::AsSendBody,
    ) -> Result<Answer, Error> {
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let url = self.url(path);
        let request = request.body(body).map_err(|error| {
            Error::Config(format!("cannot make a request to {url}: {error}; check the token"))
        })?;
        let request = self.agent.configure_request(request).timeout_global(Some(self.timeout));
        let unreachable =
            |error: ureq::Error| Error::Unreachable { url: url.clone(), cause: error.to_string() };
        let mut response = self.agent.run(request.build()).map_err(unreachable)?;
        let body = response.body_mut().with_config().limit(self.max_answer_bytes).read_to_vec();
        let body = body.map_err(unreachable)?;
        let retry_after = response.headers().get("retry-after");
        let retry_after = retry_after.and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let retry_after = retry_after.map(Duration::from_secs);
        Ok(Answer { url, status: response.status().as_u16(), retry_after, body })
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.base)
    }
}

impl Answer {
    /// The body of an answer that has one of these statuses.
    pub fn json<T: DeserializeOwned>(&self, statuses: &[u16]) -> Result<T, Error> {
        #[derive(Deserialize)]
        struct Problem {
            #[serde(alias = "message")]
            error: String,
        }

        if !statuses.contains(&self.status) {
            let message = serde_json::from_slice::<Problem>(&self.body)
                .map_or_else(|_| "check the URL and the credentials".to_owned(), |it| it.error);
            return Err(self.error(message));
        }
        serde_json::from_slice(&self.body)
            .map_err(|error| self.error(format!("not the expected JSON ({error}); check the URL")))
    }

    /// The code in a schema registry's error.
    pub(crate) fn error_code(&self) -> Option<u64> {
        serde_json::from_slice::<serde_json::Value>(&self.body).ok()?["error_code"].as_u64()
    }

    pub fn error(&self, message: String) -> Error {
        Error::Status { url: self.url.clone(), status: self.status, message }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(url: &str) -> Result<Endpoint, Error> {
        Endpoint::new("the service", url, Duration::ZERO, 0)
    }

    #[test]
    fn credentials_leave_the_url() {
        let endpoint = endpoint("https://ann:s%2Fcret@localhost:8081/api/").unwrap();
        assert_eq!(format!("{endpoint:?}"), "https://localhost:8081/api");
        assert_eq!(endpoint.authorization.unwrap(), "Basic YW5uOnMvY3JldA==");
    }

    #[test]
    fn a_bad_url_is_not_quoted() {
        for url in
            ["ann:hush@localhost", "http://ann:1/hush@localhost", "http://hush:1#x@localhost"]
        {
            assert!(!endpoint(url).unwrap_err().to_string().contains("hush"), "{url}");
        }
    }
}
