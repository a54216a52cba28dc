"""The Python client's jobs, sends, children, questions and tokens, judged by a real service."""

import asyncio
import threading
import uuid
from datetime import datetime, timedelta

import lasthop
import pytest
from harness import client
from harness.client import row, verdict
from harness.lasthop import wait_for
from lasthop.testing import record

THREAD = "C42/1700.1"
SLACK = {"origin_surface": "slack", "origin_thread": THREAD}


def deliver(job, thread=THREAD, **more):
    with job.send("slack", thread, **more) as send:
        send.delivered(message_id=uuid.uuid4())


def timeout(job):
    with pytest.raises(TimeoutError), job.send("slack", THREAD):
        raise TimeoutError


@pytest.mark.quick
@pytest.mark.parametrize(
    "act, expected",
    [
        (deliver, "delivered"),
        (lambda job: None, "not_attempted"),
        (lambda job: deliver(job, "C7"), "misrouted"),
        (lambda job: job.send("slack", THREAD).failed(permanent=True), "send_failed"),
        (lambda job: job.send("slack", THREAD).accepted(message_id=5), "unknown"),
        (lambda job: job.send("slack", THREAD), "unknown"),
        (timeout, "unknown"),
        (lambda job: (timeout(job), deliver(job)), "delivered blind_resend"),
        (lambda job: (deliver(job), deliver(job)), "delivered duplicate_delivery"),
        (lambda job: deliver(job, part=1, parts=2), "partial"),
        (lambda job: [deliver(job, part=n, parts=2) for n in (1, 2)], "delivered"),
        # Slips, none of which may pass as healthy.
        (lambda job: deliver(job, None), "unknown"),
        (lambda job: job.send("", THREAD).delivered(), "unknown"),
        (lambda job: deliver(job, part=1), "partial"),
        (lambda job: deliver(job, parts=2), "unknown"),
    ],
)
def test_what_a_send_comes_to(connected, act, expected):
    with lasthop.job("reply", **SLACK) as job:
        job.finish(result="the answer")
        act(job)
    assert verdict(connected, job.id) == expected


def test_a_receipt_settles_an_accepted_send(connected):
    with lasthop.job("alert", origin_surface="sms") as job:
        job.send("sms").accepted(message_id="SM1")
    connected.post([{"type": "delivered", "surface": "sms", "message_id": "SM1", "witness": "x"}])
    assert (verdict(connected, job.id), row(connected, job.id)["confirmed_by"]) == (
        "delivered",
        "x",
    )


@pytest.mark.parametrize(
    "error, outcome",
    [
        (ValueError("secret"), "failed"),
        (KeyboardInterrupt(), "incomplete"),
        (SystemExit(3), "incomplete"),
        (SystemExit(0), "complete"),
    ],
)
def test_an_exception_passes_through_and_gives_the_outcome(connected, error, outcome):
    with pytest.raises(type(error)), lasthop.job("reply", **SLACK) as job:
        raise error
    assert row(connected, job.id)["outcome"] == outcome
    assert "secret" not in str(row(connected, job.id))


def test_a_retry_under_one_id_supersedes_the_failure_and_its_notice(connected):
    with pytest.raises(OSError), lasthop.job("reply", job_id="again", **SLACK) as job:
        raise OSError
    deliver(job)
    assert verdict(connected, "again") == "delivered"
    with lasthop.job("reply", job_id="again", **SLACK) as job:
        job.finish(result="the answer")
    assert verdict(connected, "again") == "not_attempted"
    deliver(job)
    assert verdict(connected, "again") == "delivered"


def test_a_child_in_line_returns_its_result_by_itself(connected):
    with lasthop.job("plan", **SLACK) as parent:
        with lasthop.job("search") as child:
            assert lasthop.current() is child
        assert lasthop.current() is parent
        deliver(parent)
    assert lasthop.current() is None
    assert (verdict(connected, parent.id), verdict(connected, child.id)) == ("delivered", "seen")


def test_a_child_in_a_task_is_owed_until_its_parent_has_received_it(connected):
    async def search(name):
        async with lasthop.job("search", job_id=name) as child:
            await asyncio.sleep(0)
        return child

    async def plan(name, taken):
        async with lasthop.job("plan", job_id=name, **SLACK) as parent:
            children = await asyncio.gather(search(f"{name}-1"), search(f"{name}-2"))
            for child in children[:taken]:
                parent.received(child)
            deliver(parent)

    async def both():
        await asyncio.gather(plan("careful", 2), plan("hasty", 1))

    asyncio.run(both())
    names = "careful", "careful-2", "hasty", "hasty-1", "hasty-2"
    assert [verdict(connected, name) for name in names] == [
        "delivered",
        "seen",
        "delivered unchecked_handoff",
        "seen",
        "not_attempted",
    ]


def test_a_token_carries_a_job_to_a_thread_without_finishing_it(connected):
    def work(token):
        with lasthop.resume(token), lasthop.job("search", job_id="threaded"):
            pass

    with lasthop.job("plan", **SLACK) as parent:
        thread = threading.Thread(target=work, args=[parent.token()])
        thread.start()
        thread.join()
        assert verdict(connected, parent.id) == "running"
        assert verdict(connected, "threaded") == "not_attempted"
        assert row(connected, "threaded")["parent_id"] == parent.id


def test_a_job_that_is_handed_off_is_finished_by_another_process(connected):
    with lasthop.job("reply", labels={"team": 7}, **SLACK) as job:
        token = job.hand_off()
    assert verdict(connected, job.id) == "running"
    script = f"with lasthop.resume({token!r}) as job: job.send('slack', {THREAD!r}).delivered()"
    client.python(f"{script}\nlasthop.flush(90)", {"LASTHOP_URL": connected.url})
    assert verdict(connected, job.id) == "delivered"
    assert row(connected, job.id)["labels"] == {"team": "7"}

    with lasthop.job("reply", **SLACK) as forgotten:
        forgotten.hand_off(within=0)
    assert verdict(connected, forgotten.id) == "abandoned"


def test_an_unreadable_token_is_an_orphan_and_no_exception(connected, caplog):
    with lasthop.resume(None) as job:
        pass
    assert "cannot read" in caplog.text and verdict(connected, job.id) == "not_attempted"


def test_a_question_is_owed_until_it_is_received(connected):
    with lasthop.job("build", **SLACK) as job:
        question = job.ask("Which region?", surface="telegram", within=timedelta(hours=4))
        assert verdict(connected, question.id) == "running"
        [waiting] = connected.query("waiting", work_surface="telegram")
        assert waiting["job_id"] == question.id
        lasthop.Question(question.id).answered()
        assert verdict(connected, question.id) == "not_attempted"
        job.received(question)
        approval = job.ask("Deploy?", gated=True)
        approval.answered()
        job.received(approval, relayed_by="assistant")
    assert verdict(connected, question.id) == "seen"
    assert verdict(connected, approval.id) == "relayed_approval relayed_approval"


def test_an_address_block_gives_its_jobs_their_address_and_not_their_children(connected):
    soon = datetime.now() + timedelta(hours=1)
    with (
        lasthop.address("slack", THREAD, deliver_by=soon),
        lasthop.job("reply") as job,
        lasthop.job("search") as child,
    ):
        pass
    assert [row(connected, it.id)["surface"] for it in (job, child)] == ["slack", "agent"]
    due = datetime.fromisoformat(row(connected, job.id)["due_at"])
    assert abs(due - soon.astimezone()) < timedelta(milliseconds=1)


def test_an_address_block_around_plain_code_is_a_job(connected):
    with lasthop.address("slack", THREAD) as silent:
        assert verdict(connected, silent.job.id) == "running"
    with lasthop.address("slack", "C42/None", name="digest", job_id="plain"):
        deliver(lasthop.current(), "C42")
    with pytest.raises(KeyError), lasthop.address("slack", THREAD) as crashed:
        raise KeyError
    with lasthop.address("slack", THREAD) as needless:
        lasthop.no_reply("It was only a greeting.")
    assert verdict(connected, silent.job.id) == "not_attempted"
    assert (verdict(connected, "plain"), row(connected, "plain")["job_name"]) == (
        "delivered",
        "digest",
    )
    assert row(connected, crashed.job.id)["outcome"] == "failed"
    assert verdict(connected, needless.job.id) == "exempt"


@pytest.mark.parametrize("is_start_sent", [False, True])
def test_a_job_in_an_address_block_is_the_only_one_that_is_owed(connected, is_start_sent):
    thread = uuid.uuid4().hex
    with lasthop.address("slack", thread, notify="always"):
        if is_start_sent:
            lasthop.flush(90)
        with lasthop.job("reply") as job:
            pass
    lasthop.flush(90)
    owed = connected.sql(f"SELECT id FROM jobs WHERE thread = '{thread}' AND state <> 'exempt'")
    assert owed == [{"id": job.id}]


def test_an_address_that_is_entered_twice_at_once_makes_two_jobs(connected):
    place = lasthop.address("slack", THREAD)

    async def reply(sends):
        with place:
            await asyncio.sleep(0)
            if sends:
                deliver(lasthop.current())
            return lasthop.current().id

    async def both():
        return await asyncio.gather(reply(True), reply(False))

    assert [verdict(connected, it) for it in asyncio.run(both())] == ["delivered", "not_attempted"]


def test_silence_advises_a_send_only_if_every_send_would_have_been_reported(connected):
    script = """
for name, act in [("usual", id), ("early", lasthop.Job.finish), ("lent", lasthop.Job.token)]:
    with lasthop.job("n", job_id=name, origin_surface="slack", deliver_by=-1) as job:
        act(job)
from lasthop.integrations import smtplib
with lasthop.job("n", job_id="watched", origin_surface="slack", deliver_by=-1):
    smtplib.instrument()
lasthop.flush(90)
"""
    client.python(script, {"LASTHOP_URL": connected.url})
    actions = [row(connected, it)["next_action"] for it in ("usual", "early", "lent", "watched")]
    assert actions == ["deliver", "reconcile", "reconcile", "reconcile"]


def test_a_job_with_no_address_at_all_is_still_owed(connected):
    with lasthop.job("forgot") as job:
        pass
    assert verdict(connected, job.id) == "not_attempted"


def test_a_job_that_hangs_is_abandoned_after_its_max_runtime(connected):
    with lasthop.job("hung", max_runtime=0.05, **SLACK) as job:
        wait_for(lambda: verdict(connected, job.id) == "abandoned", "the lease to end")


def test_the_test_helper_records_and_sends_nothing(connected):
    with record() as events, lasthop.job("reply", job_id="recorded", **SLACK) as job:
        job.finish(result={"b": 1, "a": 2})
        deliver(job)
        lasthop.job("other").finish(result={"a": 2, "b": 1})
    kinds = "job_started job_finished delivery_attempted delivered job_started job_finished"
    assert [event["type"] for event in events] == kinds.split()
    assert len({event.get("content_hash") for event in events} - {None}) == 1
    assert verdict(connected, "recorded") == "absent"


class Hostile:
    def __repr__(self):
        raise RuntimeError

    __str__ = __eq__ = __bool__ = __repr__


@pytest.mark.parametrize("value", [Hostile(), object(), "\ud800", b"\xff", float("nan"), [], None])
def test_no_value_raises_into_the_application(value):
    reached = []
    script = {"origin_surface": value, "labels": value, "deliver_by": value, "misspelt": value}
    with record(), lasthop.address(value, value):
        with lasthop.job(value, job_id=value, max_runtime=value, **script) as job:
            job.ask(value, within=value, question_id=value).answered()
            job.received(value, relayed_by=value)
            lasthop.no_reply(value)
            with job.send(value, value, part=value, attempt_id=value) as send:
                send.delivered(value)
                send.failed(value, value)
            with lasthop.resume(job.token()), lasthop.resume(value):
                job.hand_off(value)
            job.finish(value, outcome=value, summary=value, depends_on=value)
            reached.append("inside")
        lasthop.flush(value)
    assert reached == ["inside"]
