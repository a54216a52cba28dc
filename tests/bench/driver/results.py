"""Keeps each run's figures in a file as they come, so that one table can span invocations."""

import json
import statistics
import sys
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Run:
    name: str
    # In jobs for the agent workloads, and otherwise in events.
    size: int
    # What else must be equal for two runs to share a median, such as the binary's checksum.
    variant: str
    figures: dict[str, float]
    # Why there are no figures.
    failure: str = ""


@dataclass
class Runs:
    """Runs of one measurement that are alike."""

    runs: list[Run]

    @property
    def size(self) -> int:
        return self.runs[0].size

    @property
    def failure(self) -> str:
        """A median of only the runs that got through would flatter, so one failure is enough."""
        failures = [run.failure for run in self.runs if run.failure]
        return f"failed in {len(failures)} of {len(self.runs)}: {failures[-1]}" if failures else ""

    def __getitem__(self, figure: str) -> float:
        return statistics.median(run.figures[figure] for run in self.runs)


class Results:
    def __init__(self, file: Path) -> None:
        self.file = file

    def add(self, run: Run) -> None:
        with self.file.open("a") as out:
            print(json.dumps(asdict(run)), file=out)
        figures = ", ".join(f"{name} {round(value, 3):,}" for name, value in run.figures.items())
        print(f"{run.name}, size {run.size:,}: {run.failure or figures}", file=sys.stderr)

    def latest(self, name: str, count: int, size: int | None = None) -> Runs | None:
        """The last `count` runs that are like the very last, or the last of this size."""
        lines = self.file.read_text().splitlines() if self.file.exists() else []
        every = (Run(**json.loads(line)) for line in lines)
        runs = [run for run in every if run.name == name and size in (None, run.size)]
        alike = [r for r in runs if (r.size, r.variant) == (runs[-1].size, runs[-1].variant)]
        return Runs(alike[-count:]) if alike else None
