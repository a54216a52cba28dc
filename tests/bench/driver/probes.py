"""Times a running service's look-ups, and its events on their way to /metrics."""

import math
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from harness.lasthop import Service, ago

from driver.bench import Figures
from driver.errors import BenchError, MeasurementError
from driver.truth import PROBE_SURFACE

NEW_JOBS = 200
OLD_JOBS = 100
PROBE_INTERVAL_SECONDS = 0.05

Job = Mapping[str, str]


def percentiles(seconds: Sequence[float], prefix: str = "") -> Figures:
    if not seconds:
        raise MeasurementError("the workload is too small to have a job for this")
    ranked = sorted(seconds)
    return {f"{prefix}p{p}_seconds": ranked[math.ceil(p * len(ranked) / 100) - 1] for p in (50, 99)}


def job_seconds(service: Service, job_id: str) -> float:
    started = time.monotonic()
    if not service.job(job_id):
        raise BenchError(f"Lasthop does not know job {job_id}, which is in its topic")
    return time.monotonic() - started


def freshness(
    service: Service, jobs: Sequence[Job], count: Callable[[], float], limit: float
) -> list[float]:
    """Finishes jobs at a steady pace, and gives the time from each answer until `count` rises."""
    before = count()
    acknowledged: list[float] = []
    delays: list[float] = []
    started = time.monotonic()
    while len(delays) < len(jobs):
        elapsed = time.monotonic() - started
        if elapsed > len(jobs) * PROBE_INTERVAL_SECONDS + limit:
            raise MeasurementError(
                f"only {len(delays)} of {len(jobs)} events reached /metrics in {elapsed:.0f} s"
            )
        if len(acknowledged) < min(len(jobs), elapsed / PROBE_INTERVAL_SECONDS):
            event = {"type": "job_finished", "occurred_at": ago(), **jobs[len(acknowledged)]}
            answer = service.post([event])
            if answer.status != 200:
                raise MeasurementError(f"post a probe: {answer.status} {answer.text}")
            acknowledged.append(time.monotonic())
        else:
            time.sleep(0.02)
        counted = max(0, int(count() - before))
        delays += [time.monotonic() - moment for moment in acknowledged[len(delays) : counted]]
    return delays


def new_job_delays(service: Service, limit: float) -> list[float]:
    jobs = [{"job_id": str(uuid.uuid4()), "origin_surface": PROBE_SURFACE} for _ in range(NEW_JOBS)]

    def count() -> float:
        """The probes' surface has no series until the first of them is counted."""
        return service.metric_if_any("lasthop_results", surface=PROBE_SURFACE) or 0

    return freshness(service, jobs, count, limit)


def finding_delays(
    service: Service, jobs: Sequence[Job], finding: str, limit: float
) -> list[float]:
    """A second finish needs the job's history, and shows as a finding while its counts stay."""
    count = partial(service.metric, "lasthop_findings", finding=finding)
    return freshness(service, jobs, count, limit)
