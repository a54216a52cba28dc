"""Checks what a contender counts against what the workload's generator knows."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from harness.lasthop import Service

from driver.errors import BenchError, MeasurementError
from driver.processes import cpu_share

STATES = ("never_delivered", "delivered_not_seen", "seen")
# Freshness probes have a surface of their own, so that the workload's counts stay true.
PROBE_SURFACE = "probe"
# A service that takes more of a core than this may still be counting.
BUSY_SHARE = 0.25
STALE_SECONDS = 60

# The number of jobs in each of STATES, by surface.
Counts = dict[str, list[int]]


@dataclass
class Truth:
    counts: Counts
    unchecked_handoffs: int
    sample_ids: list[str]
    # Each would, by failing, give another parent an unchecked_handoff.
    sound_children: list[str]

    @classmethod
    def of(cls, answer: Mapping[str, Any]) -> Self:
        return cls(*(answer[field.name] for field in fields(cls)))


def check(who: str, got: Counts, truth: Truth) -> None:
    for surface in sorted((got.keys() | truth.counts.keys()) - {PROBE_SURFACE}):
        counted, true = (counts.get(surface, [0, 0, 0]) for counts in (got, truth.counts))
        if counted != true:
            raise BenchError(f"{who} counted {counted} on {surface}, and not {true}")


def check_rows(query: str, rows: Iterable[Mapping[str, Any]], truth: Truth) -> None:
    check(query, {row["surface"]: [row[state] for state in STATES] for row in rows}, truth)


def check_metrics(service: Service, truth: Truth, *other_shards: Service) -> None:
    got: Counts = {}
    found = 0
    for it in (service, *other_shards):
        for labels, value in it.samples("lasthop_results"):
            three = got.setdefault(labels["surface"], [0, 0, 0])
            three[STATES.index(labels["state"])] += int(value)
        found += int(it.metric_if_any("lasthop_findings", finding="unchecked_handoff") or 0)
    check("Lasthop's /metrics", got, truth)
    if found != truth.unchecked_handoffs:
        raise BenchError(
            f"Lasthop's /metrics has {found} unchecked_handoff, and not {truth.unchecked_handoffs}"
        )


def await_counts(service: Service, truth: Truth, seconds: float) -> None:
    """Returns as soon as /metrics is right. If time runs out, a service that is at rest and
    calls its counts fresh is wrong. Any other has only failed to count."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            return check_metrics(service, truth)
        except BenchError:
            time.sleep(0.05)
    busy = cpu_share(service, 3) > BUSY_SHARE
    stale = time.time() - service.metric("lasthop_refreshed_timestamp_seconds") > STALE_SECONDS
    if not (busy or stale):
        check_metrics(service, truth)
    state = "at work" if busy else "not refreshing it" if stale else "done just after"
    raise MeasurementError(f"/metrics was not right in {seconds} s, with Lasthop {state}")
