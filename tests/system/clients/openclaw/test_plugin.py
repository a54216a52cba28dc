"""The OpenClaw plugin, on the hooks that real_gateway.py recorded from the real gateway."""

import json
import re
import subprocess
import time

import pytest
from harness.audit import read_lines
from harness.lasthop import WRITE_TOKEN, environment, lasthop
from harness.openclaw_verdicts import (
    ANSWERED,
    HEARD,
    MISROUTED,
    OTHER,
    PLUGIN,
    RECORDING,
    REQUEST,
    THREAD,
    VERDICTS,
    verdicts,
)

MINUTE = 60_000
UNCHECKED = f"{ANSWERED} unchecked_thread"


def scene(chat):
    """The hooks from this chat's first message to the next chat's."""
    hooks = read_lines(RECORDING)
    chats = [(n, h["context"]["conversationId"]) for n, h in enumerate(hooks) if is_request(h)]
    start = next(n for n, name in chats if name.endswith(f":{chat}"))
    end = next(n for n, name in chats if n > start and not name.endswith(f":{chat}"))
    return [h for h in hooks[start:end] if str(chat) in h["event"].get("to", str(chat))]


def run_id(chat):
    return next(hook["event"]["runId"] for hook in scene(chat) if hook["hook"] == "lifecycle")


def is_request(hook):
    return hook["hook"] == "message_received"


def replay(hooks, url, **settings):
    """As if the last hook had just fired. Returns what the plugin logged."""
    shift = int(time.time() * 1000) - hooks[-1]["at"]
    lines = []
    for hook in hooks:
        event = dict(hook.get("event", {}))
        if "runAtMs" in event:
            event["runAtMs"] += shift
        lines.append(json.dumps(hook | {"at": hook["at"] + shift, "event": event}))
    settings = json.dumps({"url": url, "writeToken": WRITE_TOKEN} | settings)
    done = subprocess.run(
        ["node", PLUGIN / "test/replay.js", settings],
        input="\n".join(lines),
        env=environment(),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def later(hooks, minutes):
    return [*hooks, {"at": hooks[-1]["at"] + minutes * MINUTE, "hook": "nothing"}]


def sent(hooks, **changes):
    """With its last message changed."""
    last = [hook for hook in hooks if hook["hook"] == "message_sent"][-1]
    last["event"] |= changes
    return hooks


def renamed(hooks, *changes):
    text = json.dumps(hooks)
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return json.loads(text)


def posted(thread, ts):
    """Slack's answer to a message that it has put in that thread."""
    channel, _, parent = thread.partition("/")
    answer = {"ok": True, "channel": channel, "ts": ts, "message": {"thread_ts": parent or None}}
    call = {"method": "POST", "path": "/api/chat.postMessage", "status": 200, "body": ""}
    return {"hook": "http", "event": call | {"answer": json.dumps(answer)}}


def in_blocks(chat, *threads):
    """That Slack scene, with an answer of one block in each of the threads. None is refused."""
    *hooks, end, _, message = scene(chat)
    blocks = [f"Block {n}. {'word ' * 50}end {n}." for n in range(len(threads))]
    end["event"]["data"]["terminalReply"]["text"] = "\n\n".join(blocks)
    hooks.append(end)
    for n, (block, thread) in enumerate(zip(blocks, threads, strict=True)):
        event = {"content": block, "success": bool(thread), "messageId": thread and f"{chat}.{n}"}
        if thread:
            hooks.append(posted(thread, event["messageId"]) | {"at": message["at"]})
        hooks.append(message | {"event": message["event"] | event})
    return hooks


@pytest.mark.quick
def test_every_scene_gets_its_verdict_and_no_text_is_stored(with_token):
    assert replay(read_lines(RECORDING), with_token.url) == ""
    assert verdicts(with_token) == VERDICTS
    assert with_token.status()["warnings"] == []
    stored = json.dumps(with_token.sql("FROM events"))
    assert not any(text in stored for text in ["Question", "The answer", "Result a", "LLM request"])


def test_so_it_does_where_before_agent_run_does_not_fire(with_token):
    replay([h for h in read_lines(RECORDING) if h["hook"] != "before_agent_run"], with_token.url)
    # Only that hook names a direct chat, or the channel in which a thread has just been opened.
    expected = {re.sub("^D", "U", place): verdict for place, verdict in VERDICTS.items()}
    del expected["100000000000000081"]
    expected["300000000000000084"] = expected.pop("200000000000000084")
    assert verdicts(with_token) == expected | {"900000000000000081": [UNCHECKED]}


def test_no_orphan_is_advised_or_may_be_claimed_to_be_sent(with_token):
    replay(later(read_lines(RECORDING), 10), with_token.url)
    orphans = with_token.sql("FROM jobs WHERE state = 'never_delivered'")
    assert {"misrouted", "not_attempted", "unknown"} <= {job["reason"] for job in orphans}
    assert {job["next_action"] for job in orphans} == {"reconcile", "escalate"}
    assert {with_token.claim(job["id"], "again").status for job in orphans} == {409}


def test_replies_on_slack_and_discord_are_delivered_on_the_hooks_word_alone(with_token):
    # Every reply arrived. This recording lacks Slack's answers, and no hook names a reply's thread.
    assert replay(read_lines(PLUGIN / "test/slack-discord-hooks.jsonl"), with_token.url) == ""
    assert verdicts(with_token) == {
        "D0DMCHAN1": [UNCHECKED],
        "C0ABCDEF1": [UNCHECKED],
        "C0ABCDEF1/1700000000.000100": [UNCHECKED],
        "222222222222222222": [ANSWERED],
        "333333333333333333": [ANSWERED],
    }


def test_a_slack_reply_is_delivered_only_if_each_block_is_in_a_thread_that_counts(with_token):
    top, own, inner = "C00000062", f"C00000064/{REQUEST}", f"C00000063/{THREAD}"
    hooks = [
        *in_blocks(top, f"{top}/{REQUEST}", top),
        *in_blocks("C00000064", "C00000064", own),
        *in_blocks("C00000063", f"C00000063/{OTHER}", inner),
        *in_blocks("C00000073", None, f"C00000073/{THREAD}"),
        *renamed(in_blocks(top, f"{top}/{OTHER}"), ("00000062", "00000099"), (run_id(top), "99")),
    ]
    replay(hooks, with_token.url)
    assert verdicts(with_token) == {
        top: [ANSWERED],
        own: [ANSWERED],
        inner: ["chat complete unknown"],
        f"C00000073/{THREAD}": ["chat complete unknown"],
        "C00000099": [MISROUTED],
    }


def test_people_who_share_a_session_are_each_owed_their_own_reply(with_token):
    shared = renamed(scene("U00000061"), ("slack:direct:u00000061", "main"))
    other = renamed(shared, ("00000061", "00000099"), (run_id("U00000061"), "other"))
    lost = [hook for hook in shared if hook["hook"] not in ("http", "message_sent")]
    replay([lost[0], other[0], *lost[1:], *other[1:]], with_token.url)
    assert verdicts(with_token) == {"D00000061": ["chat complete unknown"], "D00000099": [ANSWERED]}


def test_an_answer_of_slack_that_cannot_be_read_leaves_the_thread_unchecked(with_token):
    hooks = scene("C00000062")
    next(hook for hook in hooks if hook["hook"] == "http")["event"]["answer"] = "<html>"
    replay(hooks, with_token.url)
    assert verdicts(with_token) == {"C00000062": [UNCHECKED]}


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"content": "[Bot] The *answer*.\nUsage: 9 tokens"}, ANSWERED),
        ({"content": "I could not confirm that my reply arrived."}, "chat complete unknown"),
        ({"content": "The answer. No, wait."}, "chat complete unknown"),
        ({"to": "telegram:99"}, MISROUTED),
    ],
)
def test_only_the_answer_in_its_own_chat_is_a_delivery(with_token, changes, verdict):
    replay(sent(scene(11), **changes), with_token.url)
    assert verdicts(with_token) == {"11": [verdict]}
    if "to" in changes:
        assert with_token.sql("SELECT thread FROM events WHERE type = 'delivered'") == [
            {"thread": "99"}
        ]


def test_a_reply_in_blocks_is_delivered_with_its_last_block(with_token):
    *before, end, message = scene(18)
    blocks = message["event"]["content"].split("\n\n")
    whole = "\n\n".join(blocks[:3])
    end["event"]["data"]["terminalReply"]["text"] = whole
    parts = [message | {"event": message["event"] | {"content": block}} for block in blocks[:3]]
    replay([*before, parts[0], end, parts[1]], with_token.url)
    assert verdicts(with_token) == {"18": ["chat complete unknown"]}
    replay([*before, parts[0], end, *parts[1:]], with_token.url)
    assert verdicts(with_token) == {"18": [ANSWERED]}


def test_a_reply_that_is_only_a_file_is_delivered_by_a_message_with_no_text(with_token):
    *before, end, message = sent(scene(11), content="")
    end["event"]["data"]["terminalReply"]["text"] = "MEDIA:./chart.png"
    replay([*before, end, message], with_token.url)
    assert verdicts(with_token) == {"11": [ANSWERED]}


def test_a_later_answer_does_not_stand_in_for_a_lost_one(with_token):
    lost = [hook for hook in scene(11) if hook["hook"] != "message_sent"]
    again = json.loads(json.dumps(scene(11)).replace(lost[-1]["event"]["runId"], "again"))
    replay(lost + [hook | {"at": hook["at"] + MINUTE} for hook in again], with_token.url)
    assert verdicts(with_token) == {"11": [ANSWERED, "chat complete unknown"]}
    assert with_token.job("again")["state"] == "delivered_not_seen"


@pytest.mark.parametrize(("minutes", "state"), [(30, "running"), (65, "abandoned")])
def test_a_run_keeps_its_lease_until_its_longest_runtime(with_token, minutes, state):
    replay(later(scene(11)[:3], minutes), with_token.url)
    assert verdicts(with_token) == {"11": [f"chat {state}"]}


def test_a_turn_that_is_never_woken_by_its_subagents_is_abandoned(with_token):
    hooks = scene(33)
    woken = next(n for n, h in enumerate(hooks) if "requester-settle" in json.dumps(h))
    replay(later(hooks[:woken], 10), with_token.url)
    assert verdicts(with_token) == {
        "33": ["chat abandoned", *["subagent complete not_attempted"] * 2]
    }


def test_a_result_that_is_announced_after_a_restart_is_delivered(with_token):
    hooks = scene(-32)
    restart = next(n for n, hook in enumerate(hooks) if "announce:" in json.dumps(hook))
    # In the recording, the turn's own reply may be sent after the announcement has begun.
    reply = next(hook for hook in hooks if hook["hook"] == "message_sent")
    before, after = (
        [h for h in some if h is not reply] for some in [hooks[:restart], hooks[restart:]]
    )
    replay([*before, reply], with_token.url)
    assert HEARD not in verdicts(with_token)["-32"]
    replay(after, with_token.url)
    assert verdicts(with_token) == {"-32": VERDICTS["-32"]}


def test_a_hook_that_cannot_be_read_is_no_all_clear_and_stops_no_run(with_token):
    assert "cannot read message_sent" in replay(sent(scene(11), to=None), with_token.url)
    names = with_token.sql("SELECT job_name FROM jobs WHERE state = 'never_delivered' ORDER BY 1")
    assert names == [{"job_name": "chat"}, {"job_name": "lasthop-events-lost"}]


@pytest.mark.parametrize("fault", ["down", "token"])
def test_what_cannot_be_sent_waits_in_the_spool_for_the_plugin(with_token, tmp_path, fault):
    spool = {"spool": str(tmp_path / "spool")}
    if fault == "down":
        with_token.stop()
        assert "Lasthop is down" in replay(scene(11), with_token.url, **spool)
        with_token.start()
    else:
        assert "refused the token" in replay(scene(11), with_token.url, writeToken="x", **spool)
    assert verdicts(with_token) == {}
    replay(scene(15), with_token.url, **spool)
    assert verdicts(with_token) == {"11": VERDICTS["11"], "15": VERDICTS["15"]}
    assert list((tmp_path / "spool").iterdir()) == []


def test_the_command_line_empties_the_same_spool(with_token):
    with_token.stop()
    replay(scene(11), with_token.url)
    with_token.start()
    lasthop("emit", "--url", with_token.url, env={"LASTHOP_WRITE_TOKEN": WRITE_TOKEN})
    assert verdicts(with_token) == {"11": VERDICTS["11"]}


def test_a_full_spool_leaves_a_note(with_token, tmp_path):
    full = tmp_path / "spool/0000000000001-full.jsonl"
    full.parent.mkdir()
    full.write_bytes(b" " * (64 << 20))
    replay(scene(11), with_token.url, writeToken="x", spool=str(full.parent))
    full.unlink()
    replay(scene(15), with_token.url, spool=str(full.parent))
    assert verdicts(with_token)[None] == ["lasthop-events-lost failed not_attempted"]
