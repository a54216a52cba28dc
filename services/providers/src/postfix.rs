//! Postfix's mail log. Its lines name a mail by a queue id, which recurs, so each is tied to the
//! Message-ID that was last logged for it.

mod filter;
mod line;

use std::collections::BTreeSet;

use hashlink::LruCache;
use lasthop_events::{Rejection, Text, Timestamp};

use self::line::{Line, News};
use crate::Receipts;
use crate::receipts::{Status, StatusUpdate};

/// A deferred mail is logged at each try, and so stays among these.
const MAX_MAILS: usize = 200_000;

#[derive(Default)]
struct Mail {
    message_id: Option<Text>,
    /// Whether someone handed it in, which nobody does with Postfix's own notices.
    submitted: bool,
    is_notice: bool,
    removed: bool,
    was_tried: bool,
    /// The recipients whose last try was deferred.
    waiting: BTreeSet<Text>,
    /// The recipients whose server may have taken it without saying so. `None` is any of them.
    unanswered: BTreeSet<Option<Text>>,
    /// What was refused before the Message-ID was logged.
    refused: Vec<(Option<Text>, Status)>,
}

pub struct MailLog {
    /// By host and queue id.
    mails: LruCache<(Text, Text), Mail>,
    /// How many lines were about a mail in the queue.
    pub lines: u64,
    /// How many receipts are of a mail whose Message-ID the log does not have.
    pub nameless: u64,
}

impl Default for MailLog {
    fn default() -> Self {
        Self { mails: LruCache::new(MAX_MAILS), lines: 0, nameless: 0 }
    }
}

impl MailLog {
    /// `time` reads the stamp that a line starts with.
    pub fn read_line(
        &mut self,
        text: &str,
        time: impl FnOnce(&str) -> Result<Timestamp, Rejection>,
        receipts: &mut Receipts,
    ) -> Result<(), Rejection> {
        let text = line::plain(text);
        let Some(Line { stamp, host, queue_id, news }) = Line::parse(&text)? else { return Ok(()) };
        self.lines += 1;
        let key = (Text::from(host), Text::from(queue_id));
        let known = self.mails.remove(&key).filter(|mail| !mail.is_replaced_by(&news));
        let mut mail = known.unwrap_or_default();
        if let News::Submitted { requeued_from: Some(old) } = news
            && let Some(old) = self.mails.peek(&(host.into(), old.into()))
        {
            mail.unanswered.clone_from(&old.unanswered);
        }
        // A content filter or a .forward file hands it back, and its new queue id tells the rest.
        let is_hop = |next: &str| {
            let next = self.mails.peek(&(host.into(), next.into()));
            next.is_some_and(|it| it.message_id.is_some() && it.message_id == mail.message_id)
        };
        let goes_on = matches!(
            news,
            News::Tried { status: Status::Delivered, queued_as: Some(next), .. } if is_hop(next)
        );
        let mut said = mail.hear(news);
        said.retain(|(_, status)| !goes_on && !mail.is_notice && *status != Status::Nothing);
        for (recipient, status) in &mut said {
            mail.doubt_failure(recipient, status);
        }
        let named = mail.message_id.clone();
        self.mails.insert(key, mail);
        if said.is_empty() {
            return Ok(());
        }
        self.nameless += if named.is_none() { said.len() as u64 } else { 0 };
        let (id, at) = (named.unwrap_or_else(|| format!("queue:{queue_id}").into()), time(stamp)?);
        said.into_iter().try_for_each(|(recipient, status)| {
            let (message_id, recipient) = (id.as_str().into(), recipient.as_deref().into());
            receipts.add(StatusUpdate { status, message_id, recipient, at: at.into() })
        })
    }
}

impl Mail {
    /// Whether the queue id is now another mail's.
    fn is_replaced_by(&self, news: &News<'_>) -> bool {
        match news {
            News::Submitted { .. } => true,
            News::Named(_) => self.removed || self.message_id.is_some(),
            _ => self.removed,
        }
    }

    /// No failure is certain after a try that may have arrived.
    fn doubt_failure(&self, recipient: &Option<Text>, status: &mut Status) {
        let is_theirs = |it: &Option<Text>| it.is_none() || recipient.is_none() || it == recipient;
        if let Status::Failed { code, .. } = status
            && self.unanswered.iter().any(is_theirs)
        {
            let why = "an earlier try may have arrived";
            *status = Status::InDoubt { code: std::mem::take(code), why };
        }
    }

    /// Gives what has now become of it, and for which recipient, if not for all.
    fn hear(&mut self, news: News<'_>) -> Vec<(Option<Text>, Status)> {
        match news {
            News::Submitted { .. } => self.submitted = true,
            News::Named(message_id) => {
                self.message_id = message_id.map(Text::from);
                return std::mem::take(&mut self.refused);
            }
            News::FromNobody => self.is_notice = !self.submitted,
            News::Refused { recipient, status } if self.message_id.is_none() => {
                self.refused.push((recipient.map(Text::from), status));
            }
            News::Refused { recipient, status } => {
                return vec![(recipient.map(Text::from), status)];
            }
            News::Tried { recipient, status, may_have_arrived, .. } => {
                self.unanswered.extend(may_have_arrived.then(|| Some(recipient.into())));
                self.was_tried = true;
                self.waiting.remove(recipient);
                self.waiting.extend((status == Status::Nothing).then(|| recipient.into()));
                return vec![(Some(recipient.into()), status)];
            }
            News::NoAnswer => self.unanswered.extend([None]),
            News::GivenUp(failed) => {
                let waiting = std::mem::take(&mut self.waiting).into_iter().map(Some);
                let all = (!std::mem::replace(&mut self.was_tried, true)).then_some(None);
                return waiting.chain(all).map(|recipient| (recipient, failed.clone())).collect();
            }
            News::Removed => self.removed = true,
        }
        Vec::new()
    }
}
