"""Measures Lasthop with no broker: POSTs small and large, and what small batches cost on disk."""

import time
from functools import partial
from itertools import islice
from pathlib import Path

from driver.bench import Bench, Figures
from driver.contenders import CEILING, appended
from driver.errors import BenchError, MeasurementError
from driver.processes import disk_bytes, serve
from driver.truth import Truth, await_counts

# About 10 MB of the plain workload's JSON, within the limit of one request.
LARGE_BATCH = 50_000
# The target for single events, by the number of connections.
POSTS_A_SECOND = {64: 5_000, 256: 15_000}


def post(bench: Bench, workload: str, size: int, connections: int, batch: int = 1) -> Figures:
    with serve("--data", bench.fresh()) as service:
        load = [f"127.0.0.1:{service.port}", "--connections", connections, "--batch", batch]
        answer = bench.workload(workload, size, "post", *load).answer
        posted = time.monotonic()
        await_counts(service, Truth.of(answer), bench.options.wait_seconds)
        return {
            "events": answer["events"],
            "rate": answer["events"] / answer["seconds"],
            "p99_seconds": answer["p99_seconds"],
            "least_share": answer["least_share"],
            "retries": answer["retries"],
            "settle_seconds": time.monotonic() - posted,
            "peak_bytes": service.peak_memory(),
        }


def posts(bench: Bench) -> None:
    events = bench.options.posts
    bench.measure("posts", events, partial(post, bench, "plain", events, 64))


def agent_posts(bench: Bench) -> None:
    jobs = max(1, bench.options.posts // 4)
    for count in POSTS_A_SECOND:
        bench.measure(f"agent posts {count}", jobs, partial(post, bench, "agent", jobs, count))


def bulk(bench: Bench) -> None:
    events = bench.options.bulk_events
    bench.measure("bulk", events, partial(post, bench, "plain", events, 4, LARGE_BATCH))
    settings = ["--batch", LARGE_BATCH, "--checkpoint-threshold", "1GiB"]
    ceiling = partial(appended, bench, "plain", events, events, *settings)
    bench.measure("bulk append", events, ceiling, CEILING)


def stored_bytes(bench: Bench, file: Path, truth: Truth, batch: int) -> int:
    """Posts one batch at a time, so that each is a transaction of its own."""
    data = file.with_name(f"batches-of-{batch}")
    with serve("--data", data) as service, file.open("rb") as lines:
        while body := b"".join(islice(lines, batch)):
            answer = service.request("/v1/events", body)
            if answer.status != 200:
                raise MeasurementError(f"post {batch} events: {answer.status} {answer.text[:500]}")
        await_counts(service, truth, bench.options.wait_seconds)
    return disk_bytes(data)


def disk(bench: Bench) -> None:
    events, batch = bench.options.disk_events, bench.options.disk_batch
    if batch >= LARGE_BATCH:
        raise BenchError(f"--disk-batch must be under {LARGE_BATCH}, the size it is compared with")
    file = bench.fresh() / "events.jsonl"
    truth = Truth.of(bench.workload("plain", events, "write", file).answer)

    def figures() -> Figures:
        return {
            "batch": batch,
            "churned_bytes": stored_bytes(bench, file, truth, batch),
            "fresh_bytes": stored_bytes(bench, file, truth, LARGE_BATCH),
        }

    bench.measure("disk", events, figures, f"{bench.build} {batch}")
