"""Has Lasthop read a full topic from its start, and watches it."""

import time
from bisect import bisect_left
from dataclasses import dataclass
from pathlib import Path

from driver.bench import Bench, Topic
from driver.errors import BenchError, MeasurementError
from driver.processes import cpu_seconds, serve
from driver.truth import await_counts


@dataclass
class CatchUp:
    # The events committed so far, and when that was first seen, for each commit.
    commits: list[tuple[int, float]]
    # From the start of the process until /metrics was right.
    seconds: float
    cpu_seconds: float
    peak_bytes: int

    @property
    def settle_seconds(self) -> float:
        return self.seconds - self.commits[-1][1]

    def time_at(self, events: int) -> float:
        """Takes the work of a commit to be spread evenly since the one before."""
        index = max(1, bisect_left(self.commits, (events, 0.0)))
        (before, began), (after, ended) = self.commits[index - 1 : index + 1]
        return began + (ended - began) * (events - before) / (after - before)

    def rate(self, start: int, end: int) -> float:
        return (end - start) / (self.time_at(end) - self.time_at(start))


def load(bench: Bench, topic: Topic, data: Path, *more: str) -> CatchUp:
    follow = [*more, *bench.follow(topic)]
    commits = [(0, 0.0)]
    started = time.monotonic()
    with serve("--data", data, *follow) as service:
        # Left in, start-up would make a small store's events look dearer, and so flatter growth.
        start_up = cpu_seconds(service)
        while commits[-1][0] < topic.events:
            time.sleep(0.05)
            status = service.status()
            elapsed = time.monotonic() - started
            if status["events"] > commits[-1][0]:
                commits.append((status["events"], elapsed))
            if status["rejected"]:
                raise BenchError(f"Lasthop rejected events of {topic.name}: {status}")
            if elapsed > bench.options.load_seconds:
                raise MeasurementError(
                    f"only {status['events']:,} of {topic.events:,} events in {elapsed:.0f} s"
                )
        await_counts(service, topic.truth, bench.options.wait_seconds)
        seconds = time.monotonic() - started
        cpu = cpu_seconds(service) - start_up
        return CatchUp(commits[1:], seconds, cpu, service.peak_memory())
