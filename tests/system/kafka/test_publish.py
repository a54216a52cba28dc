"""`serve --publish` keeps the verdicts in a topic, where ClickHouse counts them as Lasthop does."""

import json

import jsonschema
from confluent_kafka.admin import ConfigResource
from harness.clickhouse import ClickHouse
from harness.families import families
from harness.fleet import fleet, own_rows, settle, whole_job, whole_rows
from harness.kafka import topic_name
from harness.lasthop import ROOT, ago, lasthop, wait_for
from harness.page import orphan
from harness.records import finished, post, read_topic, serve

SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "schemas/job.schema.json").read_text()))
ROWS = "SELECT * EXCLUDE (id, in_window, last_seq) FROM jobs"


def history(broker, topic):
    """Each job's records in order, with None for a tombstone."""
    found = {}
    for record in read_topic(broker, topic):
        row = record.value() and json.loads(record.value())
        assert row is None or not list(SCHEMA.iter_errors(row)), row
        found.setdefault(record.key().decode(), []).append(row)
    return found


def expect_published(broker, topic, *services):
    def are_equal():
        latest = {key: rows[-1] for key, rows in history(broker, topic).items() if rows[-1]}
        return latest == {row["job_id"]: row for it in services for row in own_rows(it, ROWS)}

    wait_for(are_equal, "the topic to have every verdict")


def test_one_process_publishes_what_it_had_what_falls_due_and_what_is_erased(broker, tmp_path):
    topic, verdicts = topic_name(), topic_name()
    with serve(broker, topic, tmp_path) as service:
        post(service, orphan("before") + orphan("erased", summary="for ann"))
        settle([service])
    with serve(broker, topic, tmp_path, "--publish", verdicts) as service:
        post(service, [finished("due", deliver_by=ago(seconds=-4))])
        wait_for(lambda: whole_job(service, "due")["overdue"], "the job to fall due")
        expect_published(broker, verdicts, service)
        assert history(broker, verdicts)["due"][-1]["next_action"] == "deliver"
        wait_for(lambda: service.metric("lasthop_published_timestamp_seconds"), "the metric")
        lasthop("erase", "erased", "--url", service.url)
        service.kill()
        service.start()
        wait_for(lambda: history(broker, verdicts)["erased"][-1] is None, "the tombstone")
    emptied = history(broker, verdicts)["erased"][-2]
    assert emptied["state"] == "removed" and "ann" not in json.dumps(emptied)
    [settings] = broker.admin.describe_configs([ConfigResource("topic", verdicts)]).values()
    assert settings.result()["cleanup.policy"].value == "compact"


def test_clickhouse_gives_a_fleets_own_counts(broker, tmp_path):
    topic, verdicts, events = broker.create_topic(), topic_name(), families(1, 300)
    tables, join = (
        (ROOT / f"queries/clickhouse/{it}.sql").read_text() for it in ("tables", "orphan_join")
    )
    tables = tables.replace("kafka:9092", broker.address).replace("lasthop.verdicts", verdicts)
    with (
        fleet(broker, topic, tmp_path, ["0-1", "2-3"], "--publish", verdicts) as nodes,
        ClickHouse(tmp_path / "clickhouse") as clickhouse,
    ):
        post(nodes[0], events[::2] + orphan("ancient", minutes_ago=8 * 1440))
        expect_published(broker, verdicts, *nodes)
        clickhouse.query(tables.replace("SETTINGS\n", "SETTINGS kafka_flush_interval_ms = 500,"))
        post(nodes[1], events[1::2])
        nodes[0].kill()
        nodes[0].start()
        settle(nodes)
        lasthop("erase", "--label", "team=a", "--url", nodes[0].url)
        expect_published(broker, verdicts, *nodes)

        counts = whole_rows(nodes[0], "orphan_join")
        wait_for(lambda: clickhouse.query(join) == counts, "ClickHouse to give the same counts")
        assert len(counts) == 3 and all(row["never_delivered"] and row["seen"] for row in counts)
        some = "SELECT job_id, state, findings FROM jobs"
        own = sorted(
            (row for it in nodes for row in own_rows(it, some)), key=lambda it: it["job_id"]
        )
        wait_for(lambda: clickhouse.query(f"{some} ORDER BY job_id") == own, "the same jobs")
