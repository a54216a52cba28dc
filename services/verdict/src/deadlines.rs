//! How long each step of a job may take, by its surface and its name.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A job with a longer name cannot have settings. `queries/internal/cases.sql` has the same number.
pub const MAX_NAME_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deadlines {
    pub finish_within: Duration,
    pub deliver_within: Duration,
    /// `None` is never: most chat surfaces give bots no read receipts.
    pub see_within: Option<Duration>,
}

/// The deadlines that one table of settings states.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overrides {
    pub finish_within: Option<Duration>,
    pub deliver_within: Option<Duration>,
    pub see_within: Option<Option<Duration>>,
}

impl Overrides {
    pub fn over(self, base: Deadlines) -> Deadlines {
        Deadlines {
            finish_within: self.finish_within.unwrap_or(base.finish_within),
            deliver_within: self.deliver_within.unwrap_or(base.deliver_within),
            see_within: self.see_within.unwrap_or(base.see_within),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadlineTable {
    pub usual: Deadlines,
    pub surfaces: BTreeMap<String, Deadlines>,
    /// By job name.
    pub jobs: BTreeMap<String, Overrides>,
}

impl Default for DeadlineTable {
    fn default() -> Self {
        let usual = Deadlines {
            finish_within: Duration::from_secs(3600),
            deliver_within: Duration::from_secs(300),
            see_within: None,
        };
        Self { usual, surfaces: BTreeMap::new(), jobs: BTreeMap::new() }
    }
}

impl DeadlineTable {
    pub(crate) fn of(&self, surface: &str, job_name: Option<&str>) -> Deadlines {
        let base = *self.surfaces.get(surface).unwrap_or(&self.usual);
        job_name.and_then(|name| self.jobs.get(name)).map_or(base, |own| own.over(base))
    }

    /// Every length that one of the deadlines has, for any job.
    pub fn lengths(&self, pick: fn(Deadlines) -> Option<Duration>) -> BTreeSet<Duration> {
        let by_name = self.jobs.values().map(|own| own.over(self.usual));
        self.surfaces
            .values()
            .copied()
            .chain([self.usual])
            .chain(by_name)
            .filter_map(pick)
            .collect()
    }
}
