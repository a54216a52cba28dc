"""A row of the table of targets, and how its figures are written."""

from collections.abc import Callable
from dataclasses import dataclass

from driver.results import Runs


@dataclass
class Row:
    what: str
    measured: str
    target: str = ""
    met: bool | None = None
    runs: int = 0


def judged(
    what: str, target: str, judge: Callable[..., tuple[str, bool | None]], *sources: Runs
) -> Row:
    """`judge` takes the sources, and gives the figure and whether it meets the target. A target
    whose measurement failed is missed."""
    count = min(len(runs.runs) for runs in sources)
    if failure := next((runs.failure for runs in sources if runs.failure), ""):
        return Row(what, failure, target, False if target else None, count)
    measured, met = judge(*sources)
    return Row(what, measured, target, met, count)


def memory(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB"


def duration(seconds: float) -> str:
    if seconds < 0.01:
        return f"{seconds * 1000:.1f} ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def median_too(seconds: float) -> str:
    return f" (median {duration(seconds)})"
