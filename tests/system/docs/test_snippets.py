"""The manual's examples that are parts of other programs' files."""

import json
import subprocess

import pytest
import yaml
from harness.lasthop import ROOT
from harness.manual import example
from harness.page import orphan
from harness.postgres import Postgres
from harness.prometheus import ALERTMANAGER, load, tool
from harness.records import post


def test_prometheus_takes_the_two_deployments(tmp_path):
    job = {"job_name": "lasthop"} | yaml.safe_load(example("two-deployments"))
    (config := tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    assert "SUCCESS" in tool("promtool", "check", "config", config)


@pytest.mark.parametrize(
    ("alert", "team", "receiver"),
    [
        ("LasthopNewOrphan", "billing", "billing"),
        ("LasthopAnotherOrphan", "billing", "billing-again"),
        ("LasthopNewOrphan", "search", "page"),
    ],
)
def test_alertmanager_routes_a_teams_alerts(tmp_path, alert, team, receiver):
    config = load(ALERTMANAGER / "alertmanager.yml")
    config["route"]["routes"][:0] = yaml.safe_load(example("team-routes"))
    config["receivers"] += [{"name": "billing"}, {"name": "billing-again"}]
    (file := tmp_path / "alertmanager.yml").write_text(yaml.safe_dump(config))
    labels = f"alertname={alert}", f"team={team}", "severity=critical"
    routed = tool("amtool", "config", "routes", "test", f"--config.file={file}", *labels)
    assert routed.strip() == receiver


def test_the_query_of_the_slo_gives_each_teams_share(tmp_path):
    given = {"met": "3 0 0", "all": "3 1 0"}
    case = {
        "interval": "1m",
        "input_series": [
            {"series": f'lasthop:deadlines:{name}{{team="a"}}', "values": values}
            for name, values in given.items()
        ],
        "promql_expr_test": [
            {
                "expr": example("slo-query"),
                "eval_time": "2m",
                "exp_samples": [{"labels": '{team="a"}', "value": 0.75}],
            }
        ],
    }
    (file := tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [case]}))
    assert "SUCCESS" in tool("promtool", "test", "rules", file)


def test_duckdbs_shell_attaches_the_service_and_runs_a_query_file_on_a_snapshot(tmp_path):
    shell, snapshot = ROOT / ".cache/duckdb-cli-1.4.4/bin/duckdb", tmp_path / "today.duckdb"
    [extension] = (ROOT / ".cache/duckdb-postgres-1.4.4").rglob("*.duckdb_extension")
    with Postgres("serve", "--data", tmp_path / "data") as service:
        for team in "billing", "search":
            post(service, [orphan(team, labels={"team": team})[0] | {"origin_surface": "slack"}])
        attach = example("duckdb-attach").replace("127.0.0.1:19432", service.address)
        script = f"LOAD '{extension}'; {attach.replace('READ_TOKEN', service.password)}"
        found = json.loads(tool(shell, "-json", "-c", script))
        assert found == [{"state": "never_delivered", "jobs": 2}]
        snapshot.write_bytes(service.request("/v1/snapshot", b"").body)
    command = [shell, "-bail", "-json", "-readonly", snapshot]
    printed = subprocess.check_output(
        command, input=example("duckdb-variables"), text=True, cwd=ROOT
    )
    assert [it["job_id"] for it in json.loads(printed)] == ["billing"]


def test_the_rust_example_is_the_one_that_cargo_runs():
    tests = (ROOT / "services/producer/tests/http.rs").read_text()
    assert all(line.strip() in tests for line in example("rust-producer").splitlines())
