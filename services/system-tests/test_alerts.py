"""From an event, through real Prometheus and Alertmanager, to a webhook."""

import re
import urllib.parse

import pytest
from harness.lasthop import Service, ago, lasthop, wait_for
from harness.prometheus import PROMETHEUS, TOKENS, Monitoring, load, tool


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service("serve", "--data", tmp_path_factory.mktemp("store"), env=TOKENS) as service:
        yield service


@pytest.fixture(scope="module")
def monitoring(service):
    with Monitoring(service) as monitoring:
        yield monitoring


def finish(service, job_id, surface, minutes_ago):
    event = {"type": "job_finished", "job_id": job_id, "origin_surface": surface}
    assert service.post([event | {"occurred_at": ago(minutes=minutes_ago)}]).status == 200


def test_an_orphan_pages_and_its_delivery_resolves_the_page(service, monitoring):
    surface = "help & support"
    finish(service, "lost", surface, 6)
    alert = monitoring.notified("firing", "LasthopNewOrphan", surface=surface)
    assert alert["path"] == "/page"
    assert alert["labels"]["reason"] == "not_attempted"
    assert f"was not delivered on {surface} in time" in alert["annotations"]["description"]
    link = urllib.parse.urlsplit(alert["annotations"]["orphans_url"])
    filters = dict(urllib.parse.parse_qsl(link.query))
    assert filters == {"view": "orphans", "surface": surface, "reason": "not_attempted"}

    assert service.post([{"type": "delivered", "job_id": "lost", "surface": surface}]).status == 200
    assert monitoring.notified("resolved", "LasthopNewOrphan", surface=surface)["path"] == "/page"


def test_a_dismissal_resolves_the_page(service, monitoring):
    finish(service, "unwanted", "mail", 6)
    monitoring.notified("firing", "LasthopNewOrphan", surface="mail")
    lasthop("dismiss", "unwanted", "--url", service.url, env=TOKENS)
    monitoring.notified("resolved", "LasthopNewOrphan", surface="mail")


def test_an_old_orphan_only_warns(service, monitoring):
    finish(service, "old", "archive", 3 * 24 * 60)
    alert = monitoring.notified("firing", "LasthopOrphanBacklog", surface="archive")
    assert alert["path"] == "/warn"
    assert not monitoring.query('ALERTS{surface="archive", severity="critical"}')


def test_losing_the_auditor_does_not_resolve_the_page(service, monitoring):
    finish(service, "held", "sms", 6)
    monitoring.notified("firing", "LasthopNewOrphan", surface="sms")
    service.kill()
    try:
        blind = "max_over_time(lasthop:shard:believed[5s]) == 0"
        wait_for(lambda: monitoring.query(blind), "several evaluations without the auditor")
        wait_for(lambda: monitoring.query('ALERTS{alertname="LasthopAbsent"}'), "the health alert")
        assert monitoring.query('ALERTS{alertname="LasthopNewOrphan", surface="sms"}')
    finally:
        service.start()
    wait_for(lambda: monitoring.query("lasthop:shard:believed == 1"), "the auditor to return")
    told = {a["status"] for a in monitoring.received if a["labels"].get("surface") == "sms"}
    assert told == {"firing"}

    lasthop("dismiss", "held", "--url", service.url, env=TOKENS)
    monitoring.notified("resolved", "LasthopNewOrphan", surface="sms")


def test_promtool_accepts_the_metrics_of_an_empty_store(tmp_path):
    with Service("serve", "--data", tmp_path) as empty:
        metrics = empty.request("/metrics").text
    assert "lasthop_last_event_timestamp_seconds 0" in metrics
    # A counter that first appears at 1 shows no rise, so the first reject would not alert.
    assert 'lasthop_rejected_total{cause="malformed"} 0' in metrics
    tool("promtool", "check", "metrics", stdin=metrics)


def test_promtool_accepts_the_metrics_of_the_demo_and_they_have_all_that_the_rules_read():
    with Service("demo") as demo:
        wait_for(lambda: demo.metric("lasthop_orphans"), "the demo's orphans")
        metrics = demo.request("/metrics").text
    tool("promtool", "check", "metrics", stdin=metrics)
    groups = [group for file in PROMETHEUS.glob("rules/*.yml") for group in load(file)["groups"]]
    queries = " ".join(rule["expr"] for group in groups for rule in group["rules"])
    exported = set(re.findall(r"^lasthop_\w+", metrics, re.M))
    assert set(re.findall(r"lasthop_\w+", queries)) <= exported
