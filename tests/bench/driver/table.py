"""Sets the medians beside their targets, in Markdown."""

from collections.abc import Iterator
from dataclasses import dataclass

from driver.results import Results, Runs

GIB = 2**30
RIVALS = {"streams": "Kafka Streams", "python": "the Python baseline"}
CEILINGS = {"read": "ceiling: rdkafka discarding", "append": "ceiling: DuckDB appending"}


@dataclass
class Row:
    what: str
    measured: str
    target: str = ""
    met: bool | None = None


def memory(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def under(what: str, seconds: float, limit: float, note: str = "") -> Row:
    return Row(what, duration(seconds) + note, f"under {duration(limit)}", seconds < limit)


def median_too(seconds: float) -> str:
    return f" (median {duration(seconds)})"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def contenders(found: dict[str, Runs]) -> str:
    names = {"lasthop": "Lasthop", **RIVALS, **CEILINGS}
    rows = [
        [
            names[name],
            duration(runs["seconds"]),
            f"{runs.events / runs['seconds']:,.0f}",
            f"{runs['seconds'] / found['lasthop']['seconds']:.2f}" if "lasthop" in found else "",
            memory(runs["peak_bytes"]),
            str(len(runs.runs)),
        ]
        for name, runs in found.items()
    ]
    title = f"catch-up on {next(iter(found.values())).events:,} events"
    return markdown([title, "time", "events/s", "time ÷ Lasthop's", "peak memory", "runs"], rows)


def catch_up(found: dict[str, Runs]) -> Iterator[Row]:
    ours = found["lasthop"]
    for name in filter(found.__contains__, RIVALS):
        ratio = found[name]["seconds"] / ours["seconds"]
        yield Row(f"catch-up against {RIVALS[name]}", f"{ratio:.2f}×", "at least 2×", ratio >= 2)
    if CEILINGS.keys() <= found.keys():
        share = max(found[name]["seconds"] for name in CEILINGS) / ours["seconds"]
        yield Row(
            "catch-up against the lower ceiling", f"{share:.0%}", "at least 50%", share >= 0.5
        )
    yield Row("of which from the last commit to /metrics", duration(ours["settle_seconds"]))


def growth(runs: Runs) -> Iterator[Row]:
    size, peak = f"{runs.events:,} events", runs["peak_bytes"]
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
    yield Row(f"peak memory at {size}", memory(peak), "under 1 GiB", peak < GIB)
    ratio = peak / runs["small_peak_bytes"]
    measured = f"{ratio:.2f}× ({memory(runs['small_peak_bytes'])})"
    yield Row(
        f"the same, against {runs.events // 10:,} events", measured, "under 1.5×", ratio < 1.5
    )


def posts(runs: Runs) -> Iterator[Row]:
    yield Row(
        f"{runs.events:,} single-event POSTs from 64 connections",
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
    yield under("on that store: `orphan_join`", runs["join_seconds"], 1)
    counted = f" (/metrics right at {duration(runs['counted_seconds'])})"
    yield under("on that store: restart to ready", runs["ready_seconds"], 5, counted)
    idle = runs["idle_share"]
    yield Row("on that store: idle", f"{idle:.1%} of a core", "under 3%", idle < 0.03)
    yield Row("on that store: peak memory", memory(runs["peak_bytes"]))


def disk(runs: Runs) -> Iterator[Row]:
    each, fresh = (runs[name] / runs.events for name in ("churned_bytes", "fresh_bytes"))
    what = f"disk after {runs.events:,} events in batches of {runs['batch']:,.0f}"
    yield Row(what, f"{each:.0f} bytes an event", "under 100", each < 100)
    what, measured = "the same, against a fresh store", f"{each / fresh:.2f}× ({fresh:.0f} bytes)"
    yield Row(what, measured, "at most 1.5×", each / fresh <= 1.5)


def table(results: Results, count: int) -> str:
    """Contenders are compared at the size at which Lasthop last ran, or else another did."""
    names = ["lasthop", *RIVALS, *CEILINGS]
    size = next((runs.events for name in names if (runs := results.latest(name, count))), None)
    found = {name: runs for name in names if (runs := results.latest(name, count, size))}
    groups = [(found["lasthop"], catch_up(found))] if "lasthop" in found else []
    for section in (growth, posts, store, disk):
        if runs := results.latest(section.__name__, count):
            groups.append((runs, section(runs)))

    words = {True: "met", False: "**missed**", None: ""}
    rows = [
        [row.what, row.measured, row.target, words[row.met], str(len(runs.runs))]
        for runs, group in groups
        for row in group
    ]
    parts = [contenders(found)] if found else []
    if rows:
        parts.append(markdown(["what", "median", "target", "result", "runs"], rows))
    if len({runs.runs[0].variant.split()[0] for runs, _ in groups}) > 1:
        parts.append("These rows come from more than one build of Lasthop.")
    return "\n\n".join(parts) or f"There are no results in {results.file} yet."
