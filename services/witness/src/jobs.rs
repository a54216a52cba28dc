//! The service's recent jobs on one surface, and where each of their threads is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use anyhow::{Context, Result};
use lasthop_events::{Event, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use crate::history::Channel;
use crate::job::Job;
use crate::platform::{Place, Unreadable};

const PAGE: u32 = 10_000;

/// What the witness needs of Lasthop.
pub trait Service {
    /// The first rows of the named query `job_versions`, as objects. It fails unless they include all
    /// that has been reported.
    fn job_versions(&mut self, arguments: &[(String, String)], limit: u32) -> Result<Vec<Value>>;

    /// The answer of `GET /v1/jobs/{id}`.
    fn job(&mut self, job_id: &str) -> Result<Option<Value>>;

    /// Once it succeeds, the events are durable.
    fn send(&mut self, events: &[Event]) -> Result<()>;
}

#[derive(Deserialize)]
struct Row {
    job_id: String,
    version: String,
    now: Timestamp,
}

pub(crate) struct Jobs {
    surface: String,
    /// Each with the version under which it was listed, unless it has to be looked up again.
    by_id: BTreeMap<String, (Job, Option<String>)>,
    /// The ids of those whose threads have yet to be found.
    unlocated: BTreeSet<String>,
    /// `None` for a thread that is not read.
    places: HashMap<String, Option<Place>>,
    /// By a channel's id, the jobs that name one of its threads.
    by_channel: HashMap<String, BTreeSet<String>>,
    /// Discord lists no direct conversations, so those are known only from here.
    pub(crate) direct_channels: BTreeMap<String, Channel>,
    /// All that had been reported by this time is here, by the service's clock and by ours.
    pub(crate) as_of: Timestamp,
}

impl Jobs {
    pub(crate) fn new(surface: &str) -> Self {
        Self {
            surface: surface.to_owned(),
            by_id: BTreeMap::new(),
            unlocated: BTreeSet::new(),
            places: HashMap::new(),
            by_channel: HashMap::new(),
            direct_channels: BTreeMap::new(),
            as_of: Timestamp(0),
        }
    }

    /// Lists the jobs from `since` on, and looks up those that have changed.
    pub(crate) fn refresh(
        &mut self,
        service: &mut dyn Service,
        since: Timestamp,
        now: Timestamp,
    ) -> Result<()> {
        let (began, mut as_of, mut rows) = (Instant::now(), now, Vec::<Row>::new());
        loop {
            let after = rows.last().map_or("", |it| &it.job_id);
            let arguments =
                [("surface", &self.surface[..]), ("since", &since.to_string()), ("after", after)];
            let arguments = arguments.map(|(name, value)| (name.to_owned(), value.to_owned()));
            let page = Value::Array(service.job_versions(&arguments, PAGE)?);
            let page = Vec::<Row>::deserialize(page).context("the jobs are not understood")?;
            as_of = page.first().map_or(as_of, |it| as_of.min(it.now - began.elapsed()));
            let is_last = page.len() < PAGE as usize;
            rows.extend(page);
            if is_last {
                break;
            }
        }
        let listed: BTreeSet<&str> = rows.iter().map(|it| it.job_id.as_str()).collect();
        self.by_id.retain(|id, _| listed.contains(id.as_str()));
        for Row { job_id, version, .. } in rows {
            if self.by_id.get(&job_id).is_none_or(|(_, known)| known.as_ref() != Some(&version)) {
                self.look_up(service, &job_id, Some(version))?;
            }
        }
        self.as_of = as_of;
        Ok(())
    }

    pub(crate) fn look_up(
        &mut self,
        service: &mut dyn Service,
        job_id: &str,
        version: Option<String>,
    ) -> Result<()> {
        self.by_id.remove(job_id);
        if let Some(answer) = service.job(job_id)? {
            let job = Job::deserialize(answer).context("a job is not understood")?;
            let version = version.filter(|_| job.is_whole());
            self.by_id.insert(job_id.to_owned(), (job, version));
            self.unlocated.insert(job_id.to_owned());
        }
        Ok(())
    }

    /// Finds the threads of the jobs that are new. Gives those that cannot be read, and why.
    pub(crate) fn locate(
        &mut self,
        mut find: impl FnMut(&str) -> Result<Option<Place>, Unreadable>,
    ) -> Result<Vec<(String, Unreadable)>, Unreadable> {
        let mut unreadable = Vec::new();
        for (job, _) in self.unlocated.iter().filter_map(|id| self.by_id.get(id)) {
            for thread in job.threads(&self.surface) {
                if !self.places.contains_key(thread) {
                    let place = match find(thread) {
                        Err(cause @ (Unreadable::Absent(_) | Unreadable::Denied(_))) => {
                            unreadable.push((thread.to_owned(), cause));
                            None
                        }
                        found => found?,
                    };
                    self.places.insert(thread.to_owned(), place);
                }
                let Some(Place { channel, .. }) = &self.places[thread] else { continue };
                self.by_channel.entry(channel.id.clone()).or_default().insert(job.job_id.clone());
                if channel.is_direct {
                    self.direct_channels.insert(channel.id.clone(), channel.clone());
                }
            }
        }
        self.unlocated.clear();
        Ok(unreadable)
    }

    /// Forgets the threads that no job names any more, and has the unreadable ones sought again.
    pub(crate) fn relocate(&mut self) {
        let named = self.by_id.values().flat_map(|(job, _)| job.threads(&self.surface));
        let named = BTreeSet::from_iter(named);
        self.places.retain(|thread, place| place.is_some() && named.contains(thread.as_str()));
        self.by_channel.clear();
        self.direct_channels.clear();
        self.unlocated = self.by_id.keys().cloned().collect();
    }

    /// The name under which this channel's history has the thread, if it is one of its threads.
    pub(crate) fn thread_in(&self, channel: &Channel, thread: &str) -> Option<&str> {
        let place = self.places.get(thread)?.as_ref()?;
        (place.channel.id == channel.id).then_some(&place.thread)
    }

    pub(crate) fn get(&self, job_id: &str) -> Option<&Job> {
        self.by_id.get(job_id).map(|(job, _)| job)
    }

    pub(crate) fn in_channel(&self, channel: &Channel) -> Vec<&Job> {
        let ids = self.by_channel.get(&channel.id).into_iter().flatten();
        ids.filter_map(|id| self.get(id)).collect()
    }
}
