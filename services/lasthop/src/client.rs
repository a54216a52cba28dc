//! Talks to a running service.

use std::cell::{Cell, RefCell};
use std::io::{BufReader, Read};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lasthop_events::{Partitions, Scope};
use lasthop_producer::Outcome;
use lasthop_producer::v2::HttpProducer;
use lasthop_server::{CAUGHT_UP_HEADER, LACKING_HEADER, TABLE_MEDIA_TYPE, variable_for};
use lasthop_store::{NamedQuery, Rows, SnapshotFormat};
use lasthop_transport::http::agent_config;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use ureq::http::Response;
use ureq::{Agent, Body, RequestBuilder};

use crate::service::listening::given;

pub const DEFAULT_URL: &str = "http://127.0.0.1:19470";

const PAGE_ROWS: u32 = 100_000;
/// A snapshot of a large store takes minutes; a service that hangs must not hang a script for ever.
const TIMEOUT: Duration = Duration::from_secs(3600);
const QUICK_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Client {
    agent: Agent,
    url: String,
    token: Token,
    /// Who makes the changes.
    actor: Option<String>,
    /// Whether any rows came from a service that was behind.
    behind: Cell<bool>,
    /// The partitions whose jobs any rows lacked.
    lacking: RefCell<Partitions>,
}

pub struct Token {
    /// What it is needed for.
    pub scope: Scope,
    pub secret: Option<String>,
}

impl Token {
    pub fn to_read(read_token: &Option<String>) -> Self {
        let others = ["LASTHOP_ADMIN_TOKEN", "LASTHOP_WRITE_TOKEN"];
        Self { scope: Scope::Read, secret: first_given(read_token, &others) }
    }

    pub fn to_write(scope: Scope, write_token: &Option<String>) -> Self {
        Self { scope, secret: first_given(write_token, &["LASTHOP_ADMIN_TOKEN"]) }
    }
}

/// A command's own token, or else the first of these variables that is set. One token can have
/// several scopes, and whoever has it should not have to put it in each variable.
fn first_given(own: &Option<String>, variables: &[&str]) -> Option<String> {
    let others = variables.iter().map(|name| std::env::var(name).ok());
    [own.clone()].into_iter().chain(others).find_map(|it| given(&it).map(str::to_owned))
}

impl Client {
    pub fn new(url: &str, token: Token) -> Result<Self> {
        ensure!(
            url.starts_with("http://") || url.starts_with("https://"),
            "--url must start with http:// or https://, as in {DEFAULT_URL}"
        );
        let url = url.trim_end_matches('/').to_owned();
        let agent = agent_config().timeout_global(Some(TIMEOUT)).build().into();
        Ok(Self {
            agent,
            url,
            token,
            actor: None,
            behind: Cell::new(false),
            lacking: RefCell::default(),
        })
    }

    pub fn acting_as(self, actor: Option<String>) -> Self {
        Self { actor, ..self }
    }

    pub fn was_behind(&self) -> bool {
        self.behind.get()
    }

    pub fn lacking(&self) -> Option<Partitions> {
        Some(self.lacking.borrow().clone()).filter(|it| !it.is_empty())
    }

    pub fn forget_being_behind(&self) {
        self.behind.set(false);
    }

    /// Posts to a route that answers with no body.
    pub fn tell(&self, route: &str, body: &Value) -> Result<()> {
        let request = self.post(route).config().timeout_global(Some(QUICK_TIMEOUT)).build();
        self.succeeded(request.send(body.to_string())).map(drop)
    }

    /// Asks for one of an operator's changes.
    pub fn change<T: DeserializeOwned>(&self, route: &str, body: &str) -> Result<T> {
        let actor = self.actor.iter().map(|actor| ("actor", actor));
        parse(self.succeeded(self.post(route).query_pairs(actor).send(body))?)
    }

    pub fn status(&self) -> Result<Value> {
        let request = self.get("status").config().timeout_global(Some(QUICK_TIMEOUT)).build();
        parse(self.succeeded(request.call())?)
    }

    pub fn query(
        &self,
        query: NamedQuery,
        arguments: &[(String, String)],
        limit: Option<u32>,
    ) -> Result<Rows> {
        let mut rows = Rows::default();
        loop {
            let wanted = limit.map_or(PAGE_ROWS, |limit| limit - rows.len() as u32);
            let request = self
                .get(&format!("queries/{}", query.name))
                .query_pairs(arguments.iter().map(|(name, value)| (name, value)))
                .query_pairs([("limit", wanted.to_string()), ("offset", rows.len().to_string())]);
            rows.extend(parse(self.succeeded(request.call())?)?);
            if !rows.more || limit.is_some_and(|limit| rows.len() >= limit as usize) {
                return Ok(rows);
            }
        }
    }

    pub fn sql(&self, statement: &str) -> Result<Rows> {
        parse(self.succeeded(self.post("sql").send(statement))?)
    }

    pub fn job(&self, job_id: &str) -> Result<Option<Map<String, Value>>> {
        match self.get("jobs").query("id", job_id).call() {
            Ok(response) if response.status() == 404 => Ok(None),
            answer => parse(self.succeeded(answer)?),
        }
    }

    /// The snapshot's file, or a tar archive of its directory.
    pub fn snapshot(&self, format: SnapshotFormat) -> Result<impl Read + use<>> {
        let format = if format == SnapshotFormat::Duckdb { "duckdb" } else { "parquet" };
        let answer = self.post("snapshot").query("format", format).send_empty();
        Ok(self.succeeded(answer)?.into_reader())
    }

    fn get(&self, route: &str) -> RequestBuilder<ureq::typestate::WithoutBody> {
        self.with_headers(self.agent.get(format!("{}/v1/{route}", self.url)))
    }

    fn post(&self, route: &str) -> RequestBuilder<ureq::typestate::WithBody> {
        self.with_headers(self.agent.post(format!("{}/v1/{route}", self.url)))
    }

    fn with_headers<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        let request = request.header("Accept", TABLE_MEDIA_TYPE);
        match &self.token.secret {
            Some(token) => request.header("Authorization", format!("Bearer {token}")),
            None => request,
        }
    }

    fn succeeded(&self, answer: Result<Response<Body>, ureq::Error>) -> Result<Body> {
        let response = answer.with_context(|| {
            format!(
                "cannot reach {} (start `lasthop serve`, give its --url, or name a stopped store \
                 with --data)",
                self.url
            )
        })?;
        let status = response.status();
        if response.headers().get(CAUGHT_UP_HEADER).is_some_and(|value| value == "false") {
            self.behind.set(true);
        }
        let lacking =
            response.headers().get(LACKING_HEADER).and_then(|it| it.to_str().ok()?.parse().ok());
        self.lacking.borrow_mut().0.extend(lacking.into_iter().flat_map(|Partitions(all)| all));
        if status.is_success() {
            return Ok(response.into_body());
        }
        let answer: Value = parse(response.into_body()).unwrap_or_default();
        match answer["error"].as_str() {
            Some(_) if status == 401 => {
                let (scope, variable) = (self.token.scope, variable_for(self.token.scope));
                bail!("set {variable} to one of the service's tokens that has the scope {scope}")
            }
            Some(error) if status != 404 => bail!("{error}"),
            _ => bail!("{} answered {status}: is it `lasthop serve`, and not a gateway?", self.url),
        }
    }
}

fn parse<T: DeserializeOwned>(body: Body) -> Result<T> {
    serde_json::from_reader(BufReader::new(body.into_reader()))
        .context("the answer is not from Lasthop, or broke off: check --url")
}

/// A producer to the service at `url`.
pub fn producer(url: &str, write_token: &Option<String>) -> Result<HttpProducer> {
    let producer = HttpProducer::new(url)?;
    let secret = Token::to_write(Scope::Emit, write_token).secret;
    Ok(secret.as_deref().into_iter().fold(producer, HttpProducer::token))
}

/// For events of which none should be refused.
pub fn all_accepted(outcome: Outcome) -> Result<()> {
    match outcome.rejected.first() {
        Some(refusal) => bail!("the service rejected an event: {}", refusal.error),
        None => Ok(()),
    }
}
