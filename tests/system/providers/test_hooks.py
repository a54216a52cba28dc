"""Providers' webhooks, on payloads written from their documentation."""

import time
import uuid

import pytest
from harness import hooks
from harness.hooks import SECRETS, accepted, call, outcome
from harness.lasthop import Service, ago, lasthop, request
from harness.records import post

ANN, BOB, TEXT = "ann@example.com", "bob@example.com", "the-words-of-a-message"


def twilio(id, status, **more):
    form = {"MessageSid": id, "MessageStatus": status, "To": "+15550100", "Body": f"{TEXT} é&="}
    return hooks.twilio(form | more)


def whatsapp(id, status, **more):
    item = {"id": id, "status": status, "timestamp": str(int(time.time())), "recipient_id": "1555"}
    values = [{"messages": [{"text": {"body": TEXT}}]}, {"statuses": [item | more]}]
    changes = [{"field": "messages", "value": value} for value in values]
    return hooks.whatsapp({"object": "whatsapp_business_account", "entry": [{"changes": changes}]})


def sendgrid(id, status, /, **more):
    event = {"event": status, "email": ANN, "timestamp": int(time.time()), "reason": TEXT}
    return hooks.sendgrid([event | {"sg_message_id": id and f"{id}.recvd-5f7-1-65A.0"} | more])


def resend(id, status, **more):
    data = {"email_id": id, "message_id": "<other@example.com>", "to": [f"Ann <{ANN}>"]}
    data |= {"created_at": "2020-01-01T00:00:00Z", "subject": TEXT} | more
    return hooks.svix({"type": f"email.{status}", "created_at": ago(), "data": data})


def matrix(id, status, reader=ANN):
    now, room = int(time.time() * 1000), {"room_id": "!room:example.com"}
    if status == "m.room.redaction":
        event = {"type": status, "event_id": "$r", "sender": "@mod", "origin_server_ts": now}
        return hooks.matrix(
            {"events": [room | event | {"content": {"redacts": id, "reason": TEXT}}]}
        )
    mark = room | {"type": "m.receipt", "content": {id: {status: {reader: {"ts": now}}}}}
    return hooks.matrix({"events": [], "ephemeral": [mark]})


NOTHING, DELIVERED, SEEN = "reconcile", "delivered_not_seen", "seen"
FAILED, FOR_GOOD = "retry", "escalate"
CASES = [
    *((twilio, it, {}, NOTHING) for it in ["accepted", "scheduled", "queued", "sending", "sent"]),
    (twilio, "delivered", {}, DELIVERED),
    (twilio, "read", {}, SEEN),
    (twilio, "delivered", {"EventType": "READ"}, SEEN),
    *((twilio, it, {"ErrorCode": "30003"}, FAILED) for it in ["failed", "undelivered"]),
    *((twilio, "undelivered", {"ErrorCode": it}, FOR_GOOD) for it in ["30005", "30007", "30008"]),
    *((twilio, it, {}, FOR_GOOD) for it in ["failed", "canceled"]),
    (whatsapp, "sent", {}, NOTHING),
    (whatsapp, "delivered", {}, DELIVERED),
    *((whatsapp, it, {}, SEEN) for it in ["read", "played"]),
    (whatsapp, "read", {"recipient_type": "group"}, NOTHING),
    (whatsapp, "failed", {"errors": [{"code": 130429, "title": TEXT}]}, FAILED),
    *((whatsapp, "failed", {"errors": [{"code": it}]}, FOR_GOOD) for it in [131000, 131026, 7]),
    (whatsapp, "failed", {}, FOR_GOOD),
    *((sendgrid, it, {}, NOTHING) for it in ["processed", "deferred", "spamreport", "unsubscribe"]),
    (sendgrid, "delivered", {}, DELIVERED),
    (sendgrid, "bounce", {"type": "bounce", "status": "5.1.1"}, FOR_GOOD),
    (sendgrid, "bounce", {"type": "blocked"}, FAILED),
    *((sendgrid, "bounce", {"type": "blocked", "status": it}, FAILED) for it in ["4.7.0", "5.2.2"]),
    (sendgrid, "bounce", {"type": "blocked", "status": "5.7.1"}, FOR_GOOD),
    (sendgrid, "bounce", {"type": "novel"}, FOR_GOOD),
    (sendgrid, "bounce", {"email": BOB}, NOTHING),
    (sendgrid, "dropped", {}, FOR_GOOD),
    *((sendgrid, it, {}, SEEN) for it in ["open", "click"]),
    (sendgrid, "open", {"sg_machine_open": True}, NOTHING),
    (sendgrid, "open", {"email": None}, NOTHING),
    *((resend, it, {}, NOTHING) for it in ["sent", "delivery_delayed", "complained", "opened"]),
    (resend, "delivered", {"to": [BOB, ANN]}, DELIVERED),
    (resend, "bounced", {"bounce": {"type": "Permanent", "message": TEXT}}, FOR_GOOD),
    (resend, "bounced", {"bounce": {"type": "Transient", "subType": "MailboxFull"}}, FAILED),
    (resend, "bounced", {"to": [BOB]}, NOTHING),
    (resend, "bounced", {"bounce": {"type": "Transient", "subType": "General"}}, NOTHING),
    (resend, "bounced", {"bounce": {"type": "Transient", "subType": "MessageTooLarge"}}, FOR_GOOD),
    (resend, "bounced", {"bounce": {"type": "Undetermined"}}, FOR_GOOD),
    (resend, "failed", {"failed": {"reason": "reached_daily_quota"}}, FAILED),
    (resend, "failed", {"failed": {"reason": TEXT}}, FOR_GOOD),
    (resend, "suppressed", {}, FOR_GOOD),
    (matrix, "m.read", {}, SEEN),
    (matrix, "m.read", {"reader": BOB}, NOTHING),
    (matrix, "m.read.private", {}, NOTHING),
    (matrix, "m.room.redaction", {}, FOR_GOOD),
]
SUCCESSES = [(it, "delivered") for it in (twilio, whatsapp, sendgrid, resend)] + [
    (matrix, "m.read")
]


@pytest.fixture(scope="module")
def leak_checked(tmp_path_factory):
    """At the end, neither its files nor its log may hold a secret or a message's text."""
    directory = tmp_path_factory.mktemp("hooks")
    tokens = {
        "LASTHOP_WRITE_TOKEN": "writes",
        "LASTHOP_READ_TOKEN": "reads",
        "LASTHOP_LOG": "debug",
    }
    options = ["--data", directory / "data", "--config", hooks.settings(directory)]
    with Service("serve", *options, env=SECRETS | tokens) as running:
        yield running
        kept = [file.read_bytes() for file in (directory / "data").iterdir() if file.is_file()]
        rows = running.sql("FROM events") + running.sql("SELECT decode(payload), * FROM rejected")
        kept += [running.log().encode(), str(rows).encode()]
        for hidden in [TEXT, *SECRETS.values()]:
            assert not any(hidden.encode() in each for each in kept), hidden
        memories = [file.read_bytes() for file in (directory / "data").glob("hook-*")]
        assert memories and not any(b"example.com" in each for each in memories)


def new_job(service, provider, message_id=None):
    job_id = message_id or uuid.uuid4().hex
    post(service, accepted(job_id, provider.__name__, job_id, ANN))
    return job_id


def records(service):
    status = service.status()
    return status["events"], status["rejected"]


@pytest.mark.quick
@pytest.mark.parametrize(("provider", "status", "more", "expected"), CASES)
def test_a_status_and_its_repeat_give_their_verdict(leak_checked, provider, status, more, expected):
    job_id, (_, rejected) = new_job(leak_checked, provider), records(leak_checked)
    signed = provider(job_id, status, **more)
    for _ in range(2):
        call(leak_checked, signed)
        assert outcome(leak_checked, job_id) == expected
    witness = provider.__name__ if expected in (DELIVERED, SEEN) else None
    job = leak_checked.job(job_id)
    assert job["confirmed_by"] == witness and set(job["findings"]) <= {"late_delivery"}
    assert records(leak_checked)[1] == rejected
    unknown = leak_checked.samples("lasthop_hook_unknown_statuses_total")
    assert status not in [labels["status"].removeprefix("email.") for labels, _ in unknown]


@pytest.mark.parametrize(("provider", "status"), SUCCESSES)
def test_a_bad_signature_stores_nothing(leak_checked, provider, status):
    job_id, name = new_job(leak_checked, provider), provider.__name__
    (path, body, headers), before = provider(job_id, status), records(leak_checked)
    changed = {key: value[:-6] + "AAAAA" + value[-1] for key, value in headers.items()}
    forgeries = [(body, {}), (body, changed), (body, {"Authorization": "Bearer writes"})]
    if provider is not matrix:
        forgeries += [(body.replace(job_id.encode(), b"other"), headers), (b"not JSON", headers)]
    for forged in forgeries:
        call(leak_checked, (path, *forged), 403)
    assert records(leak_checked) == before and outcome(leak_checked, job_id) == NOTHING
    assert leak_checked.metric("lasthop_hook_requests_total", hook=name, status="403") >= len(
        forgeries
    )


@pytest.mark.parametrize("provider", [twilio, whatsapp, sendgrid, resend])
def test_an_unknown_status_is_counted_and_changes_nothing(leak_checked, provider):
    job_id = new_job(leak_checked, provider)
    before = records(leak_checked)
    call(leak_checked, provider(job_id, 'new "one"'))
    assert records(leak_checked) == before and outcome(leak_checked, job_id) == NOTHING
    assert leak_checked.metric("lasthop_hook_unknown_statuses_total", hook=provider.__name__) == 1


@pytest.mark.parametrize(
    ("make", "error", "left"),
    [
        (
            lambda: hooks.twilio({"MessageSid": "SM9", "Body": TEXT}),
            "MessageStatus: missing",
            "SM9",
        ),
        (lambda: hooks.whatsapp(b'{"id":"w9","body":"%s' % TEXT.encode()), "not JSON", "w9"),
        (lambda: whatsapp("w8", "failed", timestamp="soon", title=TEXT), "occurred_at", "w8"),
        (lambda: hooks.sendgrid({"event": "bounce", "subject": TEXT}), "not a list", "bounce"),
        (lambda: sendgrid(None, "bounce"), "the message's id: missing", ANN),
        (lambda: resend("r9", "bounced", to=[]), "to: missing", "r9"),
        (lambda: hooks.matrix({"events": [{"event_id": "$9", "body": TEXT}]}), "type", "$9"),
        (lambda: hooks.matrix({"body": TEXT}), "events", "body"),
    ],
)
def test_what_cannot_be_read_is_kept_without_its_text(leak_checked, make, error, left):
    (events, rejected), signed = records(leak_checked), make()
    call(leak_checked, signed)
    assert records(leak_checked) == (events, rejected + 1)
    [reject] = leak_checked.query("rejects", limit=1)
    assert error in reject["error"] and left in reject["payload"] and not reject["job_ids"]
    assert reject["source"] == "hook " + signed[0].split("?")[0].split("/")[3]


def test_a_bad_item_does_not_cost_its_neighbours(leak_checked):
    job_id = new_job(leak_checked, sendgrid, "14c5d75ce93.dfd.64b469")
    event = {"event": "delivered", "email": ANN, "timestamp": int(time.time())}
    old_id = {"sg_message_id": f"{job_id}.filter0001.16648.5515E0B88.0"}
    call(leak_checked, hooks.sendgrid([7, event | old_id, event]))
    assert outcome(leak_checked, job_id) == DELIVERED


def test_twilio_may_sign_with_the_port_or_a_shared_key_but_not_another_address(leak_checked):
    form = {"MessageSid": "SM1", "MessageStatus": "sent"}
    call(leak_checked, hooks.twilio(form, "https://lasthop.example.com:443/audit"))
    call(leak_checked, hooks.twilio(form, algorithm="HMAC_SHA256"))
    assert "public_url" in call(leak_checked, hooks.twilio(form, leak_checked.url), 403).text


def test_resend_must_have_signed_lately(leak_checked):
    call(leak_checked, hooks.svix({"type": "contact.created"}, age=200))
    assert "clock" in call(leak_checked, hooks.svix({"type": "contact.created"}, age=400), 403).text


def test_whatsapp_checks_the_address_with_a_token(leak_checked):
    def check(hook, token):
        query = f"hub.mode=subscribe&hub.verify_token={token}&hub.challenge=%3Cb%3E1"
        return request(f"{leak_checked.url}/v1/hooks/{hook}?{query}")

    answer = check("whatsapp", SECRETS["VERIFY"])
    assert (answer.text, answer.headers.get_content_type()) == ("<b>1", "text/plain")
    refused = [("whatsapp", SECRETS["WHATSAPP"]), ("whatsapp", ""), ("twilio", ""), ("other", "")]
    assert [check(*each).status for each in refused] == [403, 403, 403, 404]


def test_a_body_over_the_limit_is_refused(leak_checked):
    call(leak_checked, hooks.matrix(b" " * (8 * 2**20 + 1)), 413)


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ('provider = "pigeon"\nsecret_env = "TWILIO"', "not one of twilio, whatsapp"),
        ('provider = "twilio"\nsecret_env = "TWILIO"', "set public_url"),
        ('provider = "matrix"\nsecret_env = "pasted-secret"', "secret_env names is not set"),
        ('provider = "matrix"\nsecret = "pasted-secret"', "line 4: unknown field `secret`"),
        ('provider = "sendgrid"\nsecret_env = "TWILIO"', "verification key"),
        ('provider = "resend"\nsecret_env = "TWILIO"', "whsec_"),
    ],
)
def test_a_bad_hook_stops_the_start_and_names_its_cause(tmp_path, section, cause):
    (config := tmp_path / "lasthop.toml").write_text(f'[hooks.it]\nsurface = "sms"\n{section}')
    options = ["--config", config, "--listen", "127.0.0.1:0", "--data", tmp_path / "data"]
    refusal = lasthop("serve", *options, env=SECRETS, code=2).stderr
    assert cause in refusal and "pasted-secret" not in refusal and SECRETS["TWILIO"] not in refusal
    assert not (tmp_path / "data").exists()


def test_audit_takes_the_same_settings_and_needs_no_secret(tmp_path):
    lasthop("audit", "--config", hooks.settings(tmp_path), stdin='{"type":"seen","job_id":"a"}')
