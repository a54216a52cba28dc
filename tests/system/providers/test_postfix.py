"""Postfix's log as receipts: a real one's, and lines that are hard to make one write."""

import gzip
import json
import os
import re
import signal
import subprocess
from contextlib import ExitStack

import pytest
from harness import postfix
from harness.audit import AS_OF, audit, rows, verdicts, write_lines
from harness.hooks import SAMPLES, accepted, checked_outcome, outcome
from harness.lasthop import BINARY, Service, ago, environment, lasthop, wait_for
from harness.manual import example
from harness.records import post

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="Postfix starts only as root")
ZONE = ["--from", "postfix", "--timezone", "Asia/Tokyo"]


def job(name, message_id=None):
    events = accepted(name, "email", message_id or f"<{name}@example.com>", f"{name}@example.com")
    events[1]["occurred_at"] = ago(seconds=2)
    return events


@needs_root
def test_a_real_log_through_a_pipe_and_as_a_file(tmp_path):
    shared = "<shared@example.com>"
    events = [*job("ann", shared), *job("gone", shared), *job("banned", shared)]
    events += job("slow") + job("void")
    events[3]["type"] = "delivered"
    expected = dict.fromkeys(["ann", "slow"], "delivered_not_seen")
    expected |= dict.fromkeys(["gone", "banned", "void"], "escalate")
    with ExitStack() as stack:
        relay = stack.enter_context(postfix.running())
        service = stack.enter_context(Service("serve", "--data", tmp_path / "data"))
        post(service, events)
        assert [outcome(service, it) for it in ["ann", "gone"]] == [
            "reconcile",
            "delivered_not_seen",
        ]
        line = example("postfix-tail").replace("lasthop", str(BINARY))
        line = line.replace("/var/log/mail.log", str(relay.log)).replace("Europe/Berlin", ZONE[-1])
        env = environment({"LASTHOP_URL": service.url})
        pipeline = subprocess.Popen(["sh", "-c", line], env=env, process_group=0)
        stack.callback(pipeline.wait)
        stack.callback(os.killpg, pipeline.pid, signal.SIGKILL)

        relay.send(shared, [f"{name}@example.com" for name in ["ann", "gone", "banned"]])
        for name in ["slow", "void"]:
            relay.send(f"<{name}@example.com>", [f"{name}@example.com"])
        wait_for(lambda: relay.log.read_text().count(": removed") == 4, "the queue to empty")
        wait_for(
            lambda: {name: outcome(service, name) for name in expected} == expected, "verdicts"
        )
        log = relay.log.read_text()
        assert "status=deferred" in log and "to=<reports@example.com>" in log
        assert service.job("slow")["confirmed_by"] == "postfix"
        assert service.sql("SELECT count(*) AS n FROM events WHERE job_id IS NULL") == [{"n": 5}]
        assert service.query("unmatched_receipts") == [] and service.status()["warnings"] == []

        jobs = write_lines(tmp_path / "jobs.jsonl", events)
        sql = ["--format", "json", "--sql", "SELECT id, state, next_action FROM jobs ORDER BY id"]
        assert json.loads(lasthop("audit", *ZONE, relay.log, jobs, *sql).stdout) == service.sql(
            sql[-1]
        )


@needs_root
def test_mail_that_expires_fails_only_for_those_still_waiting(tmp_path):
    shared = "<shared@example.com>"
    with postfix.running({"maximal_queue_lifetime": "1s", "bounce_queue_lifetime": "1s"}) as relay:
        jobs = write_lines(tmp_path / "jobs.jsonl", job("ann", shared) + job("full", shared))
        relay.send(shared, ["ann@example.com", "full@example.com"])
        wait_for(lambda: "status=expired" in relay.log.read_text(), "the mail to expire")
        sql = "SELECT id, next_action FROM jobs ORDER BY id"
        found = lasthop("audit", *ZONE, jobs, relay.log, "--format", "csv", "--sql", sql).stdout
    assert found.split()[1:] == ["ann,none", "full,retry"]


@needs_root
@pytest.mark.parametrize("senders_word", ["delivery_attempted", "delivered"])
def test_a_discard_is_a_failure_and_an_unanswered_mail_is_unknown(tmp_path, senders_word):
    expected = {"spam": "escalate", "mute": "reconcile", "full": "retry"}
    lifetimes = {"maximal_queue_lifetime": "3s", "bounce_queue_lifetime": "3s"}
    with postfix.running(lifetimes) as relay, Service("serve", "--data", tmp_path) as service:
        for name in expected:
            finish, send = job(name)
            post(service, [finish, send | {"type": senders_word}])
            relay.send(f"<{name}@example.com>", [f"{name}@example.com"])
        wait_for(lambda: relay.log.read_text().count("status=expired") == 2, "two to expire")
        assert "may be sent more than once" in relay.log.read_text()
        lasthop("emit", "--url", service.url, *ZONE, relay.log)
        assert {name: checked_outcome(service, name) for name in expected} == expected


def line(program, text, stamp="2026-09-01T10:00:00.5+02:00"):
    return f"{stamp} mx postfix/{program}[7]: {text}\n"


def tried(queue_id, status, to="to=<a@x>", program="smtp", reply="250 ok", **more):
    dsn = "5.1.1" if status == "bounced" else "2.0.0"
    details = f"relay=mx[192.0.2.1]:25, delay=1, delays=0/0/0/1, dsn={dsn}"
    return line(program, f"{queue_id}: {to}, {details}, status={status} ({reply})", **more)


def named(queue_id, name, **more):
    return line("cleanup", f"{queue_id}: message-id=<{name}>", **more)


def receipts(*args, code=0):
    sql = "SELECT concat_ws(' ', type, message_id, thread, summary) AS it FROM events ORDER BY seq"
    return [row["it"] for row in rows(sql, "--from", "postfix", *args, code=code)]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        pytest.param(
            [named("A1", "one"), tried("A1", "sent"), named("A1", "two"), tried("A1", "bounced")],
            ["delivered <one> a@x", "delivery_failed <two> a@x bounced 5.1.1"],
            id="a queue id recurs",
        ),
        pytest.param(
            [named("A1", "one"), line("qmgr", "A1: removed"), tried("A1", "bounced")],
            ["delivery_failed queue:A1 a@x bounced 5.1.1"],
            id="its Message-ID is not in the log",
        ),
        pytest.param(
            [
                named("A1", "one"),
                named("B2", "one"),
                tried("A1", "sent", reply="250 2.0.0 from MTA: 250 Ok: queued as B2"),
                tried("B2", "deferred"),
            ],
            [],
            id="a content filter's hop",
        ),
        pytest.param(
            [
                named("A1", "one"),
                tried("A1", "sent", "to=<b@y>, orig_to=<a@x>", reply="queued as Z9"),
            ],
            ["delivered <one> a@x"],
            id="an alias",
        ),
        pytest.param(
            [named("A1", "one"), tried("A1", "sent", program="local", reply="to file: /dev/null")],
            ["delivery_failed <one> a@x discarded"],
            id="an alias for nowhere",
        ),
        pytest.param(
            [named("A1", "one"), tried("A1", "deferred"), line("postsuper", "A1: removed")],
            ["delivery_failed <one> a@x deleted"],
            id="deleted by hand",
        ),
        pytest.param(
            [
                named("A1", "one").replace(" ", "\xa0"),
                tried("A1", "bounced").replace("A1", "\x1b[01;31m\x1b[KA1\x1b[m\x1b[K"),
            ],
            ["delivery_failed <one> a@x bounced 5.1.1"],
            id="copied from a page, and coloured by grep",
        ),
        pytest.param(
            [
                named("A1", "one"),
                line("cleanup", "A1: reject: header Subject: hush from x[::1]; to=<a@x>: 5.7.1 no"),
                line(
                    "smtpd", "B2: reject: RCPT from x[::1]: 450 4.7.1 wait; from=<b@x> to=<a@x> x"
                ),
                named("B2", "two"),
            ],
            ["delivery_failed <one> rejected 5.7.1"],
            id="refused for good, and for now",
        ),
        pytest.param(
            [
                "Sep  1 10:00:00 mx dovecot: imap-login: " + tried("A1", "sent")[:60] + "\n\n",
                named("A1", "one", stamp="Sep  1 10:00:00"),
                tried("A1", "deliverable"),
                "x" * 200_000 + "\n",
                tried("A1", "sent", program="relay/smtp", stamp="2026-09-01T10:00:00+0000"),
            ],
            ["delivered <one> a@x"],
            id="other programs, probes and stamps",
        ),
    ],
)
def test_lines(tmp_path, lines, expected):
    (log := tmp_path / "mail.log").write_text("".join(lines))
    assert receipts(log) == expected


NO_ANSWER = (
    "lost connection with mx[192.0.2.1] while sending end of data -- "
    "message may be sent more than once"
)
UNANSWERED = tried("A1", "deferred", reply=NO_ANSWER)
EXPIRED = line("qmgr", "A1: from=<r@x>, status=expired, returned to sender")
GREEN, UNKNOWN, FOR_GOOD = "none", "reconcile", "escalate"
FILTERED = [
    ("250 2.7.0 Ok, discarded, id=1-01 - INFECTED: Eicar", FOR_GOOD),
    ("250 2.5.0 Ok, id=1-01, BOUNCE", FOR_GOOD),
    ("250 2.5.0 Ok, id=1-01, DISCARD(bounce.suppressed)", FOR_GOOD),
    ("250 2.5.0 Ok, id=1-01, 1 REJECT, and 1 BOUNCE", FOR_GOOD),
    ("250 2.5.0 Ok <a@x>, DSN was sent (554 5.7.0 Bounce, id=1-01 - BANNED)", FOR_GOOD),
    ("250 2.5.0 Ok <a@x>, DSN suppressed (554 5.7.0 Bounce, id=1-01 - spam)", FOR_GOOD),
    ("250 2.7.0 BLOCKED (1A2B)", FOR_GOOD),
    ("250 2.0.0 from MTA(smtp:[::1]:10025): 250 Ok: queued as B2, but 1 DISCARD", UNKNOWN),
    ("250 2.0.0 discarded@x Saved", GREEN),
    ("delivered to command: sort-mail --keep discarded", GREEN),
]


@pytest.mark.parametrize("senders_word", ["delivery_attempted", "delivered"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        *(([named("B2", "one"), tried("A1", "sent", reply=it)], end) for it, end in FILTERED),
        ([UNANSWERED, tried("A1", "deferred"), EXPIRED], UNKNOWN),
        ([UNANSWERED, tried("A1", "bounced")], UNKNOWN),
        ([UNANSWERED, line("postsuper", "A1: removed")], UNKNOWN),
        ([UNANSWERED, tried("A1", "sent")], GREEN),
        ([line("smtp", f"A1: {NO_ANSWER}"), tried("A1", "deferred"), EXPIRED], UNKNOWN),
        (
            [
                UNANSWERED,
                line("pickup", "B2: uid=101 from=<r@x> orig_id=A1"),
                named("B2", "one"),
                tried("B2", "bounced"),
            ],
            UNKNOWN,
        ),
        ([UNANSWERED.replace("a@x", "b@x"), tried("A1", "deferred"), EXPIRED], "retry"),
        (
            [
                tried("A1", "deferred", reply=f"delivery temporarily suspended: {NO_ANSWER}"),
                EXPIRED,
            ],
            "retry",
        ),
        ([tried("A1", "deferred"), EXPIRED.replace("expired", "force-expired")], FOR_GOOD),
        ([tried("A1", "deferred"), line("postsuper", "A1: removed")], FOR_GOOD),
    ],
)
def test_only_a_certain_failure_that_may_pass_is_retried(tmp_path, lines, expected, senders_word):
    (log := tmp_path / "mail.log").write_text(named("A1", "one") + "".join(lines))
    events = [
        it | {"occurred_at": "2026-09-01T07:00:00Z"} for it in accepted("a", "email", "<one>")
    ]
    events[1] |= {"type": senders_word, "thread": "a@x"}
    jobs = write_lines(tmp_path / "jobs.jsonl", events)
    found = rows("SELECT next_action FROM jobs", "--from", "postfix", jobs, log)
    assert found == [{"next_action": expected}]


@pytest.mark.parametrize("tag_end", [r"\1 ", r"\1: ", ": "])
def test_a_program_may_have_no_colon_or_no_process_id(tmp_path, tag_end):
    text = re.sub(r"(\[\d+\]) ", tag_end, (SAMPLES / "no-colon.log").read_text())
    (log := tmp_path / "mail.log").write_text(text)
    events = [it for id in ["r1", "r2"] for it in accepted(id, "email", f"<{id}@shop.example>")]
    events = [it | {"occurred_at": "2026-09-01T10:00:00Z"} for it in events]
    found = verdicts("--from", "postfix", write_lines(tmp_path / "jobs.jsonl", events), log)
    assert found == {"r1": "delivered_not_seen", "r2": "send_failed"}


def test_a_rotated_log_is_one_log(tmp_path):
    (old := tmp_path / "mail.log.1.gz").write_bytes(gzip.compress(named("A1", "one").encode()))
    (new := tmp_path / "mail.log").write_text(
        tried("A1", "sent") + tried("A1", "novel"), newline="\r\n"
    )
    assert receipts(old, new) == ["delivered <one> a@x"]
    notes = audit("--from", "postfix", new).stderr
    assert "give the file before it too" in notes and '{"novel"}' in notes
    times = rows(
        "SELECT occurred_at, surface FROM events",
        "--from",
        "postfix",
        "--mail-surface",
        "Mail",
        new,
    )
    assert times == [{"occurred_at": "2026-09-01T08:00:00.500Z", "surface": "mail"}]


def test_what_is_not_such_a_log_says_so(tmp_path):
    (log := tmp_path / "mail.log").write_text("hello\n")
    assert "no line of Postfix's" in audit("--from", "postfix", log).stderr
    log.write_text(tried("A1", "bounced", stamp=""))
    assert (
        "mail.log:1: a line of Postfix's should" in audit("--from", "postfix", log, code=2).stderr
    )
    log.write_text(line("cleanup", "A1: milter-discard: END-OF-MESSAGE from x[::1]", stamp=""))
    assert "mail.log:1: " in audit("--from", "postfix", log, code=2).stderr
    log.write_text(tried("A1", "bounced", stamp=f"{AS_OF[:10]} 10:00:00"))
    assert "see --timezone" in audit("--from", "postfix", log).stderr
