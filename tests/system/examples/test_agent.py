"""examples/slack_agent, as it stands, with a real worker and Redis, and with faults planted."""

import ast
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from harness import client
from harness.client import comes_to, row
from harness.lasthop import ROOT, wait_for

AGENT = ROOT / "examples/slack_agent/agent.py"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    home = tmp_path_factory.mktemp("agent")
    with ExitStack() as stack:
        service = stack.enter_context(client.connected(home))
        slack = stack.enter_context(client.slack())
        env = {
            "LASTHOP_URL": service.url,
            "LASTHOP_SPOOL": str(home / "spool"),
            "BROKER_URL": stack.enter_context(client.redis(home)),
            "SLACK_URL": slack.url,
            "SLACK_TIMEOUT": "10",
        }
        stack.enter_context(client.celery_worker("agent", env, home / "worker.log"))
        yield SimpleNamespace(service=service, slack=slack, env=env)


def mention(world, channel, thread="1700.1", *event_id):
    command = [sys.executable, AGENT, channel, thread, "Why?", *event_id]
    env = client.python_environment(world.env)
    return subprocess.check_output(command, env=env, text=True, timeout=300).strip()


def posts(world, channel):
    return [it.get("thread_ts") for it in world.slack.messages if it["channel"] == channel]


def test_it_has_five_lines_for_lasthop():
    lines = ast.unparse(ast.parse(AGENT.read_text())).splitlines()
    assert sum("lasthop" in line or "instrument" in line for line in lines) == 5


@pytest.mark.quick
def test_healthy_runs_have_no_finding(world):
    for job_id in [mention(world, "CGOOD") for _ in range(4)]:
        comes_to(world.service, job_id, "delivered")
    assert posts(world, "CGOOD") == 4 * ["1700.1"]


def test_a_wrong_thread(world):
    comes_to(world.service, mention(world, "CWRONG", "1600.9"), "misrouted")
    assert posts(world, "CWRONG") == [None]


def test_a_killed_worker(world):
    barrier = world.slack.barriers["CKILLED"] = threading.Barrier(2)
    job_id = mention(world, "CKILLED")

    def worker():
        events = (row(world.service, job_id) or {"events": []})["events"]
        beats = [it for it in events if it["type"] == "heartbeat"]
        return next((it["worker"] for it in beats if "worker" in it), None)

    os.kill(int(wait_for(worker, "the task to start").split(":")[-1]), signal.SIGKILL)
    comes_to(world.service, job_id, "abandoned")
    barrier.abort()
    assert row(world.service, job_id)["next_action"] == "inspect" and not posts(world, "CKILLED")


def test_a_timeout(world):
    world.slack.faults["CSLOW"] = ["hang"]
    comes_to(world.service, mention(world, "CSLOW"), "unknown")
    assert posts(world, "CSLOW") == ["1700.1"]


def test_a_race(world):
    world.slack.barriers["CRACE"] = threading.Barrier(2)
    for _ in range(2):
        mention(world, "CRACE", "1700.1", "Ev1")
    doubled = {"duplicate_delivery", "duplicate_work"}
    wait_for(lambda: doubled <= set(row(world.service, "Ev1")["findings"]), "both findings")
    assert posts(world, "CRACE") == 2 * ["1700.1"]
