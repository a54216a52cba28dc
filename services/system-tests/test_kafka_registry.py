"""The Confluent wire format, against a stand-in for the registry."""

import io
import json

import fastavro
import pytest
from harness.lasthop import lasthop, wait_for
from harness.records import (
    Writer,
    caught_up,
    confluent,
    expect,
    expect_metric,
    finished,
    names,
    post,
    read_topic,
    schema,
    serve,
    stored,
)
from harness.registry import Registry

SEEN = schema("seen")


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


@pytest.fixture
def writer(broker):
    return Writer(broker, broker.create_topic(partitions=1))


def test_older_newer_and_referring_schemas_are_resolved(broker, writer, registry, tmp_path):
    job_id, surface = {"name": "job_id", "type": "string"}, {"name": "surface", "type": "string"}
    older = SEEN | {"fields": [job_id, surface]}
    newer = SEEN | {"fields": [{"name": "device", "type": "string"}, *reversed(SEEN["fields"])]}
    for name, version in [("current", SEEN), ("older", older), ("newer", newer)]:
        number = registry.register("seen", version)
        for each in names(name, 5):
            datum = {"job_id": each, "surface": "panel", "device": "phone"}
            writer.raw(confluent(number, version, datum))
    # A union of references is how Confluent advises putting several types in one topic.
    registry.register("lasthop/delivered", schema("delivered"))
    references = [
        {"name": "lasthop.Seen", "subject": "seen", "version": 1},
        {"name": "lasthop.Delivered", "subject": "lasthop/delivered", "version": 1},
    ]
    union = registry.register("all", ["lasthop.Seen", "lasthop.Delivered"], references)
    datum = ("lasthop.Delivered", {"job_id": "union", "surface": "panel"})
    writer.raw(confluent(union, [SEEN, schema("delivered")], datum))

    with serve(broker, writer.topic, tmp_path, "--schema-registry", registry.url) as service:
        expect(service, [*names("current", 5), *names("older", 5), *names("newer", 5), "union"])
        counts = service.sql("SELECT type, surface, count(*) FROM events GROUP BY ALL ORDER BY 1")
        expect_metric(service, "lasthop_unknown_fields_total", 5, field="device")
    assert [list(row.values()) for row in counts] == [
        ["delivered", "panel", 1],
        ["seen", "panel", 15],
    ]
    assert len(registry.requests) == len(set(registry.requests)) == 6


def test_with_a_registry_the_confluent_format_is_written(broker, writer, registry, tmp_path):
    with serve(broker, writer.topic, tmp_path, "--schema-registry", registry.url) as service:
        registry.outage = 500
        post(service, [finished("refused")], 503)
        registry.outage = None
        post(service, [finished("framed")])
        expect(service, ["framed"])
    [record] = read_topic(broker, writer.topic)
    [number] = registry.subjects[f"{writer.topic}-lasthop.JobFinished"]
    assert record.value()[:5] == b"\0" + number.to_bytes(4, "big")
    registered = json.loads(registry.schemas[number]["schema"])
    event = fastavro.schemaless_reader(io.BytesIO(record.value()[5:]), registered)
    assert (event["job_id"], event["origin_surface"]) == ("framed", "panel")


def test_a_registry_that_is_down_is_waited_for(broker, writer, registry, tmp_path):
    writer.jobs(["before"])
    writer.raw(confluent(registry.register("seen", SEEN), SEEN, {"job_id": "framed"}))
    writer.jobs(["after"])
    registry.outage = 0
    with serve(broker, writer.topic, tmp_path, "--schema-registry", registry.url) as service:
        wait_for(lambda: stored(service), "the record before the wait")
        for registry.outage in [0, 500, 401]:
            registry.requests.clear()
            wait_for(lambda: len(registry.requests) >= 2, "more attempts")
            assert stored(service) == ["before"] and not caught_up(service)
        assert service.stop() == 0

        service.start()
        registry.outage = None
        expect(service, ["before", "framed", "after"])
        assert service.sql("SELECT error FROM rejected") == []
        assert "waiting for the schema registry" in service.log()
        assert "s3cret" not in service.log()


def test_a_reject_is_replayed_once_its_schema_is_known(broker, writer, registry, tmp_path):
    writer.raw(confluent(1, SEEN, {"job_id": "early"}), timestamp=1_767_323_045_000)
    writer.raw(b"never an event")
    writer.jobs(["after"])
    with serve(broker, writer.topic, tmp_path, "--schema-registry", registry.url) as service:
        expect(service, ["after"])
        expect_metric(service, "lasthop_rejected_total", 1, cause="unknown_schema")
        assert service.stop() == 0

        assert registry.register("seen", SEEN) == 1
        for _ in range(2):
            lasthop("replay", "--data", tmp_path, "--schema-registry", registry.url)
        service.start()
        expect(service, ["after", "early"])
        replayed = service.sql("SELECT occurred_at, kafka_offset FROM events WHERE type = 'seen'")
        assert replayed == [{"occurred_at": "2026-01-02T03:04:05Z", "kafka_offset": 0}]
        assert service.sql("SELECT source FROM rejected") == [
            {"source": f"kafka {writer.topic}/0@1"}
        ]
