"""`--from openclaw-cron` on OpenClaw's database, command line and folder. The rows in openclaw/
are invented, and their verdicts are model-labelled."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness.audit import audit, read_lines, rows, verdicts, write_lines
from harness.lasthop import lasthop
from harness.manual import example

SAMPLES = Path(__file__).parent / "openclaw"
FROM = "--from", "openclaw-cron"
START = 1788256800000
QUIET = {
    "sent": "delivered_not_seen",
    "silent-ack": "exempt",
    "silent-token": "exempt",
    "no-target": "send_failed",
    "timed-out-quiet": "exempt",
}
STATE = {
    "sent": "delivered_not_seen",
    "suppressed": "exempt",
    "lost": "send_failed",
    "failure-told": "delivered_not_seen",
}


def by_schedule(*inputs, code=0):
    found = verdicts(*FROM, *inputs, code=code)
    assert len({job.split(":")[0] for job in found}) == len(found)
    return {job.split(":")[0]: verdict for job, verdict in found.items()}


def database(home):
    (home / "state").mkdir(parents=True)
    connection = sqlite3.connect(home / "state/openclaw.sqlite", isolation_level=None)
    connection.execute("PRAGMA journal_mode = WAL")
    connection.executescript((SAMPLES / "state.sql").read_text())
    return closing(connection)


def add(connection, name, status, ended_at, detail=None, runtime="cron"):
    row = name, runtime, name, status, "pending", START, ended_at, detail
    connection.execute("INSERT INTO task_runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)


def test_a_run_that_is_silent_on_purpose_is_exempt():
    assert by_schedule(SAMPLES / "quiet-runs.jsonl") == QUIET


@pytest.mark.quick
def test_the_database_is_read_while_openclaw_has_it_open_and_gives_the_channel(tmp_path):
    with database(tmp_path):
        path = tmp_path / "state/openclaw.sqlite"
        assert path.with_suffix(".sqlite-wal").stat().st_size > 0
        assert by_schedule(path) == STATE
        sql = "SELECT surface FROM jobs WHERE job_name IN ('sent', 'lost')"
        assert rows(sql, *FROM, path, "--origin-surface", "slack") == [{"surface": "telegram"}] * 2


def test_a_run_that_vanished_is_abandoned_and_other_tasks_are_left_out(tmp_path):
    with database(tmp_path) as connection:
        add(connection, "vanished", "lost", START + 1000)
        add(connection, "hung", "running", None)
        add(connection, "no-word", "succeeded", START + 1000)
        add(connection, "child", "succeeded", START + 1000, runtime="subagent")
    more = {"vanished": "abandoned", "hung": "abandoned", "no-word": "unknown"}
    assert by_schedule(tmp_path) == STATE | more


def test_a_bad_row_is_named_and_the_rest_are_read(tmp_path):
    with database(tmp_path) as connection:
        add(connection, "torn", "succeeded", START + 1000, '{"kind": "cron-')
    assert "task_runs torn: " in audit(*FROM, tmp_path, code=2).stderr
    assert by_schedule(tmp_path, code=2) == STATE


@pytest.mark.parametrize("indent", [None, 2])
def test_the_command_lines_json_is_read(tmp_path, indent):
    page = json.dumps({"entries": read_lines(SAMPLES / "quiet-runs.jsonl")}, indent=indent)
    (tmp_path / "runs.json").write_text(page)
    assert by_schedule(tmp_path / "runs.json") == QUIET
    assert audit(*FROM, "-", stdin=page).stdout == audit(*FROM, tmp_path / "runs.json").stdout


def test_one_page_of_many_is_no_all_clear():
    page = json.dumps({"entries": read_lines(SAMPLES / "quiet-runs.jsonl")[:1], "total": 70})
    assert "lists only 1 of 70 runs" in audit(*FROM, "-", stdin=page).stdout


def test_the_folder_gives_each_run_once_and_nothing_else(tmp_path):
    with database(tmp_path):
        pass
    (tmp_path / "cron/runs").mkdir(parents=True)
    shutil.copy(SAMPLES / "quiet-runs.jsonl", tmp_path / "cron/runs/quiet.jsonl.migrated")
    (tmp_path / "agents").mkdir()
    write_lines(tmp_path / "agents/transcript.jsonl", [{"role": "user"}])
    assert by_schedule(tmp_path) == QUIET | STATE
    command = example("openclaw-audit").replace("~/.openclaw", str(tmp_path)).split()[1:]
    lasthop(*command, "--fail-on", "orphans", code=1)
    assert rows("FROM jobs WHERE len(findings) > 0", *FROM, tmp_path) == []
    assert by_schedule(tmp_path / "cron/runs") == QUIET
    assert "no longer writes" in audit(*FROM, tmp_path / "cron").stderr


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"summary": "NO_REPLY, as the disk is full"}, "send_failed"),
        ({"summary": " **no_reply** "}, "exempt"),
        ({"summary": "NO_REPLY", "status": "error"}, "send_failed"),
        ({"deliveryError": "403 Forbidden: bot was blocked by the user"}, "send_failed"),
        ({"deliveryError": "request timed out"}, "unknown"),
        ({"deliveryError": "Delivering to Telegram requires target <chatId>"}, "send_failed"),
        ({"delivery": {"messageToolSentTo": [{"channel": "slack"}]}}, "unknown"),
        ({"failureNotificationDelivery": {"status": "delivered"}}, "send_failed"),
    ],
)
def test_why_a_run_was_not_delivered(tmp_path, fields, verdict):
    run = {"jobId": "a", "ts": START, "status": "ok", "deliveryStatus": "not-delivered"}
    assert by_schedule(write_lines(tmp_path / "log", [run | fields])) == {"a": verdict}


MODE_NONE = {"tidy": "exempt", "brief": "send_failed"}


@pytest.fixture
def home(tmp_path):
    return Path(shutil.copytree(SAMPLES / "mode-none", tmp_path / "home"))


@pytest.mark.parametrize(
    "paths", [["."], ["cron"], ["cron/runs"], ["cron/runs/tidy.jsonl", "cron/runs/brief.jsonl"]]
)
def test_a_schedule_whose_mode_is_none_owes_nothing(paths):
    assert by_schedule(*(SAMPLES / "mode-none" / path for path in paths)) == MODE_NONE


def test_the_list_may_be_edited_by_hand_archived_or_given_apart(home, tmp_path):
    text = "// Mine\n{jobs: [{id: 'tidy', delivery: {mode: ' None'},}, 7, {id: 'brief'},]}"
    (home / "cron/jobs.json").unlink()
    (home / "cron/jobs.json.migrated").write_text(text, encoding="utf-8-sig")
    assert by_schedule(home) == MODE_NONE
    apart = (home / "cron/jobs.json.migrated").rename(tmp_path / "jobs.json")
    assert by_schedule(home)["tidy"] == "send_failed"
    assert by_schedule(home, apart) == MODE_NONE


def test_the_databases_mode_counts_unless_another_list_denies_it(home):
    with database(home) as connection:
        connection.execute("CREATE TABLE cron_jobs (job_id, job_json)")
        for name in ["brief", "sent"]:
            job = json.dumps({"id": name, "delivery": {"mode": "none"}})
            connection.execute("INSERT INTO cron_jobs VALUES (?, ?)", (name, job))
    assert by_schedule(home) == STATE | MODE_NONE
    (home / "cron/jobs.json").unlink()
    assert by_schedule(home) == STATE | {"tidy": "send_failed", "brief": "exempt"}


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"status": "error", "error": "no model", "deliveryError": "no model"}, "exempt"),
        ({"deliveryError": "chat not found"}, "send_failed"),
        ({"status": "error", "error": "cron announce delivery failed"}, "send_failed"),
        ({"deliveryStatus": "delivered"}, "delivered_not_seen"),
    ],
)
def test_todays_mode_hides_no_send_that_was_tried(home, fields, verdict):
    [run] = read_lines(log := home / "cron/runs/tidy.jsonl")
    write_lines(log, [run | fields])
    assert by_schedule(home)["tidy"] == verdict


@pytest.mark.parametrize("text", ['{"jobs": [{"id": "tidy", "deliv', "[]", ""])
def test_a_broken_list_is_named_and_the_runs_are_still_judged(home, text):
    (home / "cron/jobs.json").write_text(text)
    assert "jobs.json: not JSON with a list of jobs" in audit(*FROM, home, code=2).stderr
    assert by_schedule(home, code=2) == dict.fromkeys(MODE_NONE, "send_failed")


def test_a_run_that_went_to_another_channel_is_not_all_clear(tmp_path):
    run = {"jobId": "a", "ts": START, "status": "ok", "deliveryStatus": "delivered"}
    run["delivery"] = {"intended": {"channel": "slack"}, "resolved": {"channel": "telegram"}}
    assert by_schedule(write_lines(tmp_path / "log", [run])) == {"a": "unknown"}


@pytest.mark.parametrize(
    "text",
    [
        '{"role": "user", "content": "hello"}\n' * 90,
        '{"version": 1, "jobs": [{"id": "daily"}]}',
        '{"entries": []}',
        "id,finished_at\na,2026-09-01\n",
        "",
    ],
    ids=["transcript", "schedules", "empty page", "csv", "empty"],
)
def test_a_file_of_the_wrong_shape_gets_one_line(tmp_path, text):
    (tmp_path / "file").write_text(text)
    [line] = audit(*FROM, tmp_path / "file", code=2).stderr.splitlines()
    assert "has no OpenClaw cron runs" in line


def test_so_do_another_database_and_another_folder(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE notes (text)")
    [line] = audit(*FROM, tmp_path / "other.db", code=2).stderr.splitlines()
    assert "no table task_runs" in line
    [line] = audit(*FROM, tmp_path, code=2).stderr.splitlines()
    assert "has no OpenClaw cron runs" in line
