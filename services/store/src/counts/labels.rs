//! Chooses the surfaces that keep their names in the metrics.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::SurfaceCounts;

/// Each surface is some sixty series, so the rest are summed as [`OTHER`].
const MAX_SURFACES: usize = 200;
pub(crate) const OTHER: &str = "other";

/// How much a surface needs its name. Of two surfaces, the greater comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Need([bool; 4]);

impl Need {
    fn of(counts: &SurfaceCounts) -> Self {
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

/// The neediest of the surfaces that were summed as `other`.
#[derive(Default)]
pub(crate) struct Unnamed(BTreeMap<String, Need>);

impl Unnamed {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, surface: &str, need: Need) {
        self.0.entry(surface.to_owned()).or_default().add(need);
        if self.0.len() >= 2 * MAX_SURFACES {
            let mut all: Vec<_> = std::mem::take(&mut self.0).into_iter().collect();
            all.sort_by_key(|(_, need)| Reverse(*need));
            self.0.extend(all.into_iter().take(MAX_SURFACES));
        }
    }
}

#[derive(Default)]
pub(crate) struct Labels(BTreeSet<String>);

impl Labels {
    /// The label to add `counts` under. A surface that gets no name is noted in `unnamed`.
    pub(crate) fn label(
        &mut self,
        surface: String,
        counts: &SurfaceCounts,
        unnamed: &mut Unnamed,
    ) -> String {
        if !self.0.contains(&surface) {
            if self.0.len() >= MAX_SURFACES {
                unnamed.add(&surface, Need::of(counts));
                return OTHER.to_owned();
            }
            self.0.insert(surface.clone());
        }
        surface
    }

    /// Gives names to unnamed surfaces that need them more, and returns those that lost theirs.
    /// A tie changes nothing, so that series do not come and go.
    pub(crate) fn reassign<'a>(
        &mut self,
        totals: &BTreeMap<String, SurfaceCounts>,
        unnamed: impl Iterator<Item = &'a Unnamed>,
    ) -> Vec<String> {
        let mut waiting = Unnamed::default();
        unnamed.flat_map(|some| &some.0).for_each(|(surface, need)| waiting.add(surface, *need));
        if waiting.is_empty() {
            return Vec::new();
        }
        let mut waiting: Vec<_> = waiting.0.into_iter().map(|(name, need)| (need, name)).collect();
        waiting.sort_by_key(|(need, _)| Reverse(*need));
        let need = |name: &String| totals.get(name).map(Need::of).unwrap_or_default();
        let mut named: Vec<_> = self.0.iter().map(|name| (need(name), name.clone())).collect();
        named.sort();
        let swaps = waiting.into_iter().zip(named).take_while(|(new, old)| new.0 > old.0);
        let swap = |((_, new), (_, old)): ((Need, String), (Need, String))| {
            self.0.remove(&old);
            self.0.insert(new);
            old
        };
        swaps.map(swap).collect()
    }
}
