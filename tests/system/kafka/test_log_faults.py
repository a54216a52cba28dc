"""What can happen to a Kafka log: transactions, bad records, retention, and being replaced."""

import json
import random
import shutil
import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from harness.kafka import Broker
from harness.lasthop import ago, lasthop, wait_for
from harness.records import (
    Writer,
    caught_up,
    expect,
    expect_metric,
    finished,
    names,
    post,
    read_topic,
    serve,
    stored,
)


def refusal(broker, topic, data, *more):
    options = ["--data", data, "--brokers", broker.address, "--topic", topic, *more]
    message = lasthop("serve", "--listen=127.0.0.1:0", *options, code=2).stderr
    assert "--accept-new-log" in message
    return message


def test_only_committed_transactions_count_and_an_open_one_is_not_caught_up(broker, tmp_path):
    topic = broker.create_topic(partitions=1)
    settings = {"transactional.id": topic, "transaction.timeout.ms": "600000"}
    writer = Writer(broker, topic, settings)
    writer.client.init_transactions()
    with serve(broker, topic, tmp_path) as service:
        for name, end in [
            ("committed", writer.client.commit_transaction),
            ("aborted", writer.client.abort_transaction),
        ]:
            writer.client.begin_transaction()
            writer.jobs(names(name, 10))
            end()
        expect(service, names("committed", 10))

        writer.client.begin_transaction()
        writer.jobs(names("open", 10))
        post(service, [finished("behind")])
        wait_for(lambda: not caught_up(service), "the open transaction to be noticed")
        wait_for(lambda: service.metric_if_any("lasthop_consumer_lag_records") == 11, "its lag")
        assert stored(service) == sorted(names("committed", 10))

        writer.client.commit_transaction()
        expect(service, [*names("committed", 10), *names("open", 10), "behind"])
        wait_for(lambda: service.samples("lasthop_consumer_lag_records") == [({}, 0)], "no lag")
        assert service.metric("lasthop_skipped_records_total") == 0


@pytest.mark.quick
def test_poison_records_and_tombstones_cost_no_neighbour(broker, tmp_path):
    writer, chance = Writer(broker, broker.create_topic(partitions=1)), random.Random(3)
    poison = [
        b"",
        b"\xff\xfe not text",
        b"\xc3\x01cut",
        b"\xc3\x01" + bytes(20),
        b"\0\0\0\0\x07no registry",
        b"[" * 60_000,
        b'{"type":"seen"}',
        chance.randbytes(900_000),
    ]
    for number, value in enumerate(poison):
        writer.raw(value)
        writer.jobs([f"good-{number}"])
    writer.raw(None, key="good-0")
    odd = [("lasthop_rejected", b"\xff"), ("lasthop_unknown_fields", b"7"), ("ce_type", None)]
    writer.jobs(["odd-headers"], headers=odd)
    with serve(broker, writer.topic, tmp_path) as service:
        expect(service, [*names("good", len(poison)), "odd-headers"])
        expect_metric(service, "lasthop_tombstones_total", 1)
        expect_metric(service, "lasthop_rejected_total", len(poison))
        kept = service.sql("SELECT source, hex(payload[:100]) AS start FROM rejected")
    assert {row["source"]: bytes.fromhex(row["start"]) for row in kept} == {
        f"kafka {writer.topic}/0@{2 * number}": value[:100] for number, value in enumerate(poison)
    }


def test_a_corrupt_batch_is_retried_and_never_skipped(broker, tmp_path):
    writer = Writer(broker, broker.create_topic(partitions=1))
    for job_id in ["before", "damaged", "after"]:
        writer.jobs([job_id])
    [segment] = (broker.directory / "data" / f"{writer.topic}-0").glob("*.log")
    whole = segment.read_bytes()
    with segment.open("r+b", buffering=0) as file:
        file.write(whole.replace(b"damaged", b"dam4ged"))
        with serve(broker, writer.topic, tmp_path) as service:
            wait_for(lambda: "cannot fetch" in service.log() and stored(service), "the failure")
            assert stored(service) == ["before"] and not caught_up(service)
            file.seek(0)
            file.write(whole)
            expect(service, ["before", "damaged", "after"])


def test_a_gap_left_by_retention_is_counted_once_and_the_rest_is_read(broker, tmp_path):
    writer = Writer(broker, broker.create_topic(partitions=1))

    def expire(before):
        [done] = broker.admin.delete_records([TopicPartition(writer.topic, 0, before)]).values()
        done.result()

    writer.jobs(names("history", 3) + names("read", 10))
    expire(3)
    with serve(broker, writer.topic, tmp_path) as service:
        expect(service, names("read", 10))
        assert service.stop() == 0
        writer.jobs(names("lost", 25) + names("kept", 5))
        expire(38)
        for _ in range(2):
            service.start()
            expect(service, names("read", 10) + names("kept", 5))
            expect_metric(service, "lasthop_skipped_records_total", 25)
            service.kill()
        assert "Kafka deleted 25 records" in service.log()


def test_a_new_store_advises_no_resend_of_a_job_whose_delivery_may_have_expired(broker, tmp_path):
    writer = Writer(broker, broker.create_topic(partitions=1))
    delivery = {
        "type": "delivered",
        "job_id": "cut",
        "surface": "panel",
        "occurred_at": ago(hours=3),
    }
    records = [(delivery, 3), (finished("cut", occurred_at=ago(hours=3, seconds=1)), 2.9)]
    for event, hours in [*records, (finished("whole", occurred_at=ago(hours=2)), 2)]:
        writer.raw(json.dumps(event).encode(), timestamp=int(1000 * (time.time() - 3600 * hours)))
    [done] = broker.admin.delete_records([TopicPartition(writer.topic, 0, 1)]).values()
    done.result()
    with serve(broker, writer.topic, tmp_path) as service:
        for _ in range(2):
            expect(service, ["cut", "whole"])
            advice = [service.job(it)["next_action"] for it in ("cut", "whole")]
            assert advice == ["reconcile", "deliver"]
            assert service.metric("lasthop_skipped_records_total") == 0
            service.kill()
            service.start()


def test_retention_that_overtakes_a_running_reader_is_counted(broker, tmp_path):
    topic = broker.create_topic(partitions=1)
    holder = Writer(broker, topic, {"transactional.id": topic, "transaction.timeout.ms": "600000"})
    holder.client.init_transactions()
    with serve(broker, topic, tmp_path) as service:
        post(service, [finished("read")])
        expect(service, ["read"])
        # An open transaction holds the reader back while records are deleted from under it.
        holder.client.begin_transaction()
        holder.jobs(names("lost", 4))
        Writer(broker, topic).jobs(names("lost-too", 3) + names("kept", 2))
        [done] = broker.admin.delete_records([TopicPartition(topic, 0, 8)]).values()
        done.result()
        holder.client.commit_transaction()
        expect(service, ["read", *names("kept", 2)])
        expect_metric(service, "lasthop_skipped_records_total", 7)


def test_a_recreated_topic_stops_the_service_until_it_is_accepted(broker, tmp_path):
    topic = broker.create_topic(partitions=1)
    Writer(broker, topic).jobs(names("old", 5))
    with serve(broker, topic, tmp_path) as service:
        expect(service, names("old", 5))
        broker.admin.delete_topics([topic])[topic].result()
        wait_for(lambda: not caught_up(service), "the deletion to be noticed")
        broker.create_topic(topic, partitions=1)
        assert service.process.wait(90) == 2
        assert "deleted and created again" in service.log()
    # With more records than before, the stored offset looks valid.
    Writer(broker, topic).jobs(names("new", 9))
    assert "deleted and created again" in refusal(broker, topic, tmp_path)
    gaps = set()
    for options in [["--accept-new-log"], [], ["--accept-new-log"]]:
        with serve(broker, topic, tmp_path, *options) as service:
            expect(service, names("old", 5) + names("new", 9))
            gaps.add(service.status()["complete_since"])
    assert len(gaps) == 1 and None not in gaps


def test_other_topics_or_partitions_are_refused_until_accepted(broker, tmp_path):
    first, second = broker.create_topic(), broker.create_topic()
    Writer(broker, first).jobs(names("first", 20))
    Writer(broker, second).jobs(names("second", 20))
    with serve(broker, first, tmp_path) as service:
        expect(service, names("first", 20))
    assert "follows the topics" in refusal(broker, first, tmp_path, "--topic", second)
    assert "follows all partitions" in refusal(broker, first, tmp_path, "--partitions=0")
    with serve(broker, first, tmp_path, "--topic", second, "--accept-new-log") as service:
        expect(service, names("first", 20) + names("second", 20))
        assert service.status()["complete_since"]


def test_another_cluster_and_a_restored_one_are_refused_until_accepted(broker, tmp_path):
    topic, data = broker.create_topic(partitions=1), tmp_path / "store"
    with serve(broker, topic, data) as service:
        post(service, [finished("home")])
        expect(service, ["home"])
    with Broker(tmp_path / "other") as other:
        assert "follows Kafka cluster" in refusal(other, topic, data)
        assert other.partitions(topic) == 0

        other.create_topic(topic, partitions=1)
        Writer(other, topic).raw(json.dumps(finished("away")).encode())
        backup = shutil.copytree(other.directory / "data" / f"{topic}-0", tmp_path / "backup")
        Writer(other, topic).jobs(names("undone", 3))
        with serve(other, topic, data, "--accept-new-log") as service:
            expect(service, ["home", "away", *names("undone", 3)])
            assert (moved_at := service.status()["complete_since"])
            other.kill()
            shutil.copytree(backup, other.directory / "data" / f"{topic}-0", dirs_exist_ok=True)
            other.start()
            assert service.process.wait(90) == 2
            assert "has lost records" in service.log()

        Writer(other, topic).jobs(names("since", 6))
        assert "has lost records" in refusal(other, topic, data)
        with serve(other, topic, data, "--accept-new-log") as service:
            expect(service, ["home", "away", "away", *names("undone", 3), *names("since", 6)])
            assert service.status()["complete_since"] > moved_at


def test_a_log_that_was_cut_back_and_has_grown_again_stops_the_service(tmp_path):
    with Broker(tmp_path / "broker") as own:
        topic = own.create_topic(partitions=1)
        Writer(own, topic).jobs(names("kept", 5))
        [segment] = (own.directory / "data" / f"{topic}-0").glob("*.log")
        kept = segment.read_bytes()
        Writer(own, topic).jobs(names("cut", 5))
        with serve(own, topic, tmp_path / "store") as service:
            expect(service, names("kept", 5) + names("cut", 5))
            with service.paused():
                own.kill()
                segment.write_bytes(kept)
                own.start()
                Writer(own, topic).jobs(names("since", 8))
            assert service.process.wait(120) == 2
            assert "has lost records" in service.log()


def set_policy(broker, topic, policy):
    entry = ConfigEntry("cleanup.policy", policy, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    broker.admin.incremental_alter_configs([resource])[resource].result()


def test_a_topic_is_not_caught_up_while_it_is_compacted(broker, tmp_path):
    topic = broker.create_topic(partitions=1)
    with serve(broker, topic, tmp_path) as service:
        post(service, [finished("whole")])
        expect(service, ["whole"])
        set_policy(broker, topic, "compact,delete")
        wait_for(lambda: "is compacted" in service.log(), "the warning")
        assert "cleanup.policy" in service.status()["behind"] and not caught_up(service)
        assert not service.job("whole")["caught_up"]
        assert "is compacted" in lasthop("orphans", "--url", service.url).stderr
        set_policy(broker, topic, "delete")
        expect(service, ["whole"])
        assert service.status()["skipped_records"] == 0


def test_what_compaction_took_is_never_forgotten(tmp_path):
    with Broker(tmp_path / "broker", {"log.cleaner.backoff.ms": "200"}) as own:
        eager = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
        writer = Writer(own, own.create_topic(partitions=1, config=eager))
        writer.jobs(names("orphan", 20))
        for job_id in names("orphan", 20):
            writer.raw(json.dumps({"type": "heartbeat", "job_id": job_id}).encode(), key=job_id)
        # The segment that is being written is never compacted, so this starts another.
        writer.jobs(["last"], timestamp=int(time.time() * 1000) + 1000)
        wait_for(lambda: len(read_topic(own, writer.topic)) == 21, "the compaction")
        with serve(own, writer.topic, tmp_path / "store") as service:
            wait_for(lambda: service.status()["events"] == 21, "what is left")
            status = service.status()
            assert (status["caught_up"], status["skipped_records"]) == (False, 20)
            assert "is compacted" in status["behind"] and not caught_up(service)


def test_a_read_includes_all_that_was_acknowledged_before_it(broker, tmp_path):
    writer = Writer(broker, broker.create_topic())
    with serve(broker, writer.topic, tmp_path) as service:
        post(service, [finished(job_id, occurred_at=ago(hours=1)) for job_id in names("job", 100)])
        expect(service, names("job", 100))
        believed = 0
        for number, job_id in enumerate(names("job", 100)):
            delivered = {"type": "delivered", "job_id": job_id}
            if number % 2:
                post(service, [delivered])
            else:
                writer.raw(json.dumps(delivered).encode(), partition=number % 4)
            if number % 10 == 0:
                listed = service.request("/v1/queries/orphans")
                assert (
                    listed.headers["Lasthop-Caught-Up"] == "false"
                    or job_id + '"' not in listed.text
                )
            job = service.job(job_id)
            assert job["next_action"] == "none" or not job["caught_up"]
            believed += job["caught_up"]
        assert believed > 90


def test_a_job_is_not_caught_up_while_its_delivery_waits_behind_a_transaction(broker, tmp_path):
    topic = broker.create_topic(partitions=1)
    holder = Writer(broker, topic, {"transactional.id": topic, "transaction.timeout.ms": "600000"})
    holder.client.init_transactions()
    with serve(broker, topic, tmp_path) as service:
        post(service, [finished("held", occurred_at=ago(hours=1))])
        expect(service, ["held"])
        holder.client.begin_transaction()
        holder.jobs(["open"])
        post(service, [{"type": "delivered", "job_id": "held"}])
        job = service.job("held")
        assert (job["next_action"], job["caught_up"]) == ("deliver", False)
        assert job["explanation"]["next_step"].startswith("Do not act yet")
        holder.client.abort_transaction()
        wait_for(lambda: service.job("held")["next_action"] == "none", "the delivery")
