//! Snapshots, on request and on a schedule.

use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use lasthop_store::{SnapshotFormat, StagedSnapshot};
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;

use crate::Auditor;
use crate::auditor::TICK;
use crate::respond::ApiError;
use lasthop_store::Reads;

#[derive(Clone, Debug)]
pub struct PeriodicSnapshot {
    /// A `.duckdb` file, or a directory of Parquet.
    pub path: PathBuf,
    pub every: Duration,
}

impl PeriodicSnapshot {
    /// Publishes at the start and after each interval. It waits to be caught up, since a snapshot
    /// cannot show that it was behind.
    pub(crate) fn follow(&self, auditor: &Auditor, stop: &CancellationToken) {
        let mut due = Instant::now();
        while !stop.is_cancelled() {
            if Instant::now() >= due
                && auditor.health().caught_up()
                && let Ok(_turn) = auditor.turns().snapshots.try_acquire()
            {
                let staged = auditor.reader().snapshot(SnapshotFormat::of(&self.path));
                match staged.and_then(|staged| staged.publish(&self.path)) {
                    Ok(()) => auditor.note_snapshot(),
                    Err(error) => tracing::error!(%error, "the scheduled snapshot failed"),
                }
                due = Instant::now() + self.every;
            }
            std::thread::sleep(TICK * 4);
        }
    }
}

#[derive(serde::Deserialize)]
pub(crate) struct Wanted {
    format: Option<SnapshotFormat>,
}

pub(crate) async fn download(
    State(auditor): State<Auditor>,
    wanted: Result<Query<Wanted>, QueryRejection>,
) -> Result<Response, ApiError> {
    let format = wanted?.format.unwrap_or(SnapshotFormat::Duckdb);
    auditor.catch_up(Reads::Rows).await;
    let stage = move |auditor: &Auditor| Ok(one_file(&auditor.reader().snapshot(format)?)?);
    let file = auditor.in_turn(&auditor.turns().snapshots, stage).await?;
    let media_type = match format {
        SnapshotFormat::Duckdb => "application/octet-stream",
        SnapshotFormat::Parquet => "application/x-tar",
    };
    let length = file.metadata()?.len().to_string();
    let body =
        Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 16));
    Ok(([(header::CONTENT_TYPE, media_type), (header::CONTENT_LENGTH, &length)], body)
        .into_response())
}

/// The snapshot's file, or an archive of its directory. The handle outlives the staged copy's name.
fn one_file(staged: &StagedSnapshot) -> io::Result<File> {
    let path = staged.path();
    if path.is_file() {
        return File::open(path);
    }
    let mut archive = tar::Builder::new(File::create_new(path.with_extension("tar"))?);
    archive.append_dir_all(".", path)?;
    let mut file = archive.into_inner()?;
    file.rewind().map(|()| file)
}
