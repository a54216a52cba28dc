"""Celery, with a real worker and a real Redis."""

from datetime import UTC, datetime, timedelta

import lasthop
import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink
from celery import chord
from celery_tasks import (
    answer,
    app,
    crash,
    die,
    die_once,
    fan_out,
    flaky,
    hang,
    mail,
    quiet,
    reject,
    replace,
    retry_in_a_block,
    spawn,
)
from harness import client
from harness.client import comes_to, row, verdict
from harness.lasthop import free_port, wait_for
from lasthop import _queueing


@pytest.fixture(scope="module")
def with_worker(tmp_path_factory):
    home = tmp_path_factory.mktemp("celery")
    with client.connected(home) as started, client.redis(home) as broker:
        app.conf.update(broker_url=broker, result_backend=broker)
        env = {"BROKER_URL": broker, "LASTHOP_URL": started.url, "LASTHOP_SPOOL": f"{home}/spool"}
        env["CELERY_RESULT_BACKEND"] = broker
        with client.celery_worker("celery_tasks", env, home / "worker.log"):
            yield started
            app.close()


def ask(signature, **options):
    """Publishes it with an address, and gives the job's id, which is that of one of its tasks."""
    with lasthop.address("slack", "C1", labels={"team": "a"}) as block:
        result = signature.apply_async(**options)
    ids = [result.id]
    while result := result.parent:
        ids.append(result.id)
    assert block.job.id in ids
    return block.job.id


def events(service, job_id):
    return row(service, job_id)["events"]


def finished(service, job_id):
    return wait_for(lambda: (row(service, job_id) or {}).get("outcome"), "the finish")


@pytest.mark.parametrize(
    "signature, outcome, expected",
    [
        (answer.s(), "complete", "delivered"),
        (quiet.s(), "complete", "not_attempted"),
        (crash.s(), "failed", "not_attempted"),
        (flaky.s(2), "complete", "delivered"),
        (flaky.s(3), "failed", "not_attempted"),
        (retry_in_a_block.s(), "complete", "delivered"),
        (die_once.s(), "complete", "delivered"),
        (reject.s(True), "complete", "delivered"),
        (reject.s(False), "failed", "not_attempted"),
        (replace.s(), "complete", "delivered"),
        (fan_out.s(), "complete", "not_attempted"),
        (chord([quiet.s(), quiet.s(), quiet.s()], answer.s()), "complete", "delivered"),
        (chord([quiet.s(), crash.s(), quiet.s()], answer.s()), "failed", "not_attempted"),
        (quiet.s() | quiet.s() | answer.s(), "complete", "delivered"),
        (quiet.s() | crash.s() | answer.s(), "failed", "not_attempted"),
    ],
    ids=str,
)
def test_a_task_owes_its_result_to_the_callers_address(with_worker, signature, outcome, expected):
    job_id = ask(signature)
    assert finished(with_worker, job_id) == outcome
    comes_to(with_worker, job_id, expected)
    job = row(with_worker, job_id)
    assert (job["surface"], job["labels"]) == ("slack", {"team": "a"})
    assert [event["type"] for event in job["events"]].count("job_finished") == 1


@pytest.mark.quick
@pytest.mark.parametrize("signature", [quiet.s(), crash.s(), answer.s(), flaky.s(1)], ids=str)
def test_a_task_with_no_address_owes_nothing(with_worker, signature):
    comes_to(with_worker, signature.delay().id, "exempt")


def test_a_task_that_a_task_publishes_is_not_owed_apart(with_worker):
    comes_to(with_worker, ask(spawn.s("spawned")), "delivered")
    assert verdict(with_worker, "spawned") == "absent"


@pytest.mark.parametrize(
    "signature", [die.s(), quiet.s() | die.s(), hang.s().set(time_limit=1)], ids=str
)
def test_a_killed_child_leaves_an_abandoned_job_at_once(with_worker, signature):
    comes_to(with_worker, ask(signature), "abandoned")


def test_a_task_that_no_worker_takes_is_known(with_worker):
    assert verdict(with_worker, ask(answer.s(), queue="unread")) == "running"


def test_a_revoked_or_expired_task_is_an_orphan(with_worker):
    running = ask(hang.s())

    def has_started():
        return any(
            it["type"] == "heartbeat" and "worker" in it for it in events(with_worker, running)
        )

    wait_for(has_started, "the task to start")
    app.control.revoke(running, terminate=True, reply=True, limit=1, timeout=90)
    app.control.revoke("revoked", reply=True, limit=1, timeout=90)
    for job_id in running, ask(answer.s(), task_id="revoked"), ask(answer.s(), expires=-1):
        assert finished(with_worker, job_id) == "incomplete"
        assert verdict(with_worker, job_id) == "not_attempted"


def test_a_task_that_runs_in_its_caller(with_worker):
    with lasthop.address("slack", "C1"):
        job_id = flaky.apply([1]).id
    assert verdict(with_worker, job_id) == "delivered" and lasthop.current() is None


def test_a_task_that_a_job_publishes_sends_for_that_job(with_worker):
    server = Controller(Sink(), hostname="127.0.0.1", port=free_port())
    server.start()
    with lasthop.job("report", final_surface="email") as job:
        (quiet.s() | mail.s(server.port)).delay()
    comes_to(with_worker, job.id, "delivered")
    server.stop()


@pytest.mark.parametrize("tasks", [[crash], [quiet, crash]], ids=["first", "second"])
def test_the_crash_of_a_task_that_a_job_queued_is_its_failure(with_worker, tasks):
    with lasthop.job("report", final_surface="email", deliver_by=-1) as job:
        for task in tasks:
            task.apply_async(countdown=0)
            if task is quiet:
                finished(with_worker, job.id)
    wait_for(lambda: row(with_worker, job.id)["outcome"] == "failed", "the failure")
    assert row(with_worker, job.id)["next_action"] == "reconcile"


def test_a_caller_that_declares_its_result_after_queueing_is_no_second_run(with_worker):
    with lasthop.job("report", final_surface="slack") as job:
        quiet.delay()
        finished(with_worker, job.id)
        job.finish(result="the report")
        job.send("slack").delivered()
    assert verdict(with_worker, job.id) == "delivered"


def test_a_sender_with_a_countdown_keeps_its_job_from_being_overdue(with_worker):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    with lasthop.job("report", final_surface="email") as alone:
        answer.apply_async(eta=tomorrow)
    with lasthop.job("report", final_surface="email") as second:
        quiet.delay()
        quiet.delay()
        answer.apply_async(eta=tomorrow)
    with lasthop.job("report", final_surface="email") as early:
        early.finish(result="the report")
        answer.apply_async(eta=tomorrow)
    finished(with_worker, second.id)
    assert verdict(with_worker, alone.id) == "running"
    for job in alone, second, early:
        found = row(with_worker, job.id)
        assert found["next_action"] == "wait" and datetime.fromisoformat(found["due_at"]) > tomorrow


def test_a_caller_that_is_still_at_work_keeps_its_job_from_being_overdue(with_worker, monkeypatch):
    monkeypatch.setattr(_queueing, "CALLER_MICROS", 0)
    lasthop.configure(url=with_worker.url, heartbeat=0.1)
    later = datetime.now(UTC) + timedelta(minutes=59)
    try:
        with lasthop.job("report", final_surface="email") as job:
            quiet.delay()
            finished(with_worker, job.id)
            wait_for(lambda: row(with_worker, job.id)["due_at"] > later.isoformat(), "a later time")
    finally:
        lasthop.configure(url=with_worker.url)
