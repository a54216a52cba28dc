//! A job's verdict in plain words, for `lasthop explain` and the web page.

mod advice;
mod findings;

use lasthop_events::Timestamp;
use lasthop_store::{FoundJob, JobRow};
use lasthop_verdict::{Doubt, Gap};
use serde_json::{Map, Value, json};

use self::findings::finding;

/// A job, to be put in words.
struct Job<'a> {
    row: &'a JobRow,
    found: &'a FoundJob,
}

/// The job's row with its rejects, its events, `caught_up` and its `explanation`, which gives no step
/// to take without that.
pub fn explained(found: FoundJob, caught_up: bool) -> serde_json::Result<Map<String, Value>> {
    let job = Job { row: &found.row, found: &found };
    let next_step = match caught_up || !found.rejects.is_empty() {
        true => job.advice(),
        false => "Do not act yet: Lasthop is behind, so events of this job may be missing.".into(),
    };
    let verdict = [job.ending(), Some(job.verdict()), job.witness(), job.timing()];
    let verdict = verdict.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let findings: Map<String, Value> =
        job.row.findings.iter().map(|name| ((*name).to_owned(), finding(name).0.into())).collect();
    let more = [
        ("rejects", json!(found.rejects)),
        ("events_total", found.events_total.into()),
        ("events", found.events),
        (
            "explanation",
            json!({ "verdict": verdict, "next_step": next_step, "findings": findings }),
        ),
        ("judged_at", json!(found.judged_at)),
        ("may_look_at", json!(found.may_look_at)),
        // Programs act on `next_action` whenever this is true, and a reject may be the delivery.
        ("caught_up", (caught_up && found.rejects.is_empty()).into()),
    ];
    let mut answer: Map<String, Value> = serde_json::from_value(json!(found.row))?;
    answer.extend(more.map(|(name, value)| (name.to_owned(), value)));
    Ok(answer)
}

/// Drops the fraction of an RFC 3339 time in UTC, which is noise in a sentence.
pub fn to_the_second(time: &str) -> String {
    time.split_once('.').map_or(time.to_owned(), |(whole, _)| format!("{whole}Z"))
}

/// The same for a time that someone is to wait for.
pub(crate) fn rounded_up(time: Timestamp) -> String {
    to_the_second(&Timestamp(time.0 + 999_999).to_string())
}

/// Why a job's events may not tell of every send, as a clause.
pub(crate) fn gap_in_words(gap: Gap) -> String {
    match gap {
        Gap::Reject => "a reject names the job".to_owned(),
        Gap::MissingEvents(until) => {
            format!("Lasthop may lack events from before {}", rounded_up(until))
        }
        Gap::LossyReporting => "the job's sender may send without reporting it".to_owned(),
    }
}

fn place(surface: &str, thread: &Option<String>) -> String {
    thread.as_ref().map_or(surface.to_owned(), |thread| format!("{surface} (thread {thread})"))
}

impl Job<'_> {
    fn address(&self) -> String {
        match (self.row.surface.as_str(), &self.row.thread) {
            ("unknown", None) => "its recipient".to_owned(),
            (surface, thread) => place(surface, thread),
        }
    }

    fn is_question(&self) -> bool {
        self.row.kind == "question"
    }

    /// Says how the job ended, if that was badly.
    fn ending(&self) -> Option<String> {
        match self.row.outcome.as_deref()? {
            "failed" => Some("The job failed.".to_owned()),
            "incomplete" => Some("The job ended incomplete.".to_owned()),
            _ => None,
        }
    }

    /// What the recipient is owed.
    fn debt(&self) -> &'static str {
        match self.row.outcome.as_deref() {
            Some("failed" | "incomplete") => "notice of that",
            _ if self.is_question() => "answer",
            _ => "result",
        }
    }

    fn verdict(&self) -> String {
        let (address, debt) = (self.address(), self.debt());
        match (self.row.state, self.row.reason.unwrap_or_default()) {
            ("unmatched", _) => {
                "There are events about this id, but no start, heartbeat or finish.".into()
            }
            ("running" | "abandoned", _) if self.is_question() => {
                "The question has not been answered.".into()
            }
            ("running", _) => "The job has not finished.".into(),
            ("abandoned", _) => "The job never finished, and its worker has gone quiet.".into(),
            ("seen", _) => format!("The {debt} reached {address} and was seen."),
            ("delivered_not_seen", _) => {
                format!("The {debt} reached {address}, but nothing says that anyone looked at it.")
            }
            (_, "dry_run") => "This was a dry run, so nothing is owed.".into(),
            (_, "private") => format!("The {debt} is meant to stay private, so nothing is owed."),
            (_, "no_news") if self.row.outcome.as_deref() == Some("no_op") => {
                "The job reports only news and found none, so nothing is owed.".into()
            }
            (_, "no_news") => {
                "The job reports only failures and had none, so nothing is owed.".into()
            }
            (_, "unknown") => match self.found.doubt {
                Some(Doubt::NoReceipt) => {
                    format!("A provider took the message for {address}, and no receipt has come.")
                }
                Some(Doubt::NamelessFailure) => format!(
                    "The {debt} reached {address}, but a later failure there may be its bounce."
                ),
                Some(Doubt::OldCopy) => format!(
                    "An earlier try sent something to {address}, and nobody knows whether that was \
                     this {debt}."
                ),
                Some(Doubt::UncertainFailure) => format!(
                    "A provider reported a failure, but the message may have reached {address} all \
                     the same."
                ),
                Some(Doubt::CopyAfterFailure) => {
                    format!(
                        "One message to {address} is said to have failed, and later to have arrived."
                    )
                }
                _ => format!("A send to {address} began, and nobody knows whether it arrived."),
            },
            (_, "partial") => format!("Only some parts of the {debt} reached {address}."),
            (_, "relayed_approval") => {
                format!("This approval must be given directly, but reached {address} second-hand.")
            }
            (_, "wrong_content") => format!("What reached {address} is not what the job produced."),
            (_, "misrouted") => {
                let [surface, thread] = &self.found.stray;
                let stray = place(surface.as_ref().unwrap_or(&self.row.surface), thread);
                format!("The {debt} is owed to {address}, but went to {stray}.")
            }
            (_, "send_failed") if self.found.failed_for_good => {
                format!("The send to {address} failed for good.")
            }
            (_, "send_failed") => {
                format!("The send to {address} failed, or the message is not there.")
            }
            _ if self.found.gap.is_some() => {
                format!("No send of the {debt} to {address} is on record.")
            }
            _ if self.ending().is_some() => format!("Nothing tried to tell {address} so."),
            _ if self.is_question() => {
                format!("It was answered, but nothing tried to send the answer to {address}.")
            }
            _ => format!("The job finished, but nothing tried to send its result to {address}."),
        }
    }

    /// Whose word a delivery rests on.
    fn witness(&self) -> Option<String> {
        let delivered = ["seen", "delivered_not_seen"].contains(&self.row.state);
        delivered.then(|| match &self.row.confirmed_by {
            Some(witness) => format!("The delivery is confirmed by {witness}."),
            None => "There is only the sender's word for the delivery.".to_owned(),
        })
    }

    fn timing(&self) -> Option<String> {
        if let Some(dismissed_at) = &self.row.dismissed_at {
            return Some(format!(
                "It was dismissed at {}.",
                to_the_second(&dismissed_at.to_string())
            ));
        }
        let what = match self.row.state {
            "never_delivered" => "Delivery",
            "delivered_not_seen" => "A look at it",
            _ if self.is_question() => "An answer",
            _ => "A heartbeat or a finish",
        };
        let is = if self.row.overdue { "was" } else { "is" };
        Some(format!("{what} {is} due by {}.", to_the_second(&self.row.due_at?.to_string())))
    }
}
