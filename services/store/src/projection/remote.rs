//! The messages that a shard's projector sends to jobs and receipts on other partitions.
//!
//! They are sent even if this store owns the other partition too, because a shard that overlaps it
//! may not. Replicas take their steps at different events, so a message never says "this has
//! changed". It says how a job stands, with a version, and the receiver keeps the highest.

use lasthop_events::messages::{Envelope, Message, Outgoing, PassedEvent, Run, Sending};
use lasthop_events::{Event, EventType, Field, Shard, Text, Timestamp};
use lasthop_verdict::{Facts, Links};

use crate::key::Key;
use crate::state::job::RemoteLinks;

/// No version of a job's own outranks what its erasure says.
pub(super) const ERASED: u32 = u32::MAX;

/// Grows with whatever can change a job's soundness or its run. It is never 0, which stands for none.
pub(super) fn version(events: &[&Event], receipts: &[&Event]) -> u32 {
    let own = events.iter().filter(|it| it.event_type() != EventType::Heartbeat).count();
    u32::try_from(1 + own + receipts.len()).unwrap_or(ERASED - 1)
}

/// The jobs that these facts name and that other shards own, sorted.
pub(super) fn elsewhere(shard: &Shard, facts: &Facts<'_>) -> Vec<Key> {
    let named = facts.depends_on.iter().copied().chain(facts.parent_id);
    let mut keys: Vec<_> =
        named.filter(|id| !shard.owns(shard.home_of(id))).map(Key::of_job).collect();
    keys.sort_unstable();
    keys
}

/// A job, as the sender of messages.
#[derive(Clone, Copy)]
pub(super) struct Sender {
    pub(super) key: Key,
    pub(super) home: i32,
    pub(super) version: u32,
}

pub(crate) struct Remote<'a> {
    pub(crate) shard: &'a Shard,
    pub(crate) out: &'a mut Outgoing,
}

impl Remote<'_> {
    fn send(&mut self, from: i32, to: i32, message: Message) {
        if from != to {
            self.out.add(to, &Envelope { from, message });
        }
    }

    /// Tells a job's watchers how it stands, and every job that one of its events names as its
    /// parent. A replica that had read fewer of them may have taken any of those for the parent.
    pub(super) fn tell_linked(
        &mut self,
        sender: Sender,
        links: &Links<Key>,
        events: &[&Event],
        remote: &RemoteLinks,
    ) {
        let parents = events.iter().filter_map(|it| it.text(Field::ParentId));
        let mut all: Vec<_> = parents.map(|id| (Key::of_job(id), self.shard.home_of(id))).collect();
        all.extend(remote.iter().filter_map(|(key, link)| Some((*key, link.watches_from?))));
        all.sort_unstable();
        all.dedup();
        all.into_iter().for_each(|addressee| self.tell(sender, links, addressee));
    }

    pub(super) fn tell(&mut self, sender: Sender, links: &Links<Key>, (to, home): (Key, i32)) {
        let ((sound_at, parent), version) = (links.soundness(), sender.version);
        let (job, is_your_child) = (sender.key.0, parent == Some(to));
        let message = Message::Soundness { to: to.0, job, version, is_your_child, sound_at };
        self.send(sender.home, home, message);
    }

    /// Asks to hear of the jobs with these ids from now on.
    pub(super) fn watch<'i>(&mut self, watcher: Sender, job_ids: impl Iterator<Item = &'i str>) {
        for job_id in job_ids.filter(|id| !id.is_empty()) {
            let (job, home) = (Key::of_job(job_id).0, self.shard.home_of(job_id));
            self.send(watcher.home, home, Message::Watch { job, home, watcher: watcher.key.0 });
        }
    }

    /// Every shard judges the schedules, so each is told of every run.
    pub(super) fn announce(&mut self, sender: Sender, run: Option<(&Text, Timestamp)>) {
        let ran = run.map(|(name, at)| (name.clone(), at.0));
        let run = Run { job: sender.key.short(), version: sender.version, ran };
        self.shard.all().for_each(|to| self.send(sender.home, to, Message::Run(run.clone())));
    }

    pub(super) fn ask_for_receipts(&mut self, job_id: &str, message_id: &str, sending: Sending) {
        let [from, to] = [job_id, message_id].map(|id| self.shard.home_of(id));
        self.send(from, to, Message::Sent(sending));
    }

    /// The id of a job that is being removed is no longer known, and neither is its partition.
    pub(super) fn give_up_receipts(&mut self, message_id: &str, sending: Sending, expired: bool) {
        let to = self.shard.home_of(message_id);
        self.out.add(to, &Envelope { from: to, message: Message::Unsent { sending, expired } });
    }

    pub(super) fn copy(&mut self, receipt: &Event, to: i32) {
        self.send(self.shard.home_of_event(receipt), to, Message::Copy(PassedEvent::of(receipt)));
    }

    /// Hands an event over to the shard that owns it.
    pub(crate) fn hand_over(&mut self, event: &Event) {
        let from = self.shard.partitions.first().expect("a shard has a partition");
        self.send(from, self.shard.home_of_event(event), Message::Moved(PassedEvent::of(event)));
    }
}
