"""The Confluent wire format, against a real registry and a stand-in for Confluent's."""

import io
import json
import uuid

import fastavro
import pytest
from harness.lasthop import lasthop, wait_for
from harness.records import (
    Writer,
    avro,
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
from harness.registry import Apicurio, Registry

SEEN = schema("seen")


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


@pytest.fixture(scope="module")
def apicurio(tmp_path_factory):
    with Apicurio(tmp_path_factory.mktemp("apicurio")) as running:
        yield running


@pytest.fixture
def writer(broker):
    return Writer(broker, broker.create_topic(partitions=1))


@pytest.mark.quick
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


def test_a_real_registry_is_written_to_read_from_and_believed_when_it_lacks_a_schema(
    broker, writer, apicurio, tmp_path
):
    apicurio.register("seen", SEEN)
    reference = {"name": "lasthop.Seen", "subject": "seen", "version": 1}
    union = apicurio.register("all", ["null", "lasthop.Seen"], [reference])
    writer.raw(confluent(union, ["null", SEEN], {"job_id": "referred"}))
    writer.raw(confluent(2**32 - 1, SEEN, {"job_id": "impossible"}))
    with serve(broker, writer.topic, tmp_path, "--schema-registry", apicurio.url) as service:
        post(service, [finished("posted")])
        expect(service, ["referred", "posted"])

        older = SEEN | {"fields": [{"name": "job_id", "type": "string"}]}
        written = read_topic(broker, writer.topic)[-1].value()
        coming = int.from_bytes(written[1:5], "big") + 1
        writer.raw(confluent(coming, older, {"job_id": "early"}), key="early")
        expect_metric(service, "lasthop_rejected_total", 2, cause="unknown_schema")
        assert service.query("rejects")[0]["job_ids"] == ["early"]
        assert apicurio.register("older", older) == coming
        assert "Accepted 1; still rejected: 1" in lasthop("replay", "--url", service.url).stderr
        expect(service, ["referred", "posted", "early"])


def test_a_wrong_url_of_a_real_registry_is_waited_out(broker, writer, apicurio, tmp_path):
    writer.raw(confluent(apicurio.register("seen", SEEN), SEEN, {"job_id": "framed"}))
    for wrong in [apicurio.root, apicurio.url.replace("v6", "v9")]:
        with serve(broker, writer.topic, tmp_path, "--schema-registry", wrong) as service:
            wait_for(lambda: "answered 404" in service.log(), "the wait")
            assert not caught_up(service) and service.status()["rejected"] == 0
    with serve(broker, writer.topic, tmp_path, "--schema-registry", apicurio.url) as service:
        expect(service, ["framed"])


def test_a_schema_id_in_a_header_is_read_and_kept_for_a_replay(broker, writer, registry, tmp_path):
    def write(job_id, schema_id, writer_schema):
        datum = avro(writer_schema, {"job_id": job_id})
        writer.raw(datum, headers={"__value_schema_id": schema_id})

    number = registry.register("seen", SEEN)
    write("by-number", b"\0" + number.to_bytes(4, "big"), SEEN)
    write("by-guid", b"\1" + uuid.UUID(int=number).bytes, SEEN)
    write("early", b"\1" + uuid.UUID(int=number + 1).bytes, schema("delivered"))
    write("cut", b"\1short", SEEN)
    with serve(broker, writer.topic, tmp_path, "--schema-registry", registry.url) as service:
        expect(service, ["by-number", "by-guid"])
        assert [it["cause"] for it in service.query("rejects")] == ["malformed", "unknown_schema"]
        registry.register("delivered", schema("delivered"))
        lasthop("replay", "--url", service.url)
        expect(service, ["by-number", "by-guid", "early"])


def test_one_id_names_another_schema_in_another_context(broker, writer, registry, tmp_path):
    other, delivered = Writer(broker, broker.create_topic(partitions=1)), schema("delivered")
    number = registry.register("event", SEEN)
    reference = {"name": "lasthop.Delivered", "subject": "event", "version": 1}
    registry.elsewhere = {
        (number, f":.team:{other.topic}-value"): {
            "schema": '["null","lasthop.Delivered"]',
            "references": [reference],
        },
        (number + 1, ":.team:event"): {"schema": json.dumps(delivered)},
    }
    writer.raw(confluent(number, SEEN, {"job_id": "home"}))
    other.raw(confluent(number, ["null", delivered], {"job_id": "away"}))
    options = ["--topic", other.topic, "--schema-registry", registry.url]
    with serve(broker, writer.topic, tmp_path, *options) as service:
        expect(service, ["home", "away"])
        types = service.sql("SELECT type FROM events ORDER BY job_id")
    assert types == [{"type": "delivered"}, {"type": "seen"}]
