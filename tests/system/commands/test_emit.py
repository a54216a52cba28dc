"""`lasthop emit`, to a server and to Kafka."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest
from harness.audit import EXAMPLES, read_lines, write_lines
from harness.kafka import topic_name
from harness.lasthop import BINARY, ROOT, Service, environment, free_port, lasthop, wait_for

VERDICTS = "SELECT id, state, reason, findings, finished_at, delivered_at FROM jobs ORDER BY id"


@pytest.mark.quick
def test_emitting_twice_changes_no_verdict(service, tmp_path):
    (tmp_path / "jobs.csv").write_text("id,finished_at\na,2026-09-01 10:00\nb,2026-09-01 10:00\n")
    (tmp_path / "sent.csv").write_text(
        "job_id,attempted_at,delivered_at\na,2026-09-01 10:01,2026-09-01 10:02\n"
    )
    untimed = write_lines(tmp_path / "untimed.jsonl", [{"type": "job_finished", "job_id": "c"}])
    os.utime(untimed, (1788256800, 1788256800))
    inputs = untimed, "--jobs", tmp_path / "jobs.csv", "--deliveries", tmp_path / "sent.csv"

    assert "Events sent: 5" in lasthop("emit", "--url", service.url, *inputs).stderr
    first = service.sql(VERDICTS)
    assert [job["state"] for job in first] == ["delivered_not_seen", *["never_delivered"] * 2]
    assert {job["finished_at"] for job in first} == {"2026-09-01T10:00:00Z"}
    lasthop("emit", "--url", service.url, *inputs)
    assert service.sql(VERDICTS) == first


def test_a_file_goes_through_kafka(broker, tmp_path):
    kafka = "--brokers", broker.address, "--topic", topic_name()
    path = EXAMPLES / "last-hop.events.jsonl"
    lasthop("emit", path, *kafka)
    lasthop("emit", "dismissed", "--job-id", "noticed", *kafka)
    lasthop("run", "--name", "wrapped", *kafka, "--", BINARY, "emit", "delivered")
    with Service("serve", "--data", tmp_path, *kafka) as service:
        total = [{"n": len(read_lines(path)) + 4}]
        wait_for(lambda: service.sql("SELECT count(*) AS n FROM events") == total, "all events")
        assert service.job("noticed")["state"] == "seen"


def test_rejects_are_named_and_the_rest_is_sent(service):
    lines = '{"type":"job_finished","job_id":"a"}\nnonsense\n{"type":"seen","job_id":"a"}\n'
    done = lasthop("emit", "--url", service.url, stdin=lines, code=2)
    assert "stdin:2: " in done.stderr
    assert service.job("a")["state"] == "seen"


def test_a_slow_pipe_is_sent_as_it_comes(service):
    command = [BINARY, "emit", "--url", service.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment(), bufsize=0) as emit:
        for job in "first", "second":
            emit.stdin.write(json.dumps({"type": "job_finished", "job_id": job}).encode() + b"\n")
            wait_for(lambda job=job: service.job(job), f"the {job} event")
    assert emit.returncode == 0


def test_progress_shows_only_on_a_terminal(service):
    args = ["emit", "--url", service.url, str(EXAMPLES / "last-hop.events.jsonl")]
    assert lasthop(*args).stderr == "Events sent: 27\n"
    screen, terminal = pty.openpty()
    subprocess.run([BINARY, *args], stderr=terminal, env=environment({"TERM": "xterm"}), check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert b"100%, 27 events" in shown


def test_every_field_of_every_event_has_an_option(service):
    values = {
        "occurred_at": "2026-09-01T10:00:00Z",
        "deadline": "2026-09-01T11:00:00Z",
        "deliver_by": "2026-09-01T12:00:00Z",
        "kind": "question",
        "notify": "if_news",
        "failure_policy": "retry",
        "outcome": "no_op",
        "part": 1,
        "parts": 2,
        "thread": "-1001234567890123456789",
        "summary": "--not an option",
    }
    special = {
        "permanent": (["--permanent"], True),
        "gated": (["--gated"], True),
        "lossy_reporting": (["--lossy-reporting"], True),
        "resend": (["--resend"], True),
        "dry_run": (["--dry-run=false"], False),
        "depends_on": (["--depends-on", "a,1", "--depends-on", "b"], ["a,1", "b"]),
        "labels": (["--label", "k=v=w", "--label", "team=x"], {"k": "v=w", "team": "x"}),
    }
    schemas = sorted(ROOT.glob("schemas/*.avsc"))
    assert len(schemas) == 10
    for schema in schemas:
        options, expected = [], {"type": schema.stem}
        for name in (field["name"] for field in json.loads(schema.read_text())["fields"]):
            value = values.get(name, f"{schema.stem}.{name}")
            given, expected[name] = special.get(
                name, ([f"--{name.replace('_', '-')}", value], value)
            )
            options += given
        lasthop("emit", schema.stem, *options, "--url", service.url)
        [stored] = service.job(expected["job_id"])["events"]
        assert {name: stored[name] for name in expected} == expected


def test_one_bad_event_is_refused_before_it_is_sent(service):
    emit = "emit", "--url", service.url
    done = lasthop(*emit, "job_finished", "--job-id", "a", "--outcome", "fine", code=2)
    assert "outcome: expected one of complete" in done.stderr
    assert "--job-id" in lasthop(*emit, "seen", code=2).stderr
    assert "job_id: missing" in lasthop(*emit, "seen", "--job-id", "", code=2).stderr
    assert service.sql("SELECT count(*) AS n FROM events") == [{"n": 0}]


def test_the_token_is_sent_and_a_refusal_is_an_error(tmp_path):
    token = {"LASTHOP_WRITE_TOKEN": "write-token-for-this-test"}
    with Service("serve", "--data", tmp_path, env=token) as service:
        seen = "emit", "seen", "--job-id", "a", "--url", service.url
        assert "401" in lasthop(*seen, code=2).stderr
        lasthop(*seen, env=token)
        assert service.job("a")


def test_an_option_outranks_a_variable(service):
    brokers = f"127.0.0.1:{free_port()}"
    command = "--job-id", "a", "--url", service.url
    lasthop(
        "run",
        "--name",
        "n",
        *command,
        BINARY,
        "emit",
        "seen",
        env={"LASTHOP_BROKERS": brokers, "LASTHOP_SEND_TIMEOUT": "90s"},
    )
    assert service.job("a")["events_total"] == 3
    assert "not both" in lasthop("emit", "seen", *command, "--brokers", brokers, code=2).stderr


def test_a_server_that_is_down_is_an_error():
    url = f"http://127.0.0.1:{free_port()}"
    done = lasthop("emit", "--url", url, stdin='{"type":"seen","job_id":"a"}\n', code=2)
    assert f"cannot reach {url}" in done.stderr
