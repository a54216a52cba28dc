"""What the witness makes of the sends that a job reports."""

import json

import pytest
from harness.manual import example

ANSWER = "The total is 42."
FINISH = "job_finished", 60, {"failure_policy": "retry"}
ATTEMPT = "delivery_attempted", 59, {"attempt_id": "a"}


@pytest.fixture
def asked(chat):
    """A request whose thread exists."""
    asked = chat.ask("ann", 62)
    chat.say("bob", "Good question", 61, thread=asked)
    return asked


def claim(message_id, **more):
    return "delivered", 59, {"message_id": message_id, "attempt_id": "a", **more}


def test_a_claim_is_confirmed_or_withdrawn(chat, witness):
    expected = {}
    for case in "there", "at the top", "gone", "astray", "not an id", "ephemeral":
        channel = chat.add_channel()
        asked, other = (
            chat.ask("ann", 62, channel=channel),
            chat.say("cy", "Hi", 63, channel=channel),
        )
        chat.say("bob", "Good question", 61, thread=asked, channel=channel)
        thread = {"at the top": None, "astray": other}.get(case, asked)
        message = chat.say("bot", ANSWER, 59.5, thread=thread, channel=channel)
        if case in ("gone", "not an id", "ephemeral"):
            chat.delete(message)
        labels = {"lasthop_unwitnessable": "true"} if case == "ephemeral" else {}
        claimed = claim("m-1" if case == "not an id" else message, labels=labels)
        witness.report(case, chat.address(asked, channel), FINISH, claimed)
        expected[case] = "send_failed" if case in ("gone", "astray") else "delivered_not_seen"
    for _ in range(2):
        witness.once()
        assert witness.verdicts() == expected
        assert sorted(it["job_id"] for it in witness.witnessed("delivered")) == [
            "at the top",
            "there",
        ]
        failures = witness.witnessed("delivery_failed")
        assert len(failures) == 2 and all(it["message_id"] for it in failures)
    assert witness.service.job("there")["confirmed_by"] == chat.name
    assert witness.service.job("gone")["next_action"] == "escalate"


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_a_post_with_the_manuals_metadata_settles_its_attempt(chat, witness, asked):
    tag = json.loads(example("slack-metadata").replace("ITS_ATTEMPT_ID", "a"))
    chat.say("bot", ANSWER, 58, thread=asked, **tag)
    witness.report("j", chat.address(asked), FINISH, ATTEMPT)
    witness.once()
    assert witness.verdicts() == {"j": "delivered_not_seen"}


def test_a_result_that_is_deleted_later_is_lost_and_is_never_seen(chat, witness, asked):
    message = chat.say("bot", ANSWER, 59.5, thread=asked)
    witness.report("j", chat.address(asked), FINISH, claim(message))
    witness.once()
    chat.delete(message)
    chat.say("ann", "Where has it gone", thread=asked)
    witness.once()
    assert witness.verdicts() == {"j": "send_failed"}


@pytest.mark.parametrize("text", ["Working on it…", "Ich schaue nach."])
def test_a_claimed_placeholder_is_neither_confirmed_nor_seen(chat, witness, asked, text):
    other = chat.ask("cy", 90)
    chat.say("bot", text, 89, thread=other)
    chat.say("bot", ANSWER, 88, thread=other)
    witness.report("j", chat.address(asked), FINISH, claim(chat.say("bot", text, 60, thread=asked)))
    chat.say("ann", "Hello??", 30, thread=asked)
    witness.once()
    job = witness.service.job("j")
    assert (job["state"], job["confirmed_by"]) == ("delivered_not_seen", None)


def test_a_result_in_parts_is_seen_only_when_all_are_there(chat, witness, asked):
    first = chat.say("bot", "One", 59.5, thread=asked)
    witness.report("j", chat.address(asked), FINISH, claim(first, part=1, parts=2))
    chat.react("ann", first)
    witness.once()
    assert witness.verdicts() == {"j": "partial"}
    second = chat.say("bot", "Two", 59.2, thread=asked)
    witness.report("j", chat.address(asked), claim(second, part=2, parts=2, attempt_id="b"))
    witness.once()
    assert witness.verdicts() == {"j": "seen"}


def test_an_attempt_is_found_by_its_messages_id(chat, witness, asked):
    message = chat.say("bot", ANSWER, 58.9, thread=asked)
    said = {"attempt_id": "a", "part": 1, "parts": 1, "content_hash": "h", "message_id": message}
    witness.report("j", chat.address(asked), FINISH, ("delivery_attempted", 59, said))
    witness.once()
    assert witness.verdicts() == {"j": "delivered_not_seen"}
    [copy] = witness.witnessed("delivered")
    assert said.items() <= copy.items()


def test_a_send_that_never_landed_is_not_found_once_and_may_be_retried(chat, witness, asked):
    chat.say("bot", "Working on it…", 60.5, thread=asked)
    chat.say("ann", "Hello??", 30, thread=asked)
    witness.report("j", chat.address(asked), FINISH, ATTEMPT)
    witness.once("--settle-after", "2h")
    assert witness.verdicts() == {"j": "unknown"}
    for _ in range(2):
        witness.once()
        [look] = witness.witnessed("not_found")
    assert (look["thread"], look["resend"]) == (chat.address(asked), None)
    assert witness.service.job("j")["next_action"] == "retry"

    assert witness.service.claim("j", "b").status == 201
    witness.once()
    assert witness.verdicts() == {"j": "unknown"}


def test_it_never_says_not_found_where_any_of_the_result_may_be(chat, witness):
    there = {
        "an answer": ("bot", ANSWER, 58, True),
        "a late answer": ("bot", ANSWER, 1, True),
        "an answer at the top": ("bot", ANSWER, 58, False),
        "a part before the finish": ("bot", ANSWER, 61.5, True),
        "another bot's": ("other", ANSWER, 58, True),
        "a promise": ("bot", "On it", 60.5, True),
        "a stream": ("bot", "The total ▌", 60.5, True),
        "a note after the send": ("bot", "Maybe…", 58, True),
        "an edit of an older message": ("bot", "Old", 100, False),
    }
    attempts = {
        "no thread": {"thread": None},
        "unwitnessable": {"labels": {"lasthop_unwitnessable": "true"}},
        "in another place": {"labels": {"lasthop_sent_to": "777"}},
    }
    cases = [*there, *attempts, "no address", "forbidden", "stranger"]
    for case in cases:
        channel = chat.add_channel()
        asked = chat.ask("ann", 62, channel=channel)
        chat.say("bob", "Good question", 61, thread=asked, channel=channel)
        if case in there:
            who, text, age, is_in_thread = there[case]
            message = chat.say(
                who, text, age, thread=asked if is_in_thread else None, channel=channel
            )
            if age == 100:
                chat.change(message, ANSWER, 58)
        attempt = "delivery_attempted", 59, {"thread": chat.address(asked, channel)}
        address = None if case == "no address" else chat.address(asked, channel)
        witness.report(case, address, FINISH, (*attempt[:2], attempt[2] | attempts.get(case, {})))
        {"forbidden": chat.forbidden, "stranger": chat.strangers}.get(case, set()).add(channel)
    witness.once(code=2)
    assert witness.witnessed("not_found") == []
    assert {case: witness.verdicts()[case] for case in cases} == dict.fromkeys(cases, "unknown")


def test_another_jobs_message_does_not_stand_in_the_way(chat, witness):
    chat.ask("ann", 62)
    witness.report("lost", chat.address(), FINISH, ATTEMPT)
    chat.ask("bob", 50)
    message = chat.say("bot", ANSWER, 49)
    delivered = "delivered", 49, {"message_id": message}
    witness.report("fine", chat.address(), ("job_finished", 49.5, {}), delivered)
    witness.once()
    assert witness.verdicts() == {"lost": "send_failed", "fine": "delivered_not_seen"}


def test_a_look_lifts_lossy_reporting(chat, witness, asked):
    witness.report("j", chat.address(asked), ("job_finished", 60, {"lossy_reporting": True}))
    assert witness.service.job("j")["next_action"] == "reconcile"
    witness.once()
    assert witness.service.job("j")["next_action"] == "deliver"


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
def test_a_direct_conversation_is_found_by_a_jobs_address(chat, witness):
    direct = chat.add_channel(direct_with="ann")
    chat.say("ann", "What is the total?", 62, channel=direct)
    witness.report("j", direct, FINISH, ATTEMPT)
    witness.once()
    assert witness.verdicts() == {"j": "send_failed"}
