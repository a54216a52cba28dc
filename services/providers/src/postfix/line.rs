//! Reads one line of Postfix's log.

use std::sync::LazyLock;

use lasthop_events::{Cause, Rejection};
use regex::Regex;

use crate::receipts::Status;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The time as syslog or RFC 3339 has it, the host, the program, the queue id and the rest.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let stamp = r"[A-Za-z]{3} +[0-9]{1,2} [0-9:.]+|[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.Z+-]+";
    pattern(&format!(r"^({stamp}) ([^ ]+) [^ ]+/([^ /\[]+)\[[0-9]+\]: ([0-9A-Za-z]+): "))
});
static TRY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^to=<(.*?)>, (?:orig_to=<(.*?)>, )?relay=.*?, dsn=([0-9.]+), status=([a-z-]+)")
});
static QUEUED_AS: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?:queued|forwarded) as ([0-9A-Za-z]+)"));
/// A refusal's code, which follows the client's address, or else all of the envelope.
static CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[\]>]: (?:[45][0-9]{2} )?([45]\.[0-9]+\.[0-9]+) "));

pub(super) struct Line<'a> {
    pub(super) stamp: &'a str,
    pub(super) host: &'a str,
    pub(super) queue_id: &'a str,
    pub(super) news: News<'a>,
}

pub(super) enum News<'a> {
    Submitted,
    /// Its Message-ID, with the angle brackets.
    Named(Option<&'a str>),
    FromNobody,
    /// At the door: for one recipient, or for all.
    Refused {
        recipient: Option<&'a str>,
        status: Status,
    },
    /// The recipient is as the sender gave it, before any alias.
    Tried {
        recipient: &'a str,
        status: Status,
        queued_as: Option<&'a str>,
    },
    /// For all who are still waiting.
    GivenUp(&'static str),
    Removed,
}

impl<'a> Line<'a> {
    /// `None` if it is no news of a mail in the queue.
    pub(super) fn parse(text: &'a str) -> Result<Option<Self>, Rejection> {
        let Some(found) = LINE.captures(text) else {
            let problem = "a line of Postfix's should start with a time and a host, as in syslog";
            let is_lost = text.contains("postfix") && text.contains(", status=");
            return if is_lost { Err(Cause::Malformed.because(problem)) } else { Ok(None) };
        };
        let (head, [stamp, host, program, queue_id]) = found.extract();
        let is_queued = !["NOQUEUE", "warning", "error", "fatal", "panic"].contains(&queue_id);
        let news = News::parse(program, text[head.len()..].trim_end()).filter(|_| is_queued);
        Ok(news.map(|news| Self { stamp, host, queue_id, news }))
    }
}

impl<'a> News<'a> {
    fn parse(program: &str, rest: &'a str) -> Option<Self> {
        let starts = |any: &[&str]| any.iter().any(|start| rest.starts_with(start));
        Some(match rest.strip_prefix("message-id=") {
            Some(id) => News::Named(Some(id).filter(|id| *id != "<>")),
            None if rest == "removed" && program == "postsuper" => News::GivenUp("deleted"),
            None if rest == "removed" => News::Removed,
            None if starts(&["client=", "uid="]) => News::Submitted,
            None if starts(&["from=<"]) && rest.ends_with("expired, returned to sender") => {
                News::GivenUp("expired")
            }
            None if starts(&["from=<>,"]) => News::FromNobody,
            None if starts(&["reject: ", "milter-reject: "]) => refusal(rest)?,
            None if starts(&["discard: ", "milter-discard: "]) => {
                News::Refused { recipient: None, status: discarded() }
            }
            None => tried(program, rest)?,
        })
    }
}

fn discarded() -> Status {
    Status::Failed { permanent: true, code: "discarded".to_owned() }
}

fn failure(what: &str, dsn: &str) -> Status {
    // A full mailbox may be emptied.
    Status::Failed {
        permanent: dsn.starts_with('5') && dsn != "5.2.2",
        code: format!("{what} {dsn}"),
    }
}

/// `None` if the sender is only told to try again.
fn refusal(rest: &str) -> Option<News<'_>> {
    let dsn = CODE.captures(rest).map_or("5.7.1", |found| found.extract::<1>().1[0]);
    let recipient = match rest.split_once(": ")?.1.starts_with("RCPT ") {
        true => Some(rest.rsplit_once(" to=<")?.1.split_once('>')?.0),
        false => None,
    };
    dsn.starts_with('5').then(|| News::Refused { recipient, status: failure("rejected", dsn) })
}

fn tried<'a>(program: &str, rest: &'a str) -> Option<News<'a>> {
    let found = TRY.captures(rest)?;
    let (recipient, reply) = (found.get(2).or(found.get(1))?.as_str(), &rest[found[0].len()..]);
    let status = match &found[4] {
        "sent" if program == "discard" || reply.ends_with(": /dev/null)") => discarded(),
        "sent" => Status::Delivered,
        "bounced" => failure("bounced", &found[3]),
        "deferred" => Status::Nothing,
        // These are probes of an address, and no mail.
        "deliverable" | "undeliverable" => return None,
        other => Status::Unknown(other.to_owned()),
    };
    let queued_as = QUEUED_AS.captures(reply).map(|found| found.extract::<1>().1[0]);
    Some(News::Tried { recipient, status, queued_as })
}
