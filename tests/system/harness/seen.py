"""Delivered results, and receipts for them as an application would sign them."""

import time
from typing import Any

import jwt

from harness.lasthop import ago

SECRET = "a secret for the tests, long enough"


def delivered(job_id: str, thread: str = "t", **finish: str) -> list[dict[str, Any]]:
    common = {"job_id": job_id, "occurred_at": ago(minutes=10)}
    origin = {"origin_surface": "panel", "origin_thread": thread}
    return [
        {"type": "job_finished", **common, **origin, **finish},
        {"type": "delivered", **common, "surface": "panel", "thread": thread},
    ]


def receipt(job_id: str | int, **claims: object) -> str:
    usual = {"job_id": job_id, "surface": "panel", "thread": "t", "exp": int(time.time()) + 3600}
    return jwt.encode(usual | claims, SECRET, "HS256")
