"""How many calls the witness makes. docs/guides/witness.md gives these figures."""

import time
from collections import Counter

import pytest
from harness.lasthop import ROOT, wait_for

DAY = 24 * 60


def fill(chat):
    """200 channels, each with 500 messages of the past 50 days: 100 requests, with an answer and a
    word of thanks in each one's thread, and 200 other messages."""
    for channel in [chat.channel, *(chat.add_channel() for _ in range(199))]:
        for number in range(100):
            age = 50 * DAY - number * DAY / 2 - 60
            chat.say("bob", "Good morning", age + 2, channel=channel)
            chat.say("cy", "Hello", age + 1, channel=channel)
            asked = chat.ask("ann", age, channel=channel)
            chat.say("bot", f"The total is {number}.", age - 1, thread=asked, channel=channel)
            chat.say("ann", "Thanks", age - 2, thread=asked, channel=channel)
            if chat.name == "discord":
                chat.archive(asked, age - 62)


@pytest.mark.slow
def test_a_large_workspace_costs_what_the_manual_says(chat, witness):
    fill(chat)
    counts = []
    for _ in range(2):
        chat.calls.clear()
        witness.once()
        counts.append(len(chat.calls))
    assert Counter(witness.verdicts().values()) == {"seen": 400}
    row = f"| {chat.name.title()} | {counts[0]:,} | {counts[1]:,} |"
    assert row in (ROOT / "docs/guides/witness.md").read_text()


def test_a_quiet_round_costs_no_more_with_more_history(chat, witness):
    counts = []
    for count in 1500, 6000:
        channel = chat.add_channel()
        for number in range(count):
            chat.say("bob", "Chatter", 60 + number * 10, channel=channel)
        witness.once("--channel", channel)
        chat.calls.clear()
        witness.once("--channel", channel)
        counts.append(len(chat.calls))
    assert counts[0] == counts[1] <= 5


def test_it_uses_half_of_the_platforms_limit_at_most(chat, witness):
    for _ in range(30):
        chat.add_channel()
    if chat.name == "slack":
        with witness.running():
            wait_for(lambda: len(chat.calls) >= 27, "a minute's calls")
            time.sleep(1)
        assert Counter(it.route for it in chat.calls)["conversations.history"] == 25
    else:
        with witness.running():
            wait_for(lambda: len(chat.calls) >= 60, "some seconds' calls")
        times = [it.at for it in chat.calls]
        assert min(later - at for at, later in zip(times, times[25:], strict=False)) >= 1
