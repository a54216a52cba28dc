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

from driver import catch_up, embedded, large_store
from driver.bench import Bench, BenchError, Options
from driver.results import Results
from driver.table import table

SECTIONS: dict[str, Callable[[Bench], None]] = {
    "catch-up": catch_up.compare,
    "growth": catch_up.growth,
    "store": large_store.measure,
    "posts": embedded.posts,
    "disk": embedded.disk,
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
    contenders = list(catch_up.CONTENDERS)
    add("--contenders", nargs="+", choices=contenders, default=contenders, help="in catch-up")
    for name, default, what in [
        ("runs", 3, "runs of each measurement"),
        ("seed", 1, "the workload's seed"),
        ("events", 10_000_000, "events in catch-up"),
        ("large-events", 30_000_000, "events in growth and store"),
        ("posts", 100_000, "requests in posts"),
        ("disk-events", 500_000, "events in disk"),
        ("disk-batch", 100, "events in each of its small batches"),
        ("idle-seconds", 20, "how long store watches the idle service"),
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
        for section in options.sections:
            for _ in range(options.runs):
                SECTIONS[section](bench)
    print(table(results, max(options.runs, 3)))


try:
    main()
except (BenchError, OSError, subprocess.CalledProcessError) as error:
    print(f"scripts/bench: {error}", file=sys.stderr)
    sys.exit(2)
