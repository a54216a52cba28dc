"""Grows a large store of the plain workload, and measures how it rests, answers and keeps up."""

import time
from functools import partial

from harness.lasthop import Service, wait_for

from driver.bench import Bench, Figures, Topic
from driver.catch_up import CatchUp, load
from driver.errors import MeasurementError
from driver.probes import OLD_JOBS, Job, finding_delays, job_seconds, new_job_delays, percentiles
from driver.processes import cpu_share, serve
from driver.truth import PROBE_SURFACE, await_counts, check_rows


def load_large_store(bench: Bench, topic: Topic) -> CatchUp:
    """Leaves the store for later sections, beside a note of which topic it holds whole."""
    directory = bench.fresh("large")
    done = load(bench, topic, directory / "data")
    (directory / topic.name).touch()
    return done


def growth_figures(bench: Bench, topic: Topic) -> Figures:
    small = load(bench, bench.topic("plain", max(1, topic.events // 10)), bench.fresh())
    large = load_large_store(bench, topic)
    first = large.commits[0][0]
    stretch = min(1_000_000, (topic.events - first) // 4)
    if stretch < 1:
        raise MeasurementError("one commit took the whole topic: give a larger --large-events")
    return {
        "stretch": stretch,
        "first_rate": large.rate(first, first + stretch),
        "last_rate": large.rate(topic.events - stretch, topic.events),
        "second_rate": large.rate(first + stretch, first + 2 * stretch),
        "next_to_last_rate": large.rate(topic.events - 2 * stretch, topic.events - stretch),
        "seconds": large.seconds,
        "settle_seconds": large.settle_seconds,
        "peak_bytes": large.peak_bytes,
        "small_peak_bytes": small.peak_bytes,
    }


def growth(bench: Bench) -> None:
    topic = bench.topic("plain", bench.options.large_events)
    bench.measure("growth", topic.size, partial(growth_figures, bench, topic))


def jobs_with_no_finding(service: Service) -> list[Job]:
    jobs: list[Job] = service.sql(
        f"""SELECT job_id, origin_surface, thread AS origin_thread FROM jobs
        WHERE owed AND surface <> '{PROBE_SURFACE}' AND len(findings) = 0
        ORDER BY random() LIMIT {OLD_JOBS}"""
    )
    return jobs


def store_figures(bench: Bench, topic: Topic) -> Figures:
    directory, limit = bench.options.work / "large", bench.options.wait_seconds
    if not (directory / topic.name).exists():
        load_large_store(bench, topic)
    follow = bench.follow(topic)

    started = time.monotonic()
    with serve("--data", directory / "data", *follow) as service:
        wait_for(lambda: service.request("/readyz").status == 200, "Lasthop to be ready", limit)
        ready = time.monotonic() - started
        await_counts(service, topic.truth, limit)
        counted = time.monotonic() - started
        wait_for(lambda: service.metric("lasthop_caught_up"), "Lasthop to catch up")
        idle = cpu_share(service, bench.options.idle_seconds)

        asked = time.monotonic()
        rows = service.query("report")
        report = time.monotonic() - asked
        check_rows("report", rows, topic.truth)

        lookups = [job_seconds(service, job_id) for job_id in topic.truth.sample_ids]
        new = new_job_delays(service, limit)
        # Taken before the driver's own SQL can add to it.
        peak = service.peak_memory()
        old = finding_delays(service, jobs_with_no_finding(service), "duplicate_work", limit)
    return {
        "jobs": sum(map(sum, topic.truth.counts.values())),
        "ready_seconds": ready,
        "counted_seconds": counted,
        "idle_share": idle,
        "report_seconds": report,
        **percentiles(lookups, "job_"),
        **percentiles(new, "new_"),
        **percentiles(old, "old_"),
        "peak_bytes": peak,
    }


def store(bench: Bench) -> None:
    topic = bench.topic("plain", bench.options.large_events)
    bench.measure("store", topic.size, partial(store_figures, bench, topic))
