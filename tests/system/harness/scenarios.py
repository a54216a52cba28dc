"""The worked cases in schemas/examples, and the verdicts that they should get."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from harness.lasthop import ROOT

EXAMPLES = ROOT / "schemas/examples"
AS_OF = "2026-09-01T16:00:00Z"
VERDICT = ("surface", "state", "reason", "next_action", "overdue", "findings")


def _rows(pattern: str) -> list[dict[str, Any]]:
    files = sorted(EXAMPLES.glob(pattern))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def events() -> list[dict[str, Any]]:
    """The events as written, to be judged at AS_OF."""
    return _rows("*.events.jsonl")


def events_until_now() -> list[dict[str, Any]]:
    """The events, moved so that AS_OF is now. Their verdicts hold for four minutes."""
    shift = datetime.now(UTC) - datetime.fromisoformat(AS_OF)
    moved = events()
    for event in moved:
        for field in event.keys() & {"occurred_at", "deadline", "deliver_by"}:
            event[field] = (datetime.fromisoformat(event[field]) + shift).isoformat()
    return moved


def verdicts(jobs: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Rows of `jobs`, cut down to what `expected` has."""
    return {job["id"]: {column: job[column] for column in VERDICT} for job in jobs}


def expected() -> dict[str, dict[str, Any]]:
    return verdicts(_rows("*.expected.jsonl"))
