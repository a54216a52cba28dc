"""Seeded jobs that depend on each other: children, lists of needed jobs, receipts and runs."""

import random
from typing import Any

from harness.lasthop import ago

Event = dict[str, Any]

SETTINGS = 'jobs.report.every = "30m"\nsee_within = "20m"'


def _job(rng: random.Random, number: int, count: int) -> list[Event]:
    job_id, began = f"job-{number}", rng.uniform(200, 600)

    def event(kind: str, minutes_in: float, **fields: object) -> Event:
        at = ago(minutes=began - minutes_in)
        return {"type": kind, "job_id": job_id, "occurred_at": at} | fields

    def other() -> str:
        return f"job-{rng.randrange(count + 5)}"

    envelope: Event = {"labels": {"team": rng.choice("abc")}}
    if rng.random() < 0.4:
        envelope["parent_id"] = other()
        place = {"surface": "agent", "thread": envelope["parent_id"]}
    else:
        place = {"surface": rng.choice(["sms", "slack"]), "thread": f"t{rng.randrange(9)}"}
        envelope |= {"origin_surface": place["surface"], "origin_thread": place["thread"]}
    if rng.random() < 0.05:
        envelope["job_name"] = "report"
    events = [event("job_started", 0, **envelope)]
    if rng.random() < 0.1:
        return events
    needs = [other() for _ in range(rng.choice([0, 0, 0, 1, 2]))]
    outcome = rng.choice(["complete"] * 9 + ["failed"])
    events.append(event("job_finished", 1, outcome=outcome, depends_on=needs))
    if rng.random() < 0.1:
        place["thread"] = "elsewhere"
    fate = rng.choice(["lost", "own", "own", "receipt", "receipt", "bounce", "silence"])
    if fate == "own":
        events += [event(it, 2, **place) for it in ["delivered", "seen"][: rng.randint(1, 2)]]
    elif fate != "lost":
        # Two jobs share a message now and then, as in a digest.
        message = {
            "surface": place["surface"],
            "message_id": f"m{number - rng.choice([0] * 9 + [1])}",
        }
        events.append(event("delivery_attempted", 2, **place | message))
        kinds = {"receipt": ["delivered", "seen"], "bounce": ["delivered", "delivery_failed"]}
        for later, kind in enumerate(kinds.get(fate, []), 3):
            events.append(event(kind, later, **message, job_id=None, witness="carrier"))
    if rng.random() < 0.05:
        events.append(event("dismissed", 100))
    return events


def families(seed: int, count: int) -> list[Event]:
    """Their events and some receipts with no job, shuffled. No verdict changes with time."""
    rng = random.Random(seed)
    events = [event for number in range(count) for event in _job(rng, number, count)]
    stray = {"type": "delivered", "surface": "sms", "occurred_at": ago(hours=3)}
    events += [stray | {"message_id": f"stray-{number}"} for number in range(5)]
    rng.shuffle(events)
    return events
