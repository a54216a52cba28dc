"""Has each contender in turn read a full topic from its start."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness.lasthop import ROOT
from harness.maven import java_command

from driver.bench import Bench, Figures, Topic
from driver.catch_up import load
from driver.errors import BenchError
from driver.processes import Outcome, disk_bytes
from driver.truth import check

# The ceilings' runs are recorded under this, so that runs on another table share no median.
CEILING = "plain columns"


def lasthop(bench: Bench, topic: Topic) -> Figures:
    data = bench.fresh()
    done = load(bench, topic, data)
    return {
        "events": topic.events,
        "seconds": done.seconds,
        "settle_seconds": done.settle_seconds,
        "peak_bytes": done.peak_bytes,
        "disk_bytes": disk_bytes(data),
    }


def rival(name: str, topic: Topic, done: Outcome) -> Figures:
    check(name, done.answer["counts"], topic.truth)
    return {"events": topic.events, "seconds": done.seconds, "peak_bytes": done.peak_bytes}


def streams_command(bench: Bench, topic: Topic, state: Path) -> list[object]:
    java = java_command(ROOT / "tests/bench/streams", "bench-streams")
    main = [*java, "-XX:+UseParallelGC", "-Xms1g", "-Xmx2g", "lasthop.bench.Main"]
    # A new application has no offsets and no changelog to restore.
    application = f"streams-{time.time_ns()}"
    settings = bench.options.streams_setting
    return [*main, bench.broker.address, topic.name, application, state, *settings]


def streams(bench: Bench, topic: Topic) -> Figures:
    done = bench.run(*streams_command(bench, topic, bench.fresh()))
    bench.delete_topics("streams-")
    return rival("streams", topic, done)


def streams_and_duckdb(bench: Bench, topic: Topic) -> Figures:
    """Kafka Streams counts, and at the same time a second consumer keeps the events in DuckDB."""
    directory = bench.fresh()
    count = streams_command(bench, topic, directory / "state")
    keep = [bench.options.tool, "archive", directory / "events.duckdb", *bench.follow(topic)]
    with ThreadPoolExecutor(1) as beside:
        keeping = beside.submit(bench.run, *keep)
        counted, kept = bench.run(*count), keeping.result()
    bench.delete_topics("streams-")
    check_events("streams-duckdb", topic.events, kept)
    seconds, peak_bytes = max(counted.seconds, kept.seconds), counted.peak_bytes + kept.peak_bytes
    return rival("streams-duckdb", topic, Outcome(counted.line, seconds, peak_bytes))


def python(bench: Bench, topic: Topic) -> Figures:
    script = ROOT / "tests/bench/baseline/baseline.py"
    file = bench.fresh() / "baseline.duckdb"
    done = bench.run(sys.executable, script, bench.broker.address, topic.name, file)
    return rival("python", topic, done)


def check_events(name: str, events: int, done: Outcome) -> None:
    # Freshness probes may follow the workload in a topic.
    if done.answer["events"] < events:
        raise BenchError(f"{name} got through {done.answer['events']} of {events} events")


def ceiling(name: str, events: int, done: Outcome) -> Figures:
    check_events(name, events, done)
    return {"events": events, "seconds": done.answer["seconds"], "peak_bytes": done.peak_bytes}


def read(bench: Bench, topic: Topic) -> Figures:
    done = bench.run(bench.options.tool, "discard", *bench.follow(topic))
    return ceiling("read", topic.events, done)


def appended(bench: Bench, workload: str, size: int, events: int, *settings: object) -> Figures:
    file = bench.fresh() / "ceiling.duckdb"
    return ceiling("append", events, bench.workload(workload, size, "append", file, *settings))


def append(bench: Bench, topic: Topic) -> Figures:
    return appended(bench, topic.workload, topic.size, topic.events)


# Reading comes first, so that no rival is the one to warm the broker and the page cache.
CONTENDERS: dict[str, Callable[[Bench, Topic], Figures]] = {
    "read": read,
    "lasthop": lasthop,
    "streams": streams,
    "streams-duckdb": streams_and_duckdb,
    "python": python,
    "append": append,
}


def compare(bench: Bench, topic: Topic, names: list[str], prefix: str) -> None:
    settings = " ".join(bench.options.streams_setting)
    variants = {"lasthop": bench.build, "append": CEILING}
    variants |= {"streams": settings, "streams-duckdb": settings}
    for name in names:
        how = partial(CONTENDERS[name], bench, topic)
        bench.measure(prefix + name, topic.size, how, variants.get(name, ""))


def plain(bench: Bench) -> None:
    compare(bench, bench.topic("plain", bench.options.events), bench.options.contenders, "")


def agent(bench: Bench) -> None:
    """The Python baseline knows no starts and no parents."""
    names = [name for name in bench.options.contenders if name != "python"]
    compare(bench, bench.topic("agent", bench.options.jobs), names, "agent ")
