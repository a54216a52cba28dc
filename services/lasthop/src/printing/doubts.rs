//! Why an answer may be incomplete. No rows must never pass for "all clear" when they mean
//! "no idea".

use anyhow::{Context, Result};
use lasthop_events::Shard;
use lasthop_server::{WitnessState, WitnessStatus, to_the_second};
use lasthop_store::{Status, WarningCount};
use serde::Deserialize;

use crate::arguments::source::Source;
use crate::printing::output::printable;

/// The fields of `/v1/status` that say how far an answer can be believed.
#[derive(Deserialize)]
pub struct Doubts {
    caught_up: bool,
    behind: Option<String>,
    events: u64,
    rejected: u64,
    skipped_records: u64,
    damage: Option<String>,
    /// What the rows that were read lack, in words.
    #[serde(skip)]
    lacking: Option<String>,
    pub warnings: Vec<WarningCount>,
    receivers: Vec<ReceiverStatus>,
    witnesses: Vec<WitnessStatus>,
}

#[derive(Deserialize)]
struct ReceiverStatus {
    name: String,
    error: Option<String>,
    pending: u64,
}

impl Doubts {
    /// Ask after reading, so that this covers all that was read.
    pub fn of(source: &Source) -> Result<Self> {
        match source {
            Source::Service(client) => {
                let own = Self::deserialize(client.status()?);
                let own = own.context("the answer is not from Lasthop: check --url")?;
                let lacking = client
                    .lacking()
                    .map(|it| format!("the answer lacks the jobs of {}", it.in_words()));
                Ok(Self { caught_up: own.caught_up && !client.was_behind(), lacking, ..own })
            }
            Source::Store(reader) => {
                let Status { log, damage, .. } = reader.status();
                let own = |shard: Shard| {
                    format!("the store is a shard, and has only {}", shard.partitions.in_words())
                };
                Ok(Self {
                    lacking: log.shard().map(own),
                    caught_up: log.following.is_none(),
                    behind: Some("it is stopped, and Kafka may hold events that it lacks".into()),
                    events: log.events.values().sum(),
                    rejected: log.rejects_kept,
                    skipped_records: log.anomalies.skipped_records,
                    damage,
                    warnings: log.warnings.standing(reader.now()).cloned().collect(),
                    receivers: Vec::new(),
                    witnesses: Vec::new(),
                })
            }
        }
    }

    pub fn warn_if_out_of_date(&self) {
        if !self.caught_up {
            let why = self.behind.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            warn(&format!("the store is not caught up, so this may be out of date{why}"));
        }
        self.lacking.iter().for_each(|lacking| warn(lacking));
        if self.events == 0 {
            warn("the store has no events yet");
        }
    }

    /// A sentence for each way in which the evidence is missing or mistaken.
    pub fn gaps(&self) -> Vec<String> {
        let rejected = match self.rejected {
            0 => None,
            1 => Some("1 input was rejected and is not counted".to_owned()),
            many => Some(format!("{many} inputs were rejected and are not counted")),
        };
        let rejected =
            rejected.map(|said| said + ": see `lasthop rejects`, or the relation `rejected`");
        let skipped = (self.skipped_records > 0).then(|| {
            format!("Kafka deleted records before they were read ({})", self.skipped_records)
        });
        let warnings =
            self.warnings.iter().map(|WarningCount { events, job_id, message, .. }| {
                let look = if *events == 1 { "event looks" } else { "events look" };
                let example = subject(job_id);
                printable(&format!("{events} {look} mistaken, as in {example}: {message}"), false)
            });
        let losses = self.damage.clone().into_iter().chain(rejected).chain(skipped);
        losses.chain(self.witnesses.iter().filter_map(blind_spot)).chain(warnings).collect()
    }

    /// Whether some partitions' jobs were left out.
    pub fn is_partial(&self) -> bool {
        self.lacking.is_some()
    }

    /// A sentence for each receiver that notifications do not reach.
    pub fn failing_receivers(&self) -> Vec<String> {
        let sentence = |ReceiverStatus { name, error, pending }: &ReceiverStatus| {
            let said = format!("Notifications to {name} are failing ({pending} pending)");
            Some(printable(&format!("{said}: {}", error.as_ref()?), false))
        };
        self.receivers.iter().filter_map(sentence).collect()
    }

    pub fn warn_of_gaps(&self) {
        self.gaps().iter().for_each(|gap| warn(gap));
    }
}

/// What a witness does not see, if anything.
fn blind_spot(
    WitnessStatus { name, state, read_until, problems, .. }: &WitnessStatus,
) -> Option<String> {
    let unchecked =
        format!("the chat is unchecked since {}", to_the_second(&read_until.to_string()));
    let said = match state {
        WitnessState::Reading => return None,
        WitnessState::Stopped => format!("has stopped, so {unchecked}"),
        WitnessState::Behind => format!("is behind, so {unchecked}"),
        WitnessState::Failing => format!("is failing: {}", problems.join("; ")),
    };
    Some(printable(&format!("The witness {name} {said}"), false))
}

pub fn warn(warning: &str) {
    eprintln!("warning: {}", printable(warning, false));
}

/// What an event with this `job_id` is about.
pub fn subject(job_id: &str) -> String {
    if job_id.is_empty() { "a receipt".to_owned() } else { format!("job {job_id:?}") }
}
