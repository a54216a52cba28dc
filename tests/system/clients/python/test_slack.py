"""The real slack_sdk, sync and async, against a stand-in that refuses, limits and drops."""

import asyncio
import base64
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import aiohttp
import lasthop
import pytest
from harness import client
from harness.client import row, verdict
from lasthop.integrations import slack as integration
from lasthop.testing import record
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry import builtin_async_handlers, builtin_handlers
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.webhook import WebhookClient
from slack_sdk.webhook.async_client import AsyncWebhookClient

SEND_ERRORS = SlackApiError, OSError, aiohttp.ClientError


@pytest.fixture(scope="module", autouse=True)
def instrumented():
    """A second call must change nothing."""
    integration.instrument()
    integration.instrument()


@pytest.fixture(scope="module")
def slack():
    with client.slack() as started:
        yield started


@pytest.fixture
def channel():
    return "C" + uuid.uuid4().hex.upper()


@pytest.fixture(params=["sync", "async"])
def call(request, slack):
    def call(method="chat_postMessage", retries=False, **arguments):
        arguments = {"text": "the answer"} | arguments
        if request.param == "sync":
            handlers = [
                builtin_handlers.ConnectionErrorRetryHandler(),
                builtin_handlers.RateLimitErrorRetryHandler(),
            ]
            if method == "webhook":
                return WebhookClient(slack.url + "hook").send(**arguments)
            web = WebClient(base_url=slack.url, retry_handlers=handlers if retries else [])
            return getattr(web, method)(**arguments)
        handlers = [
            builtin_async_handlers.AsyncConnectionErrorRetryHandler(),
            builtin_async_handlers.AsyncRateLimitErrorRetryHandler(),
        ]
        if method == "webhook":
            return asyncio.run(AsyncWebhookClient(slack.url + "hook").send(**arguments))
        web = AsyncWebClient(base_url=slack.url, retry_handlers=handlers if retries else [])
        return asyncio.run(getattr(web, method)(**arguments))

    return call


def reply(channel, **more):
    return lasthop.job("reply", origin_surface="slack", origin_thread=f"{channel}/1700.1", **more)


@pytest.mark.parametrize(
    "faults, retries, posted, expected",
    [
        ([], False, 1, "delivered"),
        (["not_in_channel"], False, 0, "send_failed"),
        (["ratelimited"], False, 0, "send_failed"),
        (["ratelimited"], True, 1, "delivered"),
        (["internal_error"], False, 0, "unknown"),
        (["service_unavailable"], False, 0, "unknown"),
        (["drop"], False, 1, "unknown"),
        (["drop"], True, 2, "delivered blind_resend"),
        (["drop", "not_in_channel"], True, 1, "unknown blind_resend"),
    ],
)
def test_what_a_post_comes_to(connected, slack, channel, call, faults, retries, posted, expected):
    slack.faults[channel] = list(faults)
    with reply(channel) as job, suppress(*SEND_ERRORS):
        call(channel=channel, thread_ts="1700.1", retries=retries)
    assert verdict(connected, job.id) == expected
    assert [it["channel"] for it in slack.messages].count(channel) == posted


@pytest.mark.parametrize(
    "fault, action",
    [("is_archived", "escalate"), ("never_heard_of", "escalate"), ("ratelimited", "reconcile")],
)
def test_only_a_refusal_that_is_known_to_pass_is_not_permanent(
    connected, slack, channel, call, fault, action
):
    slack.faults[channel] = [fault]
    job = reply(channel, failure_policy="retry", deliver_by=-1)
    with job, pytest.raises(SlackApiError):
        job.finish()
        call(channel=channel, thread_ts="1700.1")
    assert row(connected, job.id)["next_action"] == action


@pytest.mark.quick
def test_the_place_is_where_slack_says_that_it_went(connected, slack, channel, call):
    by_name = f"#{channel[1:].lower()}"
    with reply(channel) as named:
        call(channel=by_name, thread_ts="1700.1")
    with reply(channel) as top_level:
        call(channel=channel)
    with lasthop.job("reply", origin_surface="slack", origin_thread=f"{channel}/9.9") as deleted:
        call(channel=channel, thread_ts="9.9")
    slack.faults[by_name] = ["drop"]
    with reply(channel) as dropped, pytest.raises(SEND_ERRORS):
        call(channel=by_name, thread_ts="1700.1")
    verdicts = [verdict(connected, job.id) for job in (named, top_level, deleted, dropped)]
    assert verdicts == ["delivered", "misrouted", "misrouted", "unknown"]


def test_a_note_does_not_pass_for_the_result_or_for_word_of_a_failure(connected, channel, call):
    def post(text):
        call(channel=channel, thread_ts="1700.1", text=text)

    with reply(channel) as unsent:
        post("Looking into it…")
        unsent.finish(result="the answer")
    with reply(channel) as sent:
        post("Looking into it")
        sent.finish(result="the answer")
        post("*the answer*")
    with reply(channel) as sent_first:
        post("the answer")
        sent_first.finish(result="the answer")
    with reply(channel) as marked, lasthop.progress():
        post("Looking into it")
    with reply(channel) as asking, asking.ask("Which?") as question:
        post("Which?")
        question.answered()
        asking.received(question)
    with reply(channel) as halved:
        halved.finish(result="the first half of it, and the second half of it")
        post("the first half of it,")
    with pytest.raises(KeyError), reply(channel) as crashed:
        post("Nobody could tell that this is a note.")
        raise KeyError
    with pytest.raises(KeyError), reply(channel) as apologised:
        try:
            raise KeyError
        except KeyError:
            post("Sorry, that failed")
            raise
    expected = {
        unsent: "not_attempted",
        sent: "delivered",
        sent_first: "delivered",
        marked: "not_attempted",
        asking: "not_attempted",
        halved: "partial",
        crashed: "wrong_content",
        apologised: "delivered",
    }
    assert [verdict(connected, job.id) for job in expected] == list(expected.values())


@pytest.mark.parametrize(
    "thread, faults, expected",
    [("1700.1", [], "delivered"), (None, [], "misrouted"), ("1700.1", ["no"], "partial")],
)
def test_an_edit_is_a_send_to_its_messages_thread(
    connected, slack, channel, call, thread, faults, expected
):
    with reply(channel) as job, suppress(SlackApiError):
        with lasthop.progress():
            placeholder = call(channel=channel, thread_ts=thread, text="…")
        call("chat_update", channel=channel, ts=placeholder["ts"], text="the ans")
        slack.faults[channel] = list(faults)
        call("chat_update", channel=channel, ts=placeholder["ts"])
    assert verdict(connected, job.id) == expected


def test_sends_that_slack_does_not_place_or_promise(connected, channel, call):
    with reply(channel) as hooked:
        call("webhook")
    with reply(channel) as ephemeral:
        call("chat_postEphemeral", channel=channel, thread_ts="1700.1", user="U1")
    assert verdict(connected, hooked.id) == "unknown"
    for job in hooked, ephemeral:
        [attempt] = [it for it in row(connected, job.id)["events"] if "labels" in it]
        assert "lasthop_unwitnessable" in attempt["labels"]
    assert verdict(connected, ephemeral.id) == "unknown"


def test_a_send_in_a_child_is_for_the_job_that_has_the_address(connected, channel, call):
    with reply(channel) as parent, lasthop.job("format") as child:
        call(channel=channel, thread_ts="1700.1")
    assert (verdict(connected, parent.id), verdict(connected, child.id)) == ("delivered", "seen")


def test_reads_sends_outside_a_job_and_sends_reported_by_hand_are_left_alone(
    connected, channel, call
):
    with record() as events:
        call(channel=channel)
        with reply(channel) as job:
            call("conversations_replies", channel=channel, ts="1700.1")
            with job.send("slack", channel):
                call(channel=channel)
    assert [it["type"] for it in events] == ["job_started", "delivery_attempted", "job_finished"]
    assert "the answer" not in str(events)


@pytest.fixture
def web(slack):
    return WebClient(base_url=slack.url, retry_handlers=[])


def in_a_thread(function, **arguments):
    thread = threading.Thread(target=function, kwargs=arguments)
    thread.start()
    thread.join()


def test_an_address_may_be_a_user_or_a_name_that_slack_has_resolved(connected, web, channel):
    user, name = f"U{channel[1:]}", f"#{channel[1:].lower()}"
    with lasthop.address("slack", user) as opened:
        direct = web.conversations_open(users=user)["channel"]["id"]
        web.chat_postMessage(channel=direct, text="the answer")
    with lasthop.address("slack", name) as unresolved:
        web.chat_postMessage(channel=channel, text="the answer")
    web.chat_postMessage(channel=name, text="Hello")
    with lasthop.address("slack", name) as resolved:
        web.chat_postMessage(channel=channel, text="the answer")
    with lasthop.address("slack", user) as another:
        web.chat_postMessage(channel="UOTHER", text="the answer")
    verdicts = [verdict(connected, it.job.id) for it in (opened, unresolved, resolved, another)]
    assert verdicts == ["delivered", "unknown", "delivered", "misrouted"]


def test_a_file_that_is_shared_with_several_channels(connected, web, slack, channel):
    for shared, expected in [(["COTHER", channel], "delivered"), (["COTHER"], "misrouted")]:
        with lasthop.address("slack", channel) as block:
            web.files_upload_v2(content=b"1,2", filename="report.csv", channels=shared)
        assert verdict(connected, block.job.id) == expected
    with lasthop.address("slack", channel) as block, suppress(FileNotFoundError):
        web.chat_postMessage(channel=channel, text="Here is the report:")
        web.files_upload_v2(file="/nowhere/report.csv", channel=channel)
    assert verdict(connected, block.job.id) == "partial"


def test_a_thread_sends_for_the_one_job_that_is_owed_there(connected, web, channel):
    answer = {"channel": channel, "thread_ts": "1700.1", "text": "the answer"}
    with reply(channel) as ended:
        pass
    in_a_thread(web.chat_postMessage, **answer)
    with reply(channel) as first, reply(channel) as second:
        in_a_thread(web.chat_postMessage, **answer)
    # Any code may post to a channel, so a job that has ended takes no such message for its own.
    with lasthop.address("slack", channel) as lost:
        pass
    web.chat_postMessage(channel=channel, text="Lunch is here.")
    verdicts = [verdict(connected, job.id) for job in (ended, first, second, lost.job)]
    assert verdicts == ["delivered", "unknown", "unknown", "not_attempted"]


def test_work_in_a_pool_keeps_its_job_open_and_may_fail_it(connected, channel):
    go = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        with reply(channel) as handled, pytest.raises(KeyError):
            pool.submit({}.pop, "key").result()
        with reply(channel) as forgotten:
            pool.submit(lambda: go.wait() and {}["key"])
        with reply(channel) as cancelled:
            assert pool.submit(print).cancel()
        assert verdict(connected, forgotten.id) == "running"
        go.set()
    outcomes = [row(connected, job.id)["outcome"] for job in (handled, forgotten, cancelled)]
    assert outcomes == ["complete", "failed", "complete"]


def test_an_answer_that_is_deleted_later_is_lost(connected, web, channel):
    with reply(channel) as job:
        posted = web.chat_postMessage(channel=channel, thread_ts="1700.1", text="the answer")
    web.chat_update(channel=channel, ts=posted["ts"], text="the answer, corrected")
    assert verdict(connected, job.id) == "delivered"
    web.chat_delete(channel=channel, ts=posted["ts"])
    assert verdict(connected, job.id) == "send_failed"


def test_a_token_carries_a_declared_result_and_none_of_its_text(connected, web, channel):
    halves = "This is the confidential first half. ", "And this is the second half of it."
    for count, expected in [(1, "partial"), (2, "delivered")]:
        with reply(channel) as job:
            web.chat_postMessage(channel=channel, thread_ts="1700.1", text="Confidential note")
            job.finish(result="".join(halves))
            token = job.token()
        assert b"onfidential" not in base64.urlsafe_b64decode(token)
        with lasthop.resume(token):
            for half in halves[:count]:
                web.chat_postMessage(channel=channel, thread_ts="1700.1", text=f"*{half}*")
        assert verdict(connected, job.id) == expected
        assert "onfidential" not in str(row(connected, job.id))


def test_another_process_knows_a_placeholder_from_the_spools_directory(connected, slack, tmp_path):
    script = f"""from lasthop.integrations import slack
from slack_sdk import WebClient
slack.instrument()
with lasthop.address("slack", "CSTOCK", job_id=NAME):
    for text in TEXTS:
        WebClient(base_url={slack.url!r}).chat_postMessage(channel="CSTOCK", text=text)
lasthop.flush(90)
"""
    env = {"LASTHOP_URL": connected.url, "LASTHOP_SPOOL": str(tmp_path)}
    for name, texts in [("taught", ["Hetkinen", "the answer"]), ("silent", ["Hetkinen"])]:
        client.python(f"NAME, TEXTS = {name!r}, {texts!r}\n{script}", env)
    assert [verdict(connected, it) for it in ("taught", "silent")] == ["delivered", "unknown"]
    assert b"etkinen" not in (tmp_path / "placeholders").read_bytes()
