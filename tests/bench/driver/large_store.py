"""Restarts Lasthop on the large store, and measures how it rests, answers and keeps up."""

import math
import os
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from harness.lasthop import Service, ago, wait_for

from driver.bench import PROBE_SURFACE, STATES, Bench, BenchError, await_counts, check, serve
from driver.catch_up import load_large_store

PROBES = 200
PROBE_INTERVAL_SECONDS = 0.05

Job = Mapping[str, str]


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


def freshness(service: Service, jobs: Sequence[Job], count: Callable[[], float]) -> list[float]:
    """Finishes jobs at a steady pace, and gives the time from each answer until `count` rises."""
    before = count()
    acknowledged: list[float] = []
    delays: list[float] = []
    started = time.monotonic()
    while len(delays) < len(jobs):
        elapsed = time.monotonic() - started
        if elapsed > 600:
            raise BenchError(f"only {len(delays)} of {len(jobs)} posted events reached /metrics")
        if len(acknowledged) < min(len(jobs), elapsed / PROBE_INTERVAL_SECONDS):
            event = {"type": "job_finished", "occurred_at": ago(), **jobs[len(acknowledged)]}
            answer = service.post([event])
            if answer.status != 200:
                raise BenchError(f"post a probe: {answer.status} {answer.text}")
            acknowledged.append(time.monotonic())
        else:
            time.sleep(0.02)
        counted = int(count() - before)
        delays += [time.monotonic() - moment for moment in acknowledged[len(delays) : counted]]
    return delays


def new_job_delays(service: Service) -> list[float]:
    jobs = [{"job_id": str(uuid.uuid4()), "origin_surface": PROBE_SURFACE} for _ in range(PROBES)]
    count = partial(service.metric, "lasthop_results", surface=PROBE_SURFACE)
    return freshness(service, jobs, count)


def old_job_delays(service: Service) -> list[float]:
    """A second finish needs the job's history, and shows as a finding while its counts stay."""
    jobs = service.sql(
        f"""SELECT job_id, origin_surface, thread AS origin_thread FROM jobs
        WHERE owed AND surface <> '{PROBE_SURFACE}' AND len(findings) = 0
        ORDER BY random() LIMIT {PROBES // 2}"""
    )
    count = partial(service.metric, "lasthop_findings", finding="duplicate_work")
    return freshness(service, jobs, count)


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
        new = new_job_delays(service)
        # Taken before the driver's own SQL can add to it.
        peak = service.peak_memory()
        old = old_job_delays(service)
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
            new_p50_seconds=percentile(new, 0.5),
            new_p99_seconds=percentile(new, 0.99),
            old_p50_seconds=percentile(old, 0.5),
            old_p99_seconds=percentile(old, 0.99),
            peak_bytes=peak,
        )
