"""Follows each page of the manual as a reader would, with stand-ins for what is outside."""

import gzip
import re
import sqlite3
from contextlib import ExitStack, closing

import pytest
from harness.chats import TOKEN, serving
from harness.discord_chat import DiscordChat
from harness.kafka import topic_name
from harness.lasthop import BINARY, ROOT
from harness.manual import PAGES, blocks
from harness.slack_chat import SlackChat
from harness.terminal import INTERPRETERS, Terminal

EVENTS = (ROOT / "schemas/examples/last-hop.events.jsonl").read_bytes()
ORPHAN = """lasthop emit job_finished --job-id r-1 --origin-surface slack --deliver-by 0s \
  --label team=billing --label env=prod --label customer=42"""
DATABASE = """
CREATE TABLE jobs AS SELECT 'r-1' AS id, '2026-09-01 10:00:00' AS finished_at;
CREATE TABLE deliveries AS SELECT 'r-1' AS job_id, '2026-09-01 10:00:02' AS delivered_at;
CREATE TABLE tasks AS SELECT id AS uuid, finished_at AS done, 'sms' AS channel FROM jobs;
CREATE TABLE outbox AS SELECT job_id AS task, 'sms' AS channel, delivered_at AS sent
    FROM deliveries;
"""
# What a reader of each page is taken to have already.
GIVEN = {
    **dict.fromkeys(["backups", "erasing", "runbook", "teams"], ORPHAN),
    "page": f"{ORPHAN}; lasthop dismiss r-1",
    "sql": f"lasthop serve; {ORPHAN}",
    "schedules": "echo '#!/bin/sh' >report.sh; chmod +x report.sh",
    "operations": """mkdir spool; export LASTHOP_SPOOL=$PWD/spool
        cp events.jsonl spool/1-a@old-host_19470.jsonl""",
}
IS_NEW_SERVICE = {"README", "walkthrough", "sql"}


def is_followed(page):
    return any(not it.name and it.language in ("sh", "toml", *INTERPRETERS) for it in blocks(page))


def add_chats(terminal, stack):
    slack, discord = (stack.enter_context(serving(it())) for it in (SlackChat, DiscordChat))
    for number in range(10):
        asked = slack.ask("ann", 600 - number)
        if number > 1:
            slack.say("bot", "The total is 42.", 500, thread=asked)
    fast = "--calls-per-minute 600000"
    terminal.stand_ins |= {
        "=xoxb-...": f"={TOKEN}",
        "DISCORD_TOKEN=...": f"DISCORD_TOKEN={TOKEN}",
        "--from slack": f"--from slack --api-url {slack.url} {fast}",
        "watch slack": f"watch slack --api-url {slack.url} {fast}",
        "--from discord": f"--from discord --api-url {discord.url} {fast}",
    }


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(it, id=it.stem, marks=[pytest.mark.quick] * (it.parent.name != "guides"))
        for it in PAGES
        if is_followed(it)
    ],
)
def test_a_page_works_as_it_is_written(page, tmp_path, receiver, request):
    with ExitStack() as stack:
        terminal = stack.enter_context(Terminal(tmp_path, BINARY))
        terminal.stand_ins |= {
            "/var/lib/lasthop": "store",
            "https://hooks.slack.com/services/...": receiver.url,
            "TWILIO_AUTH_TOKEN=...": f"TWILIO_AUTH_TOKEN={'0' * 32}",
            "lasthop.verdicts": topic_name(),
        }
        (terminal.directory / "events.jsonl").write_bytes(EVENTS)
        (terminal.directory / "events.jsonl.gz").write_bytes(gzip.compress(EVENTS))
        with closing(sqlite3.connect(terminal.directory / "app.sqlite")) as database:
            database.executescript(DATABASE)
        if page.stem == "witness":
            add_chats(terminal, stack)
        if "kafka:9092" in page.read_text():
            address = request.getfixturevalue("broker").address
            terminal.stand_ins["kafka:9092"] = f"{address} --topic {topic_name()}"
        elif page.stem not in IS_NEW_SERVICE:
            terminal.type("lasthop serve --data earlier")
        terminal.type(GIVEN.get(page.stem, ""))
        terminal.follow(page)


@pytest.mark.quick
def test_every_other_example_has_a_test_or_says_that_it_cannot():
    tests = "".join(it.read_text() for it in (ROOT / "tests/system").rglob("*.py"))
    asked_for = set(re.findall(r'example\("([\w-]+)"\)', tests))
    named = {block.name for page in PAGES for block in blocks(page)} - {None}
    assert named == asked_for
    for page in PAGES:
        for before, block in zip([None, *blocks(page)], blocks(page), strict=False):
            where = f"{page.name}, line {block.line}"
            if "untested" in block.marks:
                assert block.text_after.startswith("The tests cannot run this"), where
            elif block.language == "text" and not block.marks:
                assert before.marks in ([], ["retry"]) and before.language != "text", where
            elif not block.name and block.marks != ["figure"]:
                assert block.language in ("sh", "toml", *INTERPRETERS), where
