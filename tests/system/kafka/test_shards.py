"""More than one machine: gateways, shards and a standby."""

from collections import Counter
from contextlib import ExitStack

import pytest
from confluent_kafka.admin import NewPartitions
from harness.kafka import topic_name
from harness.lasthop import Service, ago, lasthop, wait_for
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

SUMMED = [
    "lasthop_results",
    "lasthop_orphans",
    "lasthop_events_total",
    "lasthop_rejected_total",
    "lasthop_time_to_deliver_seconds_bucket",
]


def traffic(job_ids):
    for number, job_id in enumerate(job_ids):
        surface = ["panel", "slack", "mail"][number % 3]
        yield finished(job_id, origin_surface=surface, occurred_at=ago(hours=2))
        for kind in ["delivered", "seen"][: number % 4]:
            yield {"type": kind, "job_id": job_id, "surface": surface, "occurred_at": ago(hours=1)}


def summed(*services):
    total = Counter()
    for service in services:
        for name in SUMMED:
            for labels, value in service.samples(name):
                total[name, *sorted(labels.items())] += value
    return total


@pytest.mark.quick
def test_two_shards_fed_by_two_gateways_sum_to_one_projector(broker, tmp_path):
    topic, events = topic_name(), list(traffic(names("job", 240)))
    with ExitStack() as stack:
        for half in [events[::2], events[1::2]]:
            gateway = Service("gateway", "--brokers", broker.address, "--topic", topic)
            post(stack.enter_context(gateway), [*half, {"type": "seen"}], 422)
            assert gateway.metric("lasthop_ingest_requests_total", status="422") == 1
            assert gateway.stop() == 0
        whole, low, high = (
            stack.enter_context(serve(broker, topic, tmp_path / name, *options))
            for name, options in [
                ("whole", []),
                ("low", ["--partitions", "0-5"]),
                ("high", ["--partitions", "11,6,7-10"]),
            ]
        )
        expect(whole, [event["job_id"] for event in events])
        expect_metric(whole, "lasthop_results", 240)
        expect_metric(whole, "lasthop_orphans", 60)
        expect_metric(whole, "lasthop_rejected_total", 2)
        wait_for(lambda: caught_up(low) and caught_up(high), "the shards")
        wait_for(lambda: summed(low, high) == summed(whole), "the shards to sum to the whole")

        assert sorted(stored(low) + stored(high)) == stored(whole)
        assert stored(low) and stored(high) and not set(stored(low)) & set(stored(high))
        assert [it.metric("lasthop_wrong_partition_records_total") for it in (low, high)] == [0, 0]
        assert high.metric("lasthop_info", mode="kafka", shard="6,7,8,9,10,11") == 1


def test_a_record_on_the_wrong_partition_is_kept_and_counted(broker, tmp_path):
    writer = Writer(broker, broker.create_topic(partitions=2))
    writer.jobs(names("job", 20))
    due = {it.key().decode(): it.partition() for it in read_topic(broker, writer.topic)}
    ours = [job_id for job_id in due if due[job_id] == 0]
    strays = [job_id for job_id in due if due[job_id] == 1][:3]
    writer.jobs(strays, partition=0)
    with serve(broker, writer.topic, tmp_path, "--partitions", "0") as shard:
        expect(shard, ours + strays)
        expect_metric(shard, "lasthop_wrong_partition_records_total", 3)


def test_a_standby_has_every_event_when_the_first_projector_dies(broker, tmp_path):
    writer = Writer(broker, broker.create_topic())
    with serve(broker, writer.topic, tmp_path / "standby") as standby:
        with serve(broker, writer.topic, tmp_path / "first") as first:
            post(first, map(finished, names("before", 50)))
            expect(first, names("before", 50))
        post(standby, map(finished, names("after", 50)))
        expect(standby, names("before", 50) + names("after", 50))


def test_a_shard_stops_when_its_topic_grows(broker, tmp_path):
    topic = broker.create_topic(partitions=2)
    Writer(broker, topic).jobs(["kept"], partition=0)
    with serve(broker, topic, tmp_path, "--partitions", "0") as shard:
        expect(shard, ["kept"])
        broker.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        assert shard.process.wait(90) == 2
        assert "has grown from 2 to 3 partitions" in shard.log()
    options = ["--data", tmp_path, "--brokers", broker.address, "--topic", topic, "--partitions=0"]
    assert "Reshard" in lasthop("serve", "--listen=127.0.0.1:0", *options, code=2).stderr
    with Service("serve", *options, "--accept-new-log") as shard:
        expect(shard, ["kept"])


def test_a_shard_that_could_not_be_whole_is_refused(broker, tmp_path):
    two, three = broker.create_topic(partitions=2), broker.create_topic(partitions=3)
    for options, message in [
        (["--partitions=1,2"], "has only 2"),
        (["--partitions=0", "--topic", three], "as many partitions"),
        (["--partitions=3-1"], "such as 0-3,7"),
    ]:
        kafka = ["--brokers", broker.address, "--topic", two, *options]
        done = lasthop("serve", "--listen=127.0.0.1:0", "--data", tmp_path, *kafka, code=2)
        assert message in done.stderr


def test_a_shard_judges_only_the_handoffs_that_it_can_see(broker, tmp_path):
    topic, events = broker.create_topic(partitions=2), []
    for n in range(100):
        early, late = {"occurred_at": ago(minutes=2)}, {"occurred_at": ago(minutes=1)}
        events += [
            finished(f"sound-{n}", **early),
            {"type": "delivered", "job_id": f"sound-{n}", **early},
            finished(f"on-sound-{n}", depends_on=[f"sound-{n}"], **late),
            finished(f"failed-{n}", outcome="failed", parent_id=f"on-failed-{n}", **early),
            finished(f"on-failed-{n}", **late),
        ]
    flagged, unjudged, apart = set(), set(), set()
    with (
        serve(broker, topic, tmp_path / "0", "--partitions=0") as first,
        serve(broker, topic, tmp_path / "1", "--partitions=1") as second,
    ):
        post(first, events)
        wait_for(lambda: len(stored(first) + stored(second)) == len(events), "the events")
        for shard in [first, second]:
            own = set(stored(shard))
            apart |= {job for job in own if job.startswith("on-") and job[3:] not in own}
            flagged |= {row["job_id"] for row in shard.query("findings")}
            listed = {row["job_id"] for row in shard.query("unjudged_handoffs")}
            unjudged |= listed
            expect_metric(shard, "lasthop_unjudged_handoffs", len(listed))
            report = lasthop("report", "--url", shard.url).stdout
            assert f"{len(listed)} jobs' handoffs went unchecked" in report
    # A parent does not know its children, so it is the child's shard that says so.
    assert unjudged == {job.replace("on-failed", "failed") for job in apart}
    assert 50 < len(apart) < 150
    assert flagged == set(names("on-failed", 100)) - apart
