"""The example producers write what Lasthop itself would, to the same partitions."""

import io
import json
import subprocess
import sys
from datetime import timedelta

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from fastavro import schemaless_reader
from fastavro.schema import load_schema
from harness.lasthop import ROOT, Service, lasthop, wait_for
from harness.maven import java_command

# Enough that another partitioner would not agree by chance.
PARTITIONS = 12
EXAMPLES = ROOT / "examples"


def command(language):
    if language == "python":
        return [sys.executable, EXAMPLES / "python/produce.py"]
    return [*java_command(EXAMPLES / "java", "example-producer"), "lasthop.example.Produce"]


@pytest.fixture(scope="module", params=["python", "java"])
def produced(request, broker):
    """The language, and a topic that its example has written to."""
    topic = broker.create_topic(partitions=PARTITIONS)
    subprocess.run([*command(request.param), broker.address, topic], check=True, timeout=300)
    return request.param, topic


def records(broker, topic):
    consumer = Consumer({"bootstrap.servers": broker.address, "group.id": topic})
    try:
        partitions = [TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(PARTITIONS)]
        total = sum(consumer.get_watermark_offsets(each, timeout=60)[1] for each in partitions)
        consumer.assign(partitions)
        return sorted((m.key(), m.partition(), m.value()) for m in consumer.consume(total, 90))
    finally:
        consumer.close()


def story(language, finished):
    """What both examples say, as JSON events."""
    envelope = {"origin_surface": "slack", "origin_thread": "C42", "labels": {"team": "ops"}}
    place = {"surface": "slack", "thread": "C42"}
    steps = [("job_finished", 0, envelope), ("delivered", 2, place), ("seen", 60, place)]
    for job, length in [("seen", 3), ("delivered", 2), ("lost", 1)]:
        for event_type, seconds, fields in steps[:length]:
            time = (finished + timedelta(seconds=seconds)).isoformat()
            yield {"type": event_type, "job_id": f"{language}-{job}", "occurred_at": time, **fields}


def test_bytes_fingerprints_and_partitions_agree_with_emit(broker, produced):
    language, topic = produced
    theirs = records(broker, topic)
    [lost] = [value for key, _, value in theirs if key.endswith(b"-lost")]
    schema = load_schema(str(ROOT / "schemas/job_finished.avsc"))
    finished = schemaless_reader(io.BytesIO(lost[10:]), schema)["occurred_at"]

    own_topic = broker.create_topic(partitions=PARTITIONS)
    lines = "\n".join(map(json.dumps, story(language, finished)))
    lasthop("emit", "--brokers", broker.address, "--topic", own_topic, stdin=lines)

    assert len(theirs) == 6
    assert theirs == records(broker, own_topic)


def test_the_verdicts_come_out(broker, produced, tmp_path):
    language, topic = produced
    follow = ["--brokers", broker.address, "--topic", topic]
    with Service("serve", "--data", tmp_path, *follow) as service:
        wait_for(lambda: service.metric("lasthop_events_total") == 6, "the six events")
        wait_for(lambda: service.metric("lasthop_caught_up"), "the verdicts")
        jobs = service.sql("SELECT job_id, state, next_action, labels FROM jobs ORDER BY job_id")
        assert [tuple(job.values()) for job in jobs] == [
            (f"{language}-delivered", "delivered_not_seen", "none", {"team": "ops"}),
            (f"{language}-lost", "never_delivered", "deliver", {"team": "ops"}),
            (f"{language}-seen", "seen", "none", {"team": "ops"}),
        ]
        assert service.metric("lasthop_rejected_total") == 0
