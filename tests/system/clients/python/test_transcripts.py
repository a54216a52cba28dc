"""The cases that every client's transcript must pass, and the verdicts that their events get."""

import json
import time

import pytest
from harness import client
from harness.client import verdict
from harness.lasthop import ROOT
from lasthop._messages import Place
from lasthop._parts import Ending
from lasthop._text import Text
from lasthop._transcript import Transcript

FILE = json.loads((ROOT / "clients/transcripts.json").read_text())
CASES = FILE["cases"]


def play(case):
    """Step n happens at the time 100 n."""
    stock = {Text(text).digest for text in case.get("stock", [])}
    owed = Place(**case.get("owed", FILE["owed"]))
    options = {
        "fallback_surface": case.get("fallback_surface"),
        "failure_place": Place(**case["failure_place"]) if "failure_place" in case else None,
        "is_stock": stock.__contains__,
    }
    transcript, events = Transcript(owed, **options), []
    for number, step in enumerate(case["steps"], 1):
        given = dict(step)
        action, at = given.pop("do"), 100 * number
        if "place" in given:
            given["place"] = Place(**given["place"])
        if action == "begin":
            given.setdefault("place", owed)
        if action == "finish":
            result = Text(given["result"]) if "result" in given else None
            ending = Ending(
                given.get("is_failure", False), bool(result), result, given.get("error")
            )
            transcript.finish(ending, given.get("content_hash"))
        elif action == "carry":
            messages = json.loads(json.dumps(transcript.export()))
            transcript = Transcript(owed, **options)
            transcript.restore(messages)
            transcript.is_shared = True
        elif action in ("handed_on", "asked"):
            getattr(transcript, action)()
        else:
            events += getattr(transcript, action)(at, **given)
    return transcript, [{key: it for key, it in e.items() if it is not None} for e in events]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_case_gives_its_events(case):
    transcript, events = play(case)
    assert events == case["events"]
    if "followed" in case:
        assert transcript.followed() == [Text(text).digest for text in case["followed"]]
    if "apology" in case:
        assert transcript.apology() == case["apology"]


@pytest.mark.parametrize("text, shape", FILE["shapes"])
def test_the_shape_of_a_text(text, shape):
    assert Text(text).shape == shape


@pytest.mark.parametrize("text, digest", FILE["digests"])
def test_the_digest_of_a_text(text, digest):
    assert Text(text).digest == digest


@pytest.mark.quick
def test_each_cases_events_get_its_verdict(tmp_path):
    start, events = time.time_ns() // 1000, []
    for case in CASES:
        [finish] = [step for step in case["steps"] if step["do"] == "finish"]
        own = {
            "type": "job_finished",
            "occurred_at": 100 * (case["steps"].index(finish) + 1),
            "outcome": "failed" if finish.get("is_failure") else "complete",
            "content_hash": finish.get("content_hash"),
            "fallback_surface": case.get("fallback_surface"),
            **{f"final_{key}": it for key, it in case.get("owed", FILE["owed"]).items()},
            **{f"failure_{key}": it for key, it in case.get("failure_place", {}).items()},
        }
        for event in own, *case["events"]:
            at = start + event["occurred_at"]
            events.append(event | {"job_id": case["name"], "occurred_at": at})
    with client.connected(tmp_path) as service:
        assert service.post(events).status == 200
        found = {case["name"]: verdict(service, case["name"]) for case in CASES}
    assert found == {case["name"]: case["verdict"] for case in CASES}
