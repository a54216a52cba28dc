"""Celery, with a real worker and a real Redis."""

import lasthop
import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink
from celery_tasks import (
    answer,
    app,
    crash,
    die,
    die_once,
    flaky,
    hang,
    mail,
    quiet,
    reject,
    replace,
    spawn,
)
from harness import client
from harness.client import comes_to, row, verdict
from harness.lasthop import free_port, wait_for


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    home = tmp_path_factory.mktemp("celery")
    with client.connected(home) as started, client.redis(home) as broker:
        app.conf.update(broker_url=broker, result_backend=broker)
        env = {"BROKER_URL": broker, "LASTHOP_URL": started.url, "LASTHOP_SPOOL": f"{home}/spool"}
        env["CELERY_RESULT_BACKEND"] = broker
        with client.celery_worker("celery_tasks", env, home / "worker.log"):
            yield started
            app.close()


def ask(signature, **options):
    """Publishes it with an address, and gives the job's id, which is that of the first task."""
    with lasthop.address("slack", "C1", labels={"team": "a"}):
        result = signature.apply_async(**options)
    while result.parent:
        result = result.parent
    return result.id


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
        (die_once.s(), "complete", "delivered"),
        (reject.s(True), "complete", "delivered"),
        (reject.s(False), "failed", "not_attempted"),
        (replace.s(), "complete", "delivered"),
        (quiet.s() | quiet.s() | answer.s(), "complete", "delivered"),
        (quiet.s() | crash.s() | answer.s(), "failed", "not_attempted"),
    ],
    ids=str,
)
def test_a_task_owes_its_result_to_the_callers_address(service, signature, outcome, expected):
    job_id = ask(signature)
    assert finished(service, job_id) == outcome
    comes_to(service, job_id, expected)
    job = row(service, job_id)
    assert (job["surface"], job["labels"]) == ("slack", {"team": "a"})
    assert [event["type"] for event in job["events"]].count("job_finished") == 1


@pytest.mark.parametrize("signature", [quiet.s(), crash.s(), answer.s(), flaky.s(1)], ids=str)
def test_a_task_with_no_address_owes_nothing(service, signature):
    comes_to(service, signature.delay().id, "exempt")


def test_a_task_that_a_task_publishes_does_not_take_its_address(service):
    comes_to(service, ask(spawn.s("spawned")), "delivered")
    comes_to(service, "spawned", "exempt")


@pytest.mark.parametrize(
    "signature", [die.s(), quiet.s() | die.s(), hang.s().set(time_limit=1)], ids=str
)
def test_a_killed_child_leaves_an_abandoned_job_at_once(service, signature):
    comes_to(service, ask(signature), "abandoned")


def test_a_task_that_no_worker_takes_is_known(service):
    assert verdict(service, ask(answer.s(), queue="unread")) == "running"


def test_a_revoked_or_expired_task_is_an_orphan(service):
    running = ask(hang.s())
    wait_for(lambda: row(service, running)["events_total"] == 2, "the task to start")
    app.control.revoke(running, terminate=True, reply=True, limit=1, timeout=90)
    app.control.revoke("revoked", reply=True, limit=1, timeout=90)
    for job_id in running, ask(answer.s(), task_id="revoked"), ask(answer.s(), expires=-1):
        assert finished(service, job_id) == "incomplete"
        assert verdict(service, job_id) == "not_attempted"


def test_a_task_that_runs_in_its_caller(service):
    with lasthop.address("slack", "C1"):
        job_id = flaky.apply([1]).id
    assert verdict(service, job_id) == "delivered" and lasthop.current() is None


def test_a_task_that_a_job_publishes_sends_for_that_job(service):
    server = Controller(Sink(), hostname="127.0.0.1", port=free_port())
    server.start()
    with lasthop.job("report", final_surface="email") as job:
        last = (quiet.s() | mail.s(server.port)).delay()
    comes_to(service, job.id, "delivered")
    comes_to(service, last.parent.id, "exempt")
    server.stop()
