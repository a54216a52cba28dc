//! Gives a shard's standbys what its notifications have said, so that one can take over the sending.
//!
//! The node that sends writes each change of the notifier's state to the compacted topic, and the
//! others put it in their own stores. A change that is lost can only make a notification repeat.

use std::collections::BTreeMap;

use lasthop_events::Partitions;

/// A broker would refuse a larger record, as for a summary of very many alerts. It is left out.
const MAX_STATE_BYTES: usize = 700 * 1024;

/// The id of a notification and its state, or `None` once it is over.
pub(crate) type Change = (String, Option<String>);

pub(crate) struct Changelog {
    prefix: String,
    /// Tells this process's own records from the others'.
    writer: String,
    /// What the store has yet to be given, by receiver and id.
    unapplied: BTreeMap<String, BTreeMap<String, Option<String>>>,
}

impl Changelog {
    pub(crate) fn new(partitions: &Partitions, writer: String) -> Self {
        Self { prefix: format!("notified/{partitions}/"), writer, unapplied: BTreeMap::new() }
    }

    /// The keys and the values to write.
    pub(crate) fn entries(
        &self,
        receiver: &str,
        changes: &[Change],
    ) -> Vec<(String, Option<String>)> {
        let fits =
            |(_, state): &&Change| state.as_ref().is_none_or(|it| it.len() <= MAX_STATE_BYTES);
        let entry = |(id, state): &Change| {
            let value = state.as_ref().map(|state| format!("{}\n{state}", self.writer));
            (format!("{}{receiver}/{id}", self.prefix), value)
        };
        changes.iter().filter(fits).map(entry).collect()
    }

    /// Takes in a record of the topic, if it is one of this shard's changes.
    pub(crate) fn hear(&mut self, key: &str, value: Option<&[u8]>) {
        let Some((receiver, id)) = key.strip_prefix(&self.prefix).and_then(|it| it.split_once('/'))
        else {
            return;
        };
        let changes = self.unapplied.entry(receiver.to_owned()).or_default();
        match value.map(|it| str::from_utf8(it).ok()?.split_once('\n')) {
            None => changes.insert(id.to_owned(), None),
            Some(Some((writer, state))) if writer != self.writer => {
                changes.insert(id.to_owned(), Some(state.to_owned()))
            }
            Some(_) => changes.remove(id),
        };
    }

    /// Each receiver's changes since the last call.
    pub(crate) fn take(&mut self) -> Vec<(String, Vec<Change>)> {
        let all = std::mem::take(&mut self.unapplied).into_iter().filter(|(_, it)| !it.is_empty());
        all.map(|(receiver, changes)| (receiver, changes.into_iter().collect())).collect()
    }
}
