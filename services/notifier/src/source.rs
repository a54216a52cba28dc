//! All that the notifier needs from the rest of the service.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lasthop_events::Timestamp;
use lasthop_verdict::{AlertKind, Finding, Reason, Timetable};
use serde_json::{Map, Value};

/// The notifier only logs an error and tries again, so it needs nothing but the message.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The timetable of each job name that has a schedule.
pub type Timetables = Arc<BTreeMap<String, Arc<Timetable>>>;

/// The id of a saved record and its new JSON, or `None` to delete it.
pub type StateChange = (String, Option<String>);

/// The service's verdicts. Only the methods that give a `Result` may block.
#[async_trait]
pub trait Verdicts: Send + Sync {
    /// Rises whenever a shard's node begins or ceases to send some alerts. Its standby may have
    /// changed the saved state meanwhile.
    fn term(&self) -> u64;

    /// Every shard judges the schedules, but only one node tells of them.
    fn notifies_of_schedules(&self) -> bool;

    /// `None` while that is not known.
    fn sight(&self, spot: BlindSpot) -> Option<Sight>;

    /// This is `None` while the service is not caught up or is a shard's standby, when no alert may be
    /// sent or resolved.
    fn version(&self, kind: AlertKind) -> Option<Version>;

    /// Waits briefly until the lists of jobs and the timetables reflect all that the log holds now.
    /// It is false if they may not.
    async fn catch_up_lists(&self) -> bool;

    /// Does the same for [`job`](Self::job), which may be ready sooner.
    async fn catch_up_jobs(&self) -> bool;

    fn timetables(&self) -> Timetables;

    /// Hands `each` every job that has this kind of alert, in any order. Unless `findings` is empty,
    /// only those findings count.
    fn alerting_jobs(
        &self,
        kind: AlertKind,
        findings: &[Finding],
        each: &mut dyn FnMut(ListedJob<'_>),
    ) -> Result<(), Error>;

    /// Hands `each` the id of every job in the store.
    fn job_ids(&self, each: &mut dyn FnMut(&str)) -> Result<(), Error>;

    fn job_state(&self, job_id: &str) -> Result<Option<JobState>, Error>;

    fn job(&self, job_id: &str) -> Result<Option<Job>, Error>;
}

/// Keeps what each receiver has been sent, across restarts. Every method blocks, and a change is
/// durable when it returns.
pub trait StateStore: Send + Sync {
    /// Gives the JSON of each of a receiver's records.
    fn load(&self, receiver: &str) -> Result<Vec<String>, Error>;

    /// Makes all of these changes, or none. A shard's standbys get them too.
    fn save(&self, receiver: &str, changes: Vec<StateChange>) -> Result<(), Error>;

    /// The same, for this node alone.
    fn save_here(&self, receiver: &str, changes: Vec<StateChange>) -> Result<(), Error>;

    /// Says which receivers there are, and deletes the records of every other.
    fn retain(&self, receivers: &[&str]) -> Result<(), Error>;
}

/// A way in which the service can miss jobs altogether.
#[derive(Clone, Copy, PartialEq)]
pub enum BlindSpot {
    /// Some partitions have no node that is caught up.
    Gap,
    /// A witness is not reading its chat.
    Witness,
}

impl BlindSpot {
    pub(crate) const ALL: [Self; 2] = [Self::Gap, Self::Witness];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Gap => "gap",
            Self::Witness => "witness",
        }
    }
}

/// Whether the service has one blind spot.
pub enum Sight {
    Clear,
    Blind {
        /// A clause that names the partitions or the witnesses.
        words: String,
        /// If it ends sooner, as after a restart, nobody is told.
        grace: Duration,
        /// One node of a fleet tells of it.
        is_ours_to_tell: bool,
    },
}

/// Says cheaply whether the jobs with one kind of alert have to be listed again.
#[derive(Clone, Copy)]
pub struct Version {
    /// It grows whenever those jobs may have changed.
    pub number: u64,
    /// When the jobs were counted for it.
    pub counted_at: Timestamp,
}

/// A job in a list, with what its alert is routed by.
pub struct ListedJob<'a> {
    pub job_id: &'a str,
    pub surface: &'a str,
    pub job_name: Option<&'a str>,
    pub labels: BTreeMap<String, String>,
    pub reason: Option<Reason>,
}

/// The columns of `jobs` that say whether a job's alerts are over.
#[derive(Clone)]
pub struct JobState {
    pub state: &'static str,
    pub due_at: Option<Timestamp>,
    pub findings: Vec<&'static str>,
    pub is_dismissed: bool,
    pub in_window: bool,
}

/// One job as it is now.
pub struct Job {
    /// Its row of the relation `jobs`, which goes to receivers as it is.
    pub row: Map<String, Value>,
    pub alerts: Vec<AlertKind>,
    pub events_total: u64,
    /// The verdict and the findings, in sentences.
    pub verdict: String,
    pub next_step: String,
}
