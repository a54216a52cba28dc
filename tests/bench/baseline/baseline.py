"""Usage: baseline.py BROKERS TOPIC FILE

What a user would write instead of Lasthop: appends a topic to a DuckDB file in batches, each
committed with its offsets, then runs the join and prints the three counts per surface.
"""

import io
import json
import sys
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa  # type: ignore[import-untyped]
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition
from fastavro import parse_schema, schemaless_reader
from fastavro.schema import fingerprint, load_schema, to_parsing_canonical_form
from fastavro.types import Schema

SCHEMAS = Path(__file__).resolve().parents[3] / "schemas"
BATCH = 250_000
TEXTS = "type job_id job_name origin_surface origin_thread surface thread message_id".split()  # noqa: SIM905
COLUMNS = pa.schema([*((name, pa.string()) for name in TEXTS), ("occurred_at", pa.timestamp("us"))])

JOIN = """
WITH jobs AS (
    SELECT DISTINCT job_id, origin_surface AS surface, origin_thread AS thread
    FROM events WHERE type = 'job_finished'
), receipts AS (
    SELECT job_id, surface, thread, bool_or(type = 'seen') AS seen
    FROM events WHERE type IN ('delivered', 'seen') GROUP BY ALL
)
SELECT surface, count(*) FILTER (seen IS NULL), count(*) FILTER (NOT seen), count(*) FILTER (seen)
FROM jobs LEFT JOIN receipts USING (job_id, surface, thread)
GROUP BY surface
"""


def schemas_by_header() -> dict[bytes, tuple[str, Schema]]:
    schemas = {}
    for file in SCHEMAS.glob("*.avsc"):
        canonical = to_parsing_canonical_form(load_schema(str(file)))
        header = b"\xc3\x01" + bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))
        # The canonical form has no logical types, which spares making a datetime for each event.
        schemas[header] = (file.stem, parse_schema(json.loads(canonical)))
    return schemas


def commit(db: duckdb.DuckDBPyConnection, rows: list[Any], positions: list[TopicPartition]) -> None:
    db.register("batch", pa.Table.from_pylist(rows, COLUMNS))
    db.begin()
    db.execute("INSERT INTO events FROM batch")
    db.execute("DELETE FROM offsets")
    db.executemany(
        "INSERT INTO offsets VALUES (?, ?)", [(p.partition, p.offset) for p in positions]
    )
    db.commit()


def main(brokers: str, topic: str, file: str) -> None:
    schemas = schemas_by_header()
    db = duckdb.connect(file)
    db.from_arrow(COLUMNS.empty_table()).create("events")
    db.execute("CREATE TABLE offsets (kafka_partition INTEGER, next_offset BIGINT)")
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": "bench-python",
            "enable.auto.commit": False,
            "fetch.queue.backoff.ms": 10,
        }
    )
    numbers = consumer.list_topics(topic, timeout=60).topics[topic].partitions
    partitions = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in numbers]
    remaining = sum(consumer.get_watermark_offsets(each, timeout=60)[1] for each in partitions)
    consumer.assign(partitions)

    rows: list[Any] = []
    while remaining > 0:
        messages = consumer.consume(min(remaining, 10_000), timeout=120)
        if not messages:
            raise TimeoutError(f"read {topic}: nothing came for two minutes; is the broker up?")
        for message in messages:
            if message.error():
                raise KafkaException(message.error())
            value = io.BytesIO(message.value() or b"")
            event_type, schema = schemas[value.read(10)]
            row: Any = schemaless_reader(value, schema)
            row["type"] = event_type
            rows.append(row)
        remaining -= len(messages)
        if len(rows) >= BATCH or remaining == 0:
            commit(db, rows, consumer.position(partitions))
            rows.clear()
    consumer.close()

    counts = {surface: three for surface, *three in db.execute(JOIN).fetchall()}
    print(json.dumps({"counts": counts}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
