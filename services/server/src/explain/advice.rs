//! What a person should do about a job.

use lasthop_store::Reject;
use lasthop_verdict::Doubt;

use super::{Job, finding, gap_in_words, rounded_up};

impl Job<'_> {
    pub(super) fn advice(&self) -> String {
        let mut steps = Vec::new();
        match self.found.rejects.first() {
            Some(Reject { id, error, .. }) => steps.push(format!(
                "Do not resend or rerun yet: check reject {id} first, which names this job and may \
                 be its delivery or other news ({error}). `lasthop rejects` lists it. Fix that \
                 event and send it again, then `lasthop discard {id}`."
            )),
            None => steps.extend(self.step()),
        }
        if self.row.dismissed_at.is_none() {
            steps.extend(
                self.row.findings.iter().filter_map(|name| Some(finding(name).1?.to_owned())),
            );
        }
        if steps.is_empty() { "Nothing needs doing.".to_owned() } else { steps.join(" ") }
    }

    /// What `next_action` asks of a person.
    fn step(&self) -> Option<String> {
        let (address, debt) = (self.address(), self.debt());
        let reason = self.row.reason.unwrap_or_default();
        Some(match (self.row.next_action, reason) {
            ("wait", _) => "Wait: nothing is overdue yet.".into(),
            ("inspect", _) if self.row.state == "unmatched" => {
                "Check that the worker reports its jobs, and under this same id.".into()
            }
            ("inspect", _) if self.is_question() => format!(
                "Check that the question appeared {}, and remind whoever should answer it. Do not \
                 ask again under a new id, or answer for them.",
                self.row
                    .work_surface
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
                if self.row.outcome.as_deref() == Some("failed") {
                    "failed"
                } else {
                    "is incomplete"
                }
            ),
            ("deliver", _) if self.is_question() => {
                format!("Send the existing answer to {address}. Do not ask again.")
            }
            ("deliver", _) if self.row.outcome.as_deref() == Some("no_op") => {
                format!("Tell {address} that the job found nothing to do. Do not rerun it.")
            }
            ("deliver", _) => {
                format!("Send the existing result to {address}. Do not rerun the job.")
            }
            ("retry", _) => "Send it again: it did not arrive, and a retry is allowed.".into(),
            ("reconcile", _) => self.how_to_look(),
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
            ("escalate", _) if self.found.failed_for_good => format!(
                "Have someone reach the recipient another way: sending it again cannot work, or is \
                 not known to. Once the cause is fixed, {}",
                self.how_to_allow_a_resend()
            ),
            ("escalate", _) => format!(
                "Have someone decide whether to resend: the job does not allow an automatic retry. \
                 To allow one, {}",
                self.how_to_allow_a_resend()
            ),
            _ => return None,
        })
    }

    fn how_to_look(&self) -> String {
        let why = self.found.gap.map_or(String::new(), |gap| format!(": {}", gap_in_words(gap)));
        let (address, debt, command) = (self.address(), self.debt(), self.reconcile_command());
        let what = match self.found.doubt {
            Some(Doubt::OldCopy) => format!("this {debt}, and not the earlier try's message,"),
            _ => "the message".to_owned(),
        };
        let mut steps = format!(
            "Do not resend yet{why}. Look for {what} in {address}{}. If it is there, run \
             `{command} --arrived`. If not, run `{command} --not-found`, with `--resend` to allow \
             one more try.",
            self.when_to_look()
        );
        if let Some(fallback) = &self.found.fallback_surface {
            steps += &format!(
                " It may also have gone to {fallback}: look there too, and name that with `--surface`."
            );
        }
        steps
    }

    fn how_to_allow_a_resend(&self) -> String {
        format!(
            "look in {}{}, and run `{} --not-found --resend`.",
            self.address(),
            self.when_to_look(),
            self.reconcile_command()
        )
    }

    fn when_to_look(&self) -> String {
        self.found
            .may_look_at
            .filter(|at| *at > self.found.judged_at)
            .map_or(String::new(), |at| format!(" after {}", rounded_up(at)))
    }

    /// People paste this into a shell, so it has the job's id only if no shell would act on that.
    fn reconcile_command(&self) -> String {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_./:@".contains(letter);
        let id =
            Some(&self.row.job_id).filter(|id| id.chars().all(is_plain) && !id.starts_with('-'));
        format!("lasthop reconcile {}", id.map_or("JOB", String::as_str))
    }
}
