"""Loads the agent workloads, and measures what leaves their stores as they are."""

import shutil
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from harness.lasthop import Service

from driver.bench import Bench, Figures, Topic
from driver.catch_up import load
from driver.errors import MeasurementError
from driver.kept_store import KeptStore
from driver.processes import serve
from driver.truth import await_counts, check_rows

LISTS = ("orphans", "overdue", "findings", "routes", "waiting")
PAGE_QUERIES = ("summary", "report", "daily", "latency", "finding_counts", *LISTS)
SEARCHES = ("id", "thread", "message id", "job name", "label's value", "label")


def tenth(jobs: int) -> int:
    return max(1, jobs // 10)


def both_sizes(bench: Bench) -> dict[str, int]:
    """The jobs at each size, by the prefix of its measurements' names."""
    return {"small ": tenth(bench.options.jobs), "": bench.options.jobs}


def kept(bench: Bench, jobs: int) -> KeptStore:
    return KeptStore(bench, bench.topic("agent", jobs))


def cost(bench: Bench, topic: Topic) -> Figures:
    keep = topic.workload == "agent"
    done = KeptStore(bench, topic).load() if keep else load(bench, topic, bench.fresh())
    return {
        "cpu_microseconds": 1e6 * done.cpu_seconds / topic.events,
        "peak_bytes": done.peak_bytes,
    }


def growth(bench: Bench) -> None:
    for variant in bench.options.variants:
        for prefix, jobs in both_sizes(bench).items():
            how = partial(cost, bench, bench.topic(variant, jobs))
            bench.measure(f"{prefix}load {variant}", jobs, how)


def restart_figures(store: KeptStore) -> Figures:
    with store.served() as (_, seconds):
        return {"seconds": seconds}


def restart(bench: Bench) -> None:
    for prefix, jobs in both_sizes(bench).items():
        bench.measure(f"{prefix}restart", jobs, partial(restart_figures, kept(bench, jobs)))


def query_figures(service: Service, name: str, topic: Topic) -> Figures:
    """Asks as the page does when it opens."""
    parameters: dict[str, object] = {"limit": 50} if name in LISTS else {}
    if name == "daily":
        parameters["since"] = (datetime.now(UTC) - timedelta(days=7)).date()
    asked = time.monotonic()
    rows = service.query(name, **parameters)
    seconds = time.monotonic() - asked
    if name == "report":
        check_rows(name, rows, topic.truth)
    return {"seconds": seconds}


def search_figures(service: Service, by: str, topic: Topic) -> Figures:
    """Looks for what one job has, as the page's box does."""
    job = service.job(topic.truth.sample_ids[0])
    sent = next(event["message_id"] for event in job["events"] if event.get("message_id"))
    tenant, team = job["labels"]["tenant"], f"team={job['labels']['team']}"
    texts = (job["job_id"], job["thread"], sent, job["job_name"], tenant, team)
    asked = time.monotonic()
    if not service.query("find", limit=50, text=texts[SEARCHES.index(by)]):
        raise MeasurementError(f"find has no job by its {by}")
    return {"seconds": time.monotonic() - asked}


def queries(bench: Bench) -> None:
    store = kept(bench, bench.options.jobs)
    names = {f"query {name}": name for name in PAGE_QUERIES}
    with bench.series(names, store.topic.size) as measure_each, store.served() as (service, _):
        measure_each(lambda name: query_figures(service, names[name], store.topic))
    sorts = {f"find by {by}": by for by in SEARCHES}
    with bench.series(sorts, store.topic.size) as measure_each, store.served() as (service, _):
        measure_each(lambda name: search_figures(service, sorts[name], store.topic))


def snapshot(bench: Bench, store: KeptStore) -> Figures:
    store.require()
    file = bench.fresh() / "snapshot.duckdb"
    done = bench.run(bench.options.binary, "snapshot", file, "--data", store.data)
    return {"seconds": done.seconds, "peak_bytes": done.peak_bytes}


def rebuild(bench: Bench, store: KeptStore) -> Figures:
    """Works on a copy, since a rebuilt store is tidier than one that has grown."""
    store.require()
    copy = shutil.copytree(store.data, bench.fresh() / "data")
    done = bench.run(bench.options.binary, "rebuild", "--data", copy)
    with serve("--data", copy, *store.follow()) as service:
        await_counts(service, store.topic.truth, bench.options.wait_seconds)
    return {"seconds": done.seconds, "peak_bytes": done.peak_bytes}


def upkeep(bench: Bench) -> None:
    store = kept(bench, bench.options.jobs)
    for how in (snapshot, rebuild):
        bench.measure(how.__name__, store.topic.size, partial(how, bench, store))
