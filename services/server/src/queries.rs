//! The routes that give rows: the named queries, which any node answers for all shards, and SQL.

use std::io::{self, Write};

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use lasthop_events::Partitions;
use lasthop_fleet::Part;
use lasthop_store::{IsCancelled, NamedQuery, Page, Question, Reader, Rows};
use serde::{Deserialize, Serialize};

use crate::Auditor;
use crate::peers::{Call, Peers};
use crate::reads::NoParameters;
use crate::receive::{receive, receive_json};
use crate::respond::{self, ApiError, SMALL_BODY_BYTES, blocking};

/// `Rows` as they are, with their columns even when there is no row: what the command line reads.
pub const TABLE_MEDIA_TYPE: &str = "application/vnd.lasthop.table+json";

/// On rows: `false` when they may lack what was acknowledged before the request.
pub const CAUGHT_UP_HEADER: &str = "lasthop-caught-up";
/// On rows that lack the jobs of some partitions: those partitions.
pub const LACKING_HEADER: &str = "lasthop-lacking-partitions";
/// On no rows, and on the summary: the parameters whose value no job has.
const UNSEEN_HEADER: &str = "lasthop-unseen";
pub(crate) const PART_PATH: &str = "/v1/shard/query";

const DEFAULT_PAGE: u32 = 10_000;
/// JSON repeats the columns' names in each row, so an answer can be far larger than its result.
const MAX_ANSWER_BYTES: usize = 128 << 20;

/// What one node asks of another.
#[derive(Serialize, Deserialize)]
struct PartRequest {
    question: Question,
    partitions: Partitions,
}

#[derive(Serialize, Deserialize)]
struct PartAnswer {
    rows: Rows,
    caught_up: bool,
}

pub(crate) async fn named_query(
    State(auditor): State<Auditor>,
    name: Result<Path<String>, PathRejection>,
    arguments: Result<Query<Vec<(String, String)>>, QueryRejection>,
    peers: Peers,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let query = NamedQuery::find(&name?.0)
        .map_err(|unknown| ApiError::new(StatusCode::NOT_FOUND, unknown.to_string()))?;
    let question = question(query, arguments?.0)?;
    let offset = question.page.offset as usize;
    let answer = move |rows: Rows, caught_up: bool, lacking: &Partitions| {
        let link = rows.more.then(|| [(header::LINK, next_page(&uri, offset + rows.len()))]);
        render(&rows, caught_up, lacking, &headers).map(|answer| (link, answer).into_response())
    };
    let runner = auditor.named_query_runner();
    let limits = runner.limits();
    let Some(fleet) = peers.fleet() else {
        let caught_up = runner.catch_up().await;
        let read = move |reader: &Reader, is_cancelled: IsCancelled<'_>| {
            let Question { arguments, page, wants_total, .. } = question;
            let rows = match wants_total {
                true => reader.total(query, &arguments, limits, is_cancelled)?,
                false => reader.query_until(query, &arguments, page, limits, is_cancelled)?,
            };
            Ok(answer(rows, caught_up, &Partitions::default()))
        };
        return runner.run(read).await??;
    };
    let ask = async |Part { node, partitions }: Part| {
        let request = PartRequest { question: question.clone(), partitions };
        match node.is_this_node {
            true => own_part(&auditor, request).await,
            false => peers.ask(&node, Call::json(PART_PATH, &request)).await,
        }
    };
    let gathered = peers.gather(fleet, ask).await?;
    if gathered.answers.is_empty() {
        return Err(ApiError::unavailable(gathered.lack().unwrap_or_default()));
    }
    blocking(move || {
        let caught_up =
            gathered.lacking.is_empty() && gathered.answers.iter().all(|it| it.caught_up);
        let parts: Vec<_> = gathered.answers.into_iter().map(|it| it.rows).collect();
        answer(question.answer(&parts, limits)?, caught_up, &gathered.lacking)
    })
    .await
}

/// Takes the parameters that page a query from among those of its own.
fn question(query: NamedQuery, mut arguments: Vec<(String, String)>) -> Result<Question, ApiError> {
    let is_total = |(name, value): &mut (String, String)| name == "total" && value == "true";
    let wants_total = arguments.extract_if(.., is_total).count() > 0;
    let mut number = |wanted: &str, least: u32| {
        let given: Vec<_> = arguments.extract_if(.., |(name, _)| name == wanted).collect();
        let is_right = |number: &u32| *number >= least && given.len() == 1;
        let bad = || {
            let problem = format!("{wanted}: give one number, from {least}");
            ApiError::new(StatusCode::BAD_REQUEST, problem)
        };
        given
            .first()
            .map(|(_, text)| text.parse().ok().filter(is_right).ok_or_else(bad))
            .transpose()
    };
    let page = Page {
        offset: number("offset", 0)?.unwrap_or(0),
        limit: Some(number("limit", 1)?.unwrap_or(DEFAULT_PAGE)),
    };
    Ok(Question { name: query.name.to_owned(), arguments, page, wants_total })
}

pub(crate) async fn part(State(auditor): State<Auditor>, body: Body) -> Result<Response, ApiError> {
    let answer = own_part(&auditor, receive_json(body, 4 * SMALL_BODY_BYTES).await?).await?;
    blocking(move || respond::json(StatusCode::OK, &answer)).await
}

async fn own_part(
    auditor: &Auditor,
    PartRequest { question, partitions }: PartRequest,
) -> Result<PartAnswer, ApiError> {
    let runner = auditor.named_query_runner();
    let (caught_up, limits) = (runner.catch_up().await, runner.limits());
    let read = move |reader: &Reader, is_cancelled: IsCancelled<'_>| {
        reader.part(&question, &partitions, limits, is_cancelled)
    };
    Ok(PartAnswer { rows: runner.run(read).await??, caught_up })
}

fn next_page(uri: &Uri, offset: usize) -> String {
    let pairs = uri.query().unwrap_or_default().split('&');
    let kept = pairs.filter(|pair| !pair.is_empty() && !pair.starts_with("offset="));
    let kept: String = kept.flat_map(|pair| [pair, "&"]).collect();
    format!("<{}?{kept}offset={offset}>; rel=\"next\"", uri.path())
}

pub(crate) async fn sql(
    State(auditor): State<Auditor>,
    parameters: Result<Query<NoParameters>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let statement = String::from_utf8(receive(body, SMALL_BODY_BYTES).await?.0)
        .map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "the statement is not UTF-8"))?;
    let Query(NoParameters {}) = parameters?;
    let runner = auditor.sql_runner();
    let (caught_up, limits) = (runner.catch_up().await, runner.limits());
    let lacking = runner.lacking();
    let read = move |reader: &Reader, is_cancelled: IsCancelled<'_>| {
        Ok(render(
            &reader.sql_until(&statement, limits, is_cancelled)?,
            caught_up,
            &lacking,
            &headers,
        ))
    };
    runner.run(read).await??
}

/// A body that takes no more than [`MAX_ANSWER_BYTES`].
struct Answer(Vec<u8>);

impl Write for Answer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_ANSWER_BYTES {
            return Err(io::Error::other("it is over the limit of 128 MiB: ask for fewer rows"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn render(
    rows: &Rows,
    caught_up: bool,
    lacking: &Partitions,
    headers: &HeaderMap,
) -> Result<Response, ApiError> {
    let accept = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let accepts = |media_type: &str| accept.is_some_and(|a| a.to_lowercase().contains(media_type));
    let mut answer = Answer(Vec::new());
    let (media_type, written) = if accepts(TABLE_MEDIA_TYPE) {
        (TABLE_MEDIA_TYPE, serde_json::to_writer(&mut answer, rows).map_err(io::Error::from))
    } else if accepts("text/csv") {
        ("text/csv; charset=utf-8", rows.write_csv(&mut answer))
    } else {
        ("application/json", rows.write_json(&mut answer))
    };
    written
        .map_err(|error| ApiError { status: StatusCode::UNPROCESSABLE_ENTITY, ..error.into() })?;
    let unseen = (!rows.unseen.is_empty()).then(|| [(UNSEEN_HEADER, rows.unseen.join(", "))]);
    let caught_up = [(CAUGHT_UP_HEADER, caught_up.to_string())];
    let lacking = (!lacking.is_empty()).then(|| [(LACKING_HEADER, lacking.to_string())]);
    Ok((caught_up, unseen, lacking, respond::body(media_type, answer.0)?).into_response())
}
