"""The real smtplib and aiosmtplib, against a server that refuses and drops, and Postfix."""

import asyncio
import email
import os
import smtplib
from contextlib import suppress
from email.message import EmailMessage

import aiosmtplib
import lasthop
import pytest
from aiosmtpd.controller import Controller
from harness import postfix
from harness.client import row, verdict
from harness.lasthop import free_port, wait_for
from harness.lasthop import lasthop as command
from lasthop.integrations import aiosmtplib as async_integration
from lasthop.integrations import smtplib as integration


class Mailboxes:
    """What happens to a mail goes by the name in its address."""

    def __init__(self):
        self.mails = []

    async def handle_RCPT(self, server, session, envelope, address, options):
        refusals = {"gone": "550 no such user", "busy": "451 later", "closing": "421 too many"}
        if refusal := refusals.get(address.split("@")[0]):
            return refusal
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if "spam@example.com" in envelope.rcpt_tos:
            return "554 refused"
        self.mails.append(email.message_from_bytes(envelope.content))
        if "drop@example.com" in envelope.rcpt_tos:
            server.transport.abort()
        return "250 OK"


@pytest.fixture(scope="module")
def server():
    controller = Controller(Mailboxes(), hostname="127.0.0.1", port=free_port())
    controller.start()
    yield controller
    controller.stop()


def report(owed):
    address = {"final_surface": "email", "final_thread": f"{owed}@example.com"}
    return lasthop.job("report", failure_policy="retry", deliver_by=-1, **address)


def connect(port):
    return smtplib.SMTP("127.0.0.1", port, "client.example.com", timeout=90)


def mail(port, names, is_async=False):
    message = EmailMessage()
    message["From"] = "Reports <reports@example.com>"
    message["To"] = ", ".join(f"{name.title()} <{name}@example.com>" for name in names.split())
    if is_async:
        options = {"hostname": "127.0.0.1", "port": port, "local_hostname": "client.example.com"}
        with suppress(aiosmtplib.SMTPException):
            asyncio.run(aiosmtplib.send(message, **options))
        return
    with suppress(smtplib.SMTPException), connect(port) as smtp:
        smtp.send_message(message)


@pytest.mark.quick
@pytest.mark.parametrize(
    "owed, recipients, expected",
    [
        ("ann", "ann", (None, "none")),
        ("Ann", "ANN", (None, "none")),
        ("ann", "ann bob gone", (None, "none")),
        ("ann", "bob", ("misrouted", "reconcile")),
        ("gone", "gone", ("send_failed", "escalate")),
        ("gone", "ann gone", ("send_failed", "escalate")),
        ("busy", "busy", ("send_failed", "reconcile")),
        ("spam", "spam", ("send_failed", "escalate")),
        ("drop", "drop", ("unknown", "reconcile")),
    ],
)
@pytest.mark.parametrize("is_async", [False, True])
def test_what_a_mail_comes_to(connected, server, owed, recipients, expected, is_async):
    integration.instrument()
    async_integration.instrument()
    with report(owed) as job:
        mail(server.port, recipients, is_async)
    found = row(connected, job.id)
    assert (found["reason"], found["next_action"]) == expected
    assert set(found["findings"]) <= {"late_delivery"}


def test_a_server_that_closes_takes_the_mail_for_nobody(connected, server):
    integration.instrument()
    with report("ann") as job:
        mail(server.port, "ann closing")
    assert verdict(connected, job.id) == "send_failed"


@pytest.mark.parametrize(
    "given, kept",
    [
        ("Subject: Hi\n\nText", None),
        (b"Subject: Hi\r\n\r\nText", None),
        ("Text", None),
        ("message-id:\r\n <own@example.com>\r\n\r\nText", "<own@example.com>"),
    ],
)
def test_a_mail_has_one_message_id_and_is_otherwise_unchanged(connected, server, given, kept):
    integration.instrument()
    with report("ann") as job, connect(server.port) as smtp:
        assert smtp.sendmail("reports@example.com", "Ann <ann@example.com>", msg=given) == {}
    arrived = server.handler.mails[-1]
    [message_id] = map(str.strip, arrived.get_all("Message-ID"))
    assert arrived.get_payload() == "Text\r\n" and kept in (None, message_id)
    [copy] = [it for it in row(connected, job.id)["events"] if it["type"] == "delivered"]
    assert (copy["message_id"], copy["thread"]) == (message_id, "ann@example.com")


def test_a_mail_outside_a_job_is_left_alone(connected, server):
    integration.instrument()
    mail(server.port, "ann")
    assert "Message-ID" not in server.handler.mails[-1]


@pytest.mark.skipif(os.geteuid() != 0, reason="Postfix starts only as root")
@pytest.mark.parametrize("expect_receipts, before", [(True, "unknown"), (False, "delivered")])
def test_postfixs_receipts_find_the_mail(connected, expect_receipts, before):
    integration.instrument(expect_receipts=expect_receipts)
    with postfix.running() as relay:
        jobs = []
        for name in ("ann", "gone"):
            with lasthop.job("r", final_surface="email", final_thread=f"{name}@example.com") as job:
                mail(relay.port, name)
            jobs.append(job.id)
        assert [verdict(connected, job) for job in jobs] == [before, before]
        wait_for(lambda: relay.log.read_text().count(": removed") == 3, "the queue to empty")
        zone = "--timezone", "Asia/Tokyo"
        command("emit", "--url", connected.url, "--from", "postfix", *zone, relay.log)
    assert [verdict(connected, job) for job in jobs] == ["delivered", "send_failed"]
    assert row(connected, jobs[0])["confirmed_by"] == "postfix"
