//! The findings in plain words.

/// What a finding means, and what to do about it. None calls for a resend.
pub(super) fn finding(name: &str) -> (&'static str, Option<&'static str>) {
    match name {
        "blind_resend" => (
            "It was sent again before the outcome of an earlier send was known.",
            Some("Check whether the recipient got it twice."),
        ),
        "duplicate_delivery" => {
            ("The recipient got it more than once.", Some("Tell the recipient which copy stands."))
        }
        "duplicate_work" => (
            "It finished twice: two workers raced, or its id was reused.",
            Some("Check whether the work was done twice, or two runs share this id."),
        ),
        "late_delivery" => ("It was delivered after it was due.", None),
        "leaked" => (
            "It was a dry run or private, yet a copy left its work surface.",
            Some("Remove the leaked message, and find out who read it."),
        ),
        "relayed_approval" => (
            "An approval that must be given directly was relayed.",
            Some("Check what was done on the relayed word."),
        ),
        "unchecked_handoff" => (
            "It claimed success although a job that it needs had failed, had not reported to it \
             yet, or had not declared an outcome.",
            Some("Check its conclusion against the jobs that it needs."),
        ),
        "unchecked_thread" => (
            "It is owed to a thread, but nothing says that it landed in one.",
            Some("Check that it is in the thread, and have the sender report where it posts."),
        ),
        _ => (
            "It ended without telling its parent the outcome, or what a no-op checked.",
            Some("Find out how it really ended, and tell its parent."),
        ),
    }
}
