"""Has one process, and then fleets of shards, read the same agent workload."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from harness.lasthop import Service

from driver.agent_rows import Latest, at
from driver.bench import AGENT_VARIANTS, PARTITIONS, Bench, Figures, Topic
from driver.errors import BenchError, MeasurementError
from driver.processes import cpu_seconds, disk_bytes, serve
from driver.results import Runs
from driver.rows import Row, judged, memory
from driver.truth import check_metrics

# With none, it is one process that is no shard.
SHARDS = (0, 1, 2, 4)
POLL_SECONDS = 0.25


def options(shards: int) -> list[list[str]]:
    """What each process is given."""
    each = PARTITIONS // max(shards, 1)
    lists = [f"{first}-{first + each - 1}" for first in range(0, PARTITIONS, each)]
    return [["--partitions", it] if shards else [] for it in lists]


def is_done(nodes: list[Service], topic: Topic) -> bool:
    if not all(it.metric("lasthop_caught_up") for it in nodes):
        return False
    try:
        check_metrics(nodes[0], topic.truth, *nodes[1:])
    except BenchError:
        return False
    return True


def load(bench: Bench, topic: Topic, shards: int) -> Figures:
    for suffix in ("messages", "shards"):
        bench.delete_topics(f"{topic.name}.{suffix}")
    directory, started = bench.fresh(), time.monotonic()
    stores = {directory / str(place): own for place, own in enumerate(options(shards))}
    with ExitStack() as stack:
        follow = bench.follow(topic)
        nodes = [
            stack.enter_context(serve("--data", it, *follow, *own)) for it, own in stores.items()
        ]
        while not is_done(nodes, topic):
            if time.monotonic() - started > bench.options.load_seconds:
                raise MeasurementError(f"/metrics was not right in {bench.options.load_seconds} s")
            time.sleep(POLL_SECONDS)
        figures = {
            "seconds": time.monotonic() - started,
            "cpu_microseconds": 1e6 * sum(map(cpu_seconds, nodes)) / topic.events,
            "peak_bytes": max(it.peak_memory() for it in nodes),
        }
    return figures | {"disk_bytes": max(map(disk_bytes, stores)) / topic.events}


def measure(bench: Bench) -> None:
    for variant in bench.options.variants:
        topic = bench.topic(variant, bench.options.jobs)
        for shards in SHARDS:
            how = partial(load, bench, topic, shards)
            bench.measure(f"{shards} shards {variant}", topic.size, how)


def cpu(fleet: Runs, one: Runs) -> tuple[str, bool]:
    more, less = fleet["cpu_microseconds"], one["cpu_microseconds"]
    return f"{more / less:.2f}× ({more:.2f} and {less:.2f} µs)", more / less <= 1.3


def disk(shards: int, fleet: Runs, one: Runs) -> tuple[str, bool]:
    share = fleet["disk_bytes"] / one["disk_bytes"]
    return f"{share:.0%} of {one['disk_bytes']:.0f} bytes an event", share * shards <= 1.3


def rows(latest: Latest) -> Iterator[Row]:
    for variant in AGENT_VARIANTS:
        if not (one := latest(f"0 shards {variant}")):
            continue
        for shards in SHARDS[1:]:
            if not (fleet := latest(f"{shards} shards {variant}", one.size)):
                continue
            what = f"`{variant}` {at(one)}, {shards} {'shard' if shards == 1 else 'shards'}"
            yield judged(
                f"{what}: CPU an event, against one process", "at most 1.3×", cpu, fleet, one
            )
            target = f"at most {1.3 / shards:.0%}"
            yield judged(f"{what}: the largest store", target, partial(disk, shards), fleet, one)
            yield judged(
                f"{what}: the largest peak memory",
                "",
                lambda it: (memory(it["peak_bytes"]), None),
                fleet,
            )
