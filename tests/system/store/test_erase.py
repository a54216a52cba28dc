"""`lasthop erase`: what goes, what stays, and that it stays gone."""

import json
import os
import pty
import subprocess

import duckdb
import pytest
from harness.lasthop import BINARY, Service, environment, lasthop, wait_for
from harness.page import event, orphan
from harness.receiver import notifying
from harness.records import caught_up, expect_metric, post, serve

MARK = "zebra"


def sent(job_id, thread, message_id, **fields):
    place = {"surface": "sms", "thread": thread, "message_id": message_id}
    return [
        *orphan(job_id, "sms", origin_thread=thread, **fields),
        event("delivery_attempted", job_id, 29, **place),
    ]


def receipt(thread, message_id):
    return event("delivered", None, 28, surface="sms", thread=thread, message_id=message_id)


THEIRS = {"labels": {"customer": MARK}, "summary": f"{MARK} asked"}
EVENTS = [
    *sent(f"{MARK}-1", f"+1{MARK}", f"m-{MARK}", **THEIRS),
    *sent(f"{MARK}-2", None, "digest", **THEIRS),
    *sent("kept", None, "digest"),
    *orphan("kept-too"),
    *[receipt(f"+1{MARK}", f"m-{MARK}")] * 2,
    receipt(None, "digest"),
    event("heartbeat", f"{MARK}-1", typo=1),
    event("delivered", f"{MARK}-1", part="x"),
    event("delivered", "kept-too", part="x"),
]


def everything(service):
    """Every table and view, as text."""
    relations = [row["name"] for row in service.sql("SHOW TABLES")]
    return json.dumps([service.status(), *(service.sql(f"FROM {name}") for name in relations)])


def assert_gone(service):
    wait_for(lambda: caught_up(service), "the service to catch up")
    assert service.sql("SELECT id, state FROM jobs ORDER BY id") == [
        {"id": "kept", "state": "delivered_not_seen"},
        {"id": "kept-too", "state": "never_delivered"},
    ]
    assert MARK not in everything(service) and service.job(f"{MARK}-1") is None
    assert (service.status()["rejected"], service.query("unmatched_receipts")) == (1, [])
    wait_for(lambda: service.metric_if_any("lasthop_results") == 2, "the counts")


def erase(service, *which, code=0):
    return lasthop("erase", *which, "--url", service.url, code=code).stderr


@pytest.fixture
def with_events(tmp_path):
    with Service("serve", "--data", tmp_path / "data") as it:
        post(it, EVENTS, 422)
        yield it


@pytest.mark.quick
def test_they_stay_gone_after_a_repeat_a_kill_and_a_rebuild(with_events, tmp_path):
    assert "Would erase 2 jobs and 1 receipt." in erase(
        with_events, "--label", f"customer={MARK}", "--dry-run"
    )
    assert MARK in everything(with_events)
    assert "Erased 2 jobs and 1 receipt." in erase(with_events, "--label", f"customer={MARK}")
    assert_gone(with_events)
    with_events.kill()
    lasthop("rebuild", "--data", tmp_path / "data")
    with_events.start()
    assert_gone(with_events)
    post(with_events, EVENTS[:-1], 422)
    assert_gone(with_events)
    expect_metric(with_events, "lasthop_after_erasure_total", 8)


def test_a_later_snapshot_has_no_trace_and_nor_has_a_store_restored_from_it(with_events, tmp_path):
    erase(with_events, f"{MARK}-1", f"{MARK}-2")
    (restored := tmp_path / "restored").mkdir()
    for path in [restored / "lasthop.duckdb", tmp_path / "parquet"]:
        lasthop("snapshot", path, "--url", with_events.url)
    for file in (tmp_path / "parquet").glob("*.parquet"):
        assert MARK not in str(
            duckdb.execute("SELECT t::VARCHAR FROM read_parquet(?) t", [str(file)]).fetchall()
        )
    with Service("serve", "--data", restored) as again:
        post(again, EVENTS[:1])
        assert_gone(again)
    assert not [
        file for file in restored.iterdir() if file.is_file() and MARK.encode() in file.read_bytes()
    ]


def test_a_thread_takes_its_jobs_in_any_role_and_its_unmatched_receipts(with_events):
    thread = f"+2{MARK}"
    post(
        with_events, [*orphan("owed", final_surface="sms", final_thread=thread), *orphan("strayed")]
    )
    post(
        with_events,
        [event("delivered", "strayed", surface="sms", thread=thread), receipt(thread, "x")],
    )
    post(with_events, [*sent("threadless", None, "y"), receipt(thread, "y")])
    assert "Erased 3 jobs and 2 receipts." in erase(with_events, "--thread", thread)
    assert thread not in everything(with_events) and with_events.job(f"{MARK}-1")


def test_a_mistake_erases_nothing(with_events):
    before = everything(with_events).count(MARK)
    assert "no job" in erase(with_events, f"{MARK}-1", "misspelt", code=2)
    assert "nothing matches" in erase(with_events, "--label", "customer=zebr")
    for which in [["--thread", " "], ["--label", "customer"], ["--label", "customer="], []]:
        erase(with_events, *which, code=2)
    assert everything(with_events).count(MARK) == before


@pytest.mark.parametrize(("answer", "code"), [(b"\n", 2), (b"y\n", 0)])
def test_it_asks_on_a_terminal(with_events, answer, code):
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    command = [BINARY, "erase", "kept-too", "--url", with_events.url]
    done = subprocess.run(command, stdin=theirs, env=environment(), capture_output=True, text=True)
    assert "Erase 1 job and 0 receipts for good?" in done.stderr and done.returncode == code
    assert (with_events.job("kept-too") is None) == (code == 0)


def test_a_standby_and_a_store_that_reads_the_topic_again_erase_them_too(broker, tmp_path):
    topic = broker.create_topic()
    with (
        serve(broker, topic, tmp_path / "a") as main,
        serve(broker, topic, tmp_path / "b") as standby,
    ):
        post(main, EVENTS, 422)
        wait_for(
            lambda: MARK in everything(standby) and main.status()["events"] == len(EVENTS) - 2,
            "them",
        )
        wait_for(lambda: caught_up(main), "the service")
        standby.kill()
        assert "Erased 2 jobs and 1 receipt." in erase(main, "--label", f"customer={MARK}")
        standby.start()
        with serve(broker, topic, tmp_path / "c") as again:
            for service in [main, standby, again]:
                assert_gone(service)


def test_an_open_notification_forgets_them(tmp_path, receiver):
    with notifying(tmp_path, f'[[notify]]\nurl = "{receiver.url}"\nburst = 0') as service:
        post(service, orphan(MARK) + orphan("kept"))
        assert MARK in receiver.notifications(1)[0]["text"]
        erase(service, MARK)
        wait_for(lambda: MARK not in everything(service), "the notifier")


def test_no_other_verdict_changes_on_any_replica(broker, tmp_path):
    def child(job_id, **fields):
        return event("job_finished", job_id, 31, labels={"customer": MARK}, **fields)

    events = [
        *orphan("relied-well", depends_on=["sound"]),
        *[child("sound"), event("delivered", "sound", 31)],
        *orphan("relied-badly"),
        child("crashed", parent_id="relied-badly", outcome="failed"),
    ]
    broken = [{"type": "delivered", "job_id": it, MARK: float("nan")} for it in ["sound", "named"]]
    topic = broker.create_topic()
    others = "SELECT id, next_action, findings FROM jobs WHERE labels IS NULL ORDER BY id"
    expected = [
        {"id": "named", "next_action": "reconcile", "findings": []},
        {"id": "relied-badly", "next_action": "deliver", "findings": ["unchecked_handoff"]},
        {"id": "relied-well", "next_action": "deliver", "findings": []},
    ]
    with serve(broker, topic, tmp_path / "first") as first:
        post(first, events + orphan("named"))
        assert first.request("/v1/events", json.dumps(broken).encode()).status == 422
        wait_for(lambda: first.sql(others) == expected, "the verdicts")
        lasthop("erase", "--label", f"customer={MARK}", "--url", first.url)
        assert first.stop() == 0
        lasthop("rebuild", "--data", tmp_path / "first")
        first.start()
        with serve(broker, topic, tmp_path / "late") as late:
            for replica in [first, late]:
                wait_for(lambda replica=replica: caught_up(replica), "the replica")
                assert replica.sql(others) == expected and MARK not in everything(replica)
                assert [it["job_ids"] for it in replica.query("rejects")] == [["named"]]
                assert "still rejected: 1" in lasthop("replay", "--url", replica.url).stderr


def test_a_mail_address_is_found_and_erased_in_any_letter_case(tmp_path):
    with Service("serve", "--data", tmp_path) as service:
        post(service, sent("one", "Ann@Client.example", "m1") + sent("two", "@Ann:host", "m2"))
        post(service, orphan("three", final_thread="ANN@client.example"))
        post(service, [*orphan("four"), event("seen", "four", thread="ann@CLIENT.example")])
        for parameter in ["text", "thread"]:
            found = service.query("find", **{parameter: "aNN@client.example"})
            assert {job["job_id"] for job in found} == {"one", "three", "four"}
            assert service.query("find", **{parameter: "@ann:host"}) == []
        lasthop("erase", "--thread", "aNN@client.example", "--url", service.url)
        assert service.sql("SELECT id FROM jobs") == [{"id": "two"}]
