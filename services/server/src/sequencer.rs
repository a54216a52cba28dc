//! Puts the writes that depend on a job's verdict in one order: claims, and reconciliations.
//!
//! Each reads the job, stores an event, and reads the job again, until it can answer. Within one
//! process they take turns. Between replicas, the event carries how far its partition had been read,
//! and every consumer drops it if another such event lies between. So none is stored without knowing
//! of those before it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::Response;
use lasthop_events::{Event, Following, Timestamp, partition_of};
use lasthop_store::{Limits, Reader};

use crate::respond::ApiError;
use crate::{Appending, Auditor, Ingest};
use lasthop_store::Reads;

const TURNS: u32 = 256;
const TIMEOUT: Duration = Duration::from_secs(10);

/// A log in partitions, which other processes write to as well.
pub trait SharedLog: Send + Sync {
    /// The partition that has the job's events; `None` until that is known.
    fn partition(&self, job_id: &str, read: &Following) -> Option<i32>;

    /// Appends an event that counts only if the partition has had no other such beyond `read`.
    fn append_in_order(&self, event: Event, partition: i32, read: &Following) -> Appending<'_>;
}

#[derive(Clone)]
pub struct Sequencer {
    auditor: Auditor,
    ingest: Ingest,
    shared_log: Option<Arc<dyn SharedLog>>,
    turns: Arc<[tokio::sync::Mutex<()>]>,
}

/// What a request calls for, as its job stands.
pub(crate) enum Next {
    Answer(Response),
    Store(Box<Event>),
}

/// Reads the job and says what is next. `None` if there is no such job.
pub(crate) type Decide =
    Arc<dyn Fn(&Reader, Limits) -> Result<Option<Next>, ApiError> + Send + Sync>;

/// What is next, and how far the log had been read before that was decided.
struct Decision {
    next: Next,
    read: Following,
    partition: Option<i32>,
}

impl Sequencer {
    pub fn new(auditor: Auditor, ingest: Ingest, shared_log: Option<Arc<dyn SharedLog>>) -> Self {
        let turns = (0..TURNS).map(|_| tokio::sync::Mutex::new(())).collect();
        Self { auditor, ingest, shared_log, turns }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.auditor.reader().now()
    }

    pub(crate) async fn answer(&self, job_id: &str, decide: Decide) -> Result<Response, ApiError> {
        // In a task of its own, it keeps its turn until its write has ended, even if the client goes.
        let answered = tokio::spawn(self.clone().run(job_id.to_owned(), decide)).await;
        answered.unwrap_or_else(|error| Err(ApiError::unavailable(error)))
    }

    async fn run(self, job_id: String, decide: Decide) -> Result<Response, ApiError> {
        // Once is enough, since the events that this puts in order all go to the job's own partition.
        if !self.auditor.settle().await {
            return Err(self.behind());
        }
        let deadline = Instant::now() + TIMEOUT;
        let Decision { next, partition, .. } = self.decide(&job_id, &decide).await?;
        if let Next::Answer(answer) = next {
            return Ok(answer);
        }
        let turn = partition.map_or_else(|| partition_of(&job_id, TURNS), i32::unsigned_abs);
        let busy = || ApiError::unavailable("too many claims are under way");
        let turn =
            tokio::time::timeout_at(deadline.into(), self.turns[(turn % TURNS) as usize].lock());
        let _turn = turn.await.map_err(|_| busy())?;
        let mut has_stored = false;
        loop {
            let Decision { next, read, partition } = self.decide(&job_id, &decide).await?;
            let event = match next {
                Next::Answer(answer) => return Ok(answer),
                Next::Store(_) if Instant::now() > deadline => return Err(busy()),
                // Another replica may have come first. In step, the two would void each other's.
                Next::Store(_) if std::mem::take(&mut has_stored) => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..50))).await;
                    continue;
                }
                Next::Store(event) => *event,
            };
            match self.shared_log.as_ref().zip(partition) {
                Some((log, partition)) => {
                    let stored = log.append_in_order(event, partition, &read).await;
                    stored.map_err(ApiError::unavailable)?;
                }
                None => self.ingest.store([event].into_iter().collect()).await?,
            }
            has_stored = true;
        }
    }

    fn behind(&self) -> ApiError {
        let gap = self.auditor.options().fleet.as_ref().and_then(|it| it.layout().gap());
        let why = gap.map(|gap| format!(", since {gap}")).unwrap_or_default();
        ApiError::unavailable(format!("Lasthop is behind{why}, so it cannot know"))
    }

    async fn decide(&self, job_id: &str, decide: &Decide) -> Result<Decision, ApiError> {
        let auditor = &self.auditor;
        let behind = || self.behind();
        let log = auditor.caught_up_with(Reads::State).await.ok_or_else(behind)?;
        let read = log.following.clone().unwrap_or_default();
        let partition =
            self.shared_log.as_ref().map(|it| it.partition(job_id, &read).ok_or_else(behind));
        let partition = partition.transpose()?;
        let decide = Arc::clone(decide);
        let find = move |it: &Auditor| decide(it.reader(), it.options().limits);
        let missing =
            || ApiError::new(StatusCode::NOT_FOUND, format!("there is no job {job_id:?}"));
        let next = auditor.in_turn(&auditor.turns().jobs, find).await?.ok_or_else(missing)?;
        Ok(Decision { next, read, partition })
    }
}
