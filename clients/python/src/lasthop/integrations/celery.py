"""Celery: a task is a job, through all of its retries and the steps of its chain."""

from datetime import datetime, timedelta
from typing import Any
from weakref import WeakValueDictionary

from celery import current_task, signals, states
from celery.exceptions import TimeLimitExceeded, WorkerLostError

from .._context import current_address, leave, sending_job
from .._events import moment
from .._guard import guarded
from .._job import Job
from .._reporter import emit, flush
from .._starting import from_token, observed

HEADER = "lasthop"
# The job that published the task, and whose result the task may be sending.
CALLER_HEADER = "lasthop_caller"
# How long after its ETA a task may wait for a worker. Any other has Lasthop's `finish_within`.
START_WITHIN = timedelta(hours=1)

# In a worker's main process, which alone hears that a child died.
_received: WeakValueDictionary[str, Any] = WeakValueDictionary()


def instrument() -> None:
    """Call it in the workers, and in each process that publishes tasks."""
    signals.before_task_publish.connect(_publishing)
    signals.task_received.connect(_receiving)
    signals.task_prerun.connect(_starting)
    signals.task_postrun.connect(_ending)
    signals.task_failure.connect(_failing)
    signals.task_revoked.connect(_revoking)
    signals.worker_process_shutdown.connect(_exiting)


@guarded
def _publishing(sender: str, headers: dict[str, Any], **_: Any) -> None:
    if "id" not in headers:
        raise ValueError("Lasthop needs Celery's task protocol 2, which is the default")
    eta = headers.get("eta")
    due = datetime.fromisoformat(eta) + START_WITHIN if eta else None
    run = getattr(current_task.request, "lasthop_run", None) if current_task else None
    if run and headers["id"] in run.successors:
        headers[HEADER] = run.job.hand_off(due)
        if run.caller:
            headers[CALLER_HEADER] = run.caller.token()
    elif around := current_address():
        # Booked now, so that a task which no worker ever takes is missed.
        job = observed(sender, headers["id"], around)
        emit("job_started", job.id, job._envelope | {"deadline": due and moment(due)})
        headers[HEADER] = job.token()
    elif (caller := sending_job()) and caller._has_address():
        headers[CALLER_HEADER] = caller.token()


class _Run:
    def __init__(self, job: Job, request: Any) -> None:
        self.job, self.caller = job, _carried(request, CALLER_HEADER)
        # The tasks that go on with the job: a retry or a replacement, and the chain's next step.
        following = request.chain[-1].get("options", {}).get("task_id") if request.chain else None
        self.successors = request.id, following


@guarded
def _carried(request: Any, header: str) -> Job | None:
    token = request.get(header) or (request.get("headers") or {}).get(header)
    return from_token(token)[0] if token else None


def _job_of(name: str, task_id: str, request: Any) -> Job:
    # An address is around a task only when that runs eagerly, in its caller.
    return _carried(request, HEADER) or observed(name, task_id, current_address())


@guarded
def _receiving(request: Any, **_: Any) -> None:
    _received[request.id] = request


@guarded
def _starting(task: Any, task_id: str, **_: Any) -> None:
    job = _job_of(task.name, task_id, task.request)
    run = task.request.lasthop_run = _Run(job, task.request)
    if run.caller:
        run.caller.__enter__()
    job._start()
    job.__enter__()


@guarded
def _ending(task: Any, state: str | None, retval: Any, **_: Any) -> None:
    run: _Run = task.request.lasthop_run
    job = run.job
    if run.caller:
        leave(run.caller)
    cause = getattr(retval, "exception", retval) if state != states.SUCCESS else None
    cause = getattr(cause, "exc", cause) if state == states.REJECTED else cause
    if job._pid and (state == states.RETRY or getattr(cause, "requeue", False)):
        job.hand_off()
    elif state is None:
        job.hand_off(within=0)
    failed = state in (states.FAILURE, states.REJECTED)
    error = cause if isinstance(cause, Exception) else Exception()
    job.__exit__(None, error if failed else None, None)


@guarded
def _failing(sender: Any, task_id: str, exception: BaseException, **_: Any) -> None:
    # Abandoned and not failed: the child may have sent its result before it died.
    is_lost = isinstance(exception, WorkerLostError | TimeLimitExceeded)
    if is_lost and not hasattr(sender.request, "lasthop_run"):
        request = getattr(_received.get(task_id), "request_dict", {})
        _job_of(sender.name, task_id, request).hand_off(within=0)


@guarded
def _revoking(sender: Any, request: Any, expired: bool, **_: Any) -> None:
    job = _job_of(sender.name, request.id, request)
    job.finish(outcome="incomplete", summary="expired" if expired else "revoked")


def _exiting(**_: Any) -> None:
    flush()
