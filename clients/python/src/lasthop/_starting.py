"""The ways to come by a job: afresh, from a token, or through an integration."""

from __future__ import annotations

import base64
import json
from typing import TYPE_CHECKING

from . import _events
from ._context import Address, current, current_address
from ._events import Duration, Envelope, Id, as_id, unique_id
from ._guard import guarded, log
from ._job import Job, has_address

if TYPE_CHECKING:
    from typing import Unpack


def job(
    name: str,
    *,
    job_id: Id | None = None,
    max_runtime: Duration | None = None,
    **envelope: Unpack[Envelope],
) -> Job:
    """Starts a job. With no address of its own, it has that of the `address` block around it, or
    else is a child of the job around it."""
    fields = guarded(_events.stated)({"job_name": name, **envelope}) or {}
    parent = None
    is_placed = has_address(fields) or "parent_id" in fields
    if around := None if is_placed else current_address():
        fields = (guarded(_events.stated)(around.envelope) or {}) | fields
    elif parent := None if is_placed else current():
        fields = {"dry_run": parent._envelope.get("dry_run"), **fields, "parent_id": parent.id}
    started = Job(as_id(job_id) or unique_id(), fields)
    started._parent = parent
    started._start(max_runtime)
    if around:
        around.job = started
    return started


def resume(token: str, *, max_runtime: Duration | None = None) -> Job:
    """The job that gave this token."""
    try:
        resumed, is_handed_off = from_token(token)
    except Exception:
        log.exception("Lasthop cannot read a job's token")
        # Its own job will be abandoned or an orphan, and this one says why.
        return job("lasthop-unreadable-token", origin_surface="lasthop")
    if is_handed_off and not resumed._is_finished:
        resumed._start(max_runtime)
    return resumed


def from_token(token: str) -> tuple[Job, bool]:
    state = json.loads(base64.urlsafe_b64decode(token))
    resumed = Job(str(state["id"]), dict(state["envelope"]), owes=state["owes"])
    resumed._hash, resumed._is_finished = state["hash"], state["finished"]
    resumed._last_surface = state["surface"]
    return resumed, state["handed_off"]


def observed(name: str, job_id: str, around: Address | None) -> Job:
    """A job that an integration saw, not yet started. It owes something only with an address."""
    envelope = _events.stated({**(around.envelope if around else {}), "job_name": name})
    return Job(job_id, envelope, owes=around is not None)
