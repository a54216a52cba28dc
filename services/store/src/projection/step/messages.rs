//! The part of a shard's step that deals with other shards: what it tells them of a job that it has
//! folded, and what it does with their messages.

use lasthop_events::messages::{Envelope, Message};
use lasthop_events::{Event, Field, Timestamp};
use lasthop_verdict::{Facts, LinkState};

use super::{Folded, Step};
use crate::error::Result;
use crate::key::Key;
use crate::log::packed::PackedEvent;
use crate::projection::receipts::Matcher;
use crate::projection::remote::{ERASED, Remote, Sender};
use crate::state::entries;
use crate::state::job::{JobState, RemoteLink, RemoteLinks};
use crate::state::record::{Kind, Record};

/// What the messages for one job come to.
#[derive(Default)]
struct Heard {
    /// The entries that they add to its state.
    body: Vec<u8>,
    link_states: Vec<(Key, LinkState)>,
    /// Each with its partition, and the job's own.
    new_watchers: Vec<((Key, i32), i32)>,
}

impl Step<'_> {
    /// `None` unless the store is a shard.
    pub(super) fn remote(&mut self) -> Option<Remote<'_>> {
        Some(Remote { shard: self.shard?, out: &mut self.unflushed.outgoing })
    }

    /// Takes events that belong to another shard out of the log, and sends them there. A store has
    /// such events if it once owned other partitions, or kept what it read from the wrong one.
    pub(crate) fn hand_over(&mut self, events: &[PackedEvent<'_>]) {
        for packed in events {
            self.remote().iter_mut().for_each(|it| it.hand_over(&packed.unpack_with_id()));
            self.delete_from_log(packed.stamp.seq);
        }
    }

    /// Tells other shards what they need of a job that has gone from the first of each pair to the second.
    pub(super) fn tell_others(
        &mut self,
        (key, home): (Key, i32),
        (before, after): (Option<&Folded>, &Folded),
        (listed, facts): (&[&str], &Facts<'_>),
        (events, links): (&[&Event], &RemoteLinks),
    ) {
        let schedules = &self.settings.schedules;
        let Some(mut remote) = self.remote() else { return };
        if before.is_some_and(|it| it.version == after.version) {
            return;
        }
        let sender = Sender { key, home, version: after.version };
        remote.tell_linked(sender, &after.links, events, links);
        if listed != &facts.depends_on[..] {
            remote.watch(sender, facts.depends_on.iter().copied());
        }
        let mut names = events.iter().filter_map(|it| it.text(Field::JobName));
        if !schedules.is_empty() && names.any(|name| schedules.contains_key(name)) {
            remote.announce(sender, after.run());
        }
    }

    /// Tells every shard of these jobs' runs, as when their names have just been given schedules.
    pub(crate) fn announce_runs(&mut self, job_ids: &[String]) -> Result<()> {
        for job_id in job_ids {
            let key = Key::of_job(job_id);
            let job = self.load(key, None)?;
            if let Some((folded, mut remote)) = self.folded(key, &job)?.zip(self.remote()) {
                let sender =
                    Sender { key, home: remote.shard.home_of(job_id), version: folded.version };
                remote.announce(sender, folded.run());
            }
            self.job = job;
        }
        Ok(())
    }

    /// Takes in other shards' messages, each with the time at which it came.
    pub(crate) fn receive(&mut self, envelopes: &[(Timestamp, Envelope)]) -> Result<()> {
        let Some(shard) = self.shard else { return Ok(()) };
        let (tombstones, mut for_jobs) = (self.tombstones, Vec::new());
        for (received_at, envelope) in envelopes.iter().filter(|(_, it)| it.is_news_to(shard)) {
            let unmatched = &mut self.unflushed.unmatched;
            match envelope.message {
                Message::Soundness { to: job, .. } | Message::Watch { job, .. } => {
                    for_jobs.push((Key(job), envelope));
                }
                Message::Sent(sending) => {
                    let tail = &mut self.tail;
                    let receipts =
                        Matcher::add_remote_sender(tail, unmatched, sending, envelope.from)?;
                    let mut remote = Remote { shard, out: &mut self.unflushed.outgoing };
                    receipts.iter().for_each(|it| remote.copy(&it.logged.event, envelope.from));
                }
                Message::Unsent { sending, expired } => {
                    // A rebuild has all receipts by now, and must keep those that came after this.
                    let goes = |fingerprint: u64, came_at: Timestamp| {
                        expired && came_at <= *received_at
                            || tombstones.receipts.contains(&fingerprint)
                    };
                    let seqs =
                        Matcher::remove_remote_sender(&mut self.tail, unmatched, sending, &goes)?;
                    seqs.into_iter().for_each(|seq| self.delete_from_log(seq));
                }
                _ => {}
            }
        }
        for_jobs.sort_by_key(|(key, _)| *key);
        for_jobs.chunk_by(|a, b| a.0 == b.0).try_for_each(|own| self.receive_for_job(own))
    }

    fn receive_for_job(&mut self, own: &[(Key, &Envelope)]) -> Result<()> {
        let key = own[0].0;
        let mut job = self.load(key, None)?;
        let mut heard = Heard::default();
        own.iter().for_each(|(_, envelope)| self.hear(key, envelope, &mut job, &mut heard));
        let Heard { mut body, link_states, new_watchers } = heard;
        // Most messages only raise a version, and need no fold.
        let is_new = |(from, state): &(Key, LinkState)| job.link_states.get(from) != Some(state);
        if link_states.iter().any(is_new) || !new_watchers.is_empty() {
            let mut folded = self.folded(key, &job)?;
            for (from, state) in link_states {
                if job.link_states.insert(from, state) != Some(state) {
                    entries::write_link_state(from, Some(state), &mut body);
                }
            }
            self.judge_handoff(folded.as_mut().zip(job.row), &job.link_states);
            let erased = self.tombstones.links.get(&key).map(|links| (links, ERASED));
            let known = folded.as_ref().map(|it| (&it.links, it.version)).or(erased);
            if let Some(((links, version), mut remote)) = known.zip(self.remote()) {
                for (watcher, home) in new_watchers {
                    remote.tell(Sender { key, home, version }, links, watcher);
                }
            }
        }
        if !body.is_empty() {
            self.tail.append(&Record {
                kind: Kind::Delta,
                key,
                previous: job.latest,
                body: &body,
            })?;
        }
        self.job = job;
        Ok(())
    }

    fn hear(&self, key: Key, envelope: &Envelope, job: &mut JobState, heard: &mut Heard) {
        let (Message::Soundness { job: other, .. } | Message::Watch { watcher: other, .. }) =
            envelope.message
        else {
            return;
        };
        let (other, held) = (Key(other), job.remote.get(&Key(other)).copied());
        let mut link: RemoteLink = held.unwrap_or_default();
        match envelope.message {
            Message::Soundness { version, is_your_child, sound_at, .. }
                if version >= link.version =>
            {
                // Its erasure may have come first.
                let erased = self.tombstones.links.get(&other).map(|links| links.soundness());
                let erased = erased.map(|(sound_at, parent)| (parent == Some(key), sound_at));
                let (is_your_child, sound_at) = erased.unwrap_or((is_your_child, sound_at));
                heard.link_states.push((other, LinkState::of_remote(is_your_child, sound_at)));
                link.version = version;
            }
            Message::Watch { home, .. } if link.watches_from != Some(envelope.from) => {
                heard.new_watchers.push(((other, envelope.from), home));
                link.watches_from = Some(envelope.from);
            }
            _ => {}
        }
        if held != Some(link) {
            job.remote.insert(other, link);
            entries::write_remote_link(other, link, &mut heard.body);
        }
    }
}
