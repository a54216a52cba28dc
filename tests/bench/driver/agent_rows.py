"""The rows of the agent sections, where each measurement succeeds or fails alone."""

from collections.abc import Iterator
from typing import Protocol

from driver.agent_store import PAGE_QUERIES, SEARCHES, tenth
from driver.bench import AGENT_VARIANTS
from driver.embedded import POSTS_A_SECOND
from driver.results import Runs
from driver.rows import Row, duration, judged, median_too, memory

PROBES = {
    "new job": "an event of a new job",
    "old job": "an event of an old job",
    "handoff": "an event that changes `unchecked_handoff`",
}


class Latest(Protocol):
    def __call__(self, name: str, size: int | None = None) -> Runs | None: ...


def at(runs: Runs) -> str:
    return f"at {runs.size:,} jobs"


def under(what: str, limit: float, runs: Runs) -> Row:
    return judged(
        f"{what} {at(runs)}",
        f"under {duration(limit)}",
        lambda runs: (duration(runs["seconds"]), runs["seconds"] < limit),
        runs,
    )


def peak(variant: str, runs: Runs) -> Row:
    what = f"`{variant}`: peak memory {at(runs)}"
    return judged(what, "", lambda runs: (memory(runs["peak_bytes"]), None), runs)


def cpu_growth(large: Runs, small: Runs) -> tuple[str, bool]:
    more, less = large["cpu_microseconds"], small["cpu_microseconds"]
    return f"{more / less:.2f}× ({more:.1f} and {less:.1f} µs)", more / less <= 1.3


def memory_growth(large: Runs, small: Runs) -> tuple[str, bool]:
    ratio = large["peak_bytes"] / small["peak_bytes"]
    return f"{ratio:.2f}×", ratio <= 1.2


def growth(latest: Latest) -> Iterator[Row]:
    for variant in AGENT_VARIANTS:
        large = latest(f"load {variant}")
        if large and (small := latest(f"small load {variant}", tenth(large.size))):
            sizes = f"{at(large)}, against {small.size:,}"
            what = f"`{variant}`: CPU an event {sizes}"
            yield judged(what, "at most 1.3×", cpu_growth, large, small)
            yield from (peak(variant, runs) for runs in (small, large))
            what = f"`{variant}`: peak memory {sizes}"
            yield judged(what, "at most 1.2×", memory_growth, large, small)


def lookup_median(runs: Runs) -> tuple[str, bool]:
    conditions = f"{runs['lookups']:,.0f} look-ups, {runs['rate']:,.0f} events a second"
    return f"{duration(runs['p50_seconds'])} ({conditions})", runs["p50_seconds"] <= 0.005


def p99(what: str, limit: float, runs: Runs) -> Row:
    def judge(runs: Runs) -> tuple[str, bool]:
        seconds = runs["p99_seconds"]
        return duration(seconds) + median_too(runs["p50_seconds"]), seconds <= limit

    return judged(f"{what} {at(runs)}, p99", f"at most {duration(limit)}", judge, runs)


def live(latest: Latest) -> Iterator[Row]:
    if runs := latest("lookup"):
        what = "`GET /v1/jobs/{id}` under ingestion"
        yield judged(f"{what} {at(runs)}, median", "at most 5 ms", lookup_median, runs)
        yield p99(what, 0.025, runs)
    for name, what in PROBES.items():
        if runs := latest(name):
            yield p99(f"{what} to /metrics", 0.5, runs)


def claim_median(runs: Runs) -> tuple[str, bool]:
    median = runs["p50_seconds"]
    return f"{duration(median)} (p99 {duration(runs['p99_seconds'])})", median < 0.01


def acting(latest: Latest) -> Iterator[Row]:
    if runs := latest("claim"):
        yield judged(f"a claim, embedded, {at(runs)}, median", "under 10 ms", claim_median, runs)
    if runs := latest("notification"):
        yield p99("from falling due to a notification", 5, runs)


def time_and_memory(runs: Runs) -> tuple[str, None]:
    return f"{duration(runs['seconds'])}, in {memory(runs['peak_bytes'])}", None


def stored(latest: Latest) -> Iterator[Row]:
    for name in PAGE_QUERIES:
        if runs := latest(f"query {name}"):
            yield under(f"the page's `{name}`", 1, runs)
    for by in SEARCHES:
        if runs := latest(f"find by {by}"):
            yield under(f"`find` by {by}", 1, runs)
    for name in ("small restart", "restart"):
        if runs := latest(name):
            yield under("restart until the counts are right", 2, runs)
    for name in ("rebuild", "snapshot"):
        if runs := latest(name):
            yield judged(f"`lasthop {name}` {at(runs)}", "", time_and_memory, runs)


def posts(connections: int, runs: Runs) -> Row:
    target = POSTS_A_SECOND[connections]

    def judge(runs: Runs) -> tuple[str, bool]:
        more = f"p99 {duration(runs['p99_seconds'])}, {runs['retries']:,.0f} retries"
        return f"{runs['rate']:,.0f} a second ({more})", runs["rate"] >= target

    what = f"single-event POSTs of {runs.size:,} jobs from {connections} connections"
    return judged(what, f"at least {target:,}", judge, runs)


def rows(latest: Latest) -> Iterator[Row]:
    for group in (growth, live, acting, stored):
        yield from group(latest)
    for connections in POSTS_A_SECOND:
        if runs := latest(f"agent posts {connections}"):
            yield posts(connections, runs)
