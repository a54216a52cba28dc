//! Gives the notifier the service's verdicts, and a place in the store for its own state. It also
//! says how the receivers are doing, for `/v1/status`.

use std::time::Duration;

use async_trait::async_trait;
use lasthop_events::Timestamp;
use lasthop_fleet::Fleet;
use lasthop_notifier::{
    BlindSpot, Error, Job, JobState, ListedJob, Notifier, ReceiverStats, Sight, StateChange,
    StateStore, Timetables, Verdicts, Version,
};
use lasthop_store::{Admin, AlertingJob, Limits, Reads};
use lasthop_verdict::{AlertKind, Finding};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Auditor, Witnesses, explained};

/// A shorter gap is only a restart.
const GAP_GRACE: Duration = Duration::from_secs(10);
/// What a look-up adds to a job's row, and a notification leaves out.
const LOOK_UP_FIELDS: [&str; 7] =
    ["explanation", "events_total", "events", "rejects", "caught_up", "judged_at", "may_look_at"];

/// An item of `receivers` in `/v1/status`.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReceiverStatus {
    pub(crate) name: String,
    failing: bool,
    failing_since: Option<Timestamp>,
    error: Option<String>,
    pending: u64,
}

impl ReceiverStatus {
    /// Takes in how the same receiver fares on another node.
    pub(crate) fn add(&mut self, other: Self) {
        let pending = self.pending + other.pending;
        if !self.failing {
            *self = other;
        }
        self.pending = pending;
    }
}

pub(crate) fn receivers(notifier: &Notifier) -> Vec<ReceiverStatus> {
    let status = |(name, ReceiverStats { pending, failing, .. })| ReceiverStatus {
        name,
        failing: failing.is_some(),
        failing_since: failing.as_ref().map(|it| it.since),
        error: failing.map(|it| it.error),
        pending,
    };
    notifier.stats().into_iter().map(status).collect()
}

pub struct NotifierBackend {
    pub auditor: Auditor,
    pub store: Admin,
    pub witnesses: Witnesses,
}

impl NotifierBackend {
    fn fleet(&self) -> Option<&Fleet> {
        self.auditor.options().fleet.as_ref()
    }
}

#[async_trait]
impl Verdicts for NotifierBackend {
    fn term(&self) -> u64 {
        self.fleet().map_or(0, |fleet| fleet.duty().term)
    }

    fn notifies_of_schedules(&self) -> bool {
        self.fleet().is_none_or(|fleet| fleet.duty().partitions.contains(0))
    }

    fn sight(&self, spot: BlindSpot) -> Option<Sight> {
        let blindness = match spot {
            BlindSpot::Gap => {
                let layout = Some(self.fleet()?.layout()).filter(|it| it.partitions.is_some())?;
                layout.gap().map(|words| (words, GAP_GRACE))
            }
            BlindSpot::Witness => self.witnesses.not_reading(),
        };
        Some(blindness.map_or(Sight::Clear, |(words, grace)| {
            let is_ours_to_tell = self.fleet().is_none_or(Fleet::tells_of_blind_spots);
            Sight::Blind { words, grace, is_ours_to_tell }
        }))
    }

    fn version(&self, kind: AlertKind) -> Option<Version> {
        let latest = self.auditor.refreshed().filter(|_| self.auditor.health().caught_up())?;
        if self.fleet().is_some_and(|fleet| fleet.duty().partitions.is_empty()) {
            return None;
        }
        let number = latest.counts.alert_versions[kind as usize] + self.term();
        Some(Version { number, counted_at: latest.counts.now })
    }

    async fn catch_up_lists(&self) -> bool {
        self.auditor.catch_up(Reads::Rows).await
    }

    async fn catch_up_jobs(&self) -> bool {
        self.auditor.catch_up(Reads::State).await
    }

    fn timetables(&self) -> Timetables {
        self.store.reader.status().schedules.0
    }

    fn alerting_jobs(
        &self,
        kind: AlertKind,
        findings: &[Finding],
        each: &mut dyn FnMut(ListedJob<'_>),
    ) -> Result<(), Error> {
        let duty = self.fleet().and_then(|fleet| Some((fleet.shard()?, fleet.duty().partitions)));
        let pass_on =
            |AlertingJob { job_id, surface, job_name, labels, reason }: AlertingJob<'_>| {
                if duty.as_ref().is_some_and(|(shard, own)| !own.contains(shard.home_of(job_id))) {
                    return;
                }
                let labels =
                    labels.map(|it| serde_json::from_str(it).expect("labels are a map of text"));
                each(ListedJob {
                    job_id,
                    surface,
                    job_name,
                    labels: labels.unwrap_or_default(),
                    reason,
                });
            };
        Ok(self.store.reader.alerting_jobs(kind, findings, pass_on)?)
    }

    fn job_ids(&self, each: &mut dyn FnMut(&str)) -> Result<(), Error> {
        Ok(self.store.reader.job_ids(each)?)
    }

    fn job_state(&self, job_id: &str) -> Result<Option<JobState>, Error> {
        let row = self.store.reader.job(job_id, Limits::default())?.map(|found| found.row);
        Ok(row.map(|row| JobState {
            state: row.state,
            due_at: row.due_at,
            findings: row.findings,
            is_dismissed: row.dismissed_at.is_some(),
            in_window: row.in_window,
        }))
    }

    fn job(&self, job_id: &str) -> Result<Option<Job>, Error> {
        let Some(found) = self.store.reader.job(job_id, Limits::default())? else {
            return Ok(None);
        };
        let (alerts, last_seq) = (found.alerts.clone(), found.last_seq);
        let mut row = explained(found, true)?;
        let [explanation, events_total, ..] =
            LOOK_UP_FIELDS.map(|field| row.shift_remove(field).unwrap_or_default());
        row.insert("last_seq".to_owned(), last_seq.into());
        let findings = explanation["findings"].as_object().into_iter().flat_map(Map::values);
        let sentences = [&explanation["verdict"]].into_iter().chain(findings);
        Ok(Some(Job {
            row,
            alerts,
            events_total: events_total.as_u64().unwrap_or_default(),
            verdict: sentences.filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
            next_step: explanation["next_step"].as_str().unwrap_or_default().to_owned(),
        }))
    }
}

impl StateStore for NotifierBackend {
    fn load(&self, receiver: &str) -> Result<Vec<String>, Error> {
        Ok(self.store.notified(receiver)?)
    }

    fn save(&self, receiver: &str, changes: Vec<StateChange>) -> Result<(), Error> {
        self.fleet().iter().try_for_each(|fleet| fleet.share_notified(receiver, &changes))?;
        self.save_here(receiver, changes)
    }

    fn save_here(&self, receiver: &str, changes: Vec<StateChange>) -> Result<(), Error> {
        Ok(self.store.note_notified(receiver, changes)?)
    }

    fn retain(&self, receivers: &[&str]) -> Result<(), Error> {
        self.fleet().iter().for_each(|fleet| fleet.note_receivers(receivers));
        Ok(self.store.keep_notified(receivers)?)
    }
}
