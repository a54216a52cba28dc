"""Reads a full topic from its start: each contender in turn, and Lasthop as its store grows."""

import sys
import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.lasthop import ROOT
from harness.maven import java_command

from driver.bench import Bench, BenchError, Outcome, Topic, await_counts, check, run, serve

STALL_SECONDS = 300


@dataclass
class CatchUp:
    # The events committed so far, and when that was first seen, for each commit.
    commits: list[tuple[int, float]]
    # From the start of the process until /metrics was right.
    seconds: float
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


def load(bench: Bench, topic: Topic, data: Path) -> CatchUp:
    follow = bench.follow(topic)
    commits = [(0, 0.0)]
    started = time.monotonic()
    with serve("--data", data, *follow) as service:
        while commits[-1][0] < topic.events:
            time.sleep(0.05)
            status = service.request("/v1/status").json()
            elapsed = time.monotonic() - started
            if status["events"] > commits[-1][0]:
                commits.append((status["events"], elapsed))
            if status["rejected"] or elapsed - commits[-1][1] > STALL_SECONDS:
                raise BenchError(f"Lasthop will not reach the end of {topic.name}: {status}")
        await_counts(service, topic.counts)
        return CatchUp(commits[1:], time.monotonic() - started, service.peak_memory())


def lasthop(bench: Bench, topic: Topic) -> None:
    done = load(bench, topic, bench.fresh())
    figures = {"seconds": done.seconds, "settle_seconds": done.settle_seconds}
    bench.record("lasthop", topic.events, bench.build, peak_bytes=done.peak_bytes, **figures)


def rival(bench: Bench, name: str, topic: Topic, done: Outcome, variant: str = "") -> None:
    check(name, done.answer["counts"], topic.counts)
    bench.record(name, topic.events, variant, seconds=done.seconds, peak_bytes=done.peak_bytes)


def streams(bench: Bench, topic: Topic) -> None:
    java = java_command(ROOT / "tests/bench/streams", "bench-streams")
    main = [*java, "-XX:+UseParallelGC", "-Xms1g", "-Xmx2g", "lasthop.bench.Main"]
    # A new application has no offsets and no changelog to restore.
    application = f"streams-{time.time_ns()}"
    settings = bench.options.streams_setting
    done = run([*main, bench.broker.address, topic.name, application, bench.fresh(), *settings])
    bench.delete_topics("streams-")
    rival(bench, "streams", topic, done, " ".join(settings))


def python(bench: Bench, topic: Topic) -> None:
    script = ROOT / "tests/bench/baseline/baseline.py"
    file = bench.fresh() / "baseline.duckdb"
    done = run([sys.executable, script, bench.broker.address, topic.name, file])
    rival(bench, "python", topic, done)


def ceiling(bench: Bench, name: str, topic: Topic, done: Outcome) -> None:
    # Freshness probes may follow the workload in a topic.
    if done.answer["events"] < topic.events:
        raise BenchError(f"{name} got through {done.answer['events']} of {topic.events} events")
    bench.record(name, topic.events, "", seconds=done.answer["seconds"], peak_bytes=done.peak_bytes)


def read(bench: Bench, topic: Topic) -> None:
    ceiling(bench, "read", topic, run([bench.options.tool, "discard", *bench.follow(topic)]))


def append(bench: Bench, topic: Topic) -> None:
    done = bench.workload(topic.events, "append", bench.fresh() / "ceiling.duckdb")
    ceiling(bench, "append", topic, done)


# Reading comes first, so that no rival is the one to warm the broker and the page cache.
CONTENDERS: dict[str, Callable[[Bench, Topic], None]] = {
    contender.__name__: contender for contender in (read, lasthop, streams, python, append)
}


def compare(bench: Bench) -> None:
    topic = bench.topic(bench.options.events)
    for name in bench.options.contenders:
        CONTENDERS[name](bench, topic)


def load_large_store(bench: Bench, topic: Topic) -> CatchUp:
    """Leaves the store for later sections, beside a note of which topic it holds whole."""
    directory = bench.fresh("large")
    done = load(bench, topic, directory / "data")
    (directory / topic.name).touch()
    return done


def growth(bench: Bench) -> None:
    topic = bench.topic(bench.options.large_events)
    small = load(bench, bench.topic(max(1, topic.events // 10)), bench.fresh())
    large = load_large_store(bench, topic)
    first = large.commits[0][0]
    stretch = min(1_000_000, (topic.events - first) // 4)
    if stretch < 1:
        raise BenchError("one commit took the whole topic: give a larger --large-events")
    bench.record(
        "growth",
        topic.events,
        bench.build,
        stretch=stretch,
        first_rate=large.rate(first, first + stretch),
        last_rate=large.rate(topic.events - stretch, topic.events),
        second_rate=large.rate(first + stretch, first + 2 * stretch),
        next_to_last_rate=large.rate(topic.events - 2 * stretch, topic.events - stretch),
        seconds=large.seconds,
        settle_seconds=large.settle_seconds,
        peak_bytes=large.peak_bytes,
        small_peak_bytes=small.peak_bytes,
    )
