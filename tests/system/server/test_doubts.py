"""What is accepted although it looks mistaken is told everywhere, and a doubt is never hidden."""

import time

import duckdb
import pytest
from harness.audit import write_lines
from harness.lasthop import Service, ago, lasthop, rows, wait_for
from harness.records import caught_up, finished, names, post

MISTAKES = [
    (("unknown_field", "thread_ts"), {"type": "delivered", "job_id": "a", "thread_ts": "other"}),
    (("clock_ahead", "occurred_at"), finished("b", occurred_at=ago(hours=-23))),
    (("ancient_time", "deadline"), {"type": "heartbeat", "job_id": "c", "deadline": 300}),
    (("distant_deadline", "deliver_by"), finished("d", deliver_by=30 * 86_400_000)),
]
KINDS, EVENTS = map(list, zip(*MISTAKES, strict=True))


def kinds(warnings):
    return [(it["kind"], it["field"]) for it in warnings]


@pytest.mark.quick
def test_each_mistake_is_told_in_the_answer_the_log_the_report_and_the_metrics(service):
    for _ in range(2):
        answer = service.post([finished("a", origin_thread="own"), *EVENTS, EVENTS[0]])
        warnings = answer.json()["warnings"]
        assert (answer.status, answer.json()["accepted"], kinds(warnings)) == (200, 6, KINDS)
        assert [(it["index"], it["events"]) for it in warnings] == [(1, 2), (2, 1), (3, 1), (4, 1)]
        wait_for(lambda: 'job "d" looks mistaken' in service.log(), "the log")
    wait_for(lambda: service.metric_if_any("lasthop_warnings") == 10, "the metrics")
    assert sorted(kinds(labels for labels, _ in service.samples("lasthop_warnings"))) == sorted(
        KINDS
    )
    report = lasthop("report", "--url", service.url).stdout
    listing = lasthop("orphans", "--url", service.url).stderr
    assert "No orphans." not in report and "evidence is in doubt" in report
    for told in [service.log(), report, listing]:
        assert [told.count(it["message"]) for it in warnings] == [1] * 4

    service.kill()
    service.start()
    standing = rows("warnings", "--clear", "--url", service.url)
    assert kinds(standing) == KINDS and [it["job_id"] for it in standing] == list("abcd")
    assert "No orphans." in lasthop("report", "--url", service.url).stdout
    wait_for(lambda: not service.samples("lasthop_warnings"), "the metrics")
    assert "warnings" not in service.post([finished("sound")]).json()


def test_a_warning_ends_with_the_window_and_an_expected_field_raises_none(tmp_path):
    config = tmp_path / "lasthop.toml"
    config.write_text('window = "5s"\nexpected_fields = ["trace_id"]')
    with Service("serve", "--data", tmp_path / "data", "--config", config) as service:
        post(service, [finished("a", trace_id="1", thread_ts="2")])
        wait_for(lambda: "thread_ts" in service.log(), "the warning")
        wait_for(lambda: service.status()["warnings"] == [], "its end")
        assert "trace_id" not in service.log()


def test_audit_and_emit_tell_of_them_too(service, tmp_path):
    file = write_lines(tmp_path / "events.jsonl", EVENTS)
    assert lasthop("audit", file).stdout.count("looks mistaken") == 4
    assert lasthop("audit", file, "--format", "json").stderr.count("looks mistaken") == 4
    assert lasthop("emit", file, "--url", service.url).stderr.count("warning: job") == 4
    assert kinds(service.status()["warnings"]) == KINDS
    one = ["heartbeat", "--job-id", "c", "--deadline", "300", "--url", service.url]
    assert "deadline is before the year 2000" in lasthop("emit", *one).stderr


def test_a_delivery_stamped_ahead_reaches_the_gauge_only_when_its_time_comes(service):
    def gauge():
        return service.metric("lasthop_newest_delivery_timestamp_seconds")

    now = int(time.time())
    for job_id, seconds in [("past", -60), ("soon", 4), ("tomorrow", 23 * 3600)]:
        delivered = {"type": "delivered", "job_id": job_id, "occurred_at": now + seconds}
        post(service, [finished(job_id, occurred_at=now - 90), delivered])
    wait_for(lambda: service.metric_if_any("lasthop_results") == 3, "the count")
    assert now - 60 <= gauge() <= time.time()
    wait_for(lambda: gauge() == now + 4, "the second delivery's time")


def test_surfaces_with_orphans_and_then_with_results_keep_their_names(service):
    def named():
        return {labels["surface"] for labels, _ in service.samples("lasthop_unseen_overdue")}

    def results(surfaces, **fields):
        post(service, [finished(name, origin_surface=name, **fields) for name in surfaces])

    post(service, [{"type": "seen", "job_id": it, "surface": it} for it in names("junk", 700)])
    wait_for(lambda: len(named()) == 201, "the junk")
    results(names("owed", 200))
    wait_for(lambda: named() == {*names("owed", 200), "other"}, "the owed results")
    results(["real"], occurred_at=ago(hours=1))
    results(names("later", 500))
    wait_for(lambda: service.metric_if_any("lasthop_results") == 701, "the count")
    assert (
        service.metric("lasthop_orphans", surface="real") == service.metric("lasthop_orphans") == 1
    )
    assert len(named() & {*names("owed", 200)}) == 199
    assert service.metric("lasthop_results", surface="other") == 501


def test_nothing_is_caught_up_while_counting_fails(service, tmp_path):
    post(service, [finished("sound", occurred_at=ago(hours=2))])
    assert service.stop() == 0
    with duckdb.connect(tmp_path / "data/lasthop.duckdb") as store:
        store.execute("UPDATE job_rows SET found = 'out of order'")
    service.start()
    assert service.status()["caught_up"] and caught_up(service)
    # A surface that takes another's label has every row counted again.
    junk = [{"type": "seen", "job_id": f"junk-{n}", "surface": f"junk-{n}"} for n in range(200)]
    post(service, [*junk, finished("needy", origin_surface="needy")])
    wait_for(lambda: not caught_up(service), "the failure")
    status = service.status()
    assert not status["caught_up"] and "could not count the jobs" in status["behind"]


def test_no_surfaces_name_overwrites_anothers_count(service):
    unseen = [finished("1", origin_surface="a"), {"type": "delivered", "job_id": "1"}]
    post(service, [*unseen, finished("2", origin_surface="adelivered_not_")])
    wait_for(lambda: service.metric("lasthop_events_total") == 3, "the counts")
    assert len(service.samples("lasthop_results")) == 6
    assert service.metric("lasthop_results", surface="a", state="delivered_not_seen") == 1
