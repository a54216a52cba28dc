"""The Python client as a process: installing, exiting, forking, heartbeats and the spool."""

import json
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness.client import python, python_environment
from harness.lasthop import ROOT, Service, environment, free_port, lasthop, wait_for

REPLY = """
def reply(job_id):
    with lasthop.job("reply", job_id=job_id, origin_surface="slack") as job:
        job.send("slack").delivered()
"""


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool"


@pytest.fixture
def env(with_token, spool):
    return with_token.env | {"LASTHOP_URL": with_token.url, "LASTHOP_SPOOL": str(spool)}


def states(service):
    return {job["id"]: job["state"] for job in service.sql("SELECT id, state FROM jobs")}


def spooled(spool):
    files = sorted(spool.glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def finish_sending(env):
    """What a slow machine made a process leave behind at its exit."""
    python("lasthop.flush(90)", env)


def start(script, env):
    command = [sys.executable, "-uc", f"import lasthop\n{script}"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, env=python_environment(env), text=True, **pipes)


def test_pip_installs_it_from_git_with_its_types_and_nothing_else(tmp_path, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "clients/python", repository / "clients/python")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ["init -q", "add .", "commit -qm copy"]:
        subprocess.run([*git, *command.split()], check=True)
    url = f"git+file://{repository}#subdirectory=clients/python"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--target", tmp_path, url], check=True, timeout=300)
    assert {path.name.split("-")[0] for path in tmp_path.iterdir()} == {"lasthop"}
    assert (tmp_path / "lasthop/py.typed").exists()
    # -S hides every other package.
    script = "import lasthop.testing, lasthop.integrations.smtplib"
    subprocess.run([sys.executable, "-Sc", script], cwd=tmp_path, env=environment(), check=True)


@pytest.mark.quick
def test_events_leave_at_exit_even_from_a_later_exit_handler(with_token, env):
    done = python(f"import atexit{REPLY}atexit.register(reply, 'last')\nreply('first')", env)
    finish_sending(env)
    assert states(with_token) == dict.fromkeys(["first", "last"], "delivered_not_seen")
    assert done.stderr == ""


def test_a_forked_child_reports_its_own_jobs_and_not_its_parents(with_token, env):
    script = f"""import multiprocessing, os, sys{REPLY}
with lasthop.job("parent", job_id="parent", origin_surface="slack"):
    child = multiprocessing.get_context("fork").Process(target=reply, args=["process"])
    child.start()
    child.join()
    for _ in range(2):
        if os.fork() == 0:
            reply(None)
            sys.exit()
        os.wait()
"""
    python(script, env)
    finish_sending(env)
    found = states(with_token)
    assert found.pop("parent") == "never_delivered" and "process" in found
    assert list(found.values()) == 3 * ["delivered_not_seen"]
    events = {(it["type"], it["occurred_at"]) for it in with_token.job("parent")["events"]}
    assert sorted(kind for kind, _ in events) == ["job_finished", "job_started"]


def test_a_job_beats_while_it_runs_and_is_abandoned_once_killed(with_token, env):
    script = "lasthop.configure(heartbeat=0.2)\nwith lasthop.job('long', job_id='long'): input()"
    with start(script, env) as process:
        wait_for(lambda: (with_token.job("long") or {}).get("events_total", 0) > 3, "heartbeats")
        process.kill()
    wait_for(lambda: states(with_token) == {"long": "abandoned"}, "the lease to end")


def test_the_next_process_sends_what_an_outage_left(with_token, env, spool):
    with_token.stop()
    done = python(f"{REPLY}for number in range(3000): reply(number)", env)
    assert done.stderr.count("Lasthop is down") == 1 and spool.stat().st_mode & 0o77 == 0
    assert len({json.dumps(event) for event in spooled(spool)}) == 12_000
    (spool / "notes.jsonl").write_text("{}")
    with_token.start()
    finish_sending(env)
    assert states(with_token) == dict.fromkeys(map(str, range(3000)), "delivered_not_seen")
    assert [file.name for file in spool.iterdir()] == ["notes.jsonl"]


def test_a_running_process_sends_its_spool_and_renews_its_lease_after_an_outage(
    with_token, env, spool
):
    with_token.stop()
    script = f"{REPLY}with lasthop.job('long', job_id='long'):\n while True: reply(input())"
    with start(script, env) as process:
        for name in "abc":
            print(name, file=process.stdin, flush=True)
            wait_for(lambda name=name: f'"job_id":"{name}"' in text_of(spool), "the spool")
        wait_for(lambda: len(list(spool.iterdir())) == 1, "a trickle to make one file")
        with_token.start()
        wait_for(lambda: not list(spool.iterdir()), "the spool to be sent")
        process.kill()
    assert states(with_token) == {"long": "running"} | dict.fromkeys("abc", "delivered_not_seen")
    assert with_token.job("long")["events"][-1]["type"] == "heartbeat"


def text_of(spool):
    return subprocess.run(
        ["sh", "-c", 'cat "$0"/*.jsonl', spool], capture_output=True
    ).stdout.decode()


def test_the_command_and_the_client_share_the_default_spool(with_token):
    env = with_token.env | {"LASTHOP_URL": with_token.url + "/"}
    with_token.stop()
    python(f"{REPLY}reply('from-python')", env)
    with_token.start()
    with Service("demo") as other:
        lasthop("emit", "heartbeat", "--job-id", "x", "--url", other.url)
        assert other.job("from-python") is None
    lasthop("emit", env=env)
    assert states(with_token) == {"from-python": "delivered_not_seen"}

    with_token.stop()
    lasthop("run", "--name", "n", "--job-id", "from-run", "true", env=env)
    with_token.start()
    finish_sending(env)
    assert states(with_token)["from-run"] == "never_delivered"


def test_a_wrong_token_loses_nothing(with_token, env):
    done = python(f"{REPLY}reply('kept')", env | {"LASTHOP_WRITE_TOKEN": "hush"})
    assert "LASTHOP_WRITE_TOKEN" in done.stderr and "hush" not in done.stderr
    assert "refused the token" in done.stderr and "is down" not in done.stderr
    finish_sending(env)
    assert states(with_token) == {"kept": "delivered_not_seen"}


@pytest.mark.parametrize("url", ["ann:hush@127.0.0.1", "http://[", "http://ann:hush@127.0.0.1:{}"])
def test_a_bad_url_loses_nothing_and_is_not_quoted(spool, url):
    env = {"LASTHOP_URL": url.format(free_port()), "LASTHOP_SPOOL": str(spool)}
    done = python(f"{REPLY}reply('kept')", env)
    assert len(spooled(spool)) >= 4 and "hush" not in done.stderr


@pytest.mark.parametrize("status", [200, 302, 503])
def test_an_answer_that_is_not_lasthops_is_no_acknowledgement(spool, status):
    class Other(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Location", "/login")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Other) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        python(f"{REPLY}reply('kept')", {"LASTHOP_URL": url, "LASTHOP_SPOOL": str(spool)})
        server.shutdown()
    assert len(spooled(spool)) >= 4


def test_a_server_that_hangs_does_not_keep_the_process(spool):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        done = python(f"{REPLY}reply('kept')", {"LASTHOP_URL": url, "LASTHOP_SPOOL": str(spool)})
    # Had it waited for the request's own timeout, it would have said that Lasthop is down.
    assert len(spooled(spool)) == 4 and done.stderr == ""


def test_a_full_spool_stops_growing_and_shows_as_an_orphan(with_token, env, spool):
    with_token.stop()
    spool.mkdir()
    with (filler := spool / "0000000000001-filler.jsonl").open("w") as file:
        file.truncate(64 << 20)
    done = python(f"{REPLY}reply('dropped')", env)
    assert done.stderr.count("is full") == 1
    filler.unlink()
    assert [file.name for file in spool.iterdir()] == [f"lost@127.0.0.1_{with_token.port}.jsonl"]
    with_token.start()
    finish_sending(env)
    assert with_token.sql("SELECT job_name, state FROM jobs") == [
        {"job_name": "lasthop-events-lost", "state": "never_delivered"}
    ]


def test_events_that_could_not_be_spooled_show_as_an_orphan(with_token, env, spool):
    with_token.stop()
    spool.write_text("not a directory")
    with start(f"{REPLY}reply('dropped')\ninput()", env) as process:
        wait_for(lambda: "being dropped" in process.stderr.readline(), "the error")
        with_token.start()
        wait_for(lambda: states(with_token), "the note of the loss")
        process.kill()
    assert [it.startswith("lasthop-events-lost") for it in states(with_token)] == [True]


def test_a_bad_event_is_told_of_and_holds_up_no_other(with_token, env):
    script = f"""{REPLY}
lasthop.job("n", job_id="bad", notify="sometimes", orign_surface="slack").finish()
lasthop.job("n", job_id="huge", labels={{"text": "x" * 20_000_000}})
reply("good")
lasthop.flush(90)
"""
    done = python(script, env)
    assert "notify: expected one of" in done.stderr and "over 64 KiB" in done.stderr
    assert sorted(name[:7] for name in states(with_token)) == ["good", "lasthop"]
    assert len(with_token.sql("SELECT error FROM rejected")) == 2
