"""Other people's producers: encodings, codecs, topics and partitions."""

import io
import json

import fastavro
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka.admin import NewPartitions
from harness import scenarios
from harness.kafka import topic_name
from harness.lasthop import wait_for
from harness.records import (
    Writer,
    caught_up,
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

TIME = "2026-01-02T03:04:05Z"


@pytest.mark.quick
def test_every_scenario_gets_its_verdict_through_kafka(broker, tmp_path):
    for route in ["posted", "produced"]:
        writer, events = Writer(broker, broker.create_topic()), scenarios.events_until_now()
        with serve(broker, writer.topic, tmp_path / route) as service:
            if route == "posted":
                post(service, events)
            else:
                for event in reversed(events):
                    writer.raw(json.dumps(event).encode(), key=event.get("job_id"))
            wait_for(lambda: service.status()["events"] == len(scenarios.events()), "every event")
            wait_for(lambda: caught_up(service), "every verdict")
            assert scenarios.verdicts(service.sql("SELECT * FROM jobs")) == scenarios.expected()


def test_posted_events_become_single_object_avro_in_a_new_topic(broker, tmp_path):
    topic, job_ids = topic_name(), names("posted", 100)
    with serve(broker, topic, tmp_path) as service:
        wait_for(lambda: caught_up(service), "an empty topic to count as read")
        post(service, map(finished, job_ids))
        expect(service, job_ids)
        positions = service.sql(
            "SELECT job_id, kafka_topic, kafka_partition, kafka_offset FROM events"
        )
        assert service.stop() == 0

    assert broker.partitions(topic) == 12
    canonical = fastavro.schema.to_parsing_canonical_form(schema("job_finished"))
    header = b"\xc3\x01" + bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))
    records = read_topic(broker, topic)
    for record in records:
        assert record.value()[:10] == header
        event = fastavro.schemaless_reader(io.BytesIO(record.value()[10:]), schema("job_finished"))
        assert event["job_id"].encode() == record.key() and event["occurred_at"]
    in_kafka = {(it.key().decode(), topic, it.partition(), it.offset()) for it in records}
    assert {tuple(row.values()) for row in positions} == in_kafka


def test_cloudevents_are_read_from_kafka_and_over_http(broker, tmp_path):
    def attributes(job_id):
        kind = {"specversion": "1.0", "type": "com.example.delivered", "source": "/relay"}
        return kind | {"id": "1", "subject": job_id, "time": TIME}

    def binary(prefix, job_id):
        return {prefix + name: value for name, value in attributes(job_id).items()}

    def structured(job_id):
        return attributes(job_id) | {"data": {"surface": "panel"}}

    writer, data = Writer(broker, broker.create_topic()), b'{"surface":"panel"}'
    writer.raw(data, headers=binary("ce_", "kafka-binary"))
    writer.raw(None, headers=binary("ce_", "no-data"))
    writer.raw(json.dumps(structured("kafka-structured")).encode())
    both = binary("ce_", "not-this") | {"content-type": "application/cloudevents+json"}
    writer.raw(json.dumps(structured("kafka-both")).encode(), headers=both)
    writer.raw(data, headers=binary("ce_", "100%25"))
    writer.raw(data, headers=binary("ce_", b"\xff"))
    with serve(broker, writer.topic, tmp_path) as service:
        batch = [structured("http-batch-0"), structured("http-batch-1")]
        for body, media_type, headers in [
            (data, "json", binary("ce-", "http-binary")),
            (json.dumps(structured("http-structured")).encode(), "cloudevents+json", {}),
            (json.dumps(structured("http-both")).encode(), "cloudevents+json", binary("ce-", "no")),
            (json.dumps(batch).encode(), "cloudevents-batch+json", {}),
        ]:
            headers["Content-Type"] = f"application/{media_type}"
            assert service.request("/v1/events", body, headers).status == 200
        with_data = ["kafka-binary", "kafka-structured", "http-binary", "http-structured"]
        with_data += ["kafka-both", "100%25", "http-both", *names("http-batch", 2)]
        expect(service, [*with_data, "no-data"])
        events = service.sql("SELECT job_id, type, occurred_at, surface FROM events")
        assert service.sql("SELECT error FROM rejected") == [
            {"error": "subject: its header is not UTF-8"}
        ]
    assert {(event["type"], event["occurred_at"]) for event in events} == {("delivered", TIME)}
    assert {event["job_id"] for event in events if event["surface"] == "panel"} == set(with_data)


def test_an_event_with_no_time_takes_its_records(broker, tmp_path):
    writer = Writer(broker, broker.create_topic())
    writer.jobs(["timeless"], timestamp=1_767_323_045_000)
    with serve(broker, writer.topic, tmp_path) as service:
        expect(service, ["timeless"])
        assert service.sql("SELECT occurred_at FROM events") == [{"occurred_at": TIME}]


def test_several_topics_are_read_in_every_codec(broker, tmp_path):
    codecs = ["none", "gzip", "snappy", "lz4", "zstd"]
    topics = {codec: broker.create_topic(partitions=1) for codec in codecs}
    for codec, topic in topics.items():
        Writer(broker, topic, {"compression.type": codec, "linger.ms": "5000"}).jobs(
            names(codec, 300)
        )
        [segment] = (broker.directory / "data" / f"{topic}-0").glob("*.log")
        assert segment.read_bytes()[22] & 7 == codecs.index(codec), "the batch's codec bits"
    first, *others = topics.values()
    with serve(broker, first, tmp_path, *(f"--topic={topic}" for topic in others)) as service:
        expect(service, [job_id for codec in codecs for job_id in names(codec, 300)])
        pairs = service.sql("SELECT DISTINCT split_part(job_id, '-', 1), kafka_topic FROM events")
    assert dict(tuple(pair.values()) for pair in pairs) == topics


def test_new_partitions_and_a_late_topic_are_noticed(broker, tmp_path):
    topic, late = broker.create_topic(partitions=1), topic_name()
    Writer(broker, topic).jobs(["first"])
    with serve(broker, topic, tmp_path, "--topic", late) as service:
        wait_for(lambda: stored(service) == ["first"], "the topic that exists")
        wait_for(lambda: f"no topic {late}" in service.log(), "a warning")
        assert not caught_up(service)

        Writer(broker, broker.create_topic(late)).jobs(["late"])
        broker.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        wait_for(lambda: broker.partitions(topic) == 3, "the new partitions")
        Writer(broker, topic).jobs(["grown"], partition=2)
        expect(service, ["first", "late", "grown"])


def test_rejects_and_ignored_fields_reach_the_store_through_the_topic(broker, tmp_path):
    with serve(broker, broker.create_topic(), tmp_path) as service:
        bad = {"type": "seen"}
        post(
            service, [finished("good", surfce="x"), bad, finished("big", summary="x" * 2**21)], 422
        )
        expect(service, ["good"])
        expect_metric(service, "lasthop_rejected_total", 1, cause="missing_field")
        expect_metric(service, "lasthop_rejected_total", 1, cause="too_large")
        expect_metric(service, "lasthop_unknown_fields_total", 1, field="surfce")
        [row] = service.sql(
            "SELECT source, payload::VARCHAR AS payload FROM rejected WHERE error LIKE 'job_id:%'"
        )
    assert row["source"] == "http item 1" and "seen" in row["payload"]


def test_committed_positions_are_published_for_lag_tools_and_never_read(broker, tmp_path):
    writer, group = Writer(broker, broker.create_topic(partitions=1)), topic_name()
    writer.jobs(names("job", 7))

    def published():
        asked = broker.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
        return [partition.offset for partition in asked[group].result().topic_partitions]

    for store in ["first", "second"]:
        option = f"--kafka-property=group.id={group}"
        with serve(broker, writer.topic, tmp_path / store, option) as service:
            expect(service, names("job", 7))
            wait_for(lambda: published() == [7], "the group's offset")


def test_a_limit_on_messages_and_a_record_over_2_mib_stop_nothing(broker, tmp_path):
    limit = str(8 << 20)
    topic = broker.create_topic(partitions=1, config={"max.message.bytes": limit})
    writer = Writer(broker, topic, {"message.max.bytes": limit})
    writer.raw(b" " * (5 << 20))
    writer.jobs(["after"])
    for name, options in [("usual", []), ("set", [f"--kafka-property=message.max.bytes={limit}"])]:
        with serve(broker, topic, tmp_path / name, *options) as service:
            expect(service, ["after"])
            expect_metric(service, "lasthop_rejected_total", 1, cause="too_large")
