"""Runs that were missed, deadlines by job name, and reloading the settings."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from harness.lasthop import Service, lasthop, rows, wait_for
from harness.page import cells, event, headline, orphan
from harness.receiver import notifying
from harness.records import expect_metric, post
from playwright.sync_api import expect

pytest_plugins = ["harness.browser"]

HOURLY = '[jobs.backup]\nevery = "1h"\nlabels = { team = "ops" }\n'
FORMATS = ["slack", "alertmanager"]
SKIPPED = Path(__file__).parent / "schedules/one-run-skipped"


def run(job_id, minutes_ago):
    return [event("job_finished", job_id, minutes_ago, job_name="backup", notify="never")]


def test_a_missed_run_fires_everywhere_and_then_resolves(tmp_path, receiver, page):
    settings = f'{HOURLY}[[notify]]\nurl = "{receiver.url}"\nmatch.labels.team = "ops"'
    with notifying(tmp_path, settings) as service:
        assert service.query("schedules")[0]["missed"] is False
        post(service, run("old", 71))
        [firing] = receiver.notifications(1)
        assert (firing["kind"], firing["status"]) == ("missed", "firing")
        assert [firing["job"]] == service.sql("FROM schedules") and firing["job"]["missed"]
        assert "never started" in firing["text"]
        expect_metric(service, "lasthop_schedule_missed", 1, job_name="backup")
        assert "never started" in lasthop("report", "--url", service.url).stdout
        page.goto(service.url)
        expect(headline(page)).to_have_text("1 scheduled run never started")
        page.goto(firing["url"])
        expect(cells(page, "backup").nth(1)).to_have_text("Never started")

        lasthop("run", "--name", "backup", "--notify", "never", "--url", service.url, "--", "true")
        resolved = receiver.notifications(2)[1]
        assert (resolved["id"], resolved["status"]) == (firing["id"], "resolved")
        wait_for(lambda: service.metric("lasthop_schedule_missed") == 0, "the gauge to fall")
        expect(cells(page, "backup").nth(1)).to_have_text("Not overdue")
        report = lasthop("report", "--url", service.url).stdout
        assert "never started" not in report and "were missed in the window" in report
        assert resolved["job"]["missed_runs"] == 1 and len(receiver.notifications(2)) == 2


@pytest.mark.quick
def test_an_audit_counts_a_skipped_run_although_later_ones_came():
    audit = ["audit", f"{SKIPPED}.events.jsonl", "--config", f"{SKIPPED}.toml", "--as-of"]
    listed = rows(*audit, "2026-09-01T16:00:00Z", "--sql", "FROM schedules")
    assert {
        row["job_name"]: (row["missed"], row["missed_runs"], row["last_missed_at"])
        for row in listed
    } == {
        "open-shop": (False, 1, "2026-08-31T04:00:00Z"),
        "poll": (False, 1, "2026-09-01T15:45:00Z"),
        "healthy": (False, 0, None),
    }
    for check in ("missed", "any"):
        failed = lasthop(*audit, "2026-09-01T16:00:00Z", "--fail-on", check, code=1)
        assert "--fail-on missed: 2" in failed.stderr
    assert "open-shop" in failed.stdout and "poll" in failed.stdout
    assert "healthy" not in failed.stdout
    as_json = lasthop(*audit, "2026-09-01T16:00:00Z", "--format", "json")
    assert "scheduled runs were missed (2)" in as_json.stderr
    lasthop(*audit, "2026-09-01T16:00:00Z", "--window", "10m", "--fail-on", "missed")


def test_a_skipped_run_is_notified_once_and_shown_until_it_leaves_the_window(
    tmp_path, receiver, page
):
    with notifying(tmp_path, f'{HOURLY}[[notify]]\nurl = "{receiver.url}"') as service:
        post(service, [one for ago in (301, 241, 181, 61, 1) for one in run(f"r{ago}", ago)])
        firing, resolved = receiver.notifications(2)
        assert [it["status"] for it in (firing, resolved)] == ["firing", "resolved"]
        assert firing["id"] == resolved["id"] and "was missed" in firing["text"]
        assert [firing["job"]] == service.sql("FROM schedules")
        assert (firing["job"]["missed"], firing["job"]["missed_runs"]) == (False, 1)
        expect_metric(service, "lasthop_schedule_missed_runs", 1, job_name="backup")
        expect_metric(service, "lasthop_schedule_missed", 0, job_name="backup")
        page.goto(service.url)
        expect(headline(page)).to_have_text("1 scheduled run was missed")
        page.goto(firing["url"])
        expect(cells(page, "backup").nth(1)).to_have_text("Not overdue")
        due = firing["job"]["last_missed_at"]
        expect(cells(page, "backup").nth(2)).to_have_text(f"1 run{due[:10]} {due[11:19]} UTC")

        wait_for(lambda: service.metric("lasthop_notifications_total") == 1, "it to be noted")
        wait_for(lambda: len(service.sql("FROM notified")) == 1, "it to be stored")
        service.kill()
        service.start()
        post(service, [event("job_started", "r241", 241, dry_run=True)])
        earlier = receiver.notifications(4)[2:]
        assert [it["status"] for it in earlier] == ["firing", "resolved"]
        assert earlier[0]["id"] != firing["id"] and 'A run of "backup"' in earlier[0]["text"]
        assert earlier[0]["job"]["missed_times"][1:] == [due]

        config = tmp_path / "lasthop.toml"
        config.write_text('window = "1h"\n' + config.read_text())
        assert service.reload() and service.query("schedules")[0]["missed_runs"] == 0
        assert len(receiver.notifications(4)) == 4


def test_a_job_that_stays_down_is_told_of_again_and_each_miss_only_once(tmp_path, receiver):
    settings = f'jobs.backup.every = "1s"\n[[notify]]\nurl = "{receiver.url}"'
    with notifying(tmp_path, settings) as service:
        first, second = receiver.notifications(2)[:2]
        assert first["status"] == second["status"] == "firing" and first["id"] != second["id"]
        since, later = (it["job"]["missed_times"][0][:19] for it in (first, second))
        assert since == later and since in first["text"] and f"from {since}" not in second["text"]
        (tmp_path / "lasthop.toml").write_text(settings.split("\n", 1)[1])
        assert service.reload()
        wait_for(lambda: service.sql("FROM notified") == [], "all to be resolved and forgotten")
        resolved = [it["id"] for it in receiver.notifications(4) if it["status"] == "resolved"]
        assert {first["id"], second["id"]} <= set(resolved)


def test_a_miss_that_is_over_reaches_slack_and_alertmanager_as_news(tmp_path, receiver):
    receivers = [f'[[notify]]\nurl = "{receiver.url}/{it}"\nformat = "{it}"\n' for it in FORMATS]
    with notifying(tmp_path, HOURLY + "".join(receivers)) as service:
        post(service, run("old", 181) + run("new", 1))
        wait_for(lambda: len(receiver.taken) == 2, "both receivers")
        bodies = {it.path.split("/")[1]: it.json() for it in receiver.taken}
        assert bodies["slack"]["text"].startswith('2 runs of "backup" were missed.')
        [alert] = bodies["alertmanager"]
        assert alert["labels"]["alertname"] == "LasthopJobMissedRun"
        lasts = datetime.fromisoformat(alert["endsAt"]) - datetime.fromisoformat(alert["startsAt"])
        assert timedelta(minutes=5) <= lasts < timedelta(minutes=10)


def test_neither_a_dry_run_nor_a_start_in_the_future_ends_a_miss(tmp_path):
    with notifying(tmp_path, HOURLY) as service:
        post(service, run("old", 71))
        [before] = service.query("schedules")
        post(service, [run("rehearsal", 0)[0] | {"dry_run": True}, *run("early", -30)])
        assert len(service.sql("FROM jobs")) == 3
        assert before["missed"] and service.query("schedules") == [before]


def test_one_that_has_never_run_counts_from_when_it_was_first_set(tmp_path, page):
    with notifying(tmp_path, 'jobs.backup = { every = "1s", start_within = "1s" }') as service:
        [before] = service.query("schedules")
        expect_metric(service, "lasthop_schedule_missed", 1)
        service.kill()
        service.start()
        [after] = service.query("schedules")
        assert (after["missed"], after["last_run_at"]) == (True, None)
        assert after["due_at"] == before["due_at"] and after["missed_runs"] > 0
        assert "never started" in lasthop("report", "--url", service.url).stdout
        page.goto(service.url)
        expect(headline(page)).to_have_text("1 scheduled run never started")


@pytest.mark.parametrize(
    ("last_run", "due_at"),
    [
        ("2026-03-28T01:30:05Z", "2026-03-29T01:10:00Z"),
        ("2026-03-29T01:00:05Z", "2026-03-30T00:40:00Z"),
        ("2026-10-24T00:30:05Z", "2026-10-25T00:40:00Z"),
        ("2026-10-25T00:30:05Z", "2026-10-26T01:40:00Z"),
    ],
)
def test_an_audit_fails_just_after_a_run_is_due_as_the_clocks_change(tmp_path, last_run, due_at):
    config, events = tmp_path / "lasthop.toml", tmp_path / "events.jsonl"
    config.write_text('[jobs.backup]\nschedule = "30 2 * * *"\ntimezone = "Europe/Berlin"')
    events.write_text(json.dumps(run("last", 0)[0] | {"occurred_at": last_run}))
    audit = ["audit", events, "--config", config, "--fail-on", "missed", "--as-of"]
    assert "never started" not in lasthop(*audit, due_at).stdout
    late = lasthop(*audit, due_at.replace(":00Z", ":01Z"), code=1)
    assert "never started" in late.stdout and "--fail-on missed: 1" in late.stderr
    assert "nothing to check" in lasthop("audit", events, "--fail-on", "missed", code=2).stderr


def test_a_jobs_name_outranks_its_surface(tmp_path):
    settings = 'surfaces.slack.deliver_within = "1m"\njobs.slow.deliver_within = "1h"'
    with notifying(tmp_path, settings) as service:
        post(service, orphan("slow", job_name="slow") + orphan("usual", job_name="other"))
        assert [row["job_id"] for row in service.query("orphans")] == ["usual"]
        assert service.job("slow")["next_action"] == "wait"
        expect_metric(service, "lasthop_orphans", 1)


def test_a_reload_takes_a_good_file_whole_and_nothing_of_a_bad_one(tmp_path, receiver):
    good = f'deliver_within = "1m"\n{HOURLY}[[notify]]\nurl = "{receiver.url}"\n'
    with notifying(tmp_path, 'deliver_within = "1h"') as service:
        config = tmp_path / "lasthop.toml"
        post(service, orphan("r") + run("old", 90))
        for mistake in ["on = []", "[jobs.x]\nschedule = 'often'", "[hooks.x]", "]"]:
            config.write_text(good + mistake)
            assert not service.reload()
            assert service.query("orphans") == service.query("schedules") == []
            assert service.metric("lasthop_reload_failed") == 1
        config.unlink()
        assert not service.reload()

        config.write_text(good)
        assert service.reload() and service.metric("lasthop_reload_failed") == 0
        assert sorted(one["kind"] for one in receiver.notifications(2)) == ["missed", "orphan"]
        expect_metric(service, "lasthop_orphans", 1)

        config.write_text(good.replace(HOURLY, ""))
        assert service.reload() and service.query("schedules") == []
        [last] = receiver.notifications(3)[2:]
        assert (last["kind"], last["status"]) == ("missed", "resolved")
        assert service.stop() == 0
    assert len(rows("orphans", "--data", tmp_path / "data")) == 1


def test_a_gateway_reloads_its_hooks(broker, tmp_path):
    (config := tmp_path / "lasthop.toml").write_text("")
    options = ["--brokers", broker.address, "--topic", broker.create_topic(), "--config", config]
    options += ["--data", tmp_path]
    with Service("gateway", *options, env={"TOKEN": "a-token-of-this-test"}) as gateway:
        assert gateway.request("/v1/hooks/chat", b"{}").status == 404
        config.write_text(
            'hooks.chat = { provider = "whatsapp", surface = "a", secret_env = "TOKEN" }'
        )
        assert gateway.reload()
        assert gateway.request("/v1/hooks/chat", b"{}").status == 403
