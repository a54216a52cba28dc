"""Has each contender in turn read a full topic from its start."""

import sys
import time
from collections.abc import Callable
from functools import partial

from harness.lasthop import ROOT
from harness.maven import java_command

from driver.bench import Bench, Figures, Topic
from driver.catch_up import load
from driver.errors import BenchError
from driver.processes import Outcome
from driver.truth import check

# What the ceilings' runs are recorded under: the table that DuckDB fills.
CEILING = "event_log"
# DuckDB writes whole row groups fastest, and the store commits one at a time.
ROW_GROUP = 122_880


def lasthop(bench: Bench, topic: Topic) -> Figures:
    done = load(bench, topic, bench.fresh())
    return {
        "events": topic.events,
        "seconds": done.seconds,
        "settle_seconds": done.settle_seconds,
        "peak_bytes": done.peak_bytes,
    }


def rival(name: str, topic: Topic, done: Outcome) -> Figures:
    check(name, done.answer["counts"], topic.truth)
    return {"events": topic.events, "seconds": done.seconds, "peak_bytes": done.peak_bytes}


def streams(bench: Bench, topic: Topic) -> Figures:
    java = java_command(ROOT / "tests/bench/streams", "bench-streams")
    main = [*java, "-XX:+UseParallelGC", "-Xms1g", "-Xmx2g", "lasthop.bench.Main"]
    # A new application has no offsets and no changelog to restore.
    application = f"streams-{time.time_ns()}"
    settings = bench.options.streams_setting
    done = bench.run(*main, bench.broker.address, topic.name, application, bench.fresh(), *settings)
    bench.delete_topics("streams-")
    return rival("streams", topic, done)


def python(bench: Bench, topic: Topic) -> Figures:
    script = ROOT / "tests/bench/baseline/baseline.py"
    file = bench.fresh() / "baseline.duckdb"
    done = bench.run(sys.executable, script, bench.broker.address, topic.name, file)
    return rival("python", topic, done)


def ceiling(name: str, events: int, done: Outcome) -> Figures:
    # Freshness probes may follow the workload in a topic.
    if done.answer["events"] < events:
        raise BenchError(f"{name} got through {done.answer['events']} of {events} events")
    return {"events": events, "seconds": done.answer["seconds"], "peak_bytes": done.peak_bytes}


def read(bench: Bench, topic: Topic) -> Figures:
    done = bench.run(bench.options.tool, "discard", *bench.follow(topic))
    return ceiling("read", topic.events, done)


def appended(bench: Bench, workload: str, size: int, events: int, *settings: object) -> Figures:
    file = bench.fresh() / "ceiling.duckdb"
    return ceiling("append", events, bench.workload(workload, size, "append", file, *settings))


def append(bench: Bench, topic: Topic) -> Figures:
    return appended(bench, topic.workload, topic.size, topic.events, "--batch", ROW_GROUP)


# Reading comes first, so that no rival is the one to warm the broker and the page cache.
CONTENDERS: dict[str, Callable[[Bench, Topic], Figures]] = {
    contender.__name__: contender for contender in (read, lasthop, streams, python, append)
}


def compare(bench: Bench, topic: Topic, names: list[str], prefix: str) -> None:
    settings = " ".join(bench.options.streams_setting)
    variants = {"lasthop": bench.build, "streams": settings, "append": CEILING}
    for name in names:
        how = partial(CONTENDERS[name], bench, topic)
        bench.measure(prefix + name, topic.size, how, variants.get(name, ""))


def plain(bench: Bench) -> None:
    compare(bench, bench.topic("plain", bench.options.events), bench.options.contenders, "")


def agent(bench: Bench) -> None:
    """The Python baseline knows no starts and no parents."""
    names = [name for name in bench.options.contenders if name != "python"]
    compare(bench, bench.topic("agent", bench.options.jobs), names, "agent ")
