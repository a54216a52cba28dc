//! Reads one line of Postfix's log.

use std::sync::LazyLock;

use lasthop_events::{Cause, Rejection};
use regex::Regex;

use super::filter::{discarded, dropped};
use crate::receipts::Status;
use crate::smtp;

/// How Postfix says that a server had the whole mail, and then did not answer.
const NO_ANSWER: &str = "may be sent more than once";

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The time as syslog or RFC 3339 has it, the host, the program, the queue id and the rest. Some
/// loggers leave out the process's id, or the colon after it.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let stamp = r"[A-Za-z]{3} +[0-9]{1,2} [0-9:.]+|[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.Z+-]+";
    pattern(&format!(r"^({stamp}) ([^ ]+) [^ ]+/([^ /\[:]+)(?:\[[0-9]+\])?:? ([0-9A-Za-z]+): "))
});
static TRY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^to=<(.*?)>, (?:orig_to=<(.*?)>, )?relay=.*?, dsn=([0-9.]+), status=([a-z-]+)")
});
static QUEUED_AS: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?:queued|forwarded) as ([0-9A-Za-z]+)"));
/// A refusal's code, which follows the client's address, or else all of the envelope.
static CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[\]>]: (?:[45][0-9]{2} )?([45]\.[0-9]+\.[0-9]+) "));

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[mK]"));

/// Undoes what `grep --color` or a copy from a web page did to a line.
pub(super) fn plain(text: &str) -> String {
    COLOUR.replace_all(text, "").replace('\u{a0}', " ")
}

pub(super) struct Line<'a> {
    pub(super) stamp: &'a str,
    pub(super) host: &'a str,
    pub(super) queue_id: &'a str,
    pub(super) news: News<'a>,
}

pub(super) enum News<'a> {
    Submitted {
        /// The queue id that it had before `postsuper -r`.
        requeued_from: Option<&'a str>,
    },
    /// Its Message-ID, with the angle brackets.
    Named(Option<&'a str>),
    FromNobody,
    /// Postfix refused the mail as it came in, for one recipient or for all.
    Refused {
        recipient: Option<&'a str>,
        status: Status,
    },
    /// The recipient is as the sender gave it, before any alias.
    Tried {
        recipient: &'a str,
        status: Status,
        queued_as: Option<&'a str>,
        may_have_arrived: bool,
    },
    /// A server did not answer the mail's end, and Postfix goes on to the next. It names nobody.
    NoAnswer,
    /// It applies to every recipient who is still waiting.
    GivenUp(Status),
    Removed,
}

impl<'a> Line<'a> {
    /// `None` if it is no news of a mail in the queue.
    pub(super) fn parse(text: &'a str) -> Result<Option<Self>, Rejection> {
        let Some(found) = LINE.captures(text) else {
            let problem = "a line of Postfix's should start with a time and a host, as in syslog";
            let is_lost = text.contains("postfix")
                && [", status=", "discard: ", "reject: "].iter().any(|it| text.contains(it));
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
        let given_up = |code: &str, permanent| {
            News::GivenUp(Status::Failed { permanent, code: code.to_owned() })
        };
        Some(match rest.strip_prefix("message-id=") {
            Some(id) => News::Named(Some(id).filter(|id| *id != "<>")),
            None if rest == "removed" && program == "postsuper" => given_up("deleted", true),
            None if rest == "removed" => News::Removed,
            None if starts(&["client=", "uid="]) => {
                let origin = rest.rsplit_once(" orig_id=").filter(|_| program == "pickup");
                News::Submitted { requeued_from: origin.map(|(_, queue_id)| queue_id) }
            }
            None if starts(&["from=<"]) && rest.ends_with("expired, returned to sender") => {
                // An operator who expires a mail by hand does not want it sent.
                given_up("expired", rest.contains("status=force-expired"))
            }
            None if starts(&["from=<>,"]) => News::FromNobody,
            None if starts(&["reject: ", "milter-reject: "]) => refusal(rest)?,
            None if starts(&["discard: ", "milter-discard: "]) => {
                News::Refused { recipient: None, status: discarded() }
            }
            None if starts(&["lost connection ", "conversation with "]) => {
                rest.contains(NO_ANSWER).then_some(News::NoAnswer)?
            }
            None => tried(program, rest)?,
        })
    }
}

fn failure(what: &str, dsn: &str) -> Status {
    Status::Failed { permanent: !smtp::may_pass(dsn), code: format!("{what} {dsn}") }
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
        "sent" => dropped(reply).unwrap_or(Status::Delivered),
        "bounced" => failure("bounced", &found[3]),
        "deferred" => Status::Nothing,
        // These are probes of an address, and no mail.
        "deliverable" | "undeliverable" => return None,
        other => Status::Unknown(other.to_owned()),
    };
    let queued_as = QUEUED_AS.captures(reply).map(|found| found.extract::<1>().1[0]);
    // Mail that is held back from a troubled server is logged with another mail's error.
    let may_have_arrived =
        reply.contains(NO_ANSWER) && !reply.contains("delivery temporarily suspended");
    Some(News::Tried { recipient, status, queued_as, may_have_arrived })
}
