//! A set in the state store, from which the items of one thread can be had without the others.
//!
//! Nearly every message has one or two senders and receipts, which fit one record. But a digest has
//! thousands of senders, and some chats number their messages from 1 in every thread. So a full
//! record passes new items down a tree: first by their thread, then by their id.

use lasthop_events::comparable_thread;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Doing, Result};
use crate::key::Key;
use crate::state::reading::Records;
use crate::state::record::{Kind, Record};
use crate::state::tail::Tail;

const NODE_ITEMS: usize = if cfg!(test) { 2 } else { 4 };
/// Each level branches 16 ways. These first ones go by the thread, and 16 more by the id.
const THREAD_LEVELS: usize = 4;
const LEVELS: usize = THREAD_LEVELS + 16;

/// The hash of a thread's name, if there is a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Thread(pub(super) Option<u64>);

/// Which of a set's items are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Threads {
    All,
    Only(Thread),
}

impl Thread {
    pub(crate) const NONE: Self = Self(None);

    /// The items that agree with this thread, in lists that do not overlap.
    pub(crate) fn agreeing(self) -> impl Iterator<Item = Threads> {
        let named =
            [self, Self::NONE].map(Threads::Only).into_iter().filter(move |_| self.0.is_some());
        named.chain(self.0.is_none().then_some(Threads::All))
    }

    pub(super) fn of(name: Option<&str>) -> Self {
        Self(name.map(|name| xxh3_64(comparable_thread(name).as_bytes())))
    }

    fn branch(self, level: usize) -> u8 {
        nibble(self.0.unwrap_or(0), level)
    }
}

fn nibble(bits: u64, place: usize) -> u8 {
    (bits >> (4 * place)) as u8 & 15
}

/// Tells the items of a set apart. The id must be a hash.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Name {
    pub(super) thread: Thread,
    pub(super) id: u64,
}

impl Name {
    fn branch(self, level: usize) -> u8 {
        match level.checked_sub(THREAD_LEVELS) {
            None => self.thread.branch(level),
            Some(place) => nibble(self.id, place),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Node {
    /// A bit for each child.
    branches: u16,
    items: Vec<(Name, Vec<u8>)>,
}

/// A node, and the record that has it.
struct Stored {
    key: Key,
    latest: Option<u64>,
    node: Node,
}

impl Stored {
    fn read(store: &impl Records, key: Key) -> Result<Self> {
        let mut node = Node::default();
        let latest = store.walk(key, &mut Vec::new(), |record| {
            node = postcard::from_bytes(record.body).doing("read a message's state")?;
            Ok(false)
        })?;
        Ok(Self { key, latest, node })
    }

    fn is_empty(&self) -> bool {
        self.node.branches == 0 && self.node.items.is_empty()
    }

    fn has_branch(&self, branch: u8) -> bool {
        self.node.branches >> branch & 1 == 1
    }

    fn place_of(&self, name: Name) -> Option<usize> {
        self.node.items.iter().position(|(held, _)| *held == name)
    }

    fn write(&self, store: &mut Tail<'_>) -> Result<()> {
        let mut body = Vec::new();
        if !self.is_empty() {
            let bytes = self.node.items.iter().map(|(_, value)| value.len() + 32).sum::<usize>();
            body = postcard::to_extend(&self.node, Vec::with_capacity(bytes))
                .doing("write a message's state")?;
        }
        let (key, previous) = (self.key, self.latest);
        store.append(&Record { kind: Kind::Reset, key, previous, body: &body }).map(drop)
    }
}

/// The set whose root has this key.
#[derive(Clone, Copy)]
pub(super) struct Set(pub(super) Key);

impl Set {
    /// The nodes that may hold an item, from the root down.
    fn path(self, store: &Tail<'_>, name: Name) -> Result<Vec<Stored>> {
        let mut path = vec![Stored::read(store, self.0)?];
        while let (level @ ..LEVELS, Some(last)) = (path.len() - 1, path.last())
            && last.has_branch(name.branch(level))
        {
            path.push(Stored::read(store, last.key.child(name.branch(level)))?);
        }
        Ok(path)
    }

    pub(super) fn get(self, store: &Tail<'_>, name: Name) -> Result<Option<Vec<u8>>> {
        let items = self.path(store, name)?.into_iter().flat_map(|stored| stored.node.items);
        Ok(items.into_iter().find(|(held, _)| *held == name).map(|(_, value)| value))
    }

    /// False if it has an item of that name already.
    pub(super) fn insert(self, store: &mut Tail<'_>, name: Name, value: &[u8]) -> Result<bool> {
        let mut path = self.path(store, name)?;
        if path.iter().any(|stored| stored.place_of(name).is_some()) {
            return Ok(false);
        }
        let (level, roomy) = (path.len() - 1, |it: &Stored| it.node.items.len() < NODE_ITEMS);
        if level < LEVELS && !path.iter().any(roomy) {
            path[level].node.branches |= 1 << name.branch(level);
            path[level].write(store)?;
            let key = path[level].key.child(name.branch(level));
            path.push(Stored { key, latest: None, node: Node::default() });
        }
        let home = path.iter().position(roomy).unwrap_or(level);
        path[home].node.items.push((name, value.to_vec()));
        path[home].write(store).map(|()| true)
    }

    /// False if it had no item of that name.
    pub(super) fn remove(self, store: &mut Tail<'_>, name: Name) -> Result<bool> {
        let mut path = self.path(store, name)?;
        let found =
            path.iter().enumerate().find_map(|(level, it)| Some((level, it.place_of(name)?)));
        let Some((mut level, place)) = found else { return Ok(false) };
        path[level].node.items.remove(place);
        while level > 0 && path[level].is_empty() {
            path[level].write(store)?;
            level -= 1;
            path[level].node.branches &= !(1 << name.branch(level));
        }
        path[level].write(store).map(|()| true)
    }

    /// Up to `most` of the items of these threads.
    pub(super) fn find(
        self,
        store: &impl Records,
        threads: Threads,
        most: usize,
    ) -> Result<Vec<(Name, Vec<u8>)>> {
        let (mut found, mut ahead) = (Vec::new(), vec![(self.0, 0)]);
        while let Some((key, level)) = ahead.pop().filter(|_| found.len() < most) {
            let stored = Stored::read(store, key)?;
            let is_wanted = |branch: &u8| match threads {
                Threads::Only(thread) if level < THREAD_LEVELS => thread.branch(level) == *branch,
                _ => true,
            };
            let branches = (0..16).filter(|branch| stored.has_branch(*branch)).filter(is_wanted);
            ahead.extend(branches.map(|branch| (key.child(branch), level + 1)));
            let items = stored.node.items.into_iter();
            found.extend(
                items.filter(|(it, _)| [Threads::All, Threads::Only(it.thread)].contains(&threads)),
            );
        }
        found.truncate(most);
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::file::{Extent, StateStore};

    #[test]
    fn it_is_a_set_that_finds_by_thread_and_leaves_nothing_behind() {
        let (dir, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let file = StateStore::create(&dir.path().join("state")).unwrap();
        let (store, set) = (&mut Tail::after(&file, Extent::default()), Set(Key([7; 16])));
        let mut truth = Vec::<Name>::new();
        for step in 0..3_000 {
            let thread = Some(random.u8(..6).to_string()).filter(|_| random.u8(..6) > 0);
            let thread = Thread::of(thread.as_deref());
            let name = Name { thread, id: xxh3_64(&[random.u8(..40)]) };
            if random.u8(..3) > 0 {
                let is_new = !truth.contains(&name);
                assert_eq!(set.insert(store, name, b"v").unwrap(), is_new);
                truth.extend(is_new.then_some(name));
            } else {
                set.remove(store, name).unwrap();
                truth.retain(|held| *held != name);
            }
            if step % 10 == 0 {
                let agrees = |it: &&Name| thread.0.zip(it.thread.0).is_none_or(|(a, b)| a == b);
                let find = |threads| set.find(store, threads, usize::MAX).unwrap();
                let found: Vec<_> = thread.agreeing().flat_map(find).collect();
                assert_eq!(found.len(), truth.iter().filter(agrees).count());
                assert!(found.iter().all(|(it, _)| agrees(&it) && truth.contains(it)));
            }
        }
        assert!(truth.into_iter().all(|name| set.remove(store, name).unwrap()));
        assert_eq!(store.walk(set.0, &mut Vec::new(), |_| Ok(false)).unwrap(), None);
    }
}
