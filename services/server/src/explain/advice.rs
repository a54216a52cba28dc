//! What a person should do about a job.

use lasthop_verdict::Doubt;

use super::{Job, Reject, finding};

impl Job {
    pub(super) fn advice(&self, nameless: u64) -> String {
        let mut steps = Vec::new();
        match self.rejects.first() {
            Some(Reject { id, error }) => steps.push(format!(
                "Do not resend or rerun yet: check reject {id} first, which names this job and may \
                 be its delivery or other news ({error}). `lasthop rejects` lists it. Send that \
                 event again mended, then `lasthop discard {id}`."
            )),
            None => steps.extend(self.step()),
        }
        let sends = ["deliver", "retry", "escalate"].contains(&self.next_action.as_str());
        if sends && nameless > 0 && self.rejects.is_empty() {
            let first =
                "First look at `lasthop rejects`: some name no job, and may be about this one.";
            steps.insert(0, first.to_owned());
        }
        if self.dismissed_at.is_none() {
            steps.extend(self.findings.iter().filter_map(|name| Some(finding(name).1?.to_owned())));
        }
        if steps.is_empty() { "Nothing needs doing.".to_owned() } else { steps.join(" ") }
    }

    /// What `next_action` asks of a person.
    fn step(&self) -> Option<String> {
        let (address, debt) = (self.address(), self.debt());
        let reason = self.reason.as_deref().unwrap_or_default();
        Some(match (self.next_action.as_str(), reason) {
            ("wait", _) => "Wait: nothing is overdue yet.".into(),
            ("inspect", _) if self.state == "unmatched" => {
                "Check that the worker reports its jobs, and under this same id.".into()
            }
            ("inspect", _) if self.is_question() => format!(
                "Check that the question appeared {}, and remind whoever should answer it. Do not \
                 ask again under a new id, or answer for them.",
                self.work_surface
                    .as_ref()
                    .map_or("where it was put".into(), |on| format!("on {on}"))
            ),
            ("inspect", _) => {
                "Find out what the worker did before it went quiet. Do not rerun it blindly: the \
                 work may be partly done."
                    .into()
            }
            ("remind", _) => format!("Remind the recipient that the {debt} is there."),
            ("deliver", _) if self.ending().is_some() => format!(
                "Tell {address} that the job {}. Before running it again, find out how much of the \
                 work it did.",
                if self.outcome.as_deref() == Some("failed") { "failed" } else { "is incomplete" }
            ),
            ("deliver", _) if self.is_question() => {
                format!("Send the existing answer to {address}. Do not ask again.")
            }
            ("deliver", _) if self.outcome.as_deref() == Some("no_op") => {
                format!("Tell {address} that the job found nothing to do. Do not rerun it.")
            }
            ("deliver", _) => {
                format!("Send the existing result to {address}. Do not rerun the job.")
            }
            ("retry", _) => {
                "Send it again: the send certainly failed, and the job allows a retry.".into()
            }
            ("reconcile", _) if self.doubt == Some(Doubt::OldCopy) => format!(
                "Do not resend yet. Look at what is in {address}. If it is this {debt}, record a new \
                 `delivered`; if not, send it."
            ),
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
                "Have someone compare the message with what the job produced, and correct it."
                    .into()
            }
            ("escalate", _) if self.failed_for_good => {
                "Have someone reach the recipient another way: sending it again cannot work.".into()
            }
            ("escalate", _) => {
                "Have someone decide whether to resend: the job does not allow an automatic retry."
                    .into()
            }
            _ => return None,
        })
    }
}
