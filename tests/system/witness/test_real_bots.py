"""Bots on the platforms' real libraries, with the witness beside them."""

import asyncio
import json
import time
from contextlib import suppress

import aiohttp
import discord
import pytest
from harness import client
from harness.chats import TOKEN
from harness.lasthop import Service
from harness.witness import Witness, audit
from slack_sdk import WebClient

PLACEHOLDER = "Ich schaue nach."
# What the bot does with each of ten requests.
HABITS = [
    "post",
    "ignore",
    "edit",
    "thread",
    "placeholder",
    "follow",
    "split",
    "thread",
    "post",
    "edit",
]
HASTY = "--answer-within", "1ms"


def run_slack_bot(chat, habit, ts):
    web = WebClient(TOKEN, base_url=chat.url)
    [asked] = web.conversations_history(channel=chat.channel, limit=1)["messages"]
    assert asked["ts"] == ts
    thread = None if habit == "post" else ts

    def post(text):
        return web.chat_postMessage(channel=chat.channel, thread_ts=thread, text=text)["ts"]

    if habit == "edit":
        web.chat_update(channel=chat.channel, ts=post("Working on it…"), text=f"It is {ts}.")
    for text in texts(habit, ts):
        post(text)


async def run_discord_bot(chat, habit, id):
    async with discord.Client(intents=discord.Intents.default()) as bot:
        await bot.login(TOKEN)
        channel = await bot.fetch_channel(int(chat.channel))
        [asked] = [it async for it in channel.history(limit=1)]
        assert asked.id == int(id) and bot.user in asked.mentions
        post = channel.send if habit in ("post", "split") else asked.reply
        if habit == "thread":
            post = (await asked.create_thread(name="Answer")).send
        if habit == "edit":
            await (await post("Working on it…")).edit(content=f"It is {id}.")
        for text in texts(habit, id):
            await post(text)


def texts(habit, id):
    answer = f"It is {id}."
    several = {"follow": [PLACEHOLDER, answer], "split": ["word " * 390, answer]}
    return (several | {"placeholder": [PLACEHOLDER], "ignore": [], "edit": []}).get(habit, [answer])


@pytest.mark.quick
def test_of_ten_requests_just_the_two_with_no_answer_are_reported(chat, witness, monkeypatch):
    monkeypatch.setattr(discord.http.Route, "BASE", chat.url)
    asked = []
    for number, habit in enumerate(HABITS):
        asked.append(chat.ask(["ann", "bob", "cy"][number % 3]))
        if chat.name == "slack":
            run_slack_bot(chat, habit, asked[-1])
        else:
            asyncio.run(run_discord_bot(chat, habit, asked[-1]))
    lost = [chat.job_id(asked[HABITS.index(habit)]) for habit in ("ignore", "placeholder")]
    written = len(chat.calls)

    listed = json.loads(audit(chat, *HASTY, "--format", "json").stdout)
    assert [row["job_id"] for row in listed] == lost
    assert audit(chat, *HASTY).stdout.startswith("2 of 10 requests got no answer:\n")

    witness.once(*HASTY)
    verdicts = witness.verdicts()
    assert [verdicts.pop(job_id) for job_id in lost] == ["abandoned"] * 2
    assert len(verdicts) == 8 and set(verdicts.values()) <= {"delivered_not_seen", "seen"}
    assert sorted(it["job_id"] for it in witness.service.query("overdue")) == lost
    assert not any(it.route.startswith(("POST", "PATCH")) for it in chat.calls[written:])


SLACK_SENDER = """
from contextlib import suppress
from lasthop.integrations import slack
from slack_sdk import WebClient

slack.instrument()
web = WebClient({token!r}, base_url={url!r}, retry_handlers=[])
for job_id, ts in {threads!r}.items():
    with lasthop.address("slack", "{channel}/" + ts, job_id=job_id), suppress(OSError):
        web.chat_postMessage(channel="{channel}", thread_ts=ts, text="The total is 42.")
lasthop.flush(90)
"""


@pytest.fixture
def hasty(chat, tmp_path):
    """A witness whose service waits for no delivery."""
    (config := tmp_path / "hasty.toml").write_text('deliver_within = "1ms"')
    with Service("serve", "--data", tmp_path / "data", "--config", config) as service:
        yield Witness(chat, service, tmp_path / "state")


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_a_slack_post_that_timed_out_is_settled_both_ways(chat, hasty):
    threads = {"landed": chat.ask("ann"), "lost": chat.ask("bob")}
    chat.faults[chat.channel] = ["drop", "reset"]
    script = SLACK_SENDER.format(token=TOKEN, url=chat.url, channel=chat.channel, threads=threads)
    client.python(script, {"LASTHOP_URL": hasty.service.url})
    assert hasty.verdicts() == {"landed": "unknown", "lost": "unknown"}

    hasty.once(*HASTY)
    assert hasty.verdicts() == {"landed": "delivered_not_seen", "lost": "unknown"}
    hasty.once(*HASTY, "--settle-after", "1ms")
    assert hasty.verdicts()["lost"] == "send_failed"
    [copy] = hasty.witnessed("delivered")
    [attempt] = hasty.service.sql(
        "FROM events WHERE job_id = 'landed' AND part = 1 AND witness IS NULL"
    )
    for field in "attempt_id", "part", "parts", "content_hash":
        assert copy[field] == attempt[field] is not None
    assert copy["message_id"] == chat.messages[-1]["ts"]


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_a_split_answer_that_broke_off_is_not_made_whole(chat, hasty):
    ts = chat.ask("ann")
    chat.faults[chat.channel] = [None, "drop"]
    script = SLACK_SENDER.format(token=TOKEN, url=chat.url, channel=chat.channel, threads={"j": ts})
    pieces = 'for text in "One", "Two", "Three": web.chat_postMessage'
    script = script.replace("web.chat_postMessage", pieces).replace('"The total is 42."', "text")
    client.python(script, {"LASTHOP_URL": hasty.service.url})
    hasty.once(*HASTY, "--settle-after", "1ms")
    assert hasty.verdicts() == {"j": "partial"}


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
@pytest.mark.parametrize(
    ("faults", "verdict"),
    [
        (["reset", "drop"], "delivered_not_seen"),
        (["drop", None], "delivered_not_seen duplicate_delivery"),
    ],
)
def test_a_try_that_the_library_repeated_is_found_too(chat, hasty, faults, verdict):
    threads = {"j": chat.ask("ann")}
    chat.faults[chat.channel] = list(faults)
    script = SLACK_SENDER.format(token=TOKEN, url=chat.url, channel=chat.channel, threads=threads)
    client.python(script.replace(", retry_handlers=[]", ""), {"LASTHOP_URL": hasty.service.url})
    hasty.once(*HASTY)
    assert hasty.verdicts()["j"].replace(" blind_resend", "") == verdict


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
@pytest.mark.parametrize(
    ("old", "new", "metadata"),
    [
        ("instrument()", "instrument(metadata=False)", None),
        ("xoxb-", "xoxp-", None),
        ("text=", "metadata={'event_type': 'own'}, text=", {"event_type": "own"}),
    ],
)
def test_some_posts_get_no_metadata_of_ours(chat, hasty, old, new, metadata):
    threads = {"j": chat.ask("ann")}
    script = SLACK_SENDER.format(token=TOKEN, url=chat.url, channel=chat.channel, threads=threads)
    client.python(script.replace(old, new), {"LASTHOP_URL": hasty.service.url})
    assert chat.messages[-1].get("metadata") == metadata
    assert hasty.verdicts() == {"j": "delivered_not_seen"}


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
def test_a_discord_send_that_timed_out_is_settled_both_ways(chat, hasty, monkeypatch):
    """Discord keeps no metadata, so the sender names a placeholder in its attempt."""
    monkeypatch.setattr(discord.http.Route, "BASE", chat.url)

    async def answer(job_id, is_lost):
        channel = chat.add_channel()
        chat.ask("ann", channel=channel)
        async with discord.Client(intents=discord.Intents.default()) as bot:
            await bot.login(TOKEN)
            note = await bot.get_partial_messageable(int(channel)).send("Working on it…")
            time.sleep(0.01)
            attempt = "delivery_attempted", 0, {"attempt_id": "a", "message_id": str(note.id)}
            hasty.report(job_id, channel, ("job_finished", 0, {}), attempt)
            chat.faults[channel] = ["reset" if is_lost else "drop"] * 9
            with suppress(discord.DiscordException, OSError, aiohttp.ClientError):
                await note.edit(content="The total is 42.")

    asyncio.run(answer("landed", False))
    asyncio.run(answer("lost", True))
    assert hasty.verdicts() == {"landed": "unknown", "lost": "unknown"}
    hasty.once(*HASTY, "--settle-after", "1ms")
    assert hasty.verdicts() == {"landed": "delivered_not_seen", "lost": "send_failed"}
