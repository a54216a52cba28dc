"""Generated bots, each verdict compared with what the bot's reader really sees.

They run in a process of their own, which has only the integrations that they ask for.
LASTHOP_TEST_LONG=1 runs many more.
"""

from collections import defaultdict

import celery_bots
import graph_bots
import mail_bots
import pytest
import slack_bots
from aiosmtpd.controller import Controller
from harness import client
from harness.lasthop import free_port
from harness.promises import Run, answer_words, broken_promises, run_count


@pytest.fixture
def slack():
    with client.slack() as started:
        yield started


@pytest.fixture
def env(service, tmp_path):
    return {"LASTHOP_URL": service.url, "LASTHOP_SPOOL": str(tmp_path / "spool")}


def run_bots(module, env, *arguments):
    done = client.python(f"from {module.__name__} import main\nmain(*{arguments!r})", env)
    assert "Lasthop" not in done.stderr


def slack_runs(slack, bots, name_of=lambda bot: bot.channel, threads_of=lambda bot: {"1700.1"}):
    channels, runs = defaultdict(list), []
    for message in slack.messages:
        channels[message["channel"]].append(message)
    for bot in bots:
        seen = [it for it in channels[bot.channel] if it.get("thread_ts") in threads_of(bot)]
        stopped = " ".join(it["text"] for it in seen if not it.get("streaming"))
        answer = answer_words(bot.seed, bot.words)
        is_unfinished = not set(answer) <= set(stopped.replace("*", " ").split())
        text = " ".join(it["text"] for it in seen)
        runs.append(Run(bot, name_of(bot).lower(), answer, text, bot.is_healthy, is_unfinished))
    return runs


def test_slack_bots_keep_the_three_promises(service, slack, env, tmp_path):
    bots = [slack_bots.generate(seed) for seed in range(run_count(400, 4000))]
    for bot in bots:
        slack.faults[bot.target] = slack.faults[bot.channel] = list(bot.faults)
    run_bots(slack_bots, env, slack.url, len(bots))

    def threads_of(bot):
        # A request at the top of a channel may be answered there, or in its own thread.
        is_at_top = bot.entry in ("bolt", "lazy") and bot.place != "thread"
        return {None, "1700.1"} if is_at_top else {bot.thread_ts}

    runs = slack_runs(slack, bots, lambda bot: bot.target, threads_of)
    assert broken_promises(service, tmp_path / "data", runs) == []


def test_celery_workflows_keep_the_three_promises(service, slack, env, tmp_path):
    bots = [celery_bots.generate(seed) for seed in range(run_count(96, 800))]
    slack.faults |= {bot.channel: list(bot.faults) for bot in bots}
    with client.redis(tmp_path) as broker:
        env |= {"BROKER_URL": broker, "SLACK_URL": slack.url}
        with client.celery_worker("celery_bots", env, tmp_path / "worker.log"):
            run_bots(celery_bots, env, len(bots))
    assert broken_promises(service, tmp_path / "data", slack_runs(slack, bots)) == []


def test_graphs_keep_the_three_promises(service, slack, env, tmp_path):
    bots = [graph_bots.generate(seed) for seed in range(run_count(150, 1500))]
    slack.faults |= {bot.channel: list(bot.faults) for bot in bots}
    run_bots(graph_bots, env, slack.url, len(bots))
    assert broken_promises(service, tmp_path / "data", slack_runs(slack, bots)) == []


def test_senders_of_mail_keep_the_three_promises(service, env, tmp_path):
    bots = [mail_bots.generate(seed) for seed in range(run_count(150, 1500))]
    server = Controller(mail_bots.Mailboxes(bots), hostname="127.0.0.1", port=free_port())
    server.start()
    try:
        run_bots(mail_bots, env, server.port, len(bots))
    finally:
        server.stop()
    seen = server.handler.seen
    runs = [
        Run(bot, bot.mailbox, answer_words(bot.seed, bot.words), seen[bot.mailbox], bot.is_healthy)
        for bot in bots
    ]
    assert broken_promises(service, tmp_path / "data", runs) == []
