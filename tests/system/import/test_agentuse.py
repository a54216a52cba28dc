"""`--from agentuse`, on sessions that are laid out as AgentUse's source lays them out."""

import json
import shlex
import time

import pytest
from harness.lasthop import lasthop, rows
from harness.manual import example

NOW = int(time.time() * 1000)
JOBS = "SELECT id, state, reason, outcome, findings, next_action FROM jobs"


def at(minute):
    """The sessions begin three hours ago."""
    return NOW - 180 * 60_000 + int(minute * 60_000)


def call(tool, start=1, end=2, status="completed", **state):
    times = {"time": {"start": at(start), "end": at(end)}} if status != "pending" else {}
    state = {"status": status, "input": {"text": "secret"}, **times} | state
    return {"type": "tool", "callID": "c", "tool": tool, "state": state}


def delegation(agent, start, end):
    return call(
        f"subagent__{agent}", start, end, output={"output": "secret", "metadata": {"agent": agent}}
    )


def gate(kind="await_human", **payload):
    payload |= {"kind": kind, "prompt": "secret", "resumeToken": "secret"}
    return call("await_human", status="pending", suspendedAt=at(2), resumePayload=payload)


def error(code, minute=10):
    return {"status": "error", "error": {"code": code, "message": "secret", "time": at(minute)}}


def slack(*events):
    return {"channels": {"slack": [{"channel": "C1", "ts": "1700.1", "events": events}]}}


def session(folder, id, *parts, name="digest", end=10, **fields):
    """Gives the folder for its children."""
    own = {
        "id": id,
        "status": "completed",
        "trigger": "scheduled",
        "agent": {"id": name, "name": name},
    }
    times = {"created": at(0), "updated": at(end), "execution": [{"start": at(0), "end": at(end)}]}
    if folder.name == "subagent":
        own["parentSessionID"] = folder.parent.name.rpartition("-")[0]
    (directory := folder / f"{id}-{name}" / "01MESSAGE" / "part").mkdir(parents=True, exist_ok=True)
    (directory.parents[1] / "session.json").write_text(json.dumps(own | {"time": times} | fields))
    (directory.parent / "message.json").write_text('{"user": {"prompt": {"task": "secret"}}}')
    for number, part in enumerate([*parts, {"type": "text", "text": "secret"}]):
        (directory / f"p{number}.json").write_text(json.dumps({"id": f"p{number}"} | part))
    return directory.parents[1] / "subagent"


COMPLETE, INCOMPLETE = call("report_complete"), call("report_incomplete")


@pytest.fixture
def data(tmp_path):
    return tmp_path / "agentuse"


@pytest.fixture
def sessions(data):
    return data / "project/0123456789abcdef/session"


def spelt(jobs):
    def words(job):
        verdict = job["reason"] if job["state"] == "never_delivered" else job["state"]
        return " ".join(filter(None, [verdict, job["outcome"], *job["findings"]]))

    return {it["id"].removeprefix("agentuse/"): words(it) for it in jobs}


def verdicts(*paths):
    return spelt(rows("audit", "--from", "agentuse", *paths, "--sql", JOBS))


@pytest.mark.quick
def test_what_each_run_comes_to(data, sessions):
    runs = {
        "unread": ([COMPLETE], {}, "not_attempted complete"),
        "read": ([COMPLETE], {"reviewedAt": at(30)}, "seen complete"),
        "undeclared": ([], {}, "not_attempted"),
        "idle": ([call("report_outcome", input={"status": "idle"})], {}, "exempt no_op"),
        "blocked": ([INCOMPLETE, COMPLETE], {}, "not_attempted incomplete"),
        "rewound": ([INCOMPLETE | {"superseded": True}, COMPLETE], {}, "not_attempted complete"),
        "incomplete": ([COMPLETE], error("INCOMPLETE"), "not_attempted incomplete"),
        "failed": ([], error("TIMEOUT") | {"trigger": "manual"}, "not_attempted failed"),
        "called": ([COMPLETE], {"trigger": "api"}, "exempt complete"),
        "vanished": ([], error("WORKER_INTERRUPTED", 179), "abandoned"),
        "stuck": ([], {"status": "running"}, "abandoned"),
        "running": ([call("bash", 170, 179)], {"status": "running"}, "running"),
        "stopped": ([], error("USER_STOPPED"), "exempt no_op"),
        "posted": ([COMPLETE], slack("completion"), "unknown complete"),
        "posted and read": (
            [COMPLETE],
            slack("completion") | {"reviewedAt": at(30)},
            "seen complete",
        ),
        "posts failures": ([COMPLETE], slack("failure"), "exempt complete"),
    }
    for id, (parts, fields, _) in runs.items():
        session(sessions, id, *parts, **fields)
    session(sessions, "test run", mock=True)
    assert verdicts(data) == {id: expected for id, (*_, expected) in runs.items()}


def test_a_parent_that_reports_success_over_a_child_that_did_not_succeed(data, sessions):
    children = {
        "good": ([COMPLETE], {}, "seen complete", ""),
        "blocked": ([INCOMPLETE], error("INCOMPLETE", 4), "seen incomplete", " unchecked_handoff"),
        "silent": ([], {}, "seen undeclared_outcome", " unchecked_handoff"),
        "vanished": ([], error("WORKER_INTERRUPTED", 4), "abandoned", " unchecked_handoff"),
    }
    expected = {}
    for id, (parts, fields, child, parent) in children.items():
        under = session(sessions, id, delegation("leaf", 1, 4), COMPLETE, trigger="manual")
        session(under, f"{id} child", *parts, name="leaf", end=4, **fields)
        session(under, f"{id} judge", observability={"role": "verify-judge"})
        expected |= {id: f"exempt complete{parent}", f"{id} child": child}
    assert verdicts(data) == expected


def test_a_call_delivers_only_its_own_child(data, sessions):
    pending = call("subagent__leaf", status="running", time={"start": at(1)})
    calls = delegation("leaf", 1, 6), delegation("other", 1, 3), pending
    under = session(sessions, "parent", *calls, **error("INCOMPLETE"), reviewedAt=at(20))
    session(under, "lost", COMPLETE, name="leaf", end=3)
    deeper = session(under, "heard", delegation("twig", 2, 3), COMPLETE, name="leaf", end=6)
    session(deeper, "grandchild", COMPLETE, name="twig", end=3)
    heard = dict.fromkeys(["heard", "grandchild"], "seen complete")
    assert verdicts(data) == heard | {"parent": "seen incomplete", "lost": "not_attempted complete"}
    assert (
        "only its parent shows" in lasthop("audit", "--from", "agentuse", under, code=None).stderr
    )


def test_a_service_follows_runs_as_they_change_and_gets_no_text(data, sessions, service):
    def emit():
        command = shlex.split(example("agentuse-emit"))[1:]
        lasthop(*command, env={"LASTHOP_URL": service.url, "AGENTUSE_DATA_DIR": str(data)})
        return spelt(service.sql(JOBS))

    session(sessions, "gated", gate(expiresAt=at(600)), status="suspended", end=2)
    session(sessions, "given up", gate("tool_approval"), status="suspended", end=2)
    session(sessions, "retried", INCOMPLETE, **error("INCOMPLETE"))
    session(sessions, "opened", COMPLETE)
    session(sessions, "discarded", **error("TIMEOUT"))
    first = emit()
    assert (first["gated"], first["gated/p0"], first["given up/p0"]) == (
        "running",
        "running",
        "abandoned",
    )
    assert len(service.query("waiting", work_surface="agentuse")) == 2

    session(sessions, "gated", call("await_human", 2, 50), call("report_complete", 51, 52), end=52)
    session(sessions, "given up", gate("tool_approval"), **error("USER_STOPPED", 60))
    tries = [{"start": at(0), "end": at(10)}, {"start": at(40), "end": at(50)}]
    times = {"created": at(0), "updated": at(50), "execution": tries}
    history = [error("INCOMPLETE")["error"]]
    session(
        sessions,
        "retried",
        INCOMPLETE,
        call("report_complete", 48, 49),
        time=times,
        errorHistory=history,
    )
    times = {"created": at(0), "updated": at(90), "execution": tries[:1]}
    session(sessions, "opened", COMPLETE, time=times, reviewedAt=at(90))
    session(sessions, "discarded", **error("TIMEOUT"), dismissedAt=at(90))
    expected = dict.fromkeys(["gated", "retried"], "not_attempted complete")
    expected |= dict.fromkeys(["given up", "given up/p0"], "exempt no_op")
    expected |= {"gated/p0": "seen", "opened": "seen complete", "discarded": "not_attempted failed"}
    assert emit() == emit() == verdicts(data) == expected
    assert service.job("agentuse/discarded")["next_action"] == "none"
    assert not service.sql("FROM jobs WHERE next_action IN ('deliver', 'retry')")
    assert "secret" not in json.dumps(service.sql("FROM events"))
    assert service.status()["warnings"] == []


def test_the_manuals_audit_finds_the_folder_and_any_part_of_it_will_do(data, sessions, tmp_path):
    own = session(sessions, "unread", COMPLETE).parent
    command = shlex.split(example("agentuse-audit"))[1:]
    env = {"XDG_DATA_HOME": str(tmp_path), "AGENTUSE_DATA_DIR": ""}
    lasthop(*command, "--fail-on", "orphans", env=env, code=1)
    (config := tmp_path / "lasthop.toml").write_text(example("agentuse-settings"))
    lasthop(*command, "--fail-on", "orphans", "--config", config, env=env)
    for path in sessions.parent, own, own / "session.json":
        assert verdicts(path) == {"unread": "not_attempted complete"}


def test_a_file_that_cannot_be_read_is_named_and_not_quoted(data, sessions):
    files = [session(sessions, id, COMPLETE).with_name("session.json") for id in "abcd"]
    files[0].write_text(files[0].read_text()[:40])
    files[1].write_text(json.dumps(json.loads(files[1].read_text()) | {"reviewedAt": "secret"}))
    files[2].write_text(files[2].read_text(), "utf-16")
    (files[3].parent / "01MESSAGE/part/._p0.json").write_bytes(b"\0\5")
    done = lasthop("audit", "--from", "agentuse", data, "--format", "json", "--sql", JOBS, code=2)
    assert spelt(json.loads(done.stdout)).keys() == {"c", "d"}
    assert [str(it) in done.stderr for it in files] == [True, True, False, False]
    assert "secret" not in done.stderr


def test_an_unknown_status_is_not_taken_for_a_run_that_goes_on(data, sessions):
    session(sessions, "a", status="cancelled", end=179)
    said = lasthop("audit", "--from", "agentuse", data, code=2).stderr
    assert "a status that this release does not know at line 1" in said


def test_a_folder_with_no_sessions_is_no_all_clear(tmp_path):
    for path, said in (tmp_path, "nothing was checked"), (tmp_path / "absent", "cannot read"):
        assert said in lasthop("audit", "--from", "agentuse", path, code=2).stderr
    said = lasthop("audit", "--from", "agentuse", tmp_path, "--timezone", "UTC", code=2).stderr
    assert "does not apply" in said
