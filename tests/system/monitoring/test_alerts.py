"""From an event, through real Prometheus and Alertmanager, to a webhook."""

import json
import re
import urllib.parse

import pytest
from harness import hooks
from harness.fleet import fleet
from harness.lasthop import Service, ago, free_port, lasthop, wait_for
from harness.prometheus import PROMETHEUS, TOKENS, Monitoring, load, tool


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    with Service("serve", "--data", tmp_path_factory.mktemp("store"), env=TOKENS) as service:
        yield service


@pytest.fixture(scope="module")
def monitoring(scraped):
    with Monitoring(scraped) as monitoring:
        yield monitoring


def finish(service, job_id, surface, minutes_ago):
    event = {"type": "job_finished", "job_id": job_id, "origin_surface": surface}
    assert service.post([event | {"occurred_at": ago(minutes=minutes_ago)}]).status == 200


def told(monitoring, surface, **labels):
    """What the webhook has had about a surface."""
    wanted = (labels | {"surface": surface}).items()
    return [alert for alert in monitoring.received if wanted <= alert["labels"].items()]


def paged(monitoring, surface, count):
    """Waits for a page that gives the surface this many results that nothing tried to send."""

    def pages():
        return [
            alert
            for alert in told(monitoring, surface)
            if (alert["path"], alert["status"]) == ("/page", "firing")
            and f"reason not_attempted: {count}." in alert["annotations"]["description"]
        ]

    return wait_for(pages, f"a page that counts {count} on {surface}")[0]


def flush(service, monitoring, surface):
    """Sends a page the whole way, so that whatever was due before it has had its turn."""
    marker = f"after {surface}"
    finish(service, marker, marker, 6)
    monitoring.notified("firing", "LasthopNewOrphan", surface=marker)
    lasthop("dismiss", marker, "--url", service.url, env=TOKENS)
    monitoring.notified("resolved", "LasthopNewOrphan", surface=marker)


@pytest.mark.quick
def test_an_orphan_pages_and_its_delivery_resolves_the_page(scraped, monitoring):
    surface = "help & support"
    finish(scraped, "lost", surface, 6)
    alert = monitoring.notified("firing", "LasthopNewOrphan", surface=surface)
    assert alert["path"] == "/page"
    assert alert["labels"]["reason"] == "not_attempted"
    assert f"was not delivered on {surface} in time" in alert["annotations"]["description"]
    link = urllib.parse.urlsplit(alert["annotations"]["orphans_url"])
    filters = dict(urllib.parse.parse_qsl(link.query))
    assert filters.pop("order") == "newest"
    assert filters == {"view": "orphans", "surface": surface, "reason": "not_attempted"}

    assert scraped.post([{"type": "delivered", "job_id": "lost", "surface": surface}]).status == 200
    assert monitoring.notified("resolved", "LasthopNewOrphan", surface=surface)["path"] == "/page"


def test_a_dismissal_resolves_the_page(scraped, monitoring):
    finish(scraped, "unwanted", "mail", 6)
    monitoring.notified("firing", "LasthopNewOrphan", surface="mail")
    lasthop("dismiss", "unwanted", "--url", scraped.url, env=TOKENS)
    monitoring.notified("resolved", "LasthopNewOrphan", surface="mail")


def test_a_loss_that_is_reported_days_late_pages_and_warns(scraped, monitoring):
    wait_for(lambda: monitoring.query("lasthop:replica:watched"), "Prometheus to know the service")
    finish(scraped, "old", "archive", 3 * 24 * 60)
    assert monitoring.notified("firing", "LasthopNewOrphan", surface="archive")["path"] == "/page"
    alert = monitoring.notified("firing", "LasthopOrphanBacklog", surface="archive")
    assert alert["path"] == "/warn"


def test_a_page_from_a_surfaces_first_scrape_outlasts_orphans_with_other_reasons(
    scraped, monitoring
):
    stray = {"job_id": "stray", "occurred_at": ago(minutes=7)}
    events = [
        stray | {"type": "job_finished", "origin_surface": "desk"},
        stray | {"type": "delivered", "surface": "elsewhere"},
    ]
    assert scraped.post(events).status == 200
    monitoring.notified("firing", "LasthopNewOrphan", surface="desk", reason="misrouted")

    finish(scraped, "unsent", "desk", 6)
    monitoring.notified("firing", "LasthopNewOrphan", surface="desk", reason="not_attempted")
    flush(scraped, monitoring, "desk")
    assert {alert["status"] for alert in told(monitoring, "desk", reason="misrouted")} == {"firing"}

    lasthop("dismiss", "stray", "--url", scraped.url, env=TOKENS)
    monitoring.notified("resolved", "LasthopNewOrphan", surface="desk", reason="misrouted")
    monitoring.notified("firing", "LasthopNewOrphan", surface="desk", reason="not_attempted")


def test_each_further_loss_pages_and_only_closing_the_last_resolves(scraped, monitoring):
    # The third comes to light late: it fell due before the other two.
    for count, minutes_ago in enumerate([7, 6, 20], 1):
        finish(scraped, f"loss-{count}", "team", minutes_ago)
        paged(monitoring, "team", count)

    lasthop("dismiss", "loss-1", "loss-2", "--url", scraped.url, env=TOKENS)
    flush(scraped, monitoring, "team")
    pages = told(monitoring, "team", severity="critical")
    assert [(page["labels"]["alertname"], page["status"]) for page in pages] == [
        ("LasthopNewOrphan", "firing"),
        ("LasthopAnotherOrphan", "firing"),
        ("LasthopAnotherOrphan", "firing"),
    ]

    lasthop("dismiss", "loss-3", "--url", scraped.url, env=TOKENS)
    monitoring.notified("resolved", "LasthopNewOrphan", surface="team")


def test_each_further_unanswered_question_warns(scraped, monitoring):
    asked = {"type": "job_started", "kind": "question", "origin_surface": "forum"}
    asked |= {"occurred_at": ago(minutes=9), "deadline": ago(minutes=1)}
    assert scraped.post([asked | {"job_id": "question-1"}]).status == 200
    monitoring.notified("firing", "LasthopQuestionUnanswered", surface="forum")
    assert scraped.post([asked | {"job_id": "question-2"}]).status == 200
    alert = monitoring.notified("firing", "LasthopAnotherAbandoned", surface="forum")
    assert (alert["path"], alert["labels"]["kind"]) == ("/warn", "question")


def test_a_doubtful_event_warns_until_it_is_cleared(scraped, monitoring):
    assert scraped.post([{"type": "job_started", "job_id": "odd", "thread_ts": "1"}]).status == 200
    labels = {"kind": "unknown_field", "field": "thread_ts"}
    alert = monitoring.notified("firing", "LasthopDoubtfulEvents", **labels)
    assert (alert["path"], alert["labels"]["about"]) == ("/warn", "auditor")
    assert "unknown_field (thread_ts): 1." in alert["annotations"]["description"]

    lasthop("warnings", "--clear", "--url", scraped.url, env=TOKENS)
    monitoring.notified("resolved", "LasthopDoubtfulEvents", **labels)


def test_losing_the_auditor_does_not_resolve_the_page(scraped, monitoring):
    finish(scraped, "held", "sms", 6)
    monitoring.notified("firing", "LasthopNewOrphan", surface="sms")
    scraped.kill()
    try:
        blind = "max_over_time(lasthop:shard:believed[5s]) == 0"
        wait_for(lambda: monitoring.query(blind), "several evaluations without the auditor")
        wait_for(lambda: monitoring.query('ALERTS{alertname="LasthopAbsent"}'), "the health alert")
        assert monitoring.query('ALERTS{alertname="LasthopNewOrphan", surface="sms"}')
    finally:
        scraped.start()
    wait_for(lambda: monitoring.query("lasthop:shard:believed == 1"), "the auditor to return")
    flush(scraped, monitoring, "sms")
    assert [alert["status"] for alert in told(monitoring, "sms")] == ["firing"]

    lasthop("dismiss", "held", "--url", scraped.url, env=TOKENS)
    monitoring.notified("resolved", "LasthopNewOrphan", surface="sms")


def test_promtool_accepts_the_metrics_of_an_empty_store(tmp_path):
    with Service("serve", "--data", tmp_path) as empty:
        metrics = empty.request("/metrics").text
    assert "lasthop_last_event_timestamp_seconds 0" in metrics
    # A counter that first appears at 1 shows no rise, so the first reject would not alert.
    assert 'lasthop_rejected_total{cause="malformed"} 0' in metrics
    tool("promtool", "check", "metrics", stdin=metrics)


def test_promtool_accepts_the_metrics_and_they_have_all_that_the_rules_read(broker, tmp_path):
    gateway = [
        "gateway",
        f"--data={tmp_path}",
        "--brokers",
        f"127.0.0.1:{free_port()}",
        "--config",
        hooks.settings(tmp_path),
    ]
    with Service(*gateway, env=hooks.SECRETS) as hooked:
        of_hooks = hooked.request("/metrics").text
    tool("promtool", "check", "metrics", stdin=of_hooks)
    (config := tmp_path / "notify.toml").write_text(
        f'[[notify]]\nurl = "http://127.0.0.1:{free_port()}"'
    )
    with Service("serve", "--data", tmp_path / "data", "--config", config) as notifying:
        own = {"name": "w", "surface": "slack", "read_until": "2026-09-01T10:00:00Z"}
        report = json.dumps(own | {"problems": [], "next_within_seconds": 60})
        assert notifying.request("/v1/witnesses", report.encode()).status == 204
        of_receivers = notifying.request("/metrics").text
    tool("promtool", "check", "metrics", stdin=of_receivers)
    topic = broker.create_topic(partitions=1)
    with fleet(broker, topic, tmp_path, ["0"], "--publish", f"{topic}.verdicts") as [shard]:
        of_shards = shard.request("/metrics").text
    tool("promtool", "check", "metrics", stdin=of_shards)
    with Service("demo") as demo:
        wait_for(lambda: demo.metric_if_any("lasthop_orphans"), "the demo's orphans")
        assert demo.post([{"type": "job_started", "job_id": "odd", "thread_ts": "1"}]).status == 200
        wait_for(lambda: demo.metric_if_any("lasthop_warnings"), "a series for the warning")
        metrics = demo.request("/metrics").text
    tool("promtool", "check", "metrics", stdin=metrics)
    groups = [group for file in PROMETHEUS.glob("rules/*.yml") for group in load(file)["groups"]]
    queries = " ".join(rule["expr"] for group in groups for rule in group["rules"])
    exported = set(re.findall(r"^lasthop_\w+", metrics + of_hooks + of_receivers + of_shards, re.M))
    assert set(re.findall(r"lasthop_\w+", queries)) <= exported
