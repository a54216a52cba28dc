"""The command line of scripts/bench."""

import argparse
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import harness.lasthop
from harness.lasthop import ROOT

from driver import acting, agent_live, agent_store, contenders, embedded, large_store, shards
from driver.bench import AGENT_VARIANTS, Bench, Options
from driver.errors import BenchError
from driver.results import Results
from driver.table import table

SECTIONS: dict[str, Callable[[Bench], None]] = {
    "catch-up": contenders.plain,
    "growth": large_store.growth,
    "store": large_store.store,
    "posts": embedded.posts,
    "bulk": embedded.bulk,
    "disk": embedded.disk,
    "agent-catch-up": contenders.agent,
    "agent-growth": agent_store.growth,
    "agent-restart": agent_store.restart,
    "agent-queries": agent_store.queries,
    "agent-upkeep": agent_store.upkeep,
    "agent-live": agent_live.measure,
    "agent-acting": acting.measure,
    "agent-posts": embedded.agent_posts,
    "agent-shards": shards.measure,
}


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def parse() -> Options:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measures Lasthop beside its rivals, and prints a Markdown table.",
        epilog="example: scripts/bench catch-up --contenders lasthop --runs 1 --events 3_000_000",
    )
    add = parser.add_argument
    add("sections", nargs="*", help=f"{', '.join(SECTIONS)} (default: all); table only prints")
    names = list(contenders.CONTENDERS)
    add("--contenders", nargs="+", choices=names, default=names, help="in the two catch-ups")
    variants = AGENT_VARIANTS
    add(
        "--variants",
        nargs="+",
        choices=variants,
        default=variants,
        help="in agent-growth and agent-shards",
    )
    for name, default, what in [
        ("runs", 3, "runs of each measurement"),
        ("seed", 1, "the workload's seed"),
        ("events", 10_000_000, "events in catch-up"),
        ("large-events", 30_000_000, "events in growth and store"),
        ("jobs", 3_000_000, "jobs in the agent sections but agent-posts"),
        ("posts", 100_000, "requests in posts and, roughly, in agent-posts"),
        ("bulk-events", 1_500_000, "events in bulk"),
        ("disk-events", 500_000, "events in disk"),
        ("disk-batch", 100, "events in each of its small batches"),
        ("idle-seconds", 20, "how long store watches the idle service"),
        ("lookup-seconds", 20, "how long agent-live looks up jobs"),
        ("wait-seconds", 300, "the longest wait for /metrics to follow"),
        ("load-seconds", 3_600, "the longest that a load, a rival or a rebuild may take"),
    ]:
        add(f"--{name}", type=positive, default=default, metavar="N", help=f"{what} ({default:_})")
    add("--binary", type=Path, help="the lasthop to measure (default: build for release)")
    add("--tool", type=Path, help="lasthop-bench (default: the one beside the binary)")
    add("--work", type=Path, default=ROOT / ".cache/bench", help="keeps topics, store and results")
    add("--streams-setting", action="append", default=[], metavar="KEY=VALUE", help="repeatable")
    given = parser.parse_args()

    if unknown := set(given.sections) - {*SECTIONS, "table"}:
        parser.error(f"no section is named {unknown.pop()}: choose from {', '.join(SECTIONS)}")
    given.sections = [name for name in given.sections or SECTIONS if name != "table"]
    if given.sections and not given.binary:
        subprocess.run(["cargo", "build", "--release", "--workspace"], cwd=ROOT, check=True)
    given.binary = (given.binary or ROOT / "target/release/lasthop").resolve()
    given.tool = (given.tool or given.binary.with_name("lasthop-bench")).resolve()
    given.work = given.work.resolve()
    return Options(**vars(given))


def main() -> None:
    options = parse()
    options.work.mkdir(parents=True, exist_ok=True)
    results = Results(options.work / "results.jsonl")
    harness.lasthop.BINARY = options.binary
    # Unwinding is what stops the broker and the contenders.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(Bench(options, results)) as bench:
        try:
            for section in options.sections:
                for _ in range(options.runs):
                    SECTIONS[section](bench)
        finally:
            print(table(results, max(options.runs, 3)))


try:
    main()
except (BenchError, OSError, subprocess.CalledProcessError) as error:
    print(f"scripts/bench: {error}", file=sys.stderr)
    sys.exit(2)
