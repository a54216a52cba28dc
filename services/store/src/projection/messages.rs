//! Messages between jobs, which are the only way in which one job's events affect another.
//!
//! Two jobs are linked when one names the other, as its parent or in `depends_on`. Each then holds a
//! small note from the other, and a message is sent whenever that note changes.

use lasthop_verdict::{Links, Note};

use crate::key::Key;
use crate::state::job::Notes;

const MAX_MESSAGES: usize = if cfg!(test) { 50 } else { 200_000 };

pub(super) struct Message {
    pub(super) to: Key,
    pub(super) from: Key,
    /// `None` takes the sender's last note back.
    pub(super) note: Option<Note>,
}

#[derive(Default)]
pub(super) struct Outbox(Vec<Message>);

impl Outbox {
    /// Sends each linked job the note that has changed, as a job's side of its links goes from the
    /// first to the second. `notes` are those that it holds.
    pub(super) fn send_changes(
        &mut self,
        from: Key,
        links: [Option<&Links<Key>>; 2],
        notes: &Notes,
    ) {
        if links[0] == links[1] {
            return;
        }
        let named = links.into_iter().flatten().flat_map(Links::named);
        let mut linked: Vec<Key> = named.chain(notes.keys().copied()).collect();
        linked.sort_unstable();
        linked.dedup();
        for to in linked {
            let [told, note] = links.map(|links| links?.note_for(to, notes.get(&to)));
            self.0.extend((note != told).then_some(Message { to, from, note }));
        }
    }

    /// Puts a message's note among those that its reader holds, and answers if that changes the
    /// reader's own note for the sender.
    pub(super) fn receive(
        &mut self,
        message: &Message,
        links: Option<&Links<Key>>,
        notes: &mut Notes,
    ) {
        let Message { to, from, note } = *message;
        let old = match note {
            Some(note) => notes.insert(from, note),
            None => notes.remove(&from),
        };
        let [told, note] = [old, note].map(|theirs| links?.note_for(from, theirs.as_ref()));
        self.0.extend((note != told).then_some(Message { to: from, from: to, note }));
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
