"""Webhooks that make sense only together, in each order of arrival and across restarts.

Every job may be retried, so a failure that is wrongly taken as certain would get a claim granted.
"""

import sqlite3
import time
import uuid
from contextlib import closing
from itertools import permutations

import pytest
from harness import hooks
from harness.hooks import SAMPLES, SECRETS, accepted, call, checked_outcome, outcome
from harness.lasthop import Service, ago, lasthop, wait_for
from harness.records import post

ANN, BOB = "ann@example.com", "bob@example.com"
GREEN, SEEN, UNKNOWN, FOR_GOOD = "delivered_not_seen", "seen", "reconcile", "escalate"
SENDERS_WORDS = ["delivery_attempted", "delivered"]


def serve(directory):
    options = ["--data", directory / "data", "--config", hooks.settings(directory)]
    return Service("serve", *options, env=SECRETS)


@pytest.fixture(scope="module")
def reject_free(tmp_path_factory):
    """No test here leaves it a reject, which would by itself hold claims back."""
    with serve(tmp_path_factory.mktemp("hooks")) as running:
        yield running
        assert running.status()["rejected"] == 0


def new_job(service, surface, senders_word="delivery_attempted", thread=ANN, **send):
    job_id = uuid.uuid4().hex
    finish, attempt = accepted(job_id, surface, job_id, thread)
    post(service, [finish, attempt | {"type": senders_word} | send])
    return job_id


def seconds(before):
    return int(time.time()) - before


def test_a_failure_that_is_not_known_to_pass_goes_to_a_person(reject_free):
    sends = {"mail-1": "resend", "wamid.1": "whatsapp", "wamid.2": "whatsapp"}
    for id, surface in sends.items():
        post(reject_free, accepted(id, surface, id))
    call(reject_free, hooks.svix((SAMPLES / "bounce-untyped.json").read_bytes()))
    call(reject_free, hooks.whatsapp((SAMPLES / "whatsapp-withheld.json").read_bytes()))
    assert [checked_outcome(reject_free, id) for id in sends] == [FOR_GOOD] * 3


def resend(id, name, age, bounce=None):
    data = {"email_id": id, "to": [ANN], "bounce": bounce}
    return hooks.svix({"type": f"email.{name}", "created_at": ago(seconds=age), "data": data})


@pytest.mark.parametrize("senders_word", SENDERS_WORDS)
@pytest.mark.parametrize("reported", [3600, 0], ids=["reported at once", "reported late"])
@pytest.mark.parametrize("order", [(0, 1), (1, 0), (1,)])
def test_a_possible_auto_reply_is_neither_green_nor_a_failure(
    reject_free, order, reported, senders_word
):
    id = new_job(reject_free, "resend", senders_word, occurred_at=ago(seconds=reported))
    reply = resend(id, "bounced", 50, {"type": "Transient", "subType": "General"})
    webhooks = [resend(id, "delivered", 60), reply]
    for step, index in enumerate(order * 2):
        call(reject_free, webhooks[index])
        assert checked_outcome(reject_free, id) == (UNKNOWN if step or index else GREEN)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_hard_bounce_beside_an_auto_reply_is_never_green(reject_free, order):
    id = new_job(reject_free, "resend")
    webhooks = [
        resend(id, "delivered", 60),
        resend(id, "bounced", 50, {"type": "Transient", "subType": "General"}),
        resend(id, "bounced", 40, {"type": "Permanent", "subType": "General"}),
    ]
    for index in order:
        call(reject_free, webhooks[index])
    assert checked_outcome(reject_free, id) in (UNKNOWN, FOR_GOOD)


def whatsapp(id, status, at, code=131026):
    item = {"id": id, "status": status, "timestamp": str(at), "errors": [{"code": code}]}
    return hooks.whatsapp({"entry": [{"changes": [{"value": {"statuses": [item]}}]}]})


@pytest.mark.parametrize("failed_later_by", [-1, 0, 1])
@pytest.mark.parametrize("code", [131026, 131016])
@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (["delivered", "failed"], GREEN),
        (["failed", "delivered"], UNKNOWN),
        (["failed", "delivered", "failed", "read"], SEEN),
        (["read", "failed"], SEEN),
    ],
)
def test_a_failure_on_a_second_device_is_no_failure(
    reject_free, order, expected, code, failed_later_by
):
    # WhatsApp's whole seconds are before the time at which the sender reports the send.
    id, at = new_job(reject_free, "whatsapp", occurred_at=ago()), seconds(2)
    for status in order:
        call(reject_free, whatsapp(id, status, at + failed_later_by * (status == "failed"), code))
    assert checked_outcome(reject_free, id) == expected


def mail(id, event, age=60, smtp_id=None, **more):
    item = {"event": event, "email": ANN, "timestamp": seconds(age)}
    item["smtp-id"] = smtp_id or f"<own-{id}@example.com>"
    return item | {"sg_message_id": f"{id}.recvd-1-2.0"} | more


def late_bounce(id, **more):
    item = mail(id, "bounce", 30, **{"type": "bounce", "status": "5.1.1"} | more)
    return {name: value for name, value in item.items() if name != "sg_message_id"}


@pytest.mark.parametrize("earlier", ["processed", "delivered"])
@pytest.mark.parametrize("in_one_batch", [False, True])
def test_a_late_bounce_finds_its_message_and_only_its_recipient(reject_free, earlier, in_one_batch):
    id = new_job(reject_free, "sendgrid", "delivered")
    post(reject_free, accepted(f"{id}-cc", "sendgrid", id, BOB))
    batches = [[mail(id, earlier), mail(id, "delivered", email=BOB)], [late_bounce(id)]]
    for batch in [batches[1] + batches[0]] if in_one_batch else batches:
        call(reject_free, hooks.sendgrid(batch))
    assert [checked_outcome(reject_free, it) for it in [id, f"{id}-cc"]] == [FOR_GOOD, GREEN]


def test_a_late_bounce_that_fits_two_sends_puts_both_in_doubt(reject_free):
    ids = [new_job(reject_free, "sendgrid") for _ in range(2)]
    shared = {"smtp_id": f"<{ids[0]}@example.com>"}
    call(reject_free, hooks.sendgrid([mail(id, "delivered", **shared) for id in ids]))
    call(reject_free, hooks.sendgrid([late_bounce(None, type="blocked", status="4.0.0", **shared)]))
    assert [checked_outcome(reject_free, id) for id in ids] == [UNKNOWN] * 2


def test_a_late_bounce_that_comes_first_is_a_reject_and_still_counts(tmp_path):
    with serve(tmp_path) as service:
        id, guessed = (new_job(service, "sendgrid", "delivered") for _ in range(2))
        own_form = late_bounce(guessed, smtp_id=f"<{guessed}@geopod-ismtpd-3>")
        call(service, hooks.sendgrid([late_bounce(id), own_form]))
        assert ["smtp-id" in it["error"] for it in service.query("rejects")] == [True] * 2
        assert outcome(service, guessed) == FOR_GOOD
        call(service, hooks.sendgrid([mail(id, "delivered")]))
        assert checked_outcome(service, id) == FOR_GOOD


def room_event(room, kind, id, sender, age=60, **content):
    event = {"type": kind, "event_id": id, "sender": sender, "content": content}
    return event | {"room_id": room, "origin_server_ts": seconds(age) * 1000}


def said(room, *ids):
    return hooks.matrix({"events": [room_event(room, "m.room.message", id, "@bot") for id in ids]})


def redaction(room, id, member):
    event = room_event(room, "m.room.redaction", f"gone-{id}", member, 40, redacts=id)
    return hooks.matrix({"events": [event]})


def reading(room, id, age=20):
    content = {id: {"m.read": {ANN: {"ts": seconds(age) * 1000}}}}
    mark = {"type": "m.receipt", "room_id": room, "content": content}
    return hooks.matrix({"events": [], "ephemeral": [mark]})


@pytest.mark.parametrize("named", ["itself", "a later message", "the redaction"])
@pytest.mark.parametrize(("read_ago", "expected"), [(50, SEEN), (20, FOR_GOOD)])
def test_a_redacted_message_is_seen_only_if_it_was_read_before(
    reject_free, named, read_ago, expected
):
    id = room = new_job(reject_free, "matrix", "delivered")
    call(reject_free, said(room, id, f"after-{id}"))
    call(reject_free, redaction(room, id, "@mod"))
    up_to = {"itself": id, "a later message": f"after-{id}", "the redaction": f"gone-{id}"}[named]
    call(reject_free, reading(room, up_to, read_ago))
    assert checked_outcome(reject_free, id) == expected


@pytest.mark.parametrize(
    ("member", "thread", "expected"),
    [
        (ANN, ANN, UNKNOWN),
        ("@mod", ANN, FOR_GOOD),
        ("@mod", None, UNKNOWN),
        ("@bot", None, FOR_GOOD),
    ],
)
def test_no_redaction_is_retried_or_green(reject_free, member, thread, expected):
    id = room = new_job(reject_free, "matrix", "delivered", thread)
    call(reject_free, said(room, id))
    call(reject_free, redaction(room, id, member))
    assert checked_outcome(reject_free, id) == expected


def remembers_between(service, first, then):
    """The first half of each provider's sequence goes to `first`, the rest to `then()`."""
    bounced, twice, read, gone = (
        new_job(service, surface, "delivered")
        for surface in ["sendgrid", "whatsapp", "matrix", "matrix"]
    )
    call(first, hooks.sendgrid([mail(bounced, "delivered")]))
    call(first, whatsapp(twice, "delivered", seconds(9)))
    call(first, said(read, read, gone, "last"))
    call(first, redaction(read, gone, "@bot"))
    second = then()
    call(second, hooks.sendgrid([late_bounce(bounced)]))
    call(second, whatsapp(twice, "failed", seconds(8)))
    call(second, reading(read, "last"))
    wait_for(lambda: service.status()["caught_up"] and service.job(read)["seen_at"], "the reading")
    expected = {bounced: FOR_GOOD, twice: GREEN, read: SEEN, gone: FOR_GOOD}
    assert {id: checked_outcome(service, id) for id in expected} == expected


def killed_and_started(process):
    process.kill()
    process.start()
    return process


def test_a_service_remembers_across_a_kill(tmp_path):
    with serve(tmp_path) as service:
        remembers_between(service, service, lambda: killed_and_started(service))


def test_gateways_remember_across_a_kill_and_may_share_a_directory(broker, tmp_path):
    kafka = ["--brokers", broker.address, "--topic", broker.create_topic()]
    options = [*kafka, "--data", tmp_path / "front", "--config", hooks.settings(tmp_path)]
    with (
        Service("serve", *kafka, "--data", tmp_path / "data") as service,
        Service("gateway", *options, env=SECRETS) as one,
        Service("gateway", *options, env=SECRETS) as other,
    ):
        remembers_between(service, one, lambda: killed_and_started(one))
        remembers_between(service, one, lambda: other)


def test_a_memory_that_fails_makes_the_provider_try_again(tmp_path):
    with serve(tmp_path) as service:
        id = new_job(service, "sendgrid")
        delivered = hooks.sendgrid([mail(id, "delivered")])
        with closing(sqlite3.connect(tmp_path / "data/hook-sendgrid.sqlite")) as other:
            other.execute("BEGIN IMMEDIATE")
            assert "memory" in call(service, delivered, 503).text
        assert outcome(service, id) == UNKNOWN and "database is locked" in service.log()
        call(service, delivered)
        assert outcome(service, id) == GREEN


def test_a_damaged_memory_stops_the_start_and_is_left_as_it_is(tmp_path):
    (file := tmp_path / "hook-matrix.sqlite").write_text("no database " * 100)
    options = ["--data", tmp_path, "--config", hooks.settings(tmp_path), "--listen", "127.0.0.1:0"]
    assert str(file) in lasthop("serve", *options, env=SECRETS, code=2).stderr
    assert file.read_text() == "no database " * 100
