"""The rows of the sections on the plain workload, each of which is one measurement."""

from collections.abc import Iterator

from driver.results import Runs
from driver.rows import Row, duration, median_too, memory


def under(what: str, seconds: float, limit: float, note: str = "") -> Row:
    return Row(what, duration(seconds) + note, f"under {duration(limit)}", seconds < limit)


def growth(runs: Runs) -> Iterator[Row]:
    size, peak = f"{runs.size:,} events", runs["peak_bytes"]
    first, last = runs["first_rate"], runs["last_rate"]
    yield Row(
        f"rate over the last {runs['stretch']:,.0f} of {size}, against the first",
        f"{last / first:.0%} ({last:,.0f} and {first:,.0f} a second)",
        "at least 80%",
        last / first >= 0.8,
    )
    steady = runs["next_to_last_rate"] / runs["second_rate"]
    yield Row("the same, for the next to last against the second", f"{steady:.0%}")
    settle = duration(runs["settle_seconds"])
    yield Row(
        f"catch-up on {size}", f"{duration(runs['seconds'])} ({settle} after the last commit)"
    )
    yield Row(f"peak memory at {size}", memory(peak))
    ratio = peak / runs["small_peak_bytes"]
    measured = f"{ratio:.2f}× ({memory(runs['small_peak_bytes'])})"
    yield Row(f"the same, against {runs.size // 10:,} events", measured, "under 1.5×", ratio < 1.5)


def posts(runs: Runs) -> Iterator[Row]:
    yield Row(
        f"{runs.size:,} single-event POSTs from 64 connections",
        f"{runs['rate']:,.0f} a second, in {memory(runs['peak_bytes'])}",
        "at least 5,000",
        runs["rate"] >= 5_000,
    )
    yield under("their p99", runs["p99_seconds"], 0.05)


def store(runs: Runs) -> Iterator[Row]:
    what = f"acknowledged event to /metrics with {runs['jobs']:,.0f} jobs stored, p99"
    yield under(what, runs["new_p99_seconds"], 2, median_too(runs["new_p50_seconds"]))
    what = "the same, for an event of an old job"
    yield under(what, runs["old_p99_seconds"], 2, median_too(runs["old_p50_seconds"]))
    what = "on that store: `GET /v1/jobs/{id}`, p99"
    yield under(what, runs["job_p99_seconds"], 0.1, median_too(runs["job_p50_seconds"]))
    yield under("on that store: `report`", runs["report_seconds"], 1)
    counted = f" (/metrics right at {duration(runs['counted_seconds'])})"
    yield under("on that store: restart to ready", runs["ready_seconds"], 5, counted)
    idle = runs["idle_share"]
    yield Row("on that store: idle", f"{idle:.1%} of a core", "under 3%", idle < 0.03)
    yield Row("on that store: peak memory", memory(runs["peak_bytes"]))


def disk(runs: Runs) -> Iterator[Row]:
    each, fresh = (runs[name] / runs.size for name in ("churned_bytes", "fresh_bytes"))
    what = f"disk after {runs.size:,} events in batches of {runs['batch']:,.0f}"
    yield Row(what, f"{each:.0f} bytes an event", "under 100", each < 100)
    what, measured = "the same, against a fresh store", f"{each / fresh:.2f}× ({fresh:.0f} bytes)"
    yield Row(what, measured, "at most 1.5×", each / fresh <= 1.5)
