"""Restarts Lasthop on the large store, and measures how it rests, answers and keeps up."""

import math
import os
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from harness.lasthop import Service, ago, wait_for

from driver.bench import PROBE_SURFACE, STATES, Bench, BenchError, await_counts, check, serve
from driver.catch_up import load_large_store

PROBES = 200
PROBE_INTERVAL_SECONDS = 0.05


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]


def cpu_seconds(service: Service) -> float:
    fields = Path(f"/proc/{service.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def idle_share(service: Service, seconds: int) -> float:
    before = cpu_seconds(service)
    time.sleep(seconds)
    return (cpu_seconds(service) - before) / seconds


def job_seconds(service: Service, job_id: str) -> float:
    started = time.monotonic()
    if not service.job(job_id):
        raise BenchError(f"Lasthop does not know job {job_id}, which is in its topic")
    return time.monotonic() - started


def freshness(service: Service) -> list[float]:
    """Posts new jobs at a steady pace, and gives the time from each answer to its count."""
    before = service.metric("lasthop_results", surface=PROBE_SURFACE)
    acknowledged: list[float] = []
    delays: list[float] = []
    started = time.monotonic()
    while len(delays) < PROBES:
        elapsed = time.monotonic() - started
        if elapsed > 600:
            raise BenchError(f"only {len(delays)} of {PROBES} posted events reached /metrics")
        if len(acknowledged) < min(PROBES, elapsed / PROBE_INTERVAL_SECONDS):
            probe = {"type": "job_finished", "job_id": str(uuid.uuid4()), "occurred_at": ago()}
            answer = service.post([probe | {"origin_surface": PROBE_SURFACE}])
            if answer.status != 200:
                raise BenchError(f"post a probe: {answer.status} {answer.text}")
            acknowledged.append(time.monotonic())
        else:
            time.sleep(0.02)
        counted = int(service.metric("lasthop_results", surface=PROBE_SURFACE) - before)
        delays += [time.monotonic() - moment for moment in acknowledged[len(delays) : counted]]
    return delays


def measure(bench: Bench) -> None:
    topic = bench.topic(bench.options.large_events)
    directory = bench.options.work / "large"
    if not (directory / topic.name).exists():
        load_large_store(bench, topic)
    follow = bench.follow(topic)

    started = time.monotonic()
    with serve("--data", directory / "data", *follow) as service:
        wait_for(lambda: service.request("/readyz").status == 200, "Lasthop to be ready", 600)
        ready = time.monotonic() - started
        await_counts(service, topic.counts)
        counted = time.monotonic() - started
        wait_for(lambda: service.metric("lasthop_caught_up"), "Lasthop to catch up")
        idle = idle_share(service, bench.options.idle_seconds)

        asked = time.monotonic()
        rows = service.query("orphan_join")
        join = time.monotonic() - asked
        check("orphan_join", {r["surface"]: [r[s] for s in STATES] for r in rows}, topic.counts)

        lookups = [job_seconds(service, job_id) for job_id in topic.sample_ids]
        delays = freshness(service)
        bench.record(
            "store",
            topic.events,
            bench.build,
            jobs=sum(map(sum, topic.counts.values())),
            ready_seconds=ready,
            counted_seconds=counted,
            idle_share=idle,
            join_seconds=join,
            job_p50_seconds=percentile(lookups, 0.5),
            job_p99_seconds=percentile(lookups, 0.99),
            fresh_p50_seconds=percentile(delays, 0.5),
            fresh_p99_seconds=percentile(delays, 0.99),
            peak_bytes=service.peak_memory(),
        )
