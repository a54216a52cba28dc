//! Surveys the cluster twice a second, off the thread that reads records.

use std::ffi::CString;
use std::thread;
use std::time::{Duration, Instant};

use lasthop_events::Following;
use lasthop_producer::kafka::create_topic;
use rdkafka::{Offset, TopicPartitionList};

use crate::native::{Admin, Edge};
use crate::survey::{Survey, TopicSurvey};
use crate::{Plan, Progress, Sink};

const SURVEY_EVERY: Duration = Duration::from_millis(500);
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
    pub plan: &'a Plan,
    pub progress: &'a Progress,
    /// Whether the first topic may be created. One that the store has read is not: a new one
    /// would hide that it was deleted.
    pub may_create: bool,
}

impl Probe<'_> {
    pub(crate) fn run(mut self, sink: &impl Sink) {
        let mut complaint = Complaint::default();
        let (mut published, mut well_at) = (Instant::now(), Instant::now());
        while !self.progress.stopping() {
            let problem = match self.survey() {
                Ok(survey) => {
                    let mut topics = self.plan.topics.iter();
                    let missing = topics.find(|name| !survey.topics.contains_key(*name));
                    if published.elapsed() >= PUBLISH_EVERY {
                        published = Instant::now();
                        if let Some(committed) = sink.committed() {
                            self.publish(&survey, &committed);
                        }
                    }
                    self.progress.record(survey);
                    missing.map(|name| format!("no topic {name}; create it, or correct --topic"))
                }
                Err(cause) => {
                    self.progress.forget();
                    Some(cause)
                }
            };
            match problem {
                None => {
                    well_at = Instant::now();
                    complaint.withdraw("Kafka answers, and has every topic");
                }
                Some(_) if well_at.elapsed() < GRACE || self.progress.stopping() => {}
                Some(problem) => complaint.make(format_args!("waiting for Kafka: {problem}")),
            }
            thread::park_timeout(SURVEY_EVERY);
        }
    }

    fn survey(&mut self) -> Result<Survey, String> {
        let began = Instant::now();
        let cluster_id = self.admin.cluster_id(self.progress.stop_flag())?;
        let mut survey = Survey { began, cluster_id, topics: [].into(), whole: true };
        for (index, name) in self.plan.topics.iter().enumerate() {
            let mut found = self.survey_topic(name)?;
            if index == 0 && self.may_create {
                if found.is_none() {
                    let config = self.plan.config.clone().topic(name);
                    create_topic(&config).map_err(|error| error.to_string())?;
                    found = self.survey_topic(name)?;
                }
                self.may_create = false;
            }
            survey.whole &= found.is_some();
            survey.topics.extend(found.map(|topic| (name.clone(), topic)));
        }
        Ok(survey)
    }

    fn survey_topic(&self, name: &str) -> Result<Option<TopicSurvey>, String> {
        let stop = self.progress.stop_flag();
        let Some(topic) = self.admin.describe(name, stop)? else { return Ok(None) };
        let ours: Vec<i32> =
            (0..).take(topic.partitions).filter(|at| self.plan.owns(*at)).collect();
        let mut held = [].into();
        if !ours.is_empty() {
            let starts = self.admin.offsets(name, &ours, Edge::Start, stop)?;
            let ends = self.admin.offsets(name, &ours, Edge::End, stop)?;
            held = ours.iter().map(|at| (*at, starts[at]..ends[at])).collect();
        }
        Ok(Some(TopicSurvey { id: topic.id, partitions: topic.partitions, held }))
    }

    /// Only lag tools read these offsets, so a failure is of no consequence.
    fn publish(&self, survey: &Survey, committed: &Following) {
        let group = CString::new(self.plan.config.get("group.id").unwrap_or(DEFAULT_GROUP));
        let (Ok(group), Some(_)) = (group, survey.lag(committed)) else { return };
        let mut offsets = TopicPartitionList::new();
        for (name, topic) in &committed.topics {
            for (partition, next) in topic.next_offsets.iter().filter(|it| self.plan.owns(*it.0)) {
                let _ = offsets.add_partition_offset(name, *partition, Offset::Offset(*next));
            }
        }
        self.admin.publish(&group, &offsets);
    }
}
