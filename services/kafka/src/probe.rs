//! Surveys the cluster twice a second and whenever a read asks, off the thread that reads records.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{mem, thread};

use lasthop_events::Following;
use lasthop_transport::kafka::create_topic;
use rdkafka::{Offset, TopicPartitionList};

use crate::compaction::Compaction;
use crate::native::{Admin, Description, Edge};
use crate::publisher::Publisher;
use crate::survey::{Survey, TopicSurvey};
use crate::{Progress, Sink, Subscription, identity};

const SURVEY_EVERY: Duration = Duration::from_millis(500);
/// Between surveys, however many reads ask for one.
const LEAST_REST: Duration = Duration::from_millis(5);
const PUBLISH_EVERY: Duration = Duration::from_secs(5);
const COMPLAIN_EVERY: Duration = Duration::from_secs(30);
/// A new topic has no leaders for a moment, which deserves no warning.
const GRACE: Duration = Duration::from_secs(2);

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
    pub publisher: &'a Publisher,
    pub subscription: &'a Subscription,
    pub progress: &'a Progress,
    /// Whether the first topic may be created. One that the store has read is not: a new one
    /// would hide that it was deleted.
    pub may_create: bool,
    pub compaction: Compaction,
    pub told_of_refusal: bool,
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

    /// Describes each topic and its receipts' topic. Creates the first, if it may.
    fn describe_topics(&mut self) -> Result<Vec<(String, Description)>, String> {
        let (admin, subscription, stop) =
            (self.admin, self.subscription, self.progress.stop_flag());
        let mut names = subscription.topics.clone();
        names.extend(subscription.receipts_topics());
        // A request that names a topic twice is refused.
        let mut named = BTreeSet::new();
        names.retain(|name| named.insert(name.clone()));
        let mut described = admin.describe(&names, stop)?;
        if self.may_create && matches!(described[0], Description::Missing) {
            let config = subscription.config.clone().topic(&names[0]);
            create_topic(&config).map_err(|error| error.to_string())?;
            described = admin.describe(&names, stop)?;
        }
        self.may_create &= matches!(described[0], Description::Refused(_));
        Ok(names.into_iter().zip(described).collect())
    }

    /// `committed` are the store's positions from before the survey.
    fn survey(&mut self, committed: &Following) -> Result<Survey, String> {
        let (began, stop) = (Instant::now(), self.progress.stop_flag());
        let (admin, subscription) = (self.admin, self.subscription);
        let cluster_id = admin.cluster_id(stop)?;
        let described = self.describe_topics()?;
        let mut survey = Survey { began, cluster_id, topics: [].into(), whole: true, fault: None };
        let mut ours = Vec::new();
        for (name, description) in &described {
            let is_for_receipts = subscription.is_for_receipts(name);
            let was_read = committed.topics.get(name).is_some_and(|it| !it.next_offsets.is_empty());
            match description {
                Description::Found { id, partitions } => {
                    let (id, partitions) = (id.clone(), *partitions);
                    let all = (0..).take(partitions).filter(|at| subscription.owns(name, *at));
                    ours.extend(all.map(|at| (name.as_str(), at)));
                    let (compacted, held) = (self.compaction.of(name, admin, stop)?, [].into());
                    let topic = TopicSurvey { id, partitions, compacted, is_for_receipts, held };
                    survey.topics.insert(name.clone(), topic);
                }
                Description::Missing if is_for_receipts && !was_read => {}
                Description::Missing => {
                    survey.whole = false;
                    let fault = format!("Kafka has no topic {name}: create it, or correct --topic");
                    survey.fault.get_or_insert(fault);
                }
                // Those who use no receipts need no right to their topic.
                Description::Refused(cause) if is_for_receipts && !was_read => {
                    if !mem::replace(&mut self.told_of_refusal, true) {
                        tracing::warn!("receipts would go unread: {cause}. To use any, allow Read");
                    }
                }
                Description::Refused(cause) => return Err(cause.clone()),
            }
        }
        let starts = admin.offsets(&ours, Edge::Start, stop)?;
        let ranges = starts.into_iter().zip(admin.offsets(&ours, Edge::End, stop)?);
        for ((name, partition), (start, end)) in ours.into_iter().zip(ranges) {
            survey.topics.entry(name.to_owned()).and_modify(|topic| {
                topic.held.insert(partition, start..end);
            });
        }
        let mut faults = survey.topics.iter().filter_map(|(name, it)| fault(name, it, committed));
        survey.fault = survey.fault.or_else(|| faults.next());
        Ok(survey)
    }

    fn publish(&self, survey: &Survey, committed: &Following) {
        if survey.lag(committed).is_none() {
            return;
        }
        let mut offsets = TopicPartitionList::new();
        for (name, topic) in &committed.topics {
            for (partition, next) in
                topic.next_offsets.iter().filter(|it| self.subscription.owns(name, *it.0))
            {
                let _ = offsets.add_partition_offset(name, *partition, Offset::Offset(*next));
            }
        }
        self.publisher.publish(&offsets);
    }
}

fn fault(name: &str, found: &TopicSurvey, committed: &Following) -> Option<String> {
    if found.compacted {
        return Some(format!(
            "Kafka topic {name} is compacted, which keeps only the last event of each job: set \
             its cleanup.policy to delete"
        ));
    }
    let followed = committed.topics.get(name).filter(|followed| followed.id == found.id)?;
    found.ends_before(followed).then(|| identity::diverged(name))
}
