"""What ships: the archive, unpacked outside the checkout and run with no environment."""

import json
import subprocess
import tempfile
from pathlib import Path

import harness.lasthop
import pytest
from harness.audit import AS_OF, read_lines
from harness.lasthop import BINARY, ROOT, Service


def output(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **how)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def unpacked():
    with tempfile.TemporaryDirectory() as scratch:
        archive = output(ROOT / "scripts/package", "--binary", BINARY, "--out", scratch).strip()
        home = Path(scratch).resolve() / "some where"
        assert ROOT not in home.parents
        home.mkdir()
        output("tar", "-xzf", archive, "-C", home, "--strip-components", "1")
        yield home


def test_the_main_job_runs_on_the_archives_own_library(unpacked, tmp_path, monkeypatch):
    link = tmp_path / "lasthop"
    link.symlink_to(unpacked / "bin/lasthop")
    events = unpacked / "schemas/examples/last-hop.events.jsonl"
    expected = read_lines(unpacked / "schemas/examples/last-hop.expected.jsonl")
    orphans = {j["id"] for j in expected if j["state"] == "never_delivered" and j["overdue"]}
    clean = {"env": {}, "cwd": tmp_path}

    report = output(link, "audit", events, "--as-of", AS_OF, "--format", "json", **clean)
    assert sum(row["orphans"] for row in json.loads(report)) == len(orphans) > 0

    monkeypatch.setattr(harness.lasthop, "BINARY", link)
    monkeypatch.chdir(tmp_path)
    with Service("serve", "--data", "data", wrapper=["env", "-i"]) as service:
        output(link, "emit", events, "--url", service.url, **clean)
        listed = output(link, "orphans", "--url", service.url, "--format", "json", **clean)
        assert orphans <= {row["job_id"] for row in json.loads(listed)}
        mapped = Path(f"/proc/{service.process.pid}/maps").read_text().splitlines()
    loaded = {line.split(maxsplit=5)[5] for line in mapped if "libduckdb" in line}
    assert loaded == {str(unpacked / "lib/libduckdb.so")}


def test_the_archive_has_what_goes_with_the_binary(unpacked):
    for folder in "dashboards", "queries", "schemas", "docs", "examples":
        assert {path.name for path in (unpacked / folder).iterdir()} == {
            path.name for path in (ROOT / folder).iterdir()
        }
    share = unpacked / "share"
    assert "audit" in (share / "man/man1/lasthop.1").read_text()
    assert "jobs-sql" in (share / "zsh/site-functions/_lasthop").read_text()
    assert "jobs-sql" in (share / "fish/vendor_completions.d/lasthop.fish").read_text()
    completions = share / "bash-completion/completions/lasthop"
    assert "lasthop" in output("bash", "-c", '. "$0" && complete -p lasthop', completions)
