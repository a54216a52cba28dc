"""The alert rules, checked by promtool, and their agreement with the docs."""

import re

import pytest
from harness.lasthop import ROOT
from harness.prometheus import ALERTMANAGER, PROMETHEUS, load, tool

RULE_FILES = sorted(PROMETHEUS.glob("rules/*.yml"))
CASE_FILES = sorted(PROMETHEUS.glob("tests/*.yml"))
RULES = [rule for file in RULE_FILES for group in load(file)["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}


@pytest.mark.quick
def test_the_files_are_valid():
    tool("promtool", "check", "config", "--syntax-only", PROMETHEUS / "prometheus.yml")
    tool("promtool", "check", "rules", "--lint-fatal", *RULE_FILES)
    tool("amtool", "check-config", ALERTMANAGER / "alertmanager.yml")


@pytest.mark.parametrize("cases", CASE_FILES, ids=lambda path: path.stem)
def test_rule_cases(cases):
    tool("promtool", "test", "rules", cases)


def test_every_alert_has_a_case_that_fires_and_one_that_does_not():
    firing, quiet = set(), set()
    for case in (case for file in CASE_FILES for case in load(file)["tests"]):
        for check in case.get("alert_rule_test", []):
            (firing if check["exp_alerts"] else quiet).add(check["alertname"])
        for check in case.get("promql_expr_test", []):
            names = re.findall(r'alertname="(\w+)", alertstate="firing"', check["expr"])
            (firing if check["exp_samples"] else quiet).update(names)
    assert firing == quiet == set(ALERTS)


@pytest.mark.quick
def test_every_alert_is_described_and_has_a_runbook_entry():
    runbook = (ROOT / "docs/guides/runbook.md").read_text()
    assert set(re.findall(r"^### (Lasthop\w+)$", runbook, re.M)) == set(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["summary"] and rule["annotations"]["description"]
        assert rule["annotations"]["runbook"] == f"docs/guides/runbook.md#{name.lower()}"
        assert f"### {name}\n\n{rule['labels']['severity'].title()}: " in runbook
        assert rule["labels"]["severity"] in ("critical", "warning")


def test_an_alert_that_replaces_itself_is_never_reported_resolved():
    config = ALERTMANAGER / "alertmanager.yml"
    hooks = {one["name"]: one["webhook_configs"][0] for one in load(config)["receivers"]}

    def hook(*labels):
        routed = tool("amtool", "config", "routes", "test", f"--config.file={config}", *labels)
        return hooks[routed.strip()]

    replacing = [name for name, rule in ALERTS.items() if '"round"' in rule["expr"]]
    assert replacing
    for name in replacing:
        severity = f"severity={ALERTS[name]['labels']['severity']}"
        assert hook(f"alertname={name}", severity) == hook(severity) | {"send_resolved": False}


def test_the_rules_read_only_metrics_that_exist():
    """A misspelt name is no error to Prometheus: the alert just never fires."""
    known = set(re.findall(r"`(lasthop_\w+)", (ROOT / "docs/reference/metrics.md").read_text()))
    known |= {rule["record"] for rule in RULES if "record" in rule}
    used = {name for rule in RULES for name in re.findall(r"lasthop[_:][\w:]+", rule["expr"])}
    assert used and used <= known
