//! The one rule across jobs, put so that a job is judged without reading another.
//!
//! Two jobs are linked when one names the other, in `depends_on` or as its parent. The one that is
//! needed gives the other a [`LinkState`], and sends it again whenever it changes. A job asks for
//! those of the jobs that it lists with a link state of its own.

use std::collections::BTreeMap;

use lasthop_events::Timestamp;
use serde::{Deserialize, Serialize};

use crate::tries::is_failure;
use crate::{Facts, Finding, Stage};

/// A job is sound from when another could rely on it. These stand for "always" and "never".
const ALWAYS: i64 = i64::MIN;
const NEVER: i64 = i64::MAX;

/// What the jobs that a job is linked to mean for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handoff {
    /// It reported success, although a job that it needs was not sound when it finished.
    pub needs_unsound: bool,
    /// It reported success, although it lists a job that has no events.
    pub needs_missing: bool,
}

/// What a job that has events tells one that it is linked to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkState {
    lists_you: bool,
    is_your_child: bool,
    /// It is sent only to a job that may need this one, since each change makes that job be judged again.
    sound_at: Option<i64>,
}

impl LinkState {
    /// What a job on another shard says. It asks for an answer in another way.
    pub fn of_remote(is_your_child: bool, sound_at: i64) -> Self {
        Self { lists_you: false, is_your_child, sound_at: Some(sound_at) }
    }
}

/// A job's side of its links. `K` stands for a job's id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Links<K> {
    /// `None` if it has no `depends_on`; else the other jobs in it, sorted.
    listed: Option<Vec<K>>,
    /// Whether its list was too long to keep, and so cannot pass for checked.
    lists_too_many: bool,
    /// The parent, if the job is owed to it.
    parent: Option<K>,
    sound_at: i64,
    /// When it finished, if it reported success.
    vouched_at: Option<Timestamp>,
}

impl<K: Copy + Ord> Links<K> {
    pub fn of(own: K, facts: &Facts<'_>, key: impl Fn(&str) -> K) -> Self {
        let failed = is_failure(facts.outcome);
        let undeclared = facts.findings.iter().any(|it| it == Finding::UndeclaredOutcome);
        let listed = (!facts.depends_on.is_empty()).then(|| {
            let ids = facts.depends_on.iter().filter(|id| !id.is_empty());
            let mut keys: Vec<K> = ids.map(|id| key(id)).filter(|other| *other != own).collect();
            keys.sort_unstable();
            keys
        });
        let parent = facts.parent_id.filter(|_| facts.owed_to_parent);
        Self {
            listed,
            lists_too_many: facts.depends_on.first() == Some(&""),
            parent: parent.map(key).filter(|parent| *parent != own),
            sound_at: match facts.stage {
                _ if failed || undeclared => NEVER,
                Stage::Exempt => ALWAYS,
                _ => facts.delivered_at.map_or(NEVER, |at| at.0),
            },
            vouched_at: facts.finished_at.filter(|_| !failed && !facts.dry_run),
        }
    }

    /// The side of a job that was erased. It needs no other, and to those that need it, it stays as
    /// it was.
    pub fn of_erased(sound_at: i64, parent: Option<K>) -> Self {
        Self { listed: None, lists_too_many: false, parent, sound_at, vouched_at: None }
    }

    /// All that other jobs need of this one: from when it was sound, and the parent that it is owed to.
    pub fn soundness(&self) -> (i64, Option<K>) {
        (self.sound_at, self.parent)
    }

    /// The jobs that this one names.
    pub fn named(&self) -> impl Iterator<Item = K> {
        self.listed.iter().flatten().copied().chain(self.parent)
    }

    /// The link state for a job that last sent `theirs`; `None` if the two are not linked.
    pub fn state_for(&self, other: K, theirs: Option<&LinkState>) -> Option<LinkState> {
        let lists_you = self.listed.as_ref().is_some_and(|all| all.binary_search(&other).is_ok());
        let is_your_child = self.parent == Some(other);
        let needed = is_your_child || theirs.is_some_and(|state| state.lists_you);
        (lists_you || needed).then_some(LinkState {
            lists_you,
            is_your_child,
            sound_at: needed.then_some(self.sound_at),
        })
    }

    /// `link_states` are the latest from each linked job.
    pub fn handoff(&self, link_states: &BTreeMap<K, LinkState>) -> Handoff {
        let Some(vouched_at) = self.vouched_at else { return Handoff::default() };
        let unsound = |state: &LinkState| state.sound_at > Some(vouched_at.0);
        let (needs_unsound, needs_missing) = match &self.listed {
            Some(listed) => (
                self.lists_too_many
                    || listed.iter().filter_map(|it| link_states.get(it)).any(unsound),
                listed.iter().any(|it| !link_states.contains_key(it)),
            ),
            None => (link_states.values().filter(|state| state.is_your_child).any(unsound), false),
        };
        Handoff { needs_unsound, needs_missing }
    }
}
