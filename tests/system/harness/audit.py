"""Runs `lasthop audit` at the time for which the examples' verdicts hold."""

import json
import subprocess
from pathlib import Path
from typing import Any

from harness.lasthop import ROOT, lasthop

AS_OF = "2026-09-01T16:00:00Z"
EXAMPLES = ROOT / "schemas/examples"


def audit(*args: object, stdin: str = "", code: int = 0) -> subprocess.CompletedProcess[str]:
    return lasthop("audit", "--as-of", AS_OF, *args, stdin=stdin, code=code)


def rows(sql: str, *args: object, code: int = 0) -> Any:
    return json.loads(audit("--format", "json", "--sql", sql, *args, code=code).stdout)


def verdicts(*args: object, code: int = 0) -> dict[str, str]:
    """Each job's reason for being undelivered, or else its state."""
    found = rows("SELECT id, state, reason FROM jobs", *args, code=code)
    return {
        job["id"]: job["reason"] if job["state"] == "never_delivered" else job["state"]
        for job in found
    }


def read_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path: Path, items: list[Any]) -> Path:
    path.write_text("".join(json.dumps(item) + "\n" for item in items))
    return path
