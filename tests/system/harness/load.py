"""Posts events while processes are killed, and then checks that none was lost or doubled."""

import http.client
import itertools
import json
import random
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import duckdb

from harness.kafka import Broker
from harness.lasthop import Service, request, wait_for
from harness.records import caught_up, finished, read_topic


class Load:
    """Two clients for each URL. Every event has a job of its own, and none is sent twice."""

    def __init__(self, urls: Sequence[str], seed: int, pause: float = 0.01) -> None:
        self.sent: set[str] = set()
        self.acknowledged: set[str] = set()
        self.statuses: set[int] = set()
        self._pause = pause
        self._done = threading.Event()
        self._clients = [
            threading.Thread(target=self._post, args=(url, f"{seed}.{number}"))
            for number, url in enumerate([*urls, *urls])
        ]

    def __enter__(self) -> Self:
        for client in self._clients:
            client.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        for client in self._clients:
            client.join()

    def _post(self, url: str, name: str) -> None:
        chance, numbers = random.Random(name), itertools.count()
        while not self._done.wait(self._pause):
            size = chance.choice([1, 1, 5, 50])
            job_ids = [f"{name}-{number}" for number in itertools.islice(numbers, size)]
            body = "\n".join(json.dumps(finished(job_id)) for job_id in job_ids)
            self.sent.update(job_ids)
            try:
                status = request(f"{url}/v1/events", body.encode()).status
            except (OSError, http.client.HTTPException):
                continue
            self.statuses.add(status)
            if status == 200:
                self.acknowledged.update(job_ids)

    def check_store(self, data: Path) -> int:
        """Checks a stopped store, and says how many events it has."""
        assert self.acknowledged and self.statuses <= {200, 503}, self.statuses
        counts = Counter(job_id for (job_id,) in rows(data, "SELECT job_id FROM events"))
        none_are("acknowledged but not stored", self.acknowledged - counts.keys())
        none_are("stored but never sent", counts.keys() - self.sent)
        none_are("stored twice", {job_id for job_id, count in counts.items() if count > 1})
        projected = Counter(job_id for (job_id,) in rows(data, "SELECT job_id FROM jobs"))
        none_are("in only one of events and jobs", set(counts.items() ^ projected.items()))
        return len(counts)


def drain(service: Service) -> None:
    """Stops the service once it has read its whole log."""
    # Only a new process is sure to judge by end offsets from after the last write.
    assert service.stop() == 0
    service.start()
    wait_for(lambda: caught_up(service), "the service to catch up", seconds=300)
    assert service.stop() == 0


def check_against_topic(data: Path, broker: Broker, topic: str) -> None:
    """Checks that a stopped store has exactly the topic's records, each at its position."""
    records = read_topic(broker, topic)
    in_kafka = {((it.key() or b"").decode(), it.partition(), it.offset()) for it in records}
    in_store = rows(data, "SELECT job_id, kafka_partition, kafka_offset FROM events")
    none_are("in only one of Kafka and the store", in_kafka ^ set(in_store))
    assert len(in_store) == len(in_kafka), "a Kafka record is stored twice"


def rows(data: Path, query: str) -> list[tuple[Any, ...]]:
    [file] = data.glob("*.duckdb")
    with duckdb.connect(file, read_only=True) as store:
        return store.execute(query).fetchall()


def none_are(fault: str, strays: set[Any]) -> None:
    assert not strays, f"{len(strays)} events are {fault}, such as {sorted(strays)[:5]}"
