"""Times claims and notifications on an embedded store of the agent workload."""

import time
from collections.abc import Callable

from harness.lasthop import Service, ago, wait_for
from harness.receiver import Receiver
from harness.records import finished, names, post

from driver.bench import Bench, Figures
from driver.errors import MeasurementError
from driver.probes import percentiles
from driver.processes import serve
from driver.truth import PROBE_SURFACE, Truth, await_counts

CLAIMS = 500
LOSSES = 25
DUE_IN_SECONDS = 1


def claims(service: Service) -> Figures:
    job_ids, took = names("claimed", CLAIMS), []
    post(service, map(finished, job_ids))
    for job_id in job_ids:
        started = time.monotonic()
        if (answer := service.claim(job_id, "bench")).status != 201:
            raise MeasurementError(f"claim {job_id}: {answer.status} {answer.text}")
        took.append(time.monotonic() - started)
    return percentiles(took)


def notifications(service: Service, receiver: Receiver) -> Figures:
    delays = []
    for count, job_id in enumerate(names("lost", LOSSES), 1):
        due, deliver_by = time.monotonic() + DUE_IN_SECONDS, ago(seconds=-DUE_IN_SECONDS)
        post(service, [finished(job_id, origin_surface=PROBE_SURFACE, deliver_by=deliver_by)])
        receiver.notifications(count)
        delays.append(time.monotonic() - due)
    return percentiles(delays)


def measure(bench: Bench) -> None:
    jobs, scratch = bench.options.jobs, bench.fresh()
    (config := scratch / "lasthop.toml").touch()
    with (
        bench.series(["claim", "notification"], jobs) as measure_each,
        Receiver() as receiver,
        serve("--data", scratch / "data", "--config", config) as service,
    ):
        load = [f"127.0.0.1:{service.port}", "--connections", 2, "--batch", 10_000]
        truth = Truth.of(bench.workload("agent", jobs, "post", *load).answer)
        await_counts(service, truth, bench.options.wait_seconds)
        config.write_text(f'[[notify]]\nurl = "{receiver.url}"\nmatch.surface = "{PROBE_SURFACE}"')
        wait_for(service.reload, "the settings")
        steps: dict[str, Callable[[], Figures]] = {
            "claim": lambda: claims(service),
            "notification": lambda: notifications(service, receiver),
        }
        measure_each(lambda name: steps[name]())
