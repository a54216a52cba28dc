"""A fleet of shards sends each notification once, and tells of a gap."""

from collections import Counter

from harness.fleet import fleet, node, settle, whole_rows
from harness.lasthop import ago, wait_for
from harness.page import delivered, orphan
from harness.records import names, post


def settings(directory, receiver, more=""):
    (config := directory / "lasthop.toml").write_text(
        f'{more}\n[[notify]]\nurl = "{receiver.url}"\nburst = 100'
    )
    return "--config", config


def said(receiver, kind, status):
    items = receiver.items("notifications")
    return [it for it in items if (it["kind"], it["status"]) == (kind, status)]


def jobs(receiver, status):
    return Counter(it["job"]["job_id"] for it in said(receiver, "orphan", status))


def test_a_standby_stays_quiet_and_then_goes_on_where_its_twin_stopped(broker, tmp_path, receiver):
    topic, early, late = broker.create_topic(partitions=2), names("early", 8), names("late", 8)
    with fleet(broker, topic, tmp_path, ["0", "1", "1"], *settings(tmp_path, receiver)) as nodes:
        post(nodes[0], [event for job_id in early for event in orphan(job_id)])
        wait_for(lambda: set(jobs(receiver, "firing")) == set(early), "the first orphans")
        taken = "SELECT count(*) AS n FROM notified WHERE state::JSON ->> 'sent' = 'true'"
        own = nodes[1].sql("SELECT count(*) AS n FROM jobs")
        wait_for(lambda: nodes[2].sql(taken) == own, "the standby to know of them")
        nodes[1].kill()
        post(nodes[0], [event for job_id in late for event in orphan(job_id)] + delivered(*early))
        wait_for(lambda: set(jobs(receiver, "resolved")) == set(early), "their ends")
        wait_for(lambda: set(jobs(receiver, "firing")) == {*early, *late}, "the later orphans")
        assert set((jobs(receiver, "firing") + jobs(receiver, "resolved")).values()) == {1, 2}
        assert max(jobs(receiver, "firing").values()) == 1 and not said(receiver, "gap", "firing")


def test_a_missed_run_and_a_gap_are_each_told_once(broker, tmp_path, receiver):
    topic = broker.create_topic(partitions=3)
    config = settings(tmp_path, receiver, 'jobs.backup.every = "1h"')

    def run(job_id, minutes):
        started = {"type": "job_started", "job_name": "backup", "occurred_at": ago(minutes=minutes)}
        return started | {"job_id": job_id, "deadline": ago(days=-1)}

    with fleet(broker, topic, tmp_path, ["0", "1", "2"], *config) as nodes:
        post(nodes[0], [run(job_id, 90 + age) for age, job_id in enumerate(names("old", 9))])
        wait_for(lambda: said(receiver, "missed", "firing"), "the missed run")
        post(nodes[0], [run("new", 0)])
        wait_for(lambda: said(receiver, "missed", "resolved"), "its end")
        rows = [whole_rows(it, "schedules") for it in nodes]
        assert rows[0] == rows[1] == rows[2] and rows[0][0]["missed_runs"] == 1
        settle(nodes)
        for it in nodes:
            wait_for(lambda it=it: it.metric("lasthop_schedule_missed") == 0, "the metric")

        nodes[2].stop()
        [gap] = wait_for(lambda: said(receiver, "gap", "firing"), "the gap")
        assert "partition 2" in gap["text"] and nodes[2].url in gap["text"]
        with node(broker, topic, tmp_path / "new", "2", *config):
            [end] = wait_for(lambda: said(receiver, "gap", "resolved"), "its end")
        assert end["id"] == gap["id"]
        assert [len(said(receiver, it, "firing")) for it in ("missed", "gap")] == [1, 1]


def test_a_receiver_that_only_the_standby_has_is_not_left_to_its_twin(broker, tmp_path, receiver):
    topic = broker.create_topic(partitions=1)
    with (
        fleet(broker, topic, tmp_path, ["0"]) as [first],
        node(broker, topic, tmp_path / "standby", "0", *settings(tmp_path, receiver)),
    ):
        post(first, orphan("lost"))
        wait_for(lambda: jobs(receiver, "firing"), "the notification")
