//! What each running witness last said of itself, so that its silence cannot pass for an all clear.
//!
//! The reports are kept in a file beside the store. Otherwise a restart would forget a witness that
//! has stopped. A shard passes each on to the other nodes, so that it outlives any one of them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use lasthop_events::{Clock, Scope, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use crate::Access;
use crate::peers::{Call, Peers};
use crate::receive::receive_json;
use crate::respond::{ApiError, SMALL_BODY_BYTES, blocking};

const REPORT_PATH: &str = "/v1/witnesses";
const RETIRE_PATH: &str = "/v1/witnesses/retire";
const FILE: &str = "witnesses.json";
const MAX_WITNESSES: usize = 100;
const MAX_NAME_BYTES: usize = 200;
/// A witness that has read no further than this long ago is behind.
const BEHIND_AFTER: Duration = Duration::from_secs(1800);

/// The body of `POST /v1/witnesses`.
#[derive(Clone, Serialize, Deserialize)]
pub struct WitnessReport {
    pub name: String,
    pub surface: String,
    pub read_until: Timestamp,
    pub problems: Vec<String>,
    /// It has stopped if it does not report again within this time.
    pub next_within_seconds: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WitnessState {
    Reading,
    Stopped,
    Failing,
    Behind,
}

/// An item of `witnesses` in `/v1/status`.
#[derive(Serialize, Deserialize)]
pub struct WitnessStatus {
    pub name: String,
    pub surface: String,
    pub state: WitnessState,
    pub reported_at: Timestamp,
    pub read_until: Timestamp,
    pub problems: Vec<String>,
}

type Reports = BTreeMap<String, (WitnessReport, Timestamp)>;

#[derive(Clone)]
pub struct Witnesses {
    file: PathBuf,
    clock: Clock,
    reports: Arc<Mutex<Reports>>,
    /// Held while the file is written, which a scrape must not wait for.
    writing: Arc<Mutex<()>>,
}

impl Witnesses {
    pub fn open(directory: &Path, clock: Clock) -> Self {
        let file = directory.join(FILE);
        let read = std::fs::read(&file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        if let Some(error) = read.as_ref().err().filter(|it| it.kind() != ErrorKind::NotFound) {
            let file = file.display();
            tracing::warn!(
                "cannot read {file} ({error}), so a witness that has stopped may not show"
            );
        }
        let reports = Arc::new(Mutex::new(read.unwrap_or_default()));
        Self { file, clock, reports, writing: Arc::default() }
    }

    pub(crate) fn status(&self) -> Vec<WitnessStatus> {
        let now = self.clock.now();
        let status = |(report, reported_at): (WitnessReport, Timestamp)| {
            let WitnessReport { name, surface, read_until, problems, next_within_seconds } = report;
            let state = if now > reported_at + Duration::from_secs(next_within_seconds.into()) {
                WitnessState::Stopped
            } else if !problems.is_empty() {
                WitnessState::Failing
            } else if now > read_until + BEHIND_AFTER {
                WitnessState::Behind
            } else {
                WitnessState::Reading
            };
            WitnessStatus { name, surface, state, reported_at, read_until, problems }
        };
        self.reports.lock().values().cloned().map(status).collect()
    }

    /// A clause that names the witnesses which are not reading, if there are any. With it comes the time
    /// within which the quickest of them would report again.
    pub(crate) fn not_reading(&self) -> Option<(String, Duration)> {
        let mut all = self.status();
        all.retain(|it| it.state != WitnessState::Reading);
        let reports = self.reports.lock();
        let within =
            all.iter().filter_map(|it| reports.get(&it.name)).map(|it| it.0.next_within_seconds);
        let clause =
            |it: &WitnessStatus| format!("the witness {} is {}", it.name, <&str>::from(it.state));
        let clauses: Vec<_> = all.iter().map(clause).collect();
        Some((clauses.join(", and "), Duration::from_secs(within.min()?.into())))
    }

    pub(crate) fn routes(&self, access: &Access) -> Router {
        let reporting = Router::new().route(REPORT_PATH, post(report));
        let retiring = Router::new().route(RETIRE_PATH, post(retire));
        let both = access.guard(&[Scope::Look], reporting);
        both.merge(access.guard(&[Scope::Operate], retiring)).with_state(self.clone())
    }

    async fn change(
        self,
        change: impl FnOnce(&mut Reports) -> Result<(), ApiError> + Send + 'static,
    ) -> Result<StatusCode, ApiError> {
        blocking(move || {
            let _turn = self.writing.lock();
            let mut reports = self.reports.lock().clone();
            change(&mut reports)?;
            self.save(&reports)?;
            *self.reports.lock() = reports;
            Ok(StatusCode::NO_CONTENT)
        })
        .await
    }

    fn save(&self, reports: &Reports) -> io::Result<()> {
        let new = self.file.with_extension("new");
        let mut file = std::fs::File::create(&new)?;
        file.write_all(&serde_json::to_vec(reports)?)?;
        file.sync_data()?;
        std::fs::rename(new, &self.file)
    }
}

async fn report(
    State(witnesses): State<Witnesses>,
    peers: Peers,
    body: Body,
) -> Result<StatusCode, ApiError> {
    let report: WitnessReport = receive_json(body, SMALL_BODY_BYTES).await?;
    if [&report.name, &report.surface].iter().any(|it| !(1..=MAX_NAME_BYTES).contains(&it.len())) {
        let problem = format!("name and surface: give each from 1 to {MAX_NAME_BYTES} bytes");
        return Err(ApiError::new(StatusCode::BAD_REQUEST, problem));
    }
    // A node that misses this report gets the next.
    peers.ask_others::<()>(&Call::json(REPORT_PATH, &report)).await;
    let now = witnesses.clock.now();
    let keep = move |reports: &mut Reports| {
        reports.insert(report.name.clone(), (report, now));
        let problem = format!("there are {MAX_WITNESSES} witnesses already: retire one first");
        let is_full = reports.len() > MAX_WITNESSES;
        if is_full { Err(ApiError::new(StatusCode::CONFLICT, problem)) } else { Ok(()) }
    };
    witnesses.change(keep).await
}

async fn retire(
    State(witnesses): State<Witnesses>,
    peers: Peers,
    body: Body,
) -> Result<StatusCode, ApiError> {
    #[derive(Serialize, Deserialize)]
    struct Retirement {
        name: String,
    }

    let asked: Retirement = receive_json(body, SMALL_BODY_BYTES).await?;
    let answers = peers.ask_others::<()>(&Call::json(RETIRE_PATH, &asked)).await;
    let (name, was_elsewhere) = (asked.name, answers.iter().any(|(_, answer)| answer.is_ok()));
    let remove = move |reports: &mut Reports| {
        let unknown = format!("there is no witness {name:?}: /v1/status lists their names");
        (reports.remove(&name).is_some() || was_elsewhere)
            .then_some(())
            .ok_or(ApiError::new(StatusCode::CONFLICT, unknown))
    };
    witnesses.change(remove).await
}
