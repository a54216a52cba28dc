"""The plugin in the real Claude Code, installed as the manual says, with a stand-in model."""

import shlex
import time

import pytest
from harness import client
from harness.chats import serving
from harness.claude_code import REPLY, Model, claude, say, use, with_channel
from harness.lasthop import ROOT, lasthop, wait_for
from harness.manual import example

ANSWER = use(REPLY, chat_id="77", text="The total is 42.")


def launch(script, *, in_background):
    given = {"description": "Count", "prompt": script, "subagent_type": "general-purpose"}
    return use("Agent", **given, run_in_background=in_background)


def slowly():
    """So that its parent's turn has usually ended. The verdicts are the same if it has not."""
    time.sleep(1)
    return say("It is 42.")


CHILDREN = {"CHILD-OK": [say("It is 42.")], "CHILD-SLOW": [slowly], "CHILD-FAILS": [400]}
TURNS = {
    "ANSWERS": ([ANSWER], ["delivered"]),
    "FORGETS": ([say("The total is 42.")], ["not_attempted"]),
    "IS-REFUSED": ([use(REPLY, chat_id="77", text="refused")], ["send_failed"]),
    "HAS-AN-ERROR": ([400], ["not_attempted"]),
    "DELEGATES": ([launch("CHILD-OK", in_background=False), ANSWER], ["delivered", "seen"]),
    "IGNORES-A-FAILURE": (
        [launch("CHILD-FAILS", in_background=False), ANSWER],
        ["delivered unchecked_handoff", "seen"],
    ),
    "LAUNCHES": ([launch("CHILD-SLOW", in_background=True), ANSWER], ["unknown", "seen"]),
    "IS-DENIED": ([use("Bash", command="touch ../outside"), ANSWER], ["delivered", "seen"]),
}


@pytest.fixture(scope="module")
def model():
    with serving(Model(CHILDREN | {name: steps for name, (steps, _) in TURNS.items()})) as it:
        yield it


@pytest.fixture(scope="module")
def home(tmp_path_factory, model):
    home = tmp_path_factory.mktemp("home")
    (home / "clients").symlink_to(ROOT / "clients")
    steps = example("claude-code-install").splitlines()
    for step in [*steps, "claude plugin validate ./clients/claude-code"]:
        done = claude(home, model, {}, *shlex.split(step)[1:])
        assert done.returncode == 0, done.stdout + done.stderr
    return home


def verdicts(service):
    jobs = service.sql("SELECT id FROM jobs ORDER BY started_at")
    return [client.verdict(service, it["id"]) for it in jobs]


def run(home, model, env, prompt):
    return claude(
        home, model, env, "--print", prompt, "--permission-mode", "default", *with_channel()
    )


@pytest.mark.parametrize("name", TURNS)
def test_a_turn_from_a_channel(home, model, service, name):
    tag = f'<channel source="discord" chat_id="77" message_id="5" user="ann">\n{name}\n</channel>'
    run(home, model, {"LASTHOP_URL": service.url}, tag)
    expected = TURNS[name][1]
    # No sender is left that could still change a verdict.
    wait_for(lambda: not list(home.glob(f".local/state/**/*{service.port}.jsonl")), "the spool")
    assert verdicts(service) == expected


def test_a_turn_in_the_terminal_raises_nothing(home, model, service):
    env = {"LASTHOP_URL": service.url, "LASTHOP_SPOOL": str(home / "spool")}
    assert run(home, model, env, "FORGETS").stdout == "The total is 42.\n"
    lasthop("emit", env=env)
    assert verdicts(service) == []


def test_a_session_goes_on_without_the_command(home, model):
    done = run(home, model, {"PATH": "/usr/bin:/bin"}, "FORGETS")
    assert (done.returncode, done.stdout) == (0, "The total is 42.\n")
