"""A reject holds back advice on its job, and is dealt with while the service runs."""

import json

import pytest
from harness.lasthop import Service, ago, lasthop, rows, wait_for
from harness.records import caught_up, finished, post

TOKENS = {f"LASTHOP_{role}_TOKEN": f"{role}-secret" for role in ["READ", "WRITE", "ADMIN"]}
SPOILT = {"type": "delivered", "job_id": "sent", "parts": 1}


@pytest.fixture(params=["embedded", "kafka"])
def with_results(request, tmp_path):
    log = []
    if request.param == "kafka":
        broker = request.getfixturevalue("broker")
        log = ["--brokers", broker.address, "--topic", broker.create_topic()]
    with Service("serve", "--data", tmp_path, *log, env=TOKENS) as running:
        wait_for(lambda: caught_up(running), "the start")
        post(running, [finished(job_id, occurred_at=ago(hours=1)) for job_id in ["sent", "lost"]])
        yield running


def run(service, *args, code=0):
    return lasthop(*args, "--url", service.url, env=TOKENS, code=code)


def test_a_job_whose_delivery_was_rejected_is_told_to_check_that_first(with_results):
    post(with_results, [SPOILT], 422)
    job = with_results.job("sent")
    assert not job["caught_up"] and [it["cause"] for it in job["rejects"]] == ["invalid_field"]
    story = run(with_results, "explain", "sent").stdout
    assert "Next: Do not resend or rerun yet: check reject 0" in story and "part: missing" in story
    assert "Send the existing" not in story
    assert "check its rejects" in run(with_results, "report").stdout
    assert {it["job_id"]: it["rejects"] for it in with_results.query("orphans")} == {
        "sent": 1,
        "lost": 0,
    }
    assert "1 input was rejected" in run(with_results, "orphans").stderr
    assert with_results.job("lost")["explanation"]["next_step"].startswith(
        "Send the existing result"
    )

    assert with_results.request("/v1/events", b"not even JSON").status == 422
    assert with_results.job("lost")["explanation"]["next_step"].startswith("Do not resend yet")

    post(with_results, [SPOILT | {"part": 1}])
    run(with_results, "discard", "--all")
    job = with_results.job("sent")
    assert (job["caught_up"], job["rejects"], job["next_action"]) == (True, [], "none")


@pytest.mark.quick
def test_rejects_are_listed_replayed_and_discarded_while_it_runs(with_results):
    def listed(*filters):
        found = rows("rejects", *filters, "--url", with_results.url, env=TOKENS)
        return [(it["id"], it["cause"], it["job_ids"]) for it in found]

    post(with_results, [SPOILT], 422)
    assert listed() == [(0, "invalid_field", ["sent"])]
    # Too far ahead now, and no longer in a few seconds.
    post(with_results, [finished("early", occurred_at=ago(days=-1, seconds=-3))], 422)
    assert listed("--job", "sent") == listed()[1:]
    assert listed("--cause", "future_time") == [(1, "future_time", ["early"])]
    wait_for(lambda: "Accepted 1;" in run(with_results, "replay").stderr, "the clock")
    assert with_results.job("early")["state"] == "never_delivered"

    assert "no reject 1, so none" in run(with_results, "discard", 0, 1, code=2).stderr
    assert "ADMIN_TOKEN" in lasthop("discard", 0, "--url", with_results.url, code=2).stderr
    assert "Discarded: 1." in run(with_results, "discard", 0).stderr
    post(with_results, [{}], 422)
    assert len(listed()) == 1
    assert "discarded: 1." in run(with_results, "replay", "--discard").stderr
    with_results.kill()
    with_results.start()
    assert (with_results.status()["rejected"], listed()) == (0, [])
    assert with_results.sql("FROM rejected_jobs") == []


def test_replay_takes_the_usual_store_if_it_is_stopped_and_else_the_service(tmp_path):
    with Service("serve", "--data", tmp_path) as service:
        both = {"LASTHOP_DATA": str(tmp_path), "LASTHOP_URL": service.url}
        post(service, [{}, {}, {}], 422)
        assert "still rejected: 3" in lasthop("replay", env=both).stderr
        assert service.stop() == 0
        assert "Discarded: 1." in lasthop("discard", 1, "--data", tmp_path).stderr
        assert "discarded: 2" in lasthop("replay", "--discard", env=both).stderr


def test_the_rest_of_a_broken_line_holds_back_all_its_jobs(tmp_path):
    with Service("serve", "--data", tmp_path) as service:
        post(service, map(finished, "abc"))
        line = [{"type": "delivered", "job_id": job_id, "n": float("nan")} for job_id in "ab"]
        assert service.request("/v1/events", json.dumps(line).encode()).status == 422
        assert [len(service.job(job_id)["rejects"]) for job_id in "abc"] == [1, 1, 0]
