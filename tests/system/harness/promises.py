"""Compares verdicts with what readers see, by the promises of docs/guides/integrations.md."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.lasthop import Service

APOLOGY = "Sorry, that went wrong."
GREEN = "delivered_not_seen", "seen"
JOBS = "SELECT id, thread, state, reason, outcome, overdue, next_action, findings FROM jobs"


def run_count(usual: int, long: int) -> int:
    return long if os.environ.get("LASTHOP_TEST_LONG") == "1" else usual


def answer_words(seed: int, count: int) -> list[str]:
    """Each is in no other text, so a reader's view shows how much of the answer is there."""
    return [f"a{seed}w{number}z" for number in range(count)]


@dataclass
class Run:
    about: object
    """What to print if it breaks a promise."""
    thread: str
    """The owed thread, or what that begins with before a slash. No other run has it."""
    answer: list[str]
    seen: str
    """All that a reader sees where the answer is owed."""
    is_healthy: bool
    is_unfinished: bool = False
    """A reader can tell that more is to come, as from a stream that was never stopped."""
    has_doubt: bool = False
    """A write had its effect although it seemed to fail, so no client can know of a double."""

    def copies(self) -> list[int]:
        counts = Counter(self.seen.replace("*", " ").split())
        return [counts[word] for word in self.answer]


def broken_promises(service: Service, data: Path, runs: Sequence[Run]) -> list[str]:
    """It stops the service, to judge the same store again with every undelivered job overdue."""
    assert service.sql("SELECT error FROM rejected") == []
    assert service.status()["warnings"] == []
    jobs, broken = _jobs(service), []
    for run in runs:
        own = jobs.get(run.thread, [])
        if fault := _misjudged(run, own):
            broken.append(f"{fault}: {run.about} {own}")
    service.stop()
    (config := data.with_name("hasty.toml")).write_text('deliver_within = "1ms"')
    with Service("serve", "--data", data, "--config", config) as later:
        jobs = _jobs(later)
        for run in runs:
            for job in jobs.get(run.thread, []) if any(run.copies()) else []:
                is_told = job["next_action"] in ("deliver", "retry")
                if is_told or (job["overdue"] and later.claim(job["id"], "test").status == 201):
                    broken.append(f"told to send: {run.about} {job}")
    print(Counter(job["reason"] or job["state"] for own in jobs.values() for job in own))
    print(len(runs), "runs,", sum(run.is_healthy for run in runs), "of them healthy")
    print(Counter(line.split(":")[0] for line in broken))
    print(*broken[:20], sep="\n")
    return broken


def _jobs(service: Service) -> dict[str, list[Any]]:
    jobs: dict[str, list[Any]] = {}
    for job in service.sql(JOBS):
        jobs.setdefault(str(job["thread"]).split("/")[0].lower(), []).append(job)
    return jobs


def _misjudged(run: Run, jobs: list[Any]) -> str | None:
    owed = [job for job in jobs if job["state"] != "exempt"]
    findings = [finding for job in jobs for finding in job["findings"]]
    is_whole = all(run.copies()) and not run.is_unfinished
    if not owed:
        return "not audited"
    if all(job["state"] in GREEN for job in owed):
        is_told = APOLOGY in run.seen and any(job["outcome"] == "failed" for job in owed)
        if not (is_whole or is_told):
            return "false green"
        if min(run.copies()) > 1 and not (is_told or findings or run.has_doubt):
            return "unnoticed double"
    elif run.is_healthy:
        return "false alarm"
    if run.is_healthy:
        assert is_whole, f"the test's own bot is wrong: {run}"
        if findings or any(job["outcome"] != "complete" for job in owed):
            return "false alarm"
    return None
