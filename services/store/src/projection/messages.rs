//! Messages between jobs, which are the only way in which one job's events affect another.
//!
//! Two jobs are linked when one names the other, as its parent or in `depends_on`. One then holds the
//! other's link state, such as from when it was sound, and gets a message whenever that changes. This
//! module has the messages within one store, and [`remote`](super::remote) those between shards.

use lasthop_verdict::{LinkState, Links};

use crate::key::Key;
use crate::state::job::LinkStates;

const MAX_MESSAGES: usize = if cfg!(test) { 50 } else { 200_000 };

pub(super) struct Message {
    pub(super) to: Key,
    pub(super) from: Key,
    /// `None` takes the sender's last link state back.
    pub(super) state: Option<LinkState>,
}

#[derive(Default)]
pub(super) struct Outbox(Vec<Message>);

impl Outbox {
    /// Sends each linked job what has changed for it, as a job's links go from the first of the pair
    /// to the second. `link_states` are those that the job holds. The jobs that are `elsewhere`,
    /// which are sorted, get nothing.
    pub(super) fn send_changes(
        &mut self,
        from: Key,
        links: [Option<&Links<Key>>; 2],
        link_states: &LinkStates,
        elsewhere: &[Key],
    ) {
        if links[0] == links[1] {
            return;
        }
        let named = links.into_iter().flatten().flat_map(Links::named);
        let mut linked: Vec<Key> = named.chain(link_states.keys().copied()).collect();
        linked.sort_unstable();
        linked.dedup();
        linked.retain(|key| elsewhere.binary_search(key).is_err());
        for to in linked {
            let [told, state] = links.map(|links| links?.state_for(to, link_states.get(&to)));
            self.0.extend((state != told).then_some(Message { to, from, state }));
        }
    }

    /// Takes a message into the link states that its reader holds, and answers if that changes the
    /// reader's side of the link.
    pub(super) fn receive(
        &mut self,
        message: &Message,
        links: Option<&Links<Key>>,
        link_states: &mut LinkStates,
    ) {
        let Message { to, from, state } = *message;
        let old = match state {
            Some(state) => link_states.insert(from, state),
            None => link_states.remove(&from),
        };
        let [told, state] = [old, state].map(|theirs| links?.state_for(from, theirs.as_ref()));
        self.0.extend((state != told).then_some(Message { to: from, from: to, state }));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= MAX_MESSAGES
    }

    /// Each reader's are together, in the order in which they were sent.
    pub(super) fn take(&mut self) -> Vec<Message> {
        let mut messages = std::mem::take(&mut self.0);
        messages.sort_by_key(|message| message.to);
        messages
    }
}
