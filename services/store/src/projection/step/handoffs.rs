//! The part of a step that gives this store's jobs their messages, and judges their handoffs again.

use std::mem::take;

use super::{Folded, OpenJob, Step};
use crate::aggregates::updating::Change;
use crate::error::Result;
use crate::key::Key;
use crate::projection::messages::Message;
use crate::state::entries;
use crate::state::job::LinkStates;
use crate::state::record::{Kind, Record};

impl Step<'_> {
    pub(super) fn deliver_messages_if_many(&mut self) -> Result<()> {
        if self.outbox.is_full() { self.deliver_messages() } else { Ok(()) }
    }

    pub(super) fn deliver_messages(&mut self) -> Result<()> {
        // A link state depends on another only for whether its sender names the reader, so an answer is
        // never answered.
        for _ in ["changes", "answers"] {
            let messages = self.outbox.take();
            messages.chunk_by(|a, b| a.to == b.to).try_for_each(|own| self.deliver(own))?;
        }
        assert_eq!(self.outbox.len(), 0, "an answer is never answered");
        Ok(())
    }

    /// Gives one job its messages, which it may answer.
    fn deliver(&mut self, messages: &[Message]) -> Result<()> {
        let key = messages[0].to;
        let (mut job, was_open) = match self.open.remove(&key) {
            Some(open) => (open, true),
            None => (self.read_to_open(key)?, false),
        };
        let links = job.folded.as_ref().map(|it| &it.links).or(self.tombstones.links.get(&key));
        for message in messages {
            entries::write_link_state(message.from, message.state, &mut job.body);
            self.outbox.receive(message, links, &mut job.link_states);
        }
        self.judge_handoff(job.folded.as_mut().zip(job.row), &job.link_states);
        // Only the step's own jobs stay open, since a few events can name very many others.
        match was_open {
            true => drop(self.open.insert(key, job)),
            false => self.close(key, job)?,
        }
        Ok(())
    }

    /// Brings a job that has a row up to date with the link states that it now holds.
    pub(super) fn judge_handoff(
        &mut self,
        job: Option<(&mut Folded, i64)>,
        link_states: &LinkStates,
    ) {
        if let Some((Folded { job: counted, links, .. }, row)) = job
            && let handoff = links.handoff(link_states)
            && handoff != counted.case.handoff
        {
            self.unflushed.rows.set_handoff(row, handoff);
            let before = counted.clone();
            counted.case.handoff = handoff;
            Change::between(Some(&before), Some(counted), &mut self.unflushed.changes);
        }
    }

    fn read_to_open(&mut self, key: Key) -> Result<OpenJob> {
        let mut job = self.load(key, None)?;
        let (folded, link_states) = (self.folded(key, &job)?, take(&mut job.link_states));
        let (row, latest, has_remote_links) = (job.row, job.latest, !job.remote.is_empty());
        let open = OpenJob { folded, row, link_states, has_remote_links, latest, body: Vec::new() };
        self.job = job;
        Ok(open)
    }

    pub(super) fn close(
        &mut self,
        key: Key,
        OpenJob { row, link_states, has_remote_links, latest, body, .. }: OpenJob,
    ) -> Result<()> {
        let record = match row.is_none() && link_states.is_empty() && !has_remote_links {
            true => Record { kind: Kind::Reset, key, previous: latest, body: &[] },
            false if body.is_empty() => return Ok(()),
            false => Record { kind: Kind::Delta, key, previous: latest, body: &body },
        };
        self.tail.append(&record).map(drop)
    }
}
