"""Receipts through every way in: HTTP, Kafka, gateways, shards and the command line."""

import json
import random
from contextlib import ExitStack

import pytest
from harness import hooks, scenarios
from harness.fleet import fleet, settle, whole_rows
from harness.hooks import SECRETS, accepted, call, outcome
from harness.kafka import topic_name
from harness.lasthop import Service, ago, lasthop, rows, wait_for
from harness.records import Writer, caught_up, expect_metric, names, post, read_topic, serve


def receipt(message_id, kind="delivered", **more):
    said = {"type": kind, "occurred_at": ago(minutes=58), "witness": "carrier"}
    return said | {"surface": "sms", "message_id": message_id} | more


def unmatched(service):
    return sorted(row["message_id"] for row in whole_rows(service, "unmatched_receipts"))


def shards(stack, broker, topic, tmp_path):
    return stack.enter_context(fleet(broker, topic, tmp_path, ["0-3", "4-7", "8-11"]))


def test_every_scenario_gets_its_verdict_in_any_order_and_on_shards(broker, tmp_path):
    topic = topic_name()
    with ExitStack() as stack:
        embedded = stack.enter_context(Service("serve", "--data", tmp_path / "embedded"))
        whole = stack.enter_context(serve(broker, topic, tmp_path / "whole"))
        parts = shards(stack, broker, topic, tmp_path)
        gateway = stack.enter_context(
            Service("gateway", "--brokers", broker.address, "--topic", topic)
        )
        events = scenarios.events_until_now() * 2
        random.Random(1).shuffle(events)
        for service in (embedded, gateway):
            for first in range(0, len(events), 50):
                post(service, events[first : first + 50])

        def verdicts(*services):
            return scenarios.verdicts(job for it in services for job in it.sql("FROM jobs"))

        expected = scenarios.expected()
        assert verdicts(embedded) == expected
        settle([whole, *parts])
        assert verdicts(whole) == expected
        assert verdicts(*parts) == expected
        assert unmatched(embedded) == unmatched(whole) == unmatched(parts[1]) == ["7", "nobody"]
        assert not any(it.metric("lasthop_wrong_partition_records_total") for it in parts)


def test_shards_count_an_unmatched_receipt_once_across_kills(broker, tmp_path):
    topic, jobs = topic_name(), names("job", 60)
    with ExitStack() as stack:
        parts = shards(stack, broker, topic, tmp_path)

        def total(name, **labels):
            """A shard has no series of a surface until it has a job or a receipt there."""
            return sum(it.metric_if_any(name, **labels) or 0 for it in parts)

        def counted():
            return total("lasthop_unmatched_receipts", surface="sms")

        post(parts[1], [receipt(id) for id in [*jobs, "digest", "stray"]])
        wait_for(lambda: counted() == 62, "every receipt to be counted once")
        sends = [event for id in jobs for event in accepted(id, "sms", id)]
        post(
            parts[2], sends + [e for id in names("part", 9) for e in accepted(id, "sms", "digest")]
        )
        for part in parts:
            part.sql("SELECT 1")
            part.kill()
            part.start()
        wait_for(lambda: counted() == 1, "the matched receipts to be taken off")
        assert unmatched(parts[0]) == ["stray"]
        wait_for(lambda: total("lasthop_confirmed") == 69, "the counts")

        copies = "SELECT count(*) AS n FROM events WHERE job_id IS NULL"
        assert sum(it.sql(copies)[0]["n"] for it in parts) < 2 * 62

        Writer(broker, topic).raw(json.dumps(receipt("misplaced")).encode(), partition=5)
        assert unmatched(parts[2]) == ["misplaced", "stray"]


def test_a_hook_on_a_gateway_reaches_the_store_and_waits_for_kafka(broker, tmp_path):
    topic, config = topic_name(), hooks.settings(tmp_path)
    bounce = hooks.twilio({"MessageSid": "SM1", "MessageStatus": "failed", "ErrorCode": "30003"})
    gateway = ["gateway", "--data", tmp_path, "--config", config, "--topic", topic, "--brokers"]
    with serve(broker, topic, tmp_path / "data") as service:
        post(service, accepted("text", "twilio", "SM1"))
        wait_for(lambda: service.job("text") and caught_up(service), "the job")
        assert broker.partitions(f"{topic}.receipts") == 0
        with Service(*gateway, broker.address, env=SECRETS) as front:
            call(front, bounce)
            assert outcome(service, "text") == "retry"
            call(front, hooks.twilio({"Body": "hush"}))
        [reject] = service.query("rejects")
        assert (reject["source"], reject["payload"]) == ("hook twilio", "Body=")
        assert [record.key() for record in read_topic(broker, f"{topic}.receipts")] == [b"SM1"]

        service.stop()
        service.start()
        wait_for(lambda: caught_up(service), "the restart")
        assert service.status()["events"] == 3
        broker.admin.delete_topics([f"{topic}.receipts"])[f"{topic}.receipts"].result()
        wait_for(lambda: "no topic" in (service.status()["behind"] or ""), "the loss to show")
    with serve(broker, topic, tmp_path / "data", "--accept-new-log") as service:
        wait_for(lambda: caught_up(service), "the service to go on without it")
        stopped = f"127.0.0.1:{service.port}"
    with Service(*gateway, stopped, env=SECRETS) as front:
        call(front, bounce, 503)


@pytest.mark.quick
def test_the_commands_say_whose_word_it_is(tmp_path):
    with Service("serve", "--data", tmp_path / "data") as service:
        env = {"LASTHOP_URL": service.url}
        own = [accepted(id, "sms", id) for id in ["a", "b", "c", "d"]]
        for events in own[:3]:
            events[1]["type"] = "delivered"
        post(service, [event for events in own for event in events] + [receipt("stray")])
        said = ["--surface", "sms", "--message-id", "a", "--witness", "carrier"]
        lasthop("emit", "delivered", *said, env=env)
        assert "needs both" in lasthop("emit", "seen", "--message-id", "a", env=env, code=2).stderr

        def explained(job_id):
            return lasthop("explain", job_id, env=env).stdout

        assert "confirmed by carrier" in explained("a") and "delivered (receipt)" in explained("a")
        assert "only the sender's word" in explained("b")
        assert "no receipt has come" in explained("d")
        post(service, [receipt("d", "delivery_failed", permanent=True)])
        assert "sending it again cannot work" in explained("d")

        [row] = rows("report", env=env)
        assert (row["confirmed"], row["confirmed_share"]) == (1, 0.3333)
        report = lasthop("report", env=env).stdout
        assert " 33%" in report and "1 receipt belongs to no job" in report
        expect_metric(service, "lasthop_confirmed", 1, surface="sms")
        expect_metric(service, "lasthop_unmatched_receipts", 1, surface="sms")

        post(service, [{"type": "reopened", "job_id": "d", "occurred_at": ago(seconds=-30)}])
        for command, orphan in [("dismiss", False), ("reopen", True), ("dismiss", False)]:
            lasthop(command, "d", env=env)
            assert service.job("d")["orphan"] == orphan


def test_only_a_row_of_events_can_be_a_receipt(tmp_path):
    (table := tmp_path / "rows.csv").write_text(
        "type,job_id,occurred_at,delivered_at,surface,message_id\n"
        "seen,,2026-09-01 10:00:00,2026-09-01 10:00:00,sms,m\n"
    )
    assert rows("audit", table, "--sql", "SELECT message_id FROM unmatched_receipts") == [
        {"message_id": "m"}
    ]
    assert "job_id: missing" in lasthop("audit", "--deliveries", table, code=2).stderr
