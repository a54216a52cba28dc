"""A stopped store is read without a write, and one of any released format opens whole."""

import gzip
import json
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import scenarios
from harness.lasthop import BINARY, Service, environment, lasthop, rows, wait_for

RELEASED = sorted((Path(__file__).parent / "released").iterdir())


def files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize("ending", [Service.stop, Service.kill])
def test_no_read_writes_even_if_it_borrows_settings_and_is_killed(tmp_path, ending):
    data, lax, scratch = tmp_path / "data", tmp_path / "lax.toml", tmp_path / "scratch"
    lax.write_text('deliver_within = "2d"')
    scratch.mkdir()
    with Service("serve", "--data", data) as service:
        service.post(scenarios.events_until_now())
        assert "is ignored" in lasthop("report", "--url", service.url, "--config", lax).stderr
        assert "another lasthop process" in lasthop("report", "--data", data, code=2).stderr
        ending(service)
    before, orphans = files(data), rows("orphans", "--data", data)

    assert orphans and rows("orphans", "--data", data, "--config", lax) == []
    for command in [["report"], ["explain", "bounced"], ["snapshot", tmp_path / "copy.duckdb"]]:
        lasthop(*command, "--data", data)
    endless = [BINARY, "sql", "SELECT sum(range) FROM range(1e15::BIGINT)", "--data", data]
    reading = subprocess.Popen(
        [*endless, "--config", lax], env=environment({"TMPDIR": str(scratch)})
    )
    wait_for(lambda: list(scratch.rglob("lasthop.lock")), "the read to begin")
    reading.kill()
    reading.wait()
    assert files(data) == before and rows("orphans", "--data", data) == orphans


@pytest.mark.quick
@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.name)
@pytest.mark.parametrize("sample", ["killed-store.tar.gz", "snapshot.duckdb.gz"])
def test_a_released_store_opens_whole(tmp_path, released, sample):
    if sample.endswith(".tar.gz"):
        with tarfile.open(released / sample) as archive:
            archive.extractall(tmp_path, filter="data")
    else:
        (tmp_path / "lasthop.duckdb").write_bytes(gzip.decompress((released / sample).read_bytes()))
    contents, before = json.loads((released / "contents.json").read_text()), files(tmp_path)
    queries = {
        name: f"SELECT {', '.join(contents[name][0])} FROM {name} ORDER BY {order}"
        for name, order in [("events", "seq"), ("rejected", "id")]
    }
    assert {name: rows("sql", sql, "--data", tmp_path) for name, sql in queries.items()} == contents
    assert files(tmp_path) == before

    with Service("serve", "--data", tmp_path) as service:
        assert {name: service.sql(sql) for name, sql in queries.items()} == contents
        assert service.query("rejects")[0]["job_ids"] == ["x"]
        assert service.post([{"type": "job_finished", "job_id": "x"}]).status == 200
        assert [reject["id"] for reject in service.job("x")["rejects"]] == [0]
        assert bool(service.status()["complete_since"]) == sample.startswith("snapshot")
        if released.name != "1":
            assert service.post([{"type": "seen", "job_id": "erased-customer"}]).status == 200
            assert service.job("erased-customer") is None
