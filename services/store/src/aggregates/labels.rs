//! Chooses the surfaces that keep their names in the metrics.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use serde::{Deserialize, Serialize};

use crate::aggregates::totals::SurfaceCounts;

/// Each surface is some sixty series, so the rest are summed as [`OTHER`].
pub(super) const MAX_SURFACES: usize = 200;
pub(super) const OTHER: &str = "other";

/// How much a surface needs its name. Of two surfaces, the greater comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Need([bool; 4]);

impl Need {
    pub(crate) fn of(counts: &SurfaceCounts) -> Self {
        let any = |counts: &[u64]| counts.iter().any(|count| *count > 0);
        Self([
            any(&counts.orphans),
            any(&counts.results),
            any(&counts.findings) || any(counts.unfinished.as_flattened()),
            counts.newest_delivery_at.is_some(),
        ])
    }

    fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, also)| *own |= also);
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Labels {
    named: BTreeSet<String>,
    /// The neediest of the others, by the most that each has needed since all jobs were counted.
    unnamed: BTreeMap<String, Need>,
}

impl Labels {
    /// The label to count a job under, given what it adds to its surface's need.
    pub(crate) fn label<'a>(&mut self, surface: &'a str, need: impl FnOnce() -> Need) -> &'a str {
        if self.named.len() < MAX_SURFACES {
            self.named.insert(surface.to_owned());
        }
        if self.named.contains(surface) {
            return surface;
        }
        self.unnamed.entry(surface.to_owned()).or_default().add(need());
        if self.unnamed.len() >= 2 * MAX_SURFACES {
            self.unnamed = neediest_first(take(&mut self.unnamed)).take(MAX_SURFACES).collect();
        }
        OTHER
    }

    /// The same names, for counting all jobs again.
    pub(crate) fn for_recount(self) -> Self {
        Self { named: self.named, unnamed: BTreeMap::new() }
    }

    /// The labels for counting all jobs again, if some unnamed surface needs its name more than a
    /// named one. A tie changes nothing, so that series do not come and go.
    pub(crate) fn better(&self, totals: &BTreeMap<String, SurfaceCounts>) -> Option<Self> {
        let need = |name: &String| totals.get(name).map(Need::of).unwrap_or_default();
        let mut holders: Vec<_> = self.named.iter().map(|name| (need(name), name)).collect();
        holders.sort();
        let mut named = self.named.clone();
        for ((new, needs), (needed, old)) in neediest_first(self.unnamed.clone()).zip(holders) {
            if needs > needed {
                named.remove(old);
                named.insert(new);
            }
        }
        (named != self.named).then(|| Self { named, unnamed: BTreeMap::new() })
    }
}

fn neediest_first(needs: BTreeMap<String, Need>) -> impl Iterator<Item = (String, Need)> {
    let mut needs: Vec<_> = needs.into_iter().collect();
    needs.sort_by_key(|(_, need)| Reverse(*need));
    needs.into_iter()
}
