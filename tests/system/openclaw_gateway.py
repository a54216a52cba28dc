"""The plugin in OpenClaw's real gateway. Run by `scripts/test --openclaw`; with RECORD=1 it also
writes the hooks that test_openclaw_plugin.py replays."""

import os
import shutil
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from harness.lasthop import Service, rows, wait_for
from harness.openclaw import BLOCK_BOT, BOT, PREVIEW_BOT, Gateway
from harness.openclaw_fakes import Model, Step, Telegram
from harness.openclaw_verdicts import PLUGIN, RECORDING, VERDICTS, verdicts

LONG = "\n\n".join(f"Paragraph {n}. {'word ' * 140}end {n}." for n in range(7))
TO_CHAT = {"mode": "announce", "channel": "telegram", "to": "50"}
ASKED = Step("I asked a helper.")
YIELD = Step(tool="sessions_yield")


class Stage:
    def __init__(self, service, gateway):
        self.service, self.gateway = service, gateway
        self.model, self.telegram = gateway.model, gateway.telegram

    def ask(self, chat, *steps, bot=BOT, topic=None):
        self.model.script(f"Question {chat}.", *steps)
        self.telegram.say(bot, chat, f"Question {chat}.", topic)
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

    def hooks(self):
        return (self.gateway.home / "hooks.jsonl").read_text()


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    home = tmp_path_factory.mktemp("openclaw")
    with (
        Service("serve", "--data", home / "data", env={"LASTHOP_WRITE_TOKEN": "w" * 20}) as service,
        Model() as model,
        Telegram() as telegram,
        Gateway(home, model, telegram, {"HOOKS": str(home / "hooks.jsonl")}) as gateway,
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
            shutil.copy(home / "hooks.jsonl", RECORDING)


def test_a_reply_that_arrives(stage):
    stage.ask(11, Step("The answer."))
    stage.expect("11", ["The answer."])
    stage.ask(-12, Step("In the topic."), topic=7)
    stage.expect("-12:topic:7", ["In the topic."])


def test_a_reply_that_is_refused_or_may_have_arrived(stage):
    stage.ask(13, Step("Refused answer."))
    wait_for(lambda: '"success":false' in stage.hooks(), "OpenClaw to give up")
    stage.expect("13", [])
    stage.ask(14, Step("Dropped answer."))
    wait_for(lambda: stage.hooks().count('"success":false') > 1, "OpenClaw to give up")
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
    send = Step(tool="message", arguments={"action": "send", "message": "By tool."})
    stage.ask(19, send, Step("NO_REPLY"))
    stage.expect("19", ["By tool."])


def test_a_message_that_joins_a_run_does_not_hide_the_loss_of_the_first_answer(stage):
    gate = threading.Event()
    stage.ask(20, Step("Refused first answer.", gate=gate), Step("Second answer."))
    stage.telegram.say(BOT, 20, "And more.")
    wait_for(lambda: "And more." in stage.hooks(), "the second message")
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


@pytest.mark.parametrize(
    ("name", "delivery", "step"),
    [
        ("sent", TO_CHAT, Step("Daily notes.")),
        ("silent", TO_CHAT, Step("NO_REPLY")),
        ("private", {"mode": "none"}, Step("Kept here.")),
        ("nowhere", {"mode": "announce"}, Step("For nobody.")),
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
