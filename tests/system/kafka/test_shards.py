"""More than one machine: gateways, a standby, and how shards find each other and their records."""

import json
from contextlib import ExitStack

import pytest
from confluent_kafka.admin import ConfigResource, NewPartitions
from harness.browser import browser, page  # noqa: F401
from harness.fleet import fleet, node, own_rows, settle, summed, whole_job, whole_rows
from harness.hooks import accepted
from harness.kafka import topic_name
from harness.lasthop import Service, ago, lasthop, wait_for
from harness.page import headline, healthy
from harness.records import (
    Writer,
    caught_up,
    expect,
    expect_metric,
    finished,
    insist,
    names,
    post,
    serve,
    stored,
)
from playwright.sync_api import expect as expect_on_page

SUMMED = [
    "lasthop_results",
    "lasthop_orphans",
    "lasthop_events_total",
    "lasthop_rejected_total",
    "lasthop_time_to_deliver_seconds_bucket",
]
# What Python's, Go's and Node's clients do unless they are told otherwise.
CRC32 = {"partitioner": "consistent_random"}


def traffic(job_ids):
    for number, job_id in enumerate(job_ids):
        surface = ["panel", "slack", "mail"][number % 3]
        yield finished(job_id, origin_surface=surface, occurred_at=ago(hours=2))
        for kind in ["delivered", "seen"][: number % 4]:
            yield {"type": kind, "job_id": job_id, "surface": surface, "occurred_at": ago(hours=1)}


def missing(service):
    return service.status()["shards"]["missing"]


@pytest.mark.quick
def test_two_shards_fed_by_two_gateways_sum_to_one_projector(broker, tmp_path):
    topic, events = topic_name(), list(traffic(names("job", 240)))
    with ExitStack() as stack:
        for half in [events[::2], events[1::2]]:
            gateway = Service("gateway", "--brokers", broker.address, "--topic", topic)
            post(stack.enter_context(gateway), [*half, {"type": "seen"}], 422)
            assert gateway.metric("lasthop_ingest_requests_total", status="422") == 1
            assert gateway.stop() == 0
        whole = stack.enter_context(serve(broker, topic, tmp_path / "whole"))
        low, high = stack.enter_context(fleet(broker, topic, tmp_path, ["0-5", "11,6,7-10"]))
        expect(whole, [event["job_id"] for event in events])
        expect_metric(whole, "lasthop_results", 240)
        expect_metric(whole, "lasthop_orphans", 60)
        expect_metric(whole, "lasthop_rejected_total", 2)
        wait_for(lambda: summed(SUMMED, low, high) == summed(SUMMED, whole), "the sums")

        assert sorted(stored(low) + stored(high)) == stored(whole)
        assert stored(low) and stored(high) and not set(stored(low)) & set(stored(high))
        assert [it.metric("lasthop_wrong_partition_records_total") for it in (low, high)] == [0, 0]
        assert high.metric("lasthop_info", mode="kafka", shard="6,7,8,9,10,11") == 1
        assert low.metric("lasthop_shard_nodes", member="6,7,8,9,10,11") == 1
        assert whole.status()["shards"] is None


def test_a_standby_has_every_event_when_the_first_projector_dies(broker, tmp_path):
    writer = Writer(broker, broker.create_topic())
    with serve(broker, writer.topic, tmp_path / "standby") as standby:
        with serve(broker, writer.topic, tmp_path / "first") as first:
            post(first, map(finished, names("before", 50)))
            expect(first, names("before", 50))
        post(standby, map(finished, names("after", 50)))
        expect(standby, names("before", 50) + names("after", 50))


def test_a_partition_that_nobody_has_is_named_until_any_node_takes_it(broker, tmp_path, page):  # noqa: F811
    topic, job_ids = broker.create_topic(partitions=3), names("job", 12)
    with (
        node(broker, topic, tmp_path / "a", "0") as first,
        node(broker, topic, tmp_path / "b", "1") as second,
    ):
        post(first, [event for job_id in job_ids for event in healthy(job_id)])
        post(first, [finished(job_id) for job_id in names("open", 12)])
        for it in (first, second):
            wait_for(lambda it=it: missing(it) == [2], "the gap")
            assert "has partition 2" in it.status()["behind"] and not caught_up(it)
            assert it.metric("lasthop_partitions_missing") == 1
        answer = first.request("/v1/queries/report")
        assert answer.headers["lasthop-caught-up"] == "false"
        assert answer.headers["lasthop-lacking-partitions"] == "2"
        assert "lacks the jobs of partition 2" in lasthop("orphans", "--url", first.url).stderr
        assert {first.claim(job_id, "a").status for job_id in names("open", 12)} == {503}
        look_ups = [second.request(f"/v1/jobs/{job_id}") for job_id in job_ids]
        assert {it.status for it in look_ups} == {200, 503}
        assert not any(it.json().get("caught_up") for it in look_ups)
        page.goto(second.url)
        expect_on_page(headline(page)).to_have_text("No orphans found, but the data is incomplete")
        expect_on_page(page.locator(".notice")).to_contain_text(["has partition 2"])

        with node(broker, topic, tmp_path / "c", "2") as third:
            settle([first, second, third])
            expect_on_page(headline(page)).to_have_text("Nothing wrong")
            assert insist(lambda: first.claim("open-0", "a")).status == 201
            nodes = second.status()["shards"]["nodes"]
            assert [(it["url"], it["partitions"], it["state"]) for it in nodes] == [
                (it.url, [place], "caught_up") for place, it in enumerate([first, second, third])
            ]
        wait_for(lambda: f"{third.url} is gone" in (first.status()["behind"] or ""), "its death")

        with node(broker, topic, tmp_path / "d", "1-2") as wider:
            settle([first, second, wider])
            assert third.url not in json.dumps(first.status())
            assert first.metric("lasthop_partitions_overlapping") == 1
            for it in (first, second, wider):
                [summary] = whole_rows(it, "summary")
                assert (summary["jobs"], summary["events"]) == (24, 49)


def test_any_partitioner_will_do_and_each_record_counts_once_across_kills(broker, tmp_path):
    writer = Writer(broker, broker.create_topic(partitions=4), CRC32)
    events = list(traffic(names("job", 400)))
    with fleet(broker, writer.topic, tmp_path, ["0-1", "2-3", "2-3"]) as nodes:
        for number, first in enumerate(range(0, len(events), 150)):
            some = events[first : first + 150]
            post(nodes[0], some[::2])
            writer.events(some[1::2])
            nodes[number % 3].kill()
            nodes[number % 3].start()
        settle(nodes)
        assert sorted(stored(nodes[0]) + stored(nodes[1])) == sorted(it["job_id"] for it in events)
        assert stored(nodes[2]) == stored(nodes[1])
        assert len(whole_rows(nodes[2], "orphans")) == 100
        assert nodes[0].metric("lasthop_wrong_partition_records_total") > 100

        # A claim waits for a delivery that is still on its way, however soon after it comes.
        for job_id in names("late", 12):
            post(nodes[0], [finished(job_id, occurred_at=ago(hours=1))])
            writer.events([{"type": "delivered", "job_id": job_id, "surface": "panel"}])
            assert insist(lambda job_id=job_id: nodes[1].claim(job_id, "a")).status == 409


def test_a_reject_holds_off_its_jobs_on_every_shard_and_is_listed_once(broker, tmp_path):
    writer, job_ids = Writer(broker, broker.create_topic(partitions=2)), names("job", 8)
    with fleet(broker, writer.topic, tmp_path, ["0", "1", "1"]) as nodes:
        post(nodes[0], [finished(job_id, occurred_at=ago(hours=1)) for job_id in job_ids])

        def advice():
            return {it["next_action"] for at in nodes for it in whole_rows(at, "orphans")}

        named = " ".join(json.dumps({"job_id": job_id}) for job_id in job_ids)
        for broken in [f"[{named}", "names no job"]:
            writer.raw(broken.encode(), partition=0)
            [reject] = whole_rows(nodes[2], "rejects")
            assert whole_rows(nodes[0], "rejects")[0]["id"] == reject["id"]
            assert advice() == {"reconcile"} and nodes[1].status()["rejected"] == 1
            assert {insist(lambda j=j: nodes[1].claim(j, "a")).status for j in job_ids} == {409}
            refused = lasthop("discard", reject["id"], 1, "--url", nodes[1].url, code=2)
            assert "there is no reject 1" in refused.stderr
            done = lasthop("discard", reject["id"], "--url", nodes[1].url)
            assert "Discarded: 1." in done.stderr
            assert [own_rows(it, "FROM rejected") for it in nodes] == [[], [], []]
            wait_for(lambda: advice() == {"deliver"}, "the advice to return")
        assert summed(["lasthop_rejected_total"], *nodes[:2]).popitem()[1] == 2


def test_shards_stop_when_their_topic_grows_and_then_hand_their_jobs_over(broker, tmp_path):
    topic, job_ids = broker.create_topic(partitions=2), names("job", 30)
    receipt = {"type": "delivered", "surface": "sms", "occurred_at": ago(minutes=59)}
    with fleet(broker, topic, tmp_path, ["0", "1"]) as nodes:
        post(nodes[0], [event for it in job_ids for event in accepted(it, "sms", f"m-{it}")])
        post(nodes[0], [receipt | {"message_id": f"m-{it}"} for it in job_ids])
        settle(nodes)
        broker.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        assert [it.process.wait(90) for it in nodes] == [2, 2]
        assert "has grown from 2 to 3 partitions" in nodes[0].log()
    options = ["--data", tmp_path / "0", "--brokers", broker.address, "--topic", topic]
    options += ["--listen=127.0.0.1:0", "--partitions=0", "--accept-new-log"]
    assert "as many partitions" in lasthop("serve", *options, code=2).stderr
    messages = f"{topic}.messages"
    broker.admin.create_partitions([NewPartitions(messages, 3)])[messages].result()
    wait_for(lambda: broker.partitions(messages) == 3, "the new partition")
    with fleet(broker, topic, tmp_path, ["0", "1", "2"], "--accept-new-log") as nodes:
        [report] = whole_rows(nodes[0], "report")
        assert (report["finished"], report["delivered_not_seen"]) == (30, 30)
        assert own_rows(nodes[2], "FROM jobs") and not whole_rows(nodes[0], "unmatched_receipts")
        assert all(whole_job(nodes[1], job_id)["delivered_at"] for job_id in job_ids)


def test_the_shards_topics_are_made_to_fit_the_events(broker, tmp_path):
    topic = broker.create_topic(partitions=2, config={"retention.ms": "2592000000"})
    with fleet(broker, topic, tmp_path, ["0-1"]):
        pass

    def setting(name, key):
        [found] = broker.admin.describe_configs([ConfigResource("topic", name)]).values()
        return found.result()[key].value

    assert setting(f"{topic}.messages", "retention.ms") == "2592000000"
    assert "compact" in setting(f"{topic}.shards", "cleanup.policy")
    assert [broker.partitions(f"{topic}.{it}") for it in ("messages", "shards")] == [2, 1]


def test_a_shard_that_could_not_be_whole_or_be_reached_is_refused(broker, tmp_path):
    two, three = broker.create_topic(partitions=2), broker.create_topic(partitions=3)
    anywhere = ["--listen=0.0.0.0:0", "--insecure"]
    for options, message in [
        (["--partitions=1,2"], "has only 2"),
        (["--partitions=0", "--topic", three], "as many partitions"),
        (["--partitions=3-1"], "such as 0-3,7"),
        (["--partitions=0", *anywhere], "give --advertise"),
        (["--partitions=0", "--advertise=lasthop-2:19470"], "expected http://HOST:PORT"),
        (["--partitions=0", "--advertise=http://ann:hush@localhost"], "expected http://HOST:PORT"),
        (["--partitions=0", "--topic", f"{two}.messages"], "the shards' own"),
        (["--publish", two], "a topic that Lasthop reads"),
    ]:
        kafka = ["--brokers", broker.address, "--topic", two, *options]
        env = {"LASTHOP_LISTEN": "127.0.0.1:0"}
        assert message in lasthop("serve", "--data", tmp_path, *kafka, env=env, code=2).stderr


def test_a_node_that_cannot_be_reached_at_its_address_is_no_all_clear(broker, tmp_path):
    topic = broker.create_topic(partitions=2)
    with (
        node(broker, topic, tmp_path / "0", "0") as low,
        node(broker, topic, tmp_path / "1", "1", "--advertise", low.url) as high,
    ):
        post(low, map(finished, names("job", 12)))
        settle([low, high])
        answer = low.request("/v1/queries/summary")
        assert answer.headers["lasthop-lacking-partitions"] == "1"
        look_ups = [low.request(f"/v1/jobs/{job_id}") for job_id in names("job", 12)]
        assert {it.status for it in look_ups} == {200, 503}
        assert any("--advertise" in it.text for it in look_ups)
