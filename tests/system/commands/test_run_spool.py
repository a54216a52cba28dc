"""`lasthop run` and the `emit` inside it, while Lasthop is down."""

import json
import socket
import subprocess

import pytest
from harness.lasthop import BINARY, Service, environment, free_port, lasthop, wait_for

MAIL = f"echo mailed && cd / && {BINARY} emit delivered --surface email"


@pytest.fixture
def stopped(tmp_path):
    """One that is not running."""
    with Service("serve", "--data", tmp_path / "data") as started:
        started.stop()
        yield started


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool"


@pytest.fixture
def env(stopped, spool):
    return {"LASTHOP_URL": stopped.url, "LASTHOP_SPOOL": str(spool), "LASTHOP_SEND_TIMEOUT": "90s"}


def run(job, script, *options, **how):
    envelope = "--name", "report", "--origin-surface", "email", "--job-id", job
    return lasthop("run", *envelope, *options, "--", "sh", "-c", script, **how)


def states(service):
    return {job["id"]: job["state"] for job in service.sql("SELECT id, state FROM jobs")}


@pytest.mark.quick
def test_a_mail_that_was_sent_during_an_outage_is_delivered(stopped, env, spool, monkeypatch):
    monkeypatch.chdir(spool.parent)
    done = run("down", MAIL, "--spool", spool.name, env=env)
    assert done.stdout == "mailed\n" and "to be sent later" in done.stderr
    run("failed", "exit 5", env=env, code=5)
    assert spool.stat().st_mode & 0o77 == 0
    stopped.start()
    assert run("up", MAIL, env=env).stderr == ""
    delivered = dict.fromkeys(["down", "up"], "delivered_not_seen")
    assert states(stopped) == delivered | {"failed": "never_delivered"}
    assert stopped.job("down")["outcome"] == "complete" and not list(spool.iterdir())


def test_a_run_sends_its_own_start_once_lasthop_is_back(stopped, env, spool):
    command = [BINARY, "run", "--name", "n", "--job-id", "long", "--heartbeat", "1s", "cat"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(env), text=True, **pipes) as wrapper:
        assert "cannot reach" in wrapper.stderr.readline()
        stopped.start()
        wait_for(lambda: not list(spool.iterdir()), "the spool to be sent")
        assert stopped.job("long")["events"][0]["type"] == "job_started"
        wrapper.communicate(timeout=90)


def test_emit_outside_a_run_still_fails_and_spools_nothing(env, spool):
    lasthop("emit", "delivered", "--job-id", "x", env=env, code=2)
    assert not spool.exists()


def test_a_server_that_hangs_holds_nothing_up(spool):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        done = run("hang", MAIL, "--url", url, "--send-timeout", "100ms", "--spool", spool)
    # Had any of them waited for the request's own timeout, its warning would be another.
    assert done.stderr.count("did not answer in time") == 3 == len(list(spool.iterdir()))


def test_a_large_spool_goes_newest_first(stopped, env, spool):
    times = {"job_finished": "2026-09-01T10:00:00Z", "delivered": "2026-09-01T10:00:01Z"}
    for kind, time in times.items():
        event = {"type": kind, "occurred_at": time, "labels": {"padding": "x" * 200}}
        lines = "\n".join(json.dumps(event | {"job_id": number}) for number in range(5000))
        lasthop("emit", "--spool-after", "90s", stdin=lines, env=env)
    assert max(file.stat().st_size for file in spool.iterdir()) < 300_000
    lasthop("emit", env=env, code=2)
    stopped.start()
    lasthop("emit", env=env)
    assert set(states(stopped).values()) == {"delivered_not_seen"} and len(states(stopped)) == 5000
    ordered = stopped.sql("SELECT type FROM events ORDER BY received_at, type LIMIT 1")
    assert ordered == [{"type": "delivered"}]


def test_kafka_gets_what_was_spooled(broker, spool, tmp_path):
    options = "--topic", "spooled", "--spool", spool
    silent = f"localhost:{free_port()}"
    run("down", MAIL, *options, "--brokers", silent, "--send-timeout", "200ms")
    # The shared broker cannot be stopped, so the files are made to be for it.
    files = list(spool.glob(f"*@127.0.0.1_{silent.split(':')[1]}_spooled.jsonl"))
    for file in files:
        service = f"127.0.0.1_{broker.address.split(':')[1]}_spooled"
        file.rename(spool / f"{file.name.split('@')[0]}@{service}.jsonl")
    lasthop("emit", *options, "--brokers", broker.address)
    assert len(files) == 3 and not list(spool.iterdir())
    serve = "serve", "--data", tmp_path / "data", "--topic", "spooled", "--brokers", broker.address
    with Service(*serve) as service:
        wait_for(lambda: states(service) == {"down": "delivered_not_seen"}, "the job")


def test_a_full_spool_prints_the_event_and_shows_as_an_orphan(stopped, env, spool):
    spool.mkdir()
    with (filler := spool / "0000000000001-filler.jsonl").open("w") as file:
        file.truncate(64 << 20)
    done = run("dropped", "true", env=env)
    assert "is full" in done.stderr
    filler.unlink()
    stopped.start()
    lasthop("emit", stdin=done.stderr.splitlines()[-1], env=env)
    names = stopped.sql("SELECT job_name FROM jobs WHERE state = 'never_delivered' ORDER BY 1")
    assert names == [{"job_name": "lasthop-events-lost"}, {"job_name": "report"}]


def test_a_damaged_file_is_kept_and_shows_as_an_orphan(stopped, env, spool):
    spool.mkdir()
    good = json.dumps({"type": "job_finished", "job_id": "whole"})
    (spool / "0000000000001-a.jsonl").write_text(good + '\n{"type":"deliv')
    (spool / "notes.jsonl").write_text("a user's own")
    stopped.start()
    assert "0000000000001-a.damaged" in lasthop("emit", env=env).stderr
    assert sorted(name[:7] for name in states(stopped)) == ["lasthop", "whole"]
    assert {file.name for file in spool.iterdir()} == {"0000000000001-a.damaged", "notes.jsonl"}
