"""Snapshots open in DuckDB's own shells, and give the service's answers."""

import csv
import io
import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from harness import scenarios
from harness.lasthop import ROOT, Service, lasthop, wait_for
from harness.manual import example

SHELLS = {"2.0.1": "duckdb_cli/duckdb", "1.4.4": "bin/duckdb"}
QUERIES = sorted((ROOT / "queries").glob("*.sql"))


def shell(version, snapshot, sql):
    program = ROOT / f".cache/duckdb-cli-{version}" / SHELLS[version]
    opening = ["-init", "open.sql"] if snapshot.is_dir() else ["-readonly", snapshot]
    home = snapshot if snapshot.is_dir() else snapshot.parent
    command = [program, "-bail", "-csv", "-nullvalue", "", *opening]
    # The answers must not depend on the analyst's time zone.
    environment = {"HOME": str(home), "TZ": "Pacific/Auckland"}
    done = subprocess.run(
        command, input=sql, cwd=home, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return comparable(done.stdout)


def comparable(text):
    def cell(value):
        return datetime.fromisoformat(value) if value[:2] == "20" and ":" in value else value

    rows = csv.DictReader(io.StringIO(text))
    return [{name: cell(value) for name, value in row.items() if name != "now"} for row in rows]


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    """A folder of snapshots, and the service's answers when they were taken."""
    folder = tmp_path_factory.mktemp("snapshots")
    (config := folder / "lasthop.toml").write_text('jobs.nightly = {every = "1d", labels.a = "b"}')
    with Service("serve", "--data", folder / "data", "--config", config) as service:
        service.post([*scenarios.events_until_now(), {"type": "oops"}])
        for name in ("copy.duckdb", "parquet") * 2:
            lasthop("snapshot", folder / name, "--url", service.url)
        ask = ["--url", service.url, "--format", "csv"]
        answers = {
            query: comparable(lasthop("query", query.stem, *ask).stdout) for query in QUERIES
        }
    return folder, answers


@pytest.mark.parametrize("version", SHELLS)
@pytest.mark.parametrize("name", ["copy.duckdb", "parquet"])
def test_every_query_file_runs_unchanged(taken, version, name):
    folder, answers = taken
    for query, answer in answers.items():
        assert answer, query.name
        assert shell(version, folder / name, query.read_text()) == answer, query.name
    search = ROOT / "queries/find.sql"
    job = next(row for row in answers[search] if row["thread"])
    for text in (job["job_id"], job["thread"]):
        sought = f"SET VARIABLE text = '{text}';\n{search.read_text()}"
        assert job in shell(version, folder / name, sought)
    counts = "SELECT (SELECT count(e) FROM events e) AS e, (SELECT count(j) FROM jobs j) AS j"
    expected = {"e": str(len(scenarios.events())), "j": str(len(scenarios.expected()))}
    assert shell(version, folder / name, counts) == [expected]
    frozen = "SELECT now < now() AS frozen FROM moment"
    assert shell(version, folder / name, frozen) == [{"frozen": "true"}]


@pytest.mark.quick
@pytest.mark.parametrize("version", SHELLS)
def test_a_snapshot_has_the_missed_runs(tmp_path, version):
    (config := tmp_path / "lasthop.toml").write_text('jobs.a.every = "1h"')
    starts = [datetime.now(UTC) - timedelta(minutes=ago) for ago in (301, 181, 1, -30)]
    with Service("serve", "--data", tmp_path / "data", "--config", config) as service:
        run = {"type": "job_started", "job_name": "a"}
        service.post([run | {"job_id": str(at), "occurred_at": at.isoformat()} for at in starts])
        lasthop("snapshot", tmp_path / "copy.duckdb", "--url", service.url)
    query = "SELECT missed_runs, last_missed_at, len(missed_times) AS listed FROM schedules"
    last = starts[1] + timedelta(hours=2)
    expected = {"missed_runs": "3", "last_missed_at": last, "listed": "3"}
    assert shell(version, tmp_path / "copy.duckdb", query) == [expected]


@pytest.mark.parametrize("version", SHELLS)
def test_relations_and_public_columns_carry_comments(taken, version):
    bare = """
        SELECT table_name, column_name FROM duckdb_columns()
        WHERE comment IS NULL AND table_name IN ('jobs', 'deliveries', 'events', 'rejected')
        UNION ALL SELECT table_name, '' FROM duckdb_tables() WHERE comment IS NULL
        UNION ALL SELECT view_name, '' FROM duckdb_views() WHERE comment IS NULL AND NOT internal
    """
    assert shell(version, taken[0] / "copy.duckdb", bare) == []


def test_shards_snapshots_are_queried_together_as_the_manual_says(taken, tmp_path):
    folder, answers = taken
    for name in ("shard-a.duckdb", "shard-b.duckdb"):
        lasthop("snapshot", tmp_path / name, "--data", folder / "data")
    (tmp_path / "open.sql").write_text(example("shards-snapshots"))
    # The two hold the same jobs, as no shards do, and a join would match each with both.
    query = ROOT / "queries/report.sql"
    together = [int(row["finished"]) for row in shell("2.0.1", tmp_path, query.read_text())]
    assert together == [2 * int(row["finished"]) for row in answers[query]]


def test_a_snapshot_replaces_only_a_snapshot(taken, tmp_path):
    data = taken[0] / "data"
    (tmp_path / "notes.txt").write_text("mine")
    assert "more than a snapshot" in lasthop("snapshot", tmp_path, "--data", data, code=2).stderr
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]
    live = data / "lasthop.duckdb"
    assert "a live store" in lasthop("snapshot", live, "--data", data, code=2).stderr


def test_scheduled_snapshots_are_whole_while_events_arrive(tmp_path):
    path = tmp_path / "out/latest.duckdb"
    schedule = ["--snapshot", path, "--snapshot-every", "100ms"]
    with Service("serve", "--data", tmp_path / "data", *schedule) as service:
        wait_for(lambda: service.metric("lasthop_snapshot_timestamp_seconds"), "a snapshot")
        posted, sizes = 0, set()

        def three_snapshots():
            nonlocal posted
            posted += 1
            service.post([{"type": kind, "job_id": posted} for kind in ("job_finished", "seen")])
            both = "SELECT count(*) AS e, (SELECT count(*) FROM deliveries) AS d FROM events"
            [row] = shell("2.0.1", path, both)
            assert int(row["e"]) == 2 * int(row["d"]), json.dumps(row)
            sizes.add(row["d"])
            return len(sizes) == 3

        wait_for(three_snapshots, "three snapshots")
        assert service.stop() == 0
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_a_snapshot_restores_as_a_store_whose_clock_runs(taken, tmp_path):
    shutil.copy(taken[0] / "copy.duckdb", tmp_path / "lasthop.duckdb")
    with Service("serve", "--data", tmp_path) as restored:
        assert restored.sql("SELECT now = now() AS runs FROM moment") == [{"runs": True}]
        assert restored.post([{"type": "delivered", "job_id": "kept-private"}]).status == 200
        assert restored.job("kept-private")["state"] == "delivered_not_seen"
        assert restored.job("closed-tab")["reason"] == "misrouted"
        assert restored.stop() == 0
    assert "still rejected: 1" in lasthop("replay", "--data", tmp_path).stderr
    assert "rejected" in lasthop("report", "--data", tmp_path).stdout
    assert "discarded: 1" in lasthop("replay", "--data", tmp_path, "--discard").stderr
    assert "rejected" not in lasthop("report", "--data", tmp_path).stdout
