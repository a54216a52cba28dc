//! Surveys the cluster twice a second and whenever a read asks, off the thread that reads records.

use std::ffi::CString;
use std::thread;
use std::time::{Duration, Instant};

use lasthop_events::Following;
use lasthop_producer::kafka::create_topic;
use rdkafka::{Offset, TopicPartitionList};

use crate::compaction::Compaction;
use crate::native::{Admin, Edge};
use crate::survey::{Survey, TopicSurvey};
use crate::{Progress, Sink, Subscription, identity};

const SURVEY_EVERY: Duration = Duration::from_millis(500);
/// Between surveys, however many reads ask for one.
const LEAST_REST: Duration = Duration::from_millis(5);
const PUBLISH_EVERY: Duration = Duration::from_secs(5);
const COMPLAIN_EVERY: Duration = Duration::from_secs(30);
/// A new topic has no leaders for a moment, which deserves no warning.
const GRACE: Duration = Duration::from_secs(2);
const DEFAULT_GROUP: &str = "lasthop";

/// Keeps a lasting fault from filling the log.
#[derive(Default)]
pub(crate) struct Complaint(Option<Instant>);

impl Complaint {
    pub(crate) fn make(&mut self, message: std::fmt::Arguments<'_>) {
        if self.0.is_none_or(|last| last.elapsed() >= COMPLAIN_EVERY) {
            tracing::warn!("{message}");
            self.0 = Some(Instant::now());
        }
    }

    pub(crate) fn withdraw(&mut self, message: &str) {
        if self.0.take().is_some() {
            tracing::info!("{message}");
        }
    }
}

pub(crate) struct Probe<'a> {
    pub admin: &'a Admin,
    pub subscription: &'a Subscription,
    pub progress: &'a Progress,
    /// Whether the first topic may be created. One that the store has read is not: a new one
    /// would hide that it was deleted.
    pub may_create: bool,
    pub compaction: Compaction,
}

impl Probe<'_> {
    pub(crate) fn run(mut self, sink: &impl Sink) {
        let mut complaint = Complaint::default();
        let (mut published, mut well_at) = (Instant::now(), Instant::now());
        self.progress.set_probe(thread::current());
        while !self.progress.stopping() {
            let committed = sink.committed().unwrap_or_default();
            let problem = match self.survey(&committed) {
                Ok(survey) => {
                    if published.elapsed() >= PUBLISH_EVERY {
                        published = Instant::now();
                        self.publish(&survey, &committed);
                    }
                    let fault = survey.fault.clone();
                    self.progress.record(survey);
                    fault
                }
                Err(cause) => {
                    let problem = format!("waiting for Kafka: {cause}");
                    self.progress.forget(problem.clone());
                    if !self.progress.stopping() {
                        self.admin.find_controller();
                    }
                    Some(problem)
                }
            };
            match problem {
                None => {
                    well_at = Instant::now();
                    complaint.withdraw("Kafka answers, and every topic is in order");
                }
                Some(_) if well_at.elapsed() < GRACE || self.progress.stopping() => {}
                Some(problem) => complaint.make(format_args!("{problem}")),
            }
            thread::sleep(LEAST_REST);
            thread::park_timeout(SURVEY_EVERY);
        }
    }

    /// `committed` are the store's positions from before the survey.
    fn survey(&mut self, committed: &Following) -> Result<Survey, String> {
        let began = Instant::now();
        let cluster_id = self.admin.cluster_id(self.progress.stop_flag())?;
        let mut survey = Survey { began, cluster_id, topics: [].into(), whole: true, fault: None };
        for (index, name) in self.subscription.topics.iter().enumerate() {
            let mut found = self.survey_topic(name)?;
            if index == 0 && self.may_create {
                if found.is_none() {
                    let config = self.subscription.config.clone().topic(name);
                    create_topic(&config).map_err(|error| error.to_string())?;
                    found = self.survey_topic(name)?;
                }
                self.may_create = false;
            }
            survey.whole &= found.is_some();
            survey.fault = survey.fault.or_else(|| fault(name, found.as_ref(), committed));
            survey.topics.extend(found.map(|topic| (name.clone(), topic)));
        }
        Ok(survey)
    }

    fn survey_topic(&mut self, name: &str) -> Result<Option<TopicSurvey>, String> {
        let stop = self.progress.stop_flag();
        let Some(topic) = self.admin.describe(name, stop)? else { return Ok(None) };
        let compacted = self.compaction.of(name, self.admin, stop)?;
        let ours: Vec<i32> =
            (0..).take(topic.partitions).filter(|at| self.subscription.owns(*at)).collect();
        let mut held = [].into();
        if !ours.is_empty() {
            let starts = self.admin.offsets(name, &ours, Edge::Start, stop)?;
            let ends = self.admin.offsets(name, &ours, Edge::End, stop)?;
            held = ours.iter().map(|at| (*at, starts[at]..ends[at])).collect();
        }
        Ok(Some(TopicSurvey { id: topic.id, partitions: topic.partitions, compacted, held }))
    }

    /// Only lag tools read these offsets, so a failure is of no consequence.
    fn publish(&self, survey: &Survey, committed: &Following) {
        let group = CString::new(self.subscription.config.get("group.id").unwrap_or(DEFAULT_GROUP));
        let (Ok(group), Some(_)) = (group, survey.lag(committed)) else { return };
        let mut offsets = TopicPartitionList::new();
        for (name, topic) in &committed.topics {
            for (partition, next) in
                topic.next_offsets.iter().filter(|it| self.subscription.owns(*it.0))
            {
                let _ = offsets.add_partition_offset(name, *partition, Offset::Offset(*next));
            }
        }
        self.admin.publish(&group, &offsets);
    }
}

fn fault(name: &str, found: Option<&TopicSurvey>, committed: &Following) -> Option<String> {
    let Some(found) = found else {
        return Some(format!("Kafka has no topic {name}: create it, or correct --topic"));
    };
    if found.compacted {
        return Some(format!(
            "Kafka topic {name} is compacted, which keeps only the last event of each job: set \
             its cleanup.policy to delete"
        ));
    }
    let followed = committed.topics.get(name).filter(|followed| followed.id == found.id)?;
    found.ends_before(followed).then(|| identity::diverged(name))
}
