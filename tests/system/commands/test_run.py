"""`lasthop run`: a command as a job."""

import os
import pty
import signal
import subprocess
import sys
from datetime import datetime

import pytest
from harness.lasthop import BINARY, Service, environment, lasthop, wait_for
from harness.manual import example

# So that a loaded machine does not lose the last event.
PATIENT = {"LASTHOP_SEND_TIMEOUT": "90s"}


def run(service, *args, **how):
    return lasthop("run", "--name", "test", "--url", service.url, *args, env=PATIENT, **how)


def start(url, job, *args, before=(), **how):
    command = [*before, BINARY, "run", "--name", "test", "--url", url, "--job-id", job, *args]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment(PATIENT), text=True, **pipes | how)


def types(service, job):
    return [event["type"] for event in (service.job(job) or {"events": []})["events"]]


@pytest.mark.quick
def test_streams_arguments_and_the_job_id_pass_through(shared):
    script = 'cat; echo "$1"; echo "$LASTHOP_JOB_ID" >&2'
    envelope = "--origin-surface", "email", "--label", "team=x"
    done = run(shared, *envelope, "--", "sh", "-c", script, "sh", "--name $HOME", stdin="in\n")
    assert done.stdout == "in\n--name $HOME\n"
    job = shared.job(done.stderr.strip())
    assert [event["type"] for event in job["events"]] == ["job_started", "job_finished"]
    assert (job["job_name"], job["surface"], job["outcome"]) == ("test", "email", "complete")


@pytest.mark.parametrize(
    "command, code, outcome",
    [
        (["sh", "-c", "exit 7"], 7, "failed"),
        (["sh", "-c", "exit 3"], 3, "no_op"),
        (["sh", "-c", "kill -KILL $$"], 137, "failed"),
        (["no-such-command"], 127, "failed"),
        (["/"], 126, "failed"),
    ],
)
def test_the_exit_code_passes_through_and_gives_the_outcome(shared, command, code, outcome):
    run(shared, "--job-id", f"exit-{code}", "--no-op-code", 3, "--", *command, code=code)
    assert shared.job(f"exit-{code}")["outcome"] == outcome


def test_a_nested_run_is_a_job_of_its_own(shared):
    inner = BINARY, "run", "--name", "inner", "--", "sh", "-c", 'echo "$LASTHOP_JOB_ID"'
    env = PATIENT | {"LASTHOP_RUN_JOB_ID": "outer", "LASTHOP_URL": shared.url}
    inner_id = lasthop("run", "--name", "outer", "--", *inner, env=env).stdout.strip()
    assert (shared.job(inner_id)["job_name"], shared.job("outer")["job_name"]) == (
        "inner",
        "outer",
    )


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_a_signal_reaches_the_command(shared, name):
    script = (
        f"import signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIG{name}]);"
        f"print(flush=True); signal.sigwait([signal.SIG{name}]); sys.exit(42)"
    )
    number = signal.Signals[f"SIG{name}"]

    def reset():
        # The tests may themselves run in the background or under nohup.
        signal.signal(number, signal.SIG_DFL)

    with start(shared.url, name, "--", sys.executable, "-c", script, preexec_fn=reset) as wrapper:
        wrapper.stdout.readline()
        wrapper.send_signal(number)
        assert wrapper.wait(90) == 42
    assert shared.job(name)["outcome"] == "failed"


def test_ctrl_c_ends_the_command_and_is_recorded(shared):
    keyboard, terminal = pty.openpty()

    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.close(os.open(os.ttyname(terminal), os.O_RDWR))

    how = {"start_new_session": True, "preexec_fn": take_terminal}
    with start(shared.url, "typed", "--", "cat", **how) as wrapper:
        print("ready", file=wrapper.stdin, flush=True)
        wrapper.stdout.readline()
        os.write(keyboard, b"\x03")
        assert wrapper.wait(90) == -signal.SIGINT
    os.close(keyboard)
    os.close(terminal)
    assert shared.job("typed")["outcome"] == "failed"


def test_nohup_still_protects_the_command(shared):
    script = "kill -HUP $$ $PPID; echo alive"
    with start(shared.url, "nohup", "--", "sh", "-c", script, before=["nohup"]) as wrapper:
        assert (wrapper.communicate(timeout=90)[0], wrapper.returncode) == ("alive\n", 0)


def test_a_killed_wrapper_leaves_an_abandoned_job(shared):
    with start(shared.url, "killed", "--heartbeat", "200ms", "--", "cat") as wrapper:
        wait_for(lambda: types(shared, "killed").count("heartbeat") >= 2, "heartbeats")
        wrapper.kill()
    wait_for(lambda: shared.job("killed")["state"] == "abandoned", "the lease to end")


def test_a_command_that_hangs_is_abandoned_after_its_max_runtime(shared):
    options = "--heartbeat", "100ms", "--max-runtime", "300ms"
    with start(shared.url, "hung", *options, "--", "cat") as wrapper:
        assert "--max-runtime" in wrapper.stderr.readline()
        wait_for(lambda: (shared.job("hung") or {}).get("state") == "abandoned", "the lease to end")
        wrapper.communicate(timeout=90)
    assert shared.job("hung")["outcome"] == "complete"


def test_a_time_may_be_given_as_a_duration(shared):
    def seconds(job, field):
        event = shared.job(job)["events"][0]
        times = [datetime.fromisoformat(event[name]) for name in (field, "occurred_at")]
        return (times[0] - times[1]).total_seconds()

    run(shared, "--job-id", "digest", "--deliver-by", "1h 30m", "--", "true")
    assert 5300 < seconds("digest", "deliver_by") <= 5400
    emit = "emit", "heartbeat", "--url", shared.url, "--occurred-at", "2026-09-01T10:00:00Z"
    for job, given in enumerate(["10 min", "2026-09-01T10:10:00Z", "1788257400"]):
        lasthop(*emit, "--job-id", f"lease-{job}", "--deadline", given)
        assert seconds(f"lease-{job}", "deadline") == 600
    refused = lasthop(*emit, "--job-id", "x", "--deadline", "5M", code=2)
    assert "deadline" in refused.stderr and "ambiguous" in refused.stderr


@pytest.mark.parametrize("code, state", [(0, "exempt"), (1, "never_delivered")])
def test_the_manuals_cron_line_owes_only_a_failure(tmp_path, code, state):
    line = example("cron-line").removeprefix("lasthop ")
    (script := tmp_path / "backup.sh").write_text(f"#!/bin/sh\nexit {code}")
    script.chmod(0o755)
    with Service("serve", "--data", tmp_path / "data") as service:
        words = line.replace("./backup.sh", str(script)).split()
        lasthop(*words, env=PATIENT | {"LASTHOP_URL": service.url}, code=code)
        assert service.sql("SELECT state, findings FROM jobs") == [{"state": state, "findings": []}]


def test_a_bad_envelope_is_refused_before_the_command_runs(shared):
    done = run(shared, "--notify", "sometimes", "--", "echo", "ran", code=2)
    assert "notify: expected one of" in done.stderr and not done.stdout
