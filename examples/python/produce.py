"""Usage: produce.py BROKERS TOPIC. Reports three jobs: one seen, one delivered and one lost."""

import io
import sys
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from fastavro import schemaless_writer
from fastavro.schema import fingerprint, load_schema, to_parsing_canonical_form
from fastavro.types import Schema

SCHEMAS = Path(__file__).resolve().parents[2] / "schemas"


@cache
def schema_and_header(event_type: str) -> tuple[Schema, bytes]:
    """Single-object encoding starts with a marker and the schema's fingerprint."""
    schema = load_schema(str(SCHEMAS / f"{event_type}.avsc"))
    crc = fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
    return schema, b"\xc3\x01" + bytes.fromhex(crc)


def raise_if_lost(error: KafkaError | None, _: Message) -> None:
    if error:
        raise KafkaException(error)


class Events:
    def __init__(self, brokers: str, topic: str) -> None:
        self.topic = topic
        self.producer = Producer(
            {
                "bootstrap.servers": brokers,
                # Unlike librdkafka's default, this puts a job where Java and Lasthop do.
                "partitioner": "murmur2_random",
                "enable.idempotence": True,
                "message.timeout.ms": 60_000,
            }
        )

    def send(self, event_type: str, job_id: str, occurred_at: datetime, **fields: object) -> None:
        """Only an event that carries its own time is safe to send twice."""
        schema, header = schema_and_header(event_type)
        record = io.BytesIO()
        event = {"job_id": job_id, "occurred_at": occurred_at, **fields}
        # Without the last option, a misspelt field would be dropped in silence.
        schemaless_writer(record, schema, event, strict_allow_default=True)
        value = header + record.getvalue()
        self.producer.produce(self.topic, value, job_id, on_delivery=raise_if_lost)
        self.producer.poll(0)


def main(brokers: str, topic: str) -> None:
    events = Events(brokers, topic)
    finished = datetime.now(UTC) - timedelta(minutes=10)
    envelope = {"origin_surface": "slack", "origin_thread": "C42", "labels": {"team": "ops"}}
    place = {"surface": "slack", "thread": "C42"}

    events.send("job_finished", "python-seen", finished, **envelope)
    events.send("delivered", "python-seen", finished + timedelta(seconds=2), **place)
    events.send("seen", "python-seen", finished + timedelta(seconds=60), **place)

    events.send("job_finished", "python-delivered", finished, **envelope)
    events.send("delivered", "python-delivered", finished + timedelta(seconds=2), **place)

    events.send("job_finished", "python-lost", finished, **envelope)
    events.producer.flush()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    main(sys.argv[1], sys.argv[2])
