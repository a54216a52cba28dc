"""Runs several shards on one topic, and waits until they give whole answers."""

import json
import urllib.parse
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from harness.kafka import Broker
from harness.lasthop import ROOT, Response, Service, wait_for
from harness.records import caught_up, insist

QUERIES = sorted(file.stem for file in (ROOT / "queries").glob("*.sql"))
JOBS = "SELECT * EXCLUDE (last_seq) FROM jobs ORDER BY job_id"
# These say when a store was asked or read a record, and where it keeps that.
OF_THE_STORE = {"now", "version", "received_at", "id"}


def node(
    broker: Broker,
    topic: str,
    data: Path,
    partitions: str,
    *more: object,
    env: Mapping[str, str] | None = None,
) -> Service:
    kafka = ["--brokers", broker.address, "--topic", topic, "--partitions", partitions]
    return Service("serve", "--data", data, *kafka, *more, env=env)


@contextmanager
def fleet(
    broker: Broker,
    topic: str,
    directory: Path,
    lists: Sequence[str],
    *more: object,
    env: Mapping[str, str] | None = None,
) -> Iterator[list[Service]]:
    """A node for each list of partitions, started in that order, once all are caught up."""
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(node(broker, topic, directory / str(place), it, *more, env=env))
            for place, it in enumerate(lists)
        ]
        settle(nodes)
        yield nodes


def whole_answer(service: Service, path: str, body: bytes | None = None) -> Response:
    """Asks until the answer has all that was acknowledged before it."""

    def ask() -> Response | None:
        answer = insist(lambda: service.request(path, body))
        assert answer.status == 200, answer.text
        return answer if answer.headers["lasthop-caught-up"] == "true" else None

    return wait_for(ask, f"a whole answer to {path}", 180)


def whole_rows(service: Service, name: str, **parameters: object) -> Any:
    return whole_answer(service, f"/v1/queries/{name}?{urllib.parse.urlencode(parameters)}").json()


def comparable_rows(service: Service, name: str) -> list[dict[str, Any]]:
    """A named query's rows, less what differs between two stores of the same events."""
    rows = whole_rows(service, name)
    rows = [{key: it for key, it in row.items() if key not in OF_THE_STORE} for row in rows]
    return sorted(rows, key=str) if name == "rejects" else rows


def own_rows(service: Service, statement: str) -> Any:
    return whole_answer(service, "/v1/sql", statement.encode()).json()


def whole_job(service: Service, job_id: str) -> Any:
    """The job, or None if no shard has it."""

    def ask() -> list[Any] | None:
        answer = insist(
            lambda: service.request(f"/v1/jobs?{urllib.parse.urlencode({'id': job_id})}")
        )
        assert answer.status in (200, 404), answer.text
        found = answer.json()
        # A job that a reject names is never said to be caught up.
        is_whole = found["caught_up"] or found.get("rejects")
        return [found if answer.status == 200 else None] if is_whole else None

    return wait_for(ask, f"a whole look-up of {job_id}")[0]


def settle(nodes: Iterable[Service]) -> None:
    for it in nodes:
        own_rows(it, "SELECT 1")
        wait_for(lambda it=it: caught_up(it), "the node to catch up")  # type: ignore[misc]


def summed(names: Iterable[str], *services: Service) -> dict[str, float]:
    """Each series of these metrics that is not zero, added up over the services."""
    total: Counter[str] = Counter()
    for name in names:
        for labels, value in (sample for it in services for sample in it.samples(name)):
            total[name + json.dumps(labels, sort_keys=True)] += round(value)
    return dict(+total)
