"""The next step in words fits the job's outcome, its kind and its findings."""

import pytest
from harness.lasthop import Service, lasthop, rows
from harness.page import event, healthy, orphan

CASES = {
    "failed": (
        orphan("failed", outcome="failed"),
        "The job failed.",
        "Tell slack that the job failed",
    ),
    "incomplete": (orphan("incomplete", outcome="incomplete"), "ended incomplete", "is incomplete"),
    "no-op": (orphan("no-op", outcome="no_op"), "finished", "found nothing to do"),
    "complete": (orphan("complete", outcome="complete"), "finished", "Send the existing result"),
    "asked": (
        [event("job_started", "asked", 90, kind="question", work_surface="telegram")],
        "The question has not been answered. An answer was due",
        "appeared on telegram, and remind whoever should answer",
    ),
    "answered": (
        orphan("answered", kind="question"),
        "It was answered",
        "Send the existing answer",
    ),
    "leaked": (
        [*orphan("leaked", dry_run=True), event("delivered", "leaked", surface="slack")],
        "dry run",
        "Remove the leaked message",
    ),
    "twice": (
        [*orphan("twice"), *(event("delivered", "twice", message_id=n) for n in "12")],
        "reached slack",
        "which copy stands",
    ),
    "closed": (
        [
            *orphan("closed", dry_run=True),
            event("delivered", "closed"),
            event("dismissed", "closed", 1),
        ],
        "It was dismissed",
        "Nothing needs doing",
    ),
    "sound": (healthy("sound"), "was seen", "Nothing needs doing"),
}


@pytest.fixture(scope="module")
def with_cases(tmp_path_factory):
    with Service("serve", "--data", tmp_path_factory.mktemp("advice")) as running:
        assert running.post(one for events, *_ in CASES.values() for one in events).status == 200
        yield running


@pytest.mark.parametrize("job_id", CASES)
def test_the_words_fit(with_cases, job_id):
    _, verdict, step = CASES[job_id]
    explanation = with_cases.job(job_id)["explanation"]
    assert verdict in explanation["verdict"] and step in explanation["next_step"]
    for usual in ["Send the existing result", "Nothing needs doing", "went quiet"]:
        assert (usual in explanation["next_step"]) == (usual == step)


def test_a_command_that_fails_is_listed_and_explained_as_a_failure(with_cases):
    url, job = ["--url", with_cases.url], ["--job-id", "exit-1", "--name", "backup"]
    lasthop("run", *url, *job, "--deliver-by", "2020-01-01 00:00:00", "--", "false", code=1)
    [listed] = rows("orphans", "--job-name", "backup", *url)
    assert listed["outcome"] == "failed" and "failed" in lasthop("report", *url).stdout
    story = lasthop("explain", "exit-1", *url).stdout
    assert "Tell its recipient that the job failed" in story and "existing result" not in story
