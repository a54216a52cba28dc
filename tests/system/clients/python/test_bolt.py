"""The real Bolt: which events are requests, and what a repeat, an error and a lazy listener do."""

import itertools
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import lasthop
import pytest
from harness import client
from harness.client import row, verdict
from harness.manual import example
from lasthop.integrations import bolt
from slack_bolt import App, Assistant, BoltRequest
from slack_bolt.lazy_listener import LazyListenerRunner
from slack_sdk import WebClient
from slack_sdk.signature import SignatureVerifier

SECRET = "a-signing-secret"
numbers = itertools.count(1)


@pytest.fixture(scope="module")
def slack():
    with client.slack() as started:
        yield started


class Workspace:
    """An app, and one message in a channel of its own that Slack tells it of."""

    def __init__(self, service, slack, **options):
        self.service, self.channel = service, f"CBOLT{next(numbers)}"
        self.job_id = f"slack/{self.channel}/1700.1/A1"
        web = WebClient(token="xoxb-test", base_url=slack.url)
        self.pool = ThreadPoolExecutor(4)
        self.app = App(client=web, signing_secret=SECRET, listener_executor=self.pool, **options)
        bolt.instrument(self.app, labels={"team": "a"})
        bolt.instrument(self.app, labels={"team": "a"})

    def body(self, **more):
        event = {"type": "app_mention", "channel": self.channel, "ts": "1700.1", "user": "U1"}
        body = {"type": "event_callback", "team_id": "T1", "api_app_id": "A1"}
        body["authorizations"] = [{"user_id": "UBOT", "is_bot": True, "team_id": "T1"}]
        return body | {"event": event | {"text": "<@UBOT> Why?"} | more}

    def tell(self, headers=None, secret=SECRET, **more):
        body, now = json.dumps(self.body(**more)), str(int(time.time()))
        signature = SignatureVerifier(secret).generate_signature(timestamp=now, body=body)
        signed = {"x-slack-request-timestamp": now, "x-slack-signature": signature}
        signed["content-type"] = "application/json"
        return self.app.dispatch(BoltRequest(body=body, headers=signed | (headers or {})))

    def verdict(self):
        self.pool.shutdown()
        return verdict(self.service, self.job_id)


@pytest.fixture
def it(connected, slack):
    return Workspace(connected, slack)


def answer(say):
    say("the answer")


def silent():
    pass


@pytest.mark.quick
@pytest.mark.parametrize(
    "event, expected",
    [
        ({}, "not_attempted"),
        ({"type": "message", "channel_type": "im", "text": "Why?"}, "not_attempted"),
        ({"type": "message", "channel_type": "im", "subtype": "file_share"}, "not_attempted"),
        ({"type": "message", "channel_type": "channel"}, "not_attempted"),
        ({"type": "message", "channel_type": "channel", "text": "Lunch?"}, "absent"),
        ({"type": "message", "channel_type": "im", "subtype": "message_changed"}, "absent"),
        ({"bot_id": "B2"}, "absent"),
        ({"edited": {"user": "U1"}}, "absent"),
        ({"secret": "forged"}, "absent"),
    ],
    ids=str,
)
def test_which_events_owe_an_answer(it, event, expected):
    it.app.event(re.compile(".*"))(silent)
    it.tell(**event)
    assert it.verdict() == expected


def test_a_mention_that_no_listener_takes_is_owed(it):
    assert it.tell().status == 404
    assert it.verdict() == "not_attempted"
    assert row(it.service, it.job_id)["labels"] == {"team": "a"}


def test_a_listener_may_say_that_no_answer_is_needed(it):
    it.app.event("app_mention")(lambda: lasthop.no_reply("It was only thanks."))
    it.tell()
    assert it.verdict() == "exempt"


def test_middleware_may_answer(it):
    it.app.use(lambda say, ack: say("You may not ask that.") and ack())
    it.tell()
    assert it.verdict() == "delivered"


@pytest.mark.parametrize(
    "drops, expected", [(True, "delivered"), (False, "delivered duplicate_delivery")]
)
def test_slacks_repeat_of_a_slow_event_is_the_same_job(it, drops, expected):
    repeated = threading.Event()

    @it.app.event("app_mention")
    def reply(request, say):
        if "x-slack-retry-num" not in request.headers:
            repeated.wait()
            say("the answer")
        elif not drops:
            say("the answer, in other words")

    it.tell()
    it.tell({"x-slack-retry-num": "1"})
    assert verdict(it.service, it.job_id).startswith("running")
    repeated.set()
    assert it.verdict() == expected


@pytest.mark.parametrize("order", [1, -1])
def test_a_mention_that_also_comes_as_a_message_is_one_job(connected, slack, order):
    it = Workspace(connected, slack, process_before_response=True)
    it.app.event("app_mention")(answer)
    it.app.event("message")(silent)
    for kind in ["app_mention", "message"][::order]:
        it.tell(type=kind)
    assert it.verdict() == "delivered"


@pytest.mark.parametrize("before_response", [False, True])
@pytest.mark.parametrize("apologises, expected", [(False, "not_attempted"), (True, "delivered")])
def test_a_crash_is_a_failure_that_the_error_handler_may_tell_of(
    connected, slack, before_response, apologises, expected
):
    it = Workspace(connected, slack, process_before_response=before_response)
    it.app.event("app_mention")(lambda say: say("Working on it…") and {}["key"])
    it.app.error(lambda context: apologises and context.say("Sorry, that failed.") and None)
    it.tell()
    assert (it.verdict(), row(connected, it.job_id)["outcome"]) == (expected, "failed")


def test_an_answer_by_respond_is_unknown(it, slack):
    @it.app.event("app_mention")
    def reply(context):
        context["response_url"] = f"{slack.url}hook/{it.channel}"
        context.pop("respond", None)
        context.respond("the answer")

    it.tell()
    assert it.verdict() == "unknown" and slack.messages[-1]["channel"] == it.channel


def test_a_listener_with_an_address_of_its_own_owes_one_answer(it):
    @it.app.event("app_mention")
    def reply(say):
        with lasthop.address("slack", f"{it.channel}/1700.1", job_id=it.channel):
            say("the answer", thread_ts="1700.1")

    it.tell()
    assert (it.verdict(), verdict(it.service, it.channel)) == ("exempt", "delivered")


def test_an_assistants_listener_and_a_lazy_method(it):
    class Handlers:
        def reply(self, say):
            say("the answer")

    assistant = Assistant()
    assistant.user_message(lazy=[Handlers().reply])(silent)
    it.app.use(assistant)
    it.tell(type="message", channel_type="im", thread_ts="1700.0")
    assert it.verdict() == "delivered"


def test_a_lazy_listener_that_runs_in_another_invocation(connected, slack):
    it, started = Workspace(connected, slack, process_before_response=True), []

    class Remote(LazyListenerRunner):
        logger = it.app.logger

        def start(self, function, request):
            started.append(function.__name__)

    it.app.listener_runner.lazy_listener_runner = Remote()
    it.app.event("app_mention")(
        ack=lambda say: say("I have your question.") and None, lazy=[answer]
    )
    it.tell()
    assert verdict(connected, it.job_id) == "running"
    it.tell({"x-slack-bolt-lazy-only": "1", "x-slack-bolt-lazy-function-name": started[0]})
    assert it.verdict() == "delivered"


def test_the_manuals_bot_and_its_hand_off(it, slack):
    """Only Socket Mode is replaced, by one event, since the stand-in has none."""
    bot, hand_off = example("python-bolt-bot"), example("python-hand-off")
    setting = f"""import functools, os, slack_sdk, slack_bolt.adapter.socket_mode as socket_mode
from slack_bolt import BoltRequest
os.environ.update(SLACK_BOT_TOKEN="xoxb-test", SLACK_APP_TOKEN="xapp-test")
init, local = slack_sdk.WebClient.__init__, dict(base_url={slack.url!r})
slack_sdk.WebClient.__init__ = lambda self, **given: init(self, **given | local)
class Once:
    def __init__(self, app, token): self.app = app
    def start(self):
        self.app.dispatch(BoltRequest(body={it.body()!r}, mode="socket_mode"))
        self.app.listener_runner.listener_executor.shutdown()
socket_mode.SocketModeHandler = Once
"""
    use = f"""
import queue
requests, client, think = queue.Queue(), app.client, str.upper
accept("{it.channel}", "1700.2", "Why?")
work(*requests.get())
import celery
tasks, channel, thread_ts, question = celery.Celery(), "{it.channel}", "1700.3", "Why?"
tasks.conf.task_always_eager = True
@tasks.task
def answer(question): client.chat_postMessage(channel=channel, thread_ts=thread_ts, text=question)
{example("python-address")}
lasthop.flush(90)
"""
    client.python(setting + bot + hand_off + use, {"LASTHOP_URL": it.service.url})
    # A block that was reported before it took its task's id leaves a job that owes nothing.
    jobs = it.service.sql(f"SELECT id FROM jobs WHERE owed AND thread LIKE '{it.channel}/%'")
    assert [verdict(it.service, job["id"]) for job in jobs] == 3 * ["delivered"]
