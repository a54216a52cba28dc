"""slack_sdk: each message that a job posts or edits is a send, to `CHANNEL` or `CHANNEL/THREAD`."""

import json
import re
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry import RetryHandler
from slack_sdk.web.base_client import BaseClient
from slack_sdk.webhook import WebhookClient

from .._context import sending_job
from .._guard import guarded
from .._job import Job
from ._patch import Method, patch

POSTS = {"chat.postMessage", "chat.meMessage", "files.completeUploadExternal", "webhook"}
EDITS = {"chat.update", "chat.stopStream"}
# Slack takes these, and does not promise that they will be shown.
UNCONFIRMED = {"chat.postEphemeral", "chat.scheduleMessage"}
# After these errors the message may have been posted all the same.
UNCERTAIN = {"internal_error", "fatal_error", "request_timeout", "service_unavailable"}
PERMANENT = {
    "account_inactive",
    "channel_is_archived",
    "channel_not_found",
    "is_archived",
    "msg_too_long",
    "not_in_channel",
    "restricted_action",
    "token_revoked",
}
# Anything else is a name or a user, and only Slack's answer tells which channel that is.
CHANNEL_ID = re.compile(r"[CDG][A-Z0-9]+")
REMEMBERED_POSTS = 10_000

_surface = "slack"
_threads: OrderedDict[tuple[str, str | None], str] = OrderedDict()
_call: ContextVar["_Call | None"] = ContextVar("lasthop_slack_call", default=None)


def instrument(*, surface: str = "slack") -> None:
    """Watches every client, those that Bolt makes too."""
    global _surface
    _surface = surface
    patch(BaseClient, "api_call", _wrap_call)
    patch(WebhookClient, "send_dict", _wrap_call)
    patch(RetryHandler, "can_retry", _wrap_can_retry)
    # The async clients need aiohttp.
    with suppress(ImportError):
        from slack_sdk.http_retry.async_handler import AsyncRetryHandler
        from slack_sdk.web.async_base_client import AsyncBaseClient
        from slack_sdk.webhook.async_client import AsyncWebhookClient

        patch(AsyncBaseClient, "api_call", _wrap_async_call)
        patch(AsyncWebhookClient, "send_dict", _wrap_async_call)
        patch(AsyncRetryHandler, "can_retry_async", _wrap_async_can_retry)


class _Call:
    """One call of the library, which may try several times by itself. Each try is a send."""

    def __init__(self, job: Job, method: str, arguments: dict[str, Any]) -> None:
        self._job, self._method, self._arguments = job, method, arguments
        self._channel = str(arguments.get("channel") or arguments.get("channel_id") or "")
        self._begin()

    def _begin(self) -> None:
        given, edited, thread = self._arguments, None, None
        if self._method in EDITS:
            edited = given.get("ts")
            thread = _threads.get((self._channel, edited))
        elif CHANNEL_ID.fullmatch(self._channel):
            thread = _thread(self._channel, given.get("thread_ts"))
        place = {"surface": _surface, "thread": thread, "message_id": edited}
        text = given.get("text") or given.get("markdown_text") or str(given.get("blocks"))
        self._send = self._job._observe_send(place, text)

    @guarded
    def retrying(self, response: Any) -> None:
        if response:
            self._answered(response.status_code, response.body)
        self._begin()

    @guarded
    def ended(self, response: Any) -> None:
        if self._method == "webhook":
            status, word = response.status_code, response.body
            is_ok = status == 200 and (word == "ok" or json.loads(word).get("ok"))
            self._answered(status, {"ok": is_ok, "error": word[:100]})
        elif hasattr(response, "status_code"):
            self._answered(response.status_code, response.data)

    def _answered(self, status: int, body: Any) -> None:
        body = body if isinstance(body, dict) else {}
        error = str(body.get("error") or f"HTTP {status}")
        if status == 200 and body.get("ok"):
            self._succeeded(body)
        elif status == 429 or (status < 500 and _is_refusal(body.get("error"))):
            self._send.failed(permanent=error in PERMANENT, summary=error)

    def _succeeded(self, body: dict[str, Any]) -> None:
        if self._method in UNCONFIRMED:
            self._send.accepted(body.get("message_ts") or body.get("scheduled_message_id"))
            return
        channel = body.get("channel")
        # Slack posts outside any thread when `thread_ts` names no message.
        thread_ts = (body.get("message") or self._arguments).get("thread_ts")
        owed = str(self._job._owed_thread(_surface) or channel)
        is_reply = thread_ts not in (None, body.get("ts"))
        # The answer to an edit need not name its thread, but another channel is wrong in any case.
        if channel and (self._method not in EDITS or is_reply or owed.split("/")[0] != channel):
            self._send._landed_in(_thread(channel, thread_ts if is_reply else None))
        files = (file["id"] for file in body.get("files", []))
        self._send.delivered(body.get("ts") or next(files, None))


@guarded
def _remember(response: Any) -> None:
    """An edit does not name its message's thread, so that is kept from the post."""
    if getattr(response, "api_url", "").endswith("chat.postMessage"):
        channel, message = response.get("channel"), response.get("message")
        if message:
            _threads[channel, response.get("ts")] = _thread(channel, message.get("thread_ts"))
        if len(_threads) > REMEMBERED_POSTS:
            _threads.popitem(last=False)


def _is_refusal(error: object) -> bool:
    """Slack's codes are single words. A sentence is from a proxy, or from the library itself."""
    return isinstance(error, str) and error.isidentifier() and error not in UNCERTAIN


def _thread(channel: str, thread_ts: object) -> str:
    return f"{channel}/{thread_ts}" if thread_ts else channel


@guarded
def _begin(args: tuple[Any, ...], options: dict[str, Any]) -> _Call | None:
    subject: Any = args[0] if args else options.get("api_method") or options.get("body")
    if isinstance(subject, dict):
        method, arguments = "webhook", subject
    else:
        method, arguments = subject, {}
        for name in ("params", "data", "json"):
            arguments |= options[name] if isinstance(options.get(name), dict) else {}
    is_unshared_file = method == "files.completeUploadExternal" and not (
        arguments.get("channel_id") or arguments.get("channels")
    )
    if method not in POSTS | EDITS | UNCONFIRMED or is_unshared_file:
        return None
    job = sending_job()
    return _Call(job, method, arguments) if job else None


@contextmanager
def _watching(args: tuple[Any, ...], options: dict[str, Any]) -> Iterator[_Call | None]:
    call = _begin(args, options)
    before = _call.set(call)
    try:
        yield call
    except SlackApiError as error:
        if call:
            call.ended(error.response)
        raise
    finally:
        with suppress(ValueError):
            _call.reset(before)


def _wrap_call(original: Method) -> Method:
    def wrapper(client: Any, *args: Any, **options: Any) -> Any:
        with _watching(args, options) as call:
            response = original(client, *args, **options)
        if call:
            call.ended(response)
        _remember(response)
        return response

    return wrapper


def _wrap_async_call(original: Method) -> Method:
    async def wrapper(client: Any, *args: Any, **options: Any) -> Any:
        with _watching(args, options) as call:
            response = await original(client, *args, **options)
        if call:
            call.ended(response)
        _remember(response)
        return response

    return wrapper


def _wrap_can_retry(original: Method) -> Method:
    def wrapper(handler: Any, **options: Any) -> Any:
        if (will_retry := original(handler, **options)) and (call := _call.get()):
            call.retrying(options.get("response"))
        return will_retry

    return wrapper


def _wrap_async_can_retry(original: Method) -> Method:
    async def wrapper(handler: Any, **options: Any) -> Any:
        if (will_retry := await original(handler, **options)) and (call := _call.get()):
            call.retrying(options.get("response"))
        return will_retry

    return wrapper
