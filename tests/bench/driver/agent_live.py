"""Measures the agent workload's store while events arrive, which uses it up."""

import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from harness.lasthop import Service

from driver.agent_store import kept
from driver.bench import Bench, Figures
from driver.errors import MeasurementError
from driver.probes import OLD_JOBS, finding_delays, job_seconds, new_job_delays, percentiles

EVENTS_A_SECOND = 2_000
BATCH = 200


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


def ingest(service: Service, file: Path, until: float) -> None:
    due = time.monotonic()
    with file.open("rb") as lines:
        while time.monotonic() < until and (body := b"".join(islice(lines, BATCH))):
            answer = service.request("/v1/events", body)
            if answer.status != 200:
                raise MeasurementError(f"post beside the look-ups: {answer.status} {answer.text}")
            due += BATCH / EVENTS_A_SECOND
            sleep_until(due)


def lookups(bench: Bench, service: Service, ids: Sequence[str]) -> Figures:
    """Asks for each job at most once, while another seed's jobs are posted."""
    seconds, file = bench.options.lookup_seconds, bench.fresh() / "events.jsonl"
    # A job has nearly four events, so these outlast the look-ups.
    bench.workload("agent", seconds * EVENTS_A_SECOND // 3, "write", file, seed_shift=1)
    took: list[float] = []
    before, started = service.status()["events"], time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        posting = pool.submit(ingest, service, file, started + seconds)
        for job_id in ids:
            if posting.done():
                break
            took.append(job_seconds(service, job_id))
            sleep_until(started + seconds * len(took) / len(ids))
        posting.result()
    rate = (service.status()["events"] - before) / (time.monotonic() - started)
    return {**percentiles(took), "lookups": len(took), "rate": rate}


def measure(bench: Bench) -> None:
    store, limit = kept(bench, bench.options.jobs), bench.options.wait_seconds
    truth = store.topic.truth
    shuffle = random.Random(bench.options.seed).sample
    ids = shuffle(truth.sample_ids, len(truth.sample_ids))
    old = [{"job_id": job_id} for job_id in ids[:OLD_JOBS]]
    children = shuffle(truth.sound_children, len(truth.sound_children))
    failing = [{"job_id": job_id, "outcome": "failed"} for job_id in children]

    # Each must come before any that would move the count that it watches.
    steps: dict[str, Callable[[Service], Figures]] = {
        "new job": lambda service: percentiles(new_job_delays(service, limit)),
        "old job": lambda service: percentiles(
            finding_delays(service, old, "duplicate_work", limit)
        ),
        "handoff": lambda service: percentiles(
            finding_delays(service, failing, "unchecked_handoff", limit)
        ),
        "lookup": lambda service: lookups(bench, service, ids[OLD_JOBS:]),
    }
    with bench.series(steps, store.topic.size) as measure_each, store.served() as (service, _):
        store.spoil()
        measure_each(lambda name: steps[name](service))
