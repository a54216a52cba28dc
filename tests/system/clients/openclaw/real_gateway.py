"""The plugin in OpenClaw's real gateway. Run by `scripts/test --openclaw`; with RECORD=1 it also
writes the hooks that test_plugin.py replays."""

import os
import shutil
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from harness.lasthop import Service, rows, wait_for
from harness.openclaw import (
    APP,
    AUTO_THREAD,
    BLOCK_BOT,
    BOT,
    PREVIEW_BOT,
    STREAM_APP,
    THREAD_APP,
    Gateway,
)
from harness.openclaw_chats import Discord, Slack
from harness.openclaw_fakes import Model, Step, Telegram
from harness.openclaw_verdicts import OTHER, PLUGIN, RECORDING, REQUEST, THREAD, VERDICTS, verdicts

LONG = "\n\n".join(f"Paragraph {n}. {'word ' * 140}end {n}." for n in range(7))
TO_CHAT = {"mode": "announce", "channel": "telegram", "to": "50"}
ASKED = Step("I asked a helper.")
YIELD = Step(tool="sessions_yield")
# What OpenClaw tells the asker when the agent has used a tool and has no last words.
NO_SUMMARY = (
    "The tool run finished, but no final summary was produced. "
    "I did not repeat any completed actions."
)


def by_tool(**route):
    arguments = {"action": "send", "message": "By tool."} | route
    return Step(tool="message", arguments=arguments), Step("NO_REPLY")


class Stage:
    def __init__(self, service, gateway):
        self.service, self.gateway = service, gateway
        self.model, self.telegram = gateway.model, gateway.telegram
        self.slack, self.discord = gateway.slack, gateway.discord

    def ask(self, chat, *steps, bot=BOT, topic=None):
        self.model.script(f"Question {chat}.", *steps)
        self.telegram.say(bot, chat, f"Question {chat}.", topic)
        wait_for(lambda: steps[0].asked, "the model to be asked", 300)

    def ask_slack(self, channel, *steps, app=APP, thread=None):
        self.model.script(f"Question {channel}.", *steps)
        url = self.gateway.events_url(app)
        self.slack.say(url, channel, f"Question {channel}.", REQUEST, thread)
        wait_for(lambda: steps[0].asked, "the model to be asked", 300)

    def ask_discord(self, channel, *steps, message=None):
        self.model.script(f"Question {channel}.", *steps)
        self.discord.say(channel, f"Question {channel}.", message or f"6{channel[1:]}")
        wait_for(lambda: steps[0].asked, "the model to be asked", 300)

    def spawn(self, task, *steps, **options):
        self.model.script(f"Task {task}.", *steps)
        return Step(tool="sessions_spawn", arguments={"task": f"Task {task}."} | options)

    def expect(self, place, shown=None):
        with suppress(AssertionError):
            wait_for(lambda: verdicts(self.service).get(place) == VERDICTS[place], place)
        assert verdicts(self.service).get(place) == VERDICTS[place]
        if shown is not None:
            assert self.telegram.shown(int(place.split(":")[0])) == shown

    def expect_threads(self, place, threads):
        """The verdict, and all that the bot has said in that channel and its threads."""
        chat = self.discord if place.isdigit() else self.slack
        with suppress(AssertionError):
            wait_for(lambda: chat.threads(place) == threads, place)
        self.expect(place)
        assert chat.threads(place) == threads

    def wait_for_failure(self, chat):
        def has_failed():
            lines = self.hooks().splitlines()
            return any(chat in line and '"success":false' in line for line in lines)

        wait_for(has_failed, "OpenClaw to give up")

    def hooks(self):
        return (self.gateway.home / "hooks.jsonl").read_text()


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    home = tmp_path_factory.mktemp("openclaw")
    hooks = home / "hooks.jsonl"
    with (
        Service("serve", "--data", home / "data", env={"LASTHOP_WRITE_TOKEN": "w" * 20}) as service,
        Model() as model,
        Telegram() as telegram,
        Slack(hooks) as slack,
        Discord(hooks) as discord,
        Gateway(home, model, telegram, slack, discord, {"HOOKS": str(hooks)}) as gateway,
    ):
        gateway.install(PLUGIN / "test/recorder", "recorder")
        gateway.install(PLUGIN, "lasthop")
        gateway.command("config", "set", "plugins.entries.lasthop.config.url", service.url)
        gateway.command("config", "set", "plugins.entries.lasthop.config.writeToken", "w" * 20)
        gateway.start()
        telegram.refused.add("Refused")
        telegram.dropped.add("Dropped")
        yield Stage(service, gateway)
        if os.environ.get("RECORD"):
            shutil.copy(hooks, RECORDING)


def test_a_reply_that_arrives(stage):
    stage.ask(11, Step("The answer."))
    stage.expect("11", ["The answer."])
    stage.ask(-12, Step("In the topic."), topic=7)
    stage.expect("-12:topic:7", ["In the topic."])


def test_a_reply_that_is_refused_or_may_have_arrived(stage):
    stage.ask(13, Step("Refused answer."))
    stage.wait_for_failure("telegram:13")
    stage.expect("13", [])
    stage.ask(14, Step("Dropped answer."))
    stage.wait_for_failure("telegram:14")
    stage.expect("14")
    assert stage.telegram.shown(14)


def test_a_failure_is_told_and_silence_owes_nothing(stage):
    stage.ask(15, Step(status=400))
    stage.expect("15")
    stage.ask(-16, Step("NO_REPLY"))
    stage.expect("-16", [])
    stage.ask(22, Step("NO_REPLY"))
    stage.expect("22")


def test_streaming_goes_on_as_before(stage):
    text = "**Bold** and [a link](https://example.com).\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\nDone."
    stage.ask(-17, Step(f"[[reply_to_current]] {text}", pause=0.5), bot=PREVIEW_BOT, topic=3)
    stage.expect("-17:topic:3")
    assert -17 in stage.telegram.edited
    stage.ask(18, Step(LONG, pause=0.1), bot=BLOCK_BOT)
    stage.expect("18")


def test_a_reply_through_the_message_tool(stage):
    stage.ask(19, *by_tool())
    stage.expect("19", ["By tool."])


def test_a_message_that_joins_a_run_does_not_hide_the_loss_of_the_first_answer(stage):
    gate = threading.Event()
    stage.ask(20, Step("Refused first answer.", gate=gate), Step("Second answer."))
    stage.telegram.say(BOT, 20, "And more.")
    wait_for(lambda: "And more." in stage.hooks(), "the second message")
    # That hook comes before the message joins the run, and none tells when it has.
    gate.wait(5)
    gate.set()
    stage.expect("20")


def test_a_run_that_its_user_stops_owes_nothing(stage):
    stage.ask(21, Step("Too late.", gate=threading.Event()))
    stage.telegram.say(BOT, 21, "/stop")
    stage.expect("21")


def test_a_subagents_result_that_arrives(stage):
    stage.ask(31, stage.spawn("a", Step("Result a.")), ASKED, Step("It says a."))
    stage.expect("31", [ASKED.text, "Result a."])
    stage.ask(-32, stage.spawn("b", Step("Result b.")), ASKED, Step("It says b."))
    stage.expect("-32", [ASKED.text, "It says b."])


def test_a_turn_that_yields_owes_the_answer_and_not_its_note(stage):
    helpers = [stage.spawn(task, Step(f"Result {task}.\n", pause=3)) for task in "cd"]
    stage.ask(33, *helpers, YIELD, Step("Both agree."))
    stage.expect("33")
    assert stage.telegram.shown(33)[-1] == "Both agree."
    inner = stage.spawn("e", Step("Result e.\n", pause=3))
    stage.ask(-34, stage.spawn("f", inner, YIELD, Step("Result f.")), YIELD, Step("It says f."))
    stage.expect("-34", ["It says f."])


def test_a_subagent_that_fails_or_was_asked_for_nothing(stage):
    stage.ask(35, stage.spawn("g", Step(status=400)), ASKED, Step("It failed."))
    stage.expect("35")
    stage.ask(36, stage.spawn("h", Step("Result h."), expectsCompletionMessage=False), ASKED)
    stage.expect("36", [ASKED.text])


def test_a_subagents_result_that_is_lost_on_its_way_to_the_chat(stage):
    stage.ask(-37, stage.spawn("i", Step("Result i.")), ASKED, Step(status=400))
    stage.expect("-37", [ASKED.text])
    stage.ask(38, stage.spawn("j", Step("Refused result.")), ASKED, Step("Refused retelling."))
    stage.expect("38", [ASKED.text])


def test_a_subagents_result_that_joins_its_requesters_run(stage):
    gate = threading.Event()
    busy = Step("Still working.", gate=gate)
    stage.ask(39, stage.spawn("k", Step("Result k.")), busy, Step("It says k."))
    owed = "subagent complete not_attempted"
    wait_for(lambda: owed in verdicts(stage.service).get("39", []), "the result")
    # No hook tells when the announcement has joined the run's queue.
    gate.wait(5)
    gate.set()
    stage.expect("39", ["Still working.", "It says k."])


def test_a_slack_reply_that_arrives(stage):
    for channel in ["D00000061", "C00000062"]:
        stage.ask_slack(channel, Step("The **answer**."))
        stage.expect_threads(channel, {channel: ["The *answer*."]})
    stage.ask_slack("C00000063", Step("In the thread."), thread=THREAD)
    stage.expect_threads(f"C00000063/{THREAD}", {f"C00000063/{THREAD}": ["In the thread."]})
    stage.ask_slack("C00000064", Step("In its own."), app=THREAD_APP)
    stage.expect_threads(f"C00000064/{REQUEST}", {f"C00000064/{REQUEST}": ["In its own."]})


def test_a_slack_reply_that_is_edited_or_streamed(stage):
    text = "A first line that is long enough for a preview.\nA second.\nA third.\nThe last."
    stage.ask_slack("C00000065", Step(text, pause=0.7), app=STREAM_APP)
    stage.expect_threads("C00000065", {"C00000065": [text]})
    assert ("C00000065", "chat.update") in stage.slack.calls
    stage.ask_slack("C00000066", Step(text), app=STREAM_APP, thread=THREAD)
    stage.expect_threads(f"C00000066/{THREAD}", {f"C00000066/{THREAD}": [text]})
    assert ("C00000066", "chat.startStream") in stage.slack.calls


def test_a_slack_reply_that_has_a_file_or_goes_through_the_message_tool(stage):
    (stage.gateway.home / ".openclaw/workspace/chart.txt").write_text("A chart.")
    stage.ask_slack("C00000067", Step("Here.\nMEDIA:./chart.txt"), thread=THREAD)
    stage.expect_threads(f"C00000067/{THREAD}", {f"C00000067/{THREAD}": ["Here."]})
    assert ("C00000067", "files.completeUploadExternal") in stage.slack.calls
    stage.ask_slack("C00000068", *by_tool(), thread=THREAD)
    stage.expect_threads(f"C00000068/{THREAD}", {f"C00000068/{THREAD}": ["By tool."]})


def test_a_reply_that_the_agent_puts_in_the_wrong_slack_thread(stage):
    step = Step(f"[[reply_to:{OTHER}]] Elsewhere.")
    stage.ask_slack("C00000069", step, app=THREAD_APP, thread=THREAD)
    stage.expect_threads(f"C00000069/{THREAD}", {f"C00000069/{OTHER}": ["Elsewhere."]})
    for channel, route, wrong in [
        ("C00000070", {"threadId": OTHER}, f"C00000070/{OTHER}"),
        ("C00000071", {"topLevel": True}, "C00000071"),
    ]:
        stage.ask_slack(channel, *by_tool(**route), thread=THREAD)
        place = f"{channel}/{THREAD}"
        stage.expect_threads(place, {wrong: ["By tool."], place: [NO_SUMMARY]})


def test_a_reply_that_slack_puts_outside_its_thread(stage):
    stage.slack.deleted.add(OTHER)
    stage.ask_slack("C00000072", Step("No parent."), thread=OTHER)
    stage.expect_threads(f"C00000072/{OTHER}", {"C00000072": ["No parent."]})
    stage.slack.deleted.clear()


def test_a_slack_reply_that_is_refused_or_may_have_arrived(stage):
    stage.ask_slack("C00000073", Step("Refused answer."), thread=THREAD)
    stage.wait_for_failure("C00000073")
    stage.expect_threads(f"C00000073/{THREAD}", {})
    stage.ask_slack("C00000074", Step("Dropped answer."), thread=THREAD)
    stage.wait_for_failure("C00000074")
    stage.expect_threads(f"C00000074/{THREAD}", {f"C00000074/{THREAD}": ["Dropped answer."]})


def test_a_failure_is_told_in_its_slack_thread(stage):
    stage.ask_slack("C00000075", Step(status=400), thread=THREAD)
    stage.expect(f"C00000075/{THREAD}")
    assert list(stage.slack.threads("C00000075")) == [f"C00000075/{THREAD}"]


def test_requests_that_queue_in_one_slack_session_keep_their_threads(stage):
    chat, gate = "D00000076", threading.Event()
    stage.ask_slack(chat, Step("First.", gate=gate), Step("Second."), Step("Third."), thread=THREAD)
    for n, thread in [(2, OTHER), (3, None)]:
        text = f"And number {n}."
        stage.slack.say(stage.gateway.events_url(APP), chat, text, f"1790000000.00000{n}", thread)
        wait_for(lambda text=text: text in stage.hooks(), "the next message")
    gate.set()
    threads = {f"{chat}/{THREAD}": ["First."], f"{chat}/{OTHER}": ["Second."], chat: ["Third."]}
    for place in threads:
        stage.expect_threads(place, threads)


def test_a_subagents_result_that_arrives_in_its_slack_thread(stage):
    helper = stage.spawn("m", Step("Result m.\n", pause=2))
    stage.ask_slack("D00000077", helper, ASKED, Step("It says m."), thread=THREAD)
    place = f"D00000077/{THREAD}"
    stage.expect_threads(place, {place: [ASKED.text, "It says m."]})


def test_a_discord_reply_that_arrives(stage):
    for channel in ["100000000000000081", "200000000000000082", "300000000000000083"]:
        stage.ask_discord(channel, Step("The answer."))
        stage.expect_threads(channel, {channel: ["The answer."]})
    own = f"3{AUTO_THREAD[1:]}"
    stage.ask_discord(AUTO_THREAD, Step("In its own."), message=own)
    stage.expect_threads(AUTO_THREAD, {own: ["In its own."]})


def test_a_discord_reply_that_is_in_the_wrong_thread_or_refused(stage):
    stage.ask_discord("200000000000000085", *by_tool(threadId="300000000000000085"))
    stage.expect_threads("200000000000000085", {"300000000000000085": ["By tool."]})
    stage.ask_discord("200000000000000086", Step("Refused answer."))
    stage.wait_for_failure("200000000000000086")
    stage.expect_threads("200000000000000086", {})


def test_each_copy_on_slack_and_discord_is_where_its_event_says(stage):
    sql = "FROM events WHERE type = 'delivered' AND surface IN ('slack', 'discord')"
    copies = [copy for copy in stage.service.sql(sql) if copy["message_id"]]
    assert {copy["surface"] for copy in copies} == {"slack", "discord"}
    messages = stage.slack.messages | stage.discord.messages
    # A request's own thread counts as the channel that the request is in.
    own = {f"3{AUTO_THREAD[1:]}": AUTO_THREAD}
    for copy in copies:
        thread = messages[copy["message_id"]].thread
        assert copy["thread"] == own.get(thread, thread)


@pytest.mark.parametrize(
    ("name", "delivery", "step"),
    [
        ("sent", TO_CHAT, Step("Daily notes.")),
        ("silent", TO_CHAT, Step("NO_REPLY")),
        ("private", {"mode": "none"}, Step("Kept here.")),
        ("nowhere", {"mode": "announce", "channel": "telegram"}, Step("For nobody.")),
        ("broken", TO_CHAT, Step(status=400)),
        ("refused", TO_CHAT, Step("Refused notes.")),
    ],
)
def test_a_cron_run(stage, name, delivery, step):
    stage.model.script(f"Schedule {name}.", step)
    stage.gateway.call(
        "cron.add",
        name=name,
        schedule={"kind": "at", "at": (datetime.now(UTC) + timedelta(seconds=2)).isoformat()},
        sessionTarget="isolated",
        wakeMode="now",
        payload={"kind": "agentTurn", "message": f"Schedule {name}."},
        delivery=delivery,
    )
    stage.expect(name)


def test_the_history_of_those_runs_has_the_same_jobs(stage):
    sql = "SELECT id, state, outcome FROM jobs WHERE job_name NOT SIMILAR TO '(chat|subagent).*'"
    sql += " ORDER BY id"
    home = stage.gateway.home / ".openclaw"
    assert rows("audit", "--from", "openclaw-cron", home, "--sql", sql) == stage.service.sql(sql)


def test_a_subagents_result_that_is_lost_with_the_gateway(stage):
    stage.ask(40, stage.spawn("l", Step("Result l.")), Step("Never.", gate=threading.Event()))
    stage.expect("40", [])
    stage.gateway.kill()
    assert verdicts(stage.service) == VERDICTS
    soon = "SELECT due_at < now() + INTERVAL 3 MINUTE AS soon FROM jobs WHERE state = 'running'"
    assert stage.service.sql(soon) == [{"soon": True}]
    assert stage.service.sql("FROM rejected") == []
