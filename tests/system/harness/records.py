"""Writes and reads Kafka records as other people's clients do, and sees what Lasthop stored."""

import io
import json
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any

import fastavro
from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition

from harness.kafka import Broker
from harness.lasthop import ROOT, Response, Service, wait_for


def finished(job_id: str, **fields: object) -> dict[str, Any]:
    return {"type": "job_finished", "job_id": job_id, "origin_surface": "panel", **fields}


def names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}-{number}" for number in range(count)]


def schema(event_type: str) -> Any:
    return json.loads((ROOT / f"schemas/{event_type}.avsc").read_text())


def avro(writer_schema: Any, datum: object) -> bytes:
    out = io.BytesIO()
    fastavro.schemaless_writer(out, writer_schema, datum)
    return out.getvalue()


def confluent(schema_id: int, writer_schema: Any, datum: object) -> bytes:
    return b"\0" + schema_id.to_bytes(4, "big") + avro(writer_schema, datum)


class Writer:
    """A confluent-kafka producer that partitions as Java's does."""

    def __init__(self, broker: Broker, topic: str, settings: Mapping[str, str] | None = None):
        self.topic = topic
        ours = {"partitioner": "murmur2_random", "enable.idempotence": "true", "log_level": "0"}
        self.client = Producer({"bootstrap.servers": broker.address, **ours, **(settings or {})})
        self._failures: list[KafkaError] = []

    def _report(self, error: KafkaError | None, _: Message) -> None:
        if error:
            self._failures.append(error)

    def _flush(self) -> None:
        assert self.client.flush(120) == 0 and not self._failures, self._failures

    def raw(self, value: bytes | None, **options: Any) -> None:
        self.client.produce(self.topic, value, on_delivery=self._report, **options)
        self._flush()

    def events(self, events: Iterable[Mapping[str, Any]]) -> None:
        """Writes each as JSON, with its job or else its message as the key."""
        for event in events:
            key = event.get("job_id") or event["message_id"]
            self.client.produce(self.topic, json.dumps(event), key, on_delivery=self._report)
        self._flush()

    def jobs(self, job_ids: Iterable[str], **options: Any) -> None:
        """Writes a `job_finished` for each, as JSON."""
        for job_id in job_ids:
            value = json.dumps(finished(job_id))
            self.client.produce(self.topic, value, job_id, on_delivery=self._report, **options)
        self._flush()


def read_topic(broker: Broker, topic: str) -> list[Message]:
    """Every committed record."""
    settings = {"group.id": "tests", "enable.partition.eof": True, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": broker.address, "log_level": 0, **settings})
    unread = set(range(wait_for(lambda: broker.partitions(topic), "the topic's leaders")))
    consumer.assign([TopicPartition(topic, partition, 0) for partition in unread])
    records: list[Message] = []

    def read_some() -> bool:
        while unread and (messages := consumer.consume(10_000, 0.1)):
            for message in messages:
                if not (error := message.error()):
                    records.append(message)
                elif error.code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition() or 0)
        return not unread

    wait_for(read_some, f"the end of {topic}", seconds=300)
    consumer.close()
    return records


def serve(broker: Broker, topic: str, data: Path, *more: object) -> Service:
    return Service("serve", "--data", data, "--brokers", broker.address, "--topic", topic, *more)


def post(service: Service, events: Iterable[Mapping[str, Any]], status: int = 200) -> None:
    answer = service.post(events)
    assert answer.status == status, answer.text


def caught_up(service: Service) -> bool:
    return service.metric("lasthop_caught_up") == 1


def insist(ask: Callable[[], Response]) -> Response:
    """As a worker does: asks again until it gets an answer."""

    def answered() -> Response | None:
        with suppress(OSError, HTTPException):
            return answer if (answer := ask()).status != 503 else None
        return None

    return wait_for(answered, "an answer", 300)


def grants(services: Sequence[Service], job_id: str) -> list[str]:
    """Has eight workers claim a job at once, and gives the attempts that were granted."""

    def claim(worker: int) -> str | None:
        service, attempt_id = services[worker % len(services)], uuid.uuid4().hex
        answer = insist(lambda: service.claim(job_id, attempt_id))
        assert answer.status in (201, 409), answer.text
        return attempt_id if answer.status == 201 else None

    with ThreadPoolExecutor(8) as pool:
        return list(filter(None, pool.map(claim, range(8))))


def stored(service: Service) -> list[str]:
    """The `job_id` of every stored event, sorted, with repeats."""
    [row] = service.sql("SELECT list(job_id) AS ids FROM events")
    return sorted(row["ids"] or [])


def expect(service: Service, job_ids: Iterable[str]) -> None:
    """Waits until the service has caught up, with exactly one event for each of these."""
    wanted = sorted(job_ids)
    wait_for(lambda: len(stored(service)) >= len(wanted), f"{len(wanted)} events")
    wait_for(lambda: caught_up(service), "the service to catch up")
    assert stored(service) == wanted


def expect_metric(service: Service, name: str, value: float, **labels: str) -> None:
    """Waits for the series to appear and to reach the value, which it must not pass."""

    def reached() -> bool:
        total = service.metric_if_any(name, **labels)
        return total is not None and total >= value

    wait_for(reached, f"{name} to reach {value}")
    assert service.metric(name, **labels) == value
