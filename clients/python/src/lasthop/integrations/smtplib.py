"""smtplib: each mail that a job sends is a send to each of its recipients."""

import smtplib
from collections.abc import Mapping, Sequence
from email.parser import BytesHeaderParser
from email.utils import parseaddr
from typing import Any

from .._context import sending_job
from .._events import unique_id
from .._guard import guarded
from .._job import Job
from ._patch import Method, patch

_surface = "email"
_expect_receipts = False


def instrument(*, surface: str = "email", expect_receipts: bool = False) -> None:
    """With `expect_receipts`, a mail that the server takes is unknown until its receipt comes."""
    global _surface, _expect_receipts
    _surface, _expect_receipts = surface, expect_receipts
    # `send_message` ends in this too.
    patch(smtplib.SMTP, "sendmail", _wrap_sendmail)


class _Mail:
    def __init__(
        self, job: Job, sender: str, recipients: str | Sequence[str], message: str | bytes
    ) -> None:
        data = message.encode(errors="replace") if isinstance(message, str) else message
        headers = BytesHeaderParser().parsebytes(data)
        self.message = message
        self._id = str(headers.get("Message-ID", "")).strip()
        if not self._id:
            domain = parseaddr(sender)[1].rpartition("@")[2]
            self._id = f"<{unique_id()}@{domain if domain and domain.isascii() else 'localhost'}>"
            # A mail with no headers needs an empty line between this one and its text.
            has_headers = headers.keys() or data.startswith((b"\r", b"\n"))
            line = f"Message-ID: {self._id}\r\n" + ("" if has_headers else "\r\n")
            self.message = line + message if isinstance(message, str) else line.encode() + message
        # One attempt, so that its recipients are not taken for resends.
        place = {"surface": _surface, "attempt_id": unique_id()}
        # A mail log has whole seconds. A quick bounce that matched this attempt, and not the
        # delivery after it, would seem to have come before that delivery.
        if _expect_receipts:
            place["message_id"] = self._id
        self._sends = {
            recipient: job._observe_send(place | {"thread": parseaddr(recipient)[1]}, message)
            for recipient in ([recipients] if isinstance(recipients, str) else recipients)
        }

    @guarded
    def taken(self, refused: Mapping[str, tuple[int, bytes]]) -> None:
        for recipient, send in self._sends.items():
            if recipient in refused:
                self._refused(recipient, refused[recipient][0])
            elif not _expect_receipts:
                send.delivered(self._id)

    @guarded
    def raised(self, error: Exception) -> None:
        """Only the server's own refusal is certain. After any other error it may have the mail."""
        for recipient, send in self._sends.items():
            if isinstance(error, smtplib.SMTPRecipientsRefused):
                # Those that it does not list were cut off by a 421.
                self._refused(recipient, error.recipients.get(recipient, (421,))[0])
            elif isinstance(error, smtplib.SMTPSenderRefused | smtplib.SMTPDataError):
                self._refused(recipient, error.smtp_code)
            else:
                # With its id, so that a receipt can tell.
                send.accepted(self._id)

    def _refused(self, recipient: str, code: int) -> None:
        if 400 <= code < 600:
            self._sends[recipient].failed(permanent=code >= 500, summary=f"SMTP {code}")


def _wrap_sendmail(original: Method) -> Method:
    def sendmail(
        client: Any, from_addr: Any, to_addrs: Any, msg: Any, *args: Any, **options: Any
    ) -> Any:
        job = sending_job()
        # Any other iterable could be read only once.
        is_readable = isinstance(to_addrs, str | list | tuple | set)
        mail = guarded(_Mail)(job, from_addr, to_addrs, msg) if job and is_readable else None
        if not mail:
            return original(client, from_addr, to_addrs, msg, *args, **options)
        try:
            refused = original(client, from_addr, to_addrs, mail.message, *args, **options)
        except Exception as error:
            mail.raised(error)
            raise
        mail.taken(refused)
        return refused

    return sendmail
