//! A job's verdict in plain words, for `lasthop explain` and the web page.

use serde_json::{Map, Value, json};

pub(crate) fn explanation(job: &Map<String, Value>) -> Value {
    let text = |column: &str| job.get(column).and_then(Value::as_str);
    let address = match (text("surface").unwrap_or_default(), text("thread")) {
        ("unknown", None) => "its recipient".to_owned(),
        (surface, None) => surface.to_owned(),
        (surface, Some(thread)) => format!("{surface} (thread {thread})"),
    };
    let (state, action) =
        (text("state").unwrap_or_default(), text("next_action").unwrap_or_default());
    let mut verdict = verdict(state, text("reason").unwrap_or_default(), &address);
    match (text("dismissed_at").map(to_the_second), text("due_at").map(to_the_second)) {
        (Some(dismissed_at), _) => verdict += &format!(" It was dismissed at {dismissed_at}."),
        (None, Some(due_at)) => {
            let is = if job.get("overdue") == Some(&Value::Bool(true)) { "was" } else { "is" };
            let what = match state {
                "never_delivered" => "Delivery",
                "delivered_not_seen" => "A look at it",
                _ => "A heartbeat or a finish",
            };
            verdict += &format!(" {what} {is} due by {due_at}.");
        }
        (None, None) => {}
    }
    let findings = job.get("findings").and_then(Value::as_array).into_iter().flatten();
    let findings: Map<String, Value> = findings
        .filter_map(Value::as_str)
        .map(|name| (name.into(), finding(name).into()))
        .collect();
    let next_step = next_step(action, state, text("reason").unwrap_or_default(), &address);
    json!({ "verdict": verdict, "next_step": next_step, "findings": findings })
}

/// Drops the fraction of an RFC 3339 time in UTC, which is noise in a sentence.
pub fn to_the_second(time: &str) -> String {
    time.split_once('.').map_or(time.to_owned(), |(whole, _)| format!("{whole}Z"))
}

fn verdict(state: &str, reason: &str, address: &str) -> String {
    match (state, reason) {
        ("unmatched", _) => {
            "There are events about this id, but no start, heartbeat or finish.".into()
        }
        ("running", _) => "The job has not finished.".into(),
        ("abandoned", _) => "The job never finished, and its worker has gone quiet.".into(),
        ("seen", _) => format!("The result reached {address} and was seen."),
        ("delivered_not_seen", _) => {
            format!("The result reached {address}, but nothing says that anyone looked at it.")
        }
        (_, "dry_run") => "This was a dry run, so nothing is owed.".into(),
        (_, "private") => "The result is meant to stay private, so nothing is owed.".into(),
        (_, "no_news") => "The job reports only news and found none, so nothing is owed.".into(),
        (_, "unknown") => {
            format!("A send to {address} began, and nobody knows whether it arrived.")
        }
        (_, "partial") => format!("Only some parts of the result reached {address}."),
        (_, "relayed_approval") => {
            format!("This approval must be given directly, but reached {address} second-hand.")
        }
        (_, "wrong_content") => format!("What reached {address} is not the job's result."),
        (_, "misrouted") => format!("The result is owed to {address}, but went somewhere else."),
        (_, "send_failed") => {
            format!("The send to {address} failed, or the message was withdrawn.")
        }
        _ => format!("The job finished, but nothing tried to send its result to {address}."),
    }
}

fn next_step(action: &str, state: &str, reason: &str, address: &str) -> String {
    match (action, reason) {
        ("wait", _) => "Wait: nothing is overdue yet.".into(),
        ("inspect", _) if state == "unmatched" => {
            "Check that the worker reports its jobs, and under this same id.".into()
        }
        ("inspect", _) => {
            "Find out what the worker did before it went quiet. Do not rerun it blindly: the work \
             may be partly done."
                .into()
        }
        ("remind", _) => "Remind the recipient that the result is there.".into(),
        ("deliver", _) => format!("Send the existing result to {address}. Do not rerun the job."),
        ("retry", _) => {
            "Send it again: the failure is confirmed and the job allows a retry.".into()
        }
        ("reconcile", _) => format!(
            "Do not resend yet. Look for the message in {address}, then record `delivered` or \
             `delivery_failed` for that attempt."
        ),
        ("ask_directly", _) => {
            "Ask the approver directly, and do not act on the relayed copy.".into()
        }
        ("escalate", "partial") => {
            "Have someone send the missing parts. A full resend would repeat the others.".into()
        }
        ("escalate", "wrong_content") => {
            "Have someone compare the message with the result, and correct it.".into()
        }
        ("escalate", _) => {
            "Have someone decide whether to resend: the job does not allow an automatic retry."
                .into()
        }
        _ => "Nothing needs doing.".into(),
    }
}

fn finding(name: &str) -> &'static str {
    match name {
        "blind_resend" => "It was sent again before the outcome of an earlier send was known.",
        "duplicate_delivery" => "The recipient got it more than once.",
        "duplicate_work" => "It finished twice: two workers raced, or its id was reused.",
        "late_delivery" => "It was delivered after it was due.",
        "leaked" => "It was a dry run or private, yet a copy left its work surface.",
        "relayed_approval" => "An approval that must be given directly was relayed.",
        "unchecked_handoff" => {
            "It claimed success although a job that it needs had failed, had not reported to it \
             yet, or had not declared an outcome."
        }
        _ => "It ended without telling its parent the outcome, or what a no-op checked.",
    }
}
