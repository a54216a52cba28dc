"""Measures Lasthop with no broker: single-event POSTs, and what small batches cost on disk."""

from itertools import islice
from pathlib import Path

from driver.bench import Bench, BenchError, Counts, await_counts, serve

# About 10 MB of JSON, within the limit of one request.
LARGE_BATCH = 50_000


def posts(bench: Bench) -> None:
    events = bench.options.posts
    with serve("--data", bench.fresh()) as service:
        answer = bench.workload(events, "post", f"127.0.0.1:{service.port}").answer
        await_counts(service, answer["counts"])
        bench.record(
            "posts",
            events,
            bench.build,
            rate=events / answer["seconds"],
            p99_seconds=answer["p99_seconds"],
            peak_bytes=service.peak_memory(),
        )


def stored_bytes(file: Path, truth: Counts, batch: int) -> int:
    """Posts one batch at a time, so that each is a transaction of its own."""
    data = file.with_name(f"batches-of-{batch}")
    with serve("--data", data) as service, file.open("rb") as lines:
        while body := b"".join(islice(lines, batch)):
            answer = service.request("/v1/events", body)
            if answer.status != 200:
                raise BenchError(f"post {batch} events: {answer.status} {answer.text[:500]}")
        await_counts(service, truth)
    return sum(part.stat().st_size for part in data.rglob("*") if part.is_file())


def disk(bench: Bench) -> None:
    events, batch = bench.options.disk_events, bench.options.disk_batch
    if batch >= LARGE_BATCH:
        raise BenchError(f"--disk-batch must be under {LARGE_BATCH}, the size it is compared with")
    file = bench.fresh() / "events.jsonl"
    truth = bench.workload(events, "write", file).answer["counts"]
    bench.record(
        "disk",
        events,
        f"{bench.build} {batch}",
        batch=batch,
        churned_bytes=stored_bytes(file, truth, batch),
        fresh_bytes=stored_bytes(file, truth, LARGE_BATCH),
    )
