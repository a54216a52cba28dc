"""`lasthop audit` on files of events."""

import gzip
import json
import signal
import subprocess
from datetime import datetime

import fastavro
import pytest
from harness.audit import AS_OF, EXAMPLES, audit, read_lines, rows, verdicts, write_lines
from harness.lasthop import BINARY, ROOT, environment, lasthop, wait_for

SCENARIOS = ["handoffs", "last-hop", "lost-answers", "silent-thread"]


def event(kind, job, time="10:00:00", **fields):
    return {"type": kind, "job_id": job, "occurred_at": f"2026-09-01T{time}Z", **fields}


HEALTHY = [
    event("job_finished", "ok", origin_surface="panel"),
    event("delivered", "ok", "10:00:01", surface="panel"),
]
ORPHAN = event("job_finished", "lost", origin_surface="panel")


def write_json(path, events):
    path.write_text(json.dumps(events, indent=2))


def write_avro(path, events, codec="deflate"):
    schemas = {file.stem: json.loads(file.read_text()) for file in ROOT.glob("schemas/*.avsc")}

    def record(given):
        schema = schemas[given["type"]]
        times = {"occurred_at", "deadline", "deliver_by"} & given.keys()
        fields = given | {name: datetime.fromisoformat(given[name]) for name in times}
        for name in {"job_id", "thread", "origin_thread", "message_id"} & given.keys():
            fields[name] = str(given[name])
        return f"{schema['namespace']}.{schema['name']}", fields

    with path.open("wb") as out:
        fastavro.writer(out, list(schemas.values()), map(record, events), codec=codec)


@pytest.mark.parametrize("write", [write_lines, write_json, write_avro])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_example_gets_its_verdict(tmp_path, scenario, write):
    write(tmp_path / "events", read_lines(EXAMPLES / f"{scenario}.events.jsonl"))
    found = {job["id"]: job for job in rows("FROM jobs", tmp_path / "events")}
    expected = read_lines(EXAMPLES / f"{scenario}.expected.jsonl")
    assert found.keys() == {job["id"] for job in expected}
    for job in expected:
        del job["story"]
        assert {key: found[job["id"]][key] for key in job} == job


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text[:50].encode()) + gzip.compress(text[50:].encode()),
    ],
    ids=["bom-crlf", "utf-16", "gzip-members"],
)
def test_a_file_is_read_however_it_was_saved(tmp_path, save):
    path = write_lines(tmp_path / "events", [*HEALTHY, ORPHAN])
    path.write_bytes(save(path.read_text()))
    assert verdicts(path) == {"ok": "delivered_not_seen", "lost": "not_attempted"}


@pytest.mark.quick
def test_files_and_standard_input_make_one_report(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [HEALTHY[0], ORPHAN])
    done = audit(path, "-", "--format", "csv", stdin=json.dumps(HEALTHY[1]))
    assert done.stdout.splitlines() == [
        "surface,finished,never_delivered,delivered_not_seen,seen,orphans,confirmed,confirmed_share",
        "panel,2,1,1,0,1,0,0.0",
    ]


def test_rejects_are_named_and_their_neighbours_reported(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [HEALTHY[0], {"type": "seen"}, ORPHAN])
    path.write_text(path.read_text() + '{"type": "deliv\n' + json.dumps(HEALTHY[1]))
    done = audit(path, "--format", "json", "--fail-on", "orphans", code=2)
    assert f"{path}:2: job_id: missing" in done.stderr
    assert f"{path}:4: not a JSON object" in done.stderr
    assert [(row["finished"], row["orphans"]) for row in json.loads(done.stdout)] == [(2, 1)]
    assert rows("SELECT count(*) AS n FROM rejected", path, code=2) == [{"n": 2}]


def test_a_file_that_breaks_off_does_not_pass_as_whole(tmp_path):
    events = [event("job_finished", f"job-{n}") for n in range(500)]
    packed = gzip.compress(write_lines(tmp_path / "plain", events).read_bytes())
    (tmp_path / "cut.gz").write_bytes(packed[:-30])
    assert "cut.gz to its end" in audit(tmp_path / "cut.gz", code=2).stderr
    write_avro(tmp_path / "cut.avro", events)
    (tmp_path / "cut.avro").write_bytes((tmp_path / "cut.avro").read_bytes()[:-30])
    assert "cut.avro record" in audit(tmp_path / "cut.avro", code=2).stderr
    assert "cannot read nowhere.jsonl" in audit("nowhere.jsonl", code=2).stderr


@pytest.mark.parametrize("codec", ["bzip2", "xz"])
def test_an_avro_codec_that_is_not_built_in_is_refused_by_name(tmp_path, codec):
    write_avro(tmp_path / "events", HEALTHY, codec)
    done = audit(tmp_path / "events", code=2)
    assert f'the codec "{codec}" is not built in' in done.stderr
    assert "null, deflate, snappy or zstandard" in done.stderr
    assert "not a whole" not in done.stderr and not done.stdout


def test_as_of_ignores_later_events_and_says_so(tmp_path):
    late = event("delivered", "lost", "16:00:01", surface="panel")
    path = write_lines(tmp_path / "a.jsonl", [ORPHAN, late, late])
    assert f"later than {AS_OF} (2)" in audit(path, "--fail-on", "orphans", code=1).stderr
    lasthop("audit", path, "--as-of", "2026-09-01T16:00:01Z", "--fail-on", "orphans")


def test_an_event_with_no_time_is_kept_and_mentioned():
    done = audit("--format", "csv", stdin='{"type":"job_finished","job_id":"a"}')
    assert "unknown,1,1,0,0,0" in done.stdout
    assert "no occurred_at (1)" in done.stderr


def test_the_window_leaves_out_jobs_but_no_orphans(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [*HEALTHY, ORPHAN])
    done = audit(path, "--window", "1h", "--format", "csv", "--fail-on", "orphans", code=1)
    assert "panel,0,0,0,0,1" in done.stdout
    assert "before the window (2)" in done.stderr


@pytest.mark.parametrize(
    "check, events",
    [
        ("orphans", [ORPHAN]),
        ("abandoned", [event("job_started", "stuck")]),
        ("unmatched", [event("delivered", "stray")]),
        ("findings", [event("job_finished", "ok", "11:00:00")]),
    ],
)
def test_each_check_fails_on_its_own_fault(tmp_path, check, events):
    path = write_lines(tmp_path / "a.jsonl", HEALTHY + events)
    assert f"--fail-on {check}: 1" in audit(path, "--fail-on", "any", code=1).stderr
    others = {"orphans", "abandoned", "unmatched", "findings", "unseen"} - {check}
    audit(path, "--fail-on", ",".join(others))
    dismissed = event("dismissed", events[0]["job_id"], "12:00:00")
    audit(write_lines(path, [*HEALTHY, *events, dismissed]), "--fail-on", check)


def test_settings_decide_what_is_overdue(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [*HEALTHY, ORPHAN])
    config = tmp_path / "lasthop.toml"
    config.write_text('deliver_within = "1d"\nsee_within = "1h"\n')
    audit(path, "--config", config, "--fail-on", "orphans")
    audit(path, "--config", config, "--fail-on", "unseen", code=1)


@pytest.mark.parametrize("text", ["", "[]", json.dumps(event("job_finished", "a", "17:00:00"))])
def test_no_events_is_not_all_clear(text):
    assert "no events" in audit("--format", "json", stdin=text).stderr.lower()
    assert "no events" in audit(stdin=text).stdout.lower()
    audit("--fail-on", "orphans", stdin=text, code=2)


def test_deliveries_of_no_job_are_not_all_clear():
    done = audit("--fail-on", "orphans", stdin=json.dumps(HEALTHY[1]), code=2)
    assert "no jobs" in done.stderr


def test_a_misspelt_field_is_mentioned():
    done = audit(stdin=json.dumps(event("job_finished", "a", orgin_surface="panel")))
    assert '"orgin_surface" (1)' in done.stderr


def test_no_copy_of_the_input_is_left_behind(tmp_path):
    env = {"TMPDIR": str(tmp_path)}
    lasthop("audit", "--jobs", "-", stdin="id,finished_at\na,2026-09-01\n", env=env)
    assert not list(tmp_path.iterdir())
    with subprocess.Popen(
        [BINARY, "audit", "--jobs", "-"], stdin=subprocess.PIPE, env=environment(env)
    ) as stopped:
        stopped.stdin.write(b"id,finished_at\na,2026-09-01\n")
        stopped.stdin.flush()
        wait_for(lambda: list(tmp_path.glob("*/*/jobs")), "a working copy")
        stopped.terminate()
        assert stopped.wait(90) == -signal.SIGTERM
    assert not list(tmp_path.iterdir())
