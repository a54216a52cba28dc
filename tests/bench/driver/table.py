"""Sets the medians beside their targets, in Markdown."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from driver import agent_rows, plain_rows, shards
from driver.agent_rows import Latest
from driver.embedded import LARGE_BATCH
from driver.results import Results, Runs
from driver.rows import Row, duration, judged, memory

RIVALS = {
    "streams": "Kafka Streams",
    "streams-duckdb": "Kafka Streams with a DuckDB consumer",
    "python": "the Python baseline",
}
CEILINGS = {"read": "ceiling: rdkafka discarding", "append": "ceiling: DuckDB appending"}
CONTENDERS = {"lasthop": "Lasthop", **RIVALS, **CEILINGS}
# How many times as fast as each rival Lasthop is to be, by workload.
LEADS = {
    "plain": {"streams": 2.5, "streams-duckdb": 2, "python": 2},
    "agent": {"streams": 1.5, "streams-duckdb": 2},
}


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '/') for c in line)} |" for line in lines)


def compared(latest: Latest, prefix: str) -> dict[str, Runs]:
    """The contenders at the size at which Lasthop last ran, or else another did."""
    size = next((runs.size for name in CONTENDERS if (runs := latest(prefix + name))), None)
    return {name: runs for name in CONTENDERS if (runs := latest(prefix + name, size))}


def contenders(found: dict[str, Runs], unit: str) -> str:
    ours = found.get("lasthop")

    def cells(runs: Runs) -> list[str]:
        if runs.failure:
            return [runs.failure, "", "", ""]
        return [
            duration(runs["seconds"]),
            f"{runs['events'] / runs['seconds']:,.0f}",
            f"{runs['seconds'] / ours['seconds']:.2f}" if ours and not ours.failure else "",
            memory(runs["peak_bytes"]),
        ]

    rows = [[CONTENDERS[name], *cells(runs), str(len(runs.runs))] for name, runs in found.items()]
    title = f"catch-up on {next(iter(found.values())).size:,} {unit}"
    return markdown([title, "time", "events/s", "time ÷ Lasthop's", "peak memory", "runs"], rows)


def lead(target: float, ours: Runs, rival: Runs) -> tuple[str, bool]:
    ratio = rival["seconds"] / ours["seconds"]
    return f"{ratio:.2f}×", ratio >= target


def share_of_ceiling(ours: Runs, *ceilings: Runs) -> tuple[str, None]:
    return f"{max(runs['seconds'] for runs in ceilings) / ours['seconds']:.0%}", None


def share_of_memory(ours: Runs, rival: Runs) -> tuple[str, bool]:
    own, theirs = ours["peak_bytes"], rival["peak_bytes"]
    return f"{own / theirs:.0%} ({memory(own)} and {memory(theirs)})", own < theirs / 2


def disk(ours: Runs) -> tuple[str, bool]:
    each = ours["disk_bytes"] / ours["events"]
    return f"{each:.0f} bytes an event", each < 200


def catch_up(workload: str, found: dict[str, Runs]) -> Iterator[Row]:
    if not (ours := found.get("lasthop")):
        return
    for name, target in LEADS[workload].items():
        if rival := found.get(name):
            what = f"catch-up against {RIVALS[name]}"
            yield judged(what, f"at least {target}×", partial(lead, target), ours, rival)
    if CEILINGS.keys() <= found.keys():
        what, ceilings = "catch-up against the lower ceiling", [found[name] for name in CEILINGS]
        yield judged(what, "", share_of_ceiling, ours, *ceilings)
    what = "of which from the last commit to /metrics"
    yield judged(what, "", lambda runs: (duration(runs["settle_seconds"]), None), ours)
    if streams := found.get("streams"):
        what = "peak memory against Kafka Streams"
        yield judged(what, "under 50%", share_of_memory, ours, streams)
    if workload == "agent":
        yield judged("disk after the catch-up and a clean stop", "under 200", disk, ours)


def bulk(ours: Runs, ceiling: Runs) -> tuple[str, bool]:
    most = ceiling["events"] / ceiling["seconds"]
    return (
        f"{ours['rate'] / most:.0%} ({ours['rate']:,.0f} and {most:,.0f} a second; "
        f"{ours['retries']:,.0f} retries; /metrics {duration(ours['settle_seconds'])} later)",
        ours["rate"] / most >= 0.35,
    )


def fairness(ours: Runs) -> tuple[str, bool]:
    share = ours["least_share"]
    return f"{share:.0%} (a request's p99 {duration(ours['p99_seconds'])})", share >= 0.2


def plain(latest: Latest) -> Iterator[Row]:
    for section in (plain_rows.growth, plain_rows.posts, plain_rows.store, plain_rows.disk):
        if runs := latest(section.__name__):
            rows = (
                [Row(section.__name__, runs.failure, "", False)] if runs.failure else section(runs)
            )
            yield from (replace(row, runs=len(runs.runs)) for row in rows)
    if (runs := latest("bulk")) and (ceiling := latest("bulk append", runs.size)):
        what = f"{runs.size:,} events posted {LARGE_BATCH:,} at a time by four clients"
        what += ", against DuckDB appending plain columns"
        yield judged(what, "at least 35%", bulk, runs, ceiling)
        what = "the least share of those requests that a client got, where 25% is even"
        yield judged(what, "at least 20%", fairness, runs)


def agent(latest: Latest) -> Iterator[Row]:
    yield from agent_rows.rows(latest)
    yield from shards.rows(latest)


def targets(workload: str, rows: list[Row]) -> str:
    words = {True: "met", False: "**missed**", None: ""}
    cells = [[row.what, row.measured, row.target, words[row.met], str(row.runs)] for row in rows]
    return markdown([f"on the {workload} workload", "median", "target", "result", "runs"], cells)


def table(results: Results, count: int) -> str:
    builds = set()

    def latest(name: str, size: int | None = None) -> Runs | None:
        runs = results.latest(name, count, size)
        if runs and name.split()[-1] not in RIVALS | CEILINGS:
            builds.add(runs.runs[0].variant.split()[0])
        return runs

    parts = []
    for workload, prefix, unit, others in [
        ("plain", "", "events", plain),
        ("agent", "agent ", "agent jobs", agent),
    ]:
        if found := compared(latest, prefix):
            parts.append(contenders(found, unit))
        if rows := [*catch_up(workload, found), *others(latest)]:
            parts.append(targets(workload, rows))
    if len(builds) > 1:
        parts.append("These rows come from more than one build of Lasthop.")
    return "\n\n".join(parts) or f"There are no results in {results.file} yet."
