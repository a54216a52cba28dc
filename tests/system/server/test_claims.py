"""Claims: of the workers that race for a lost result, one is told to send it."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.kafka import topic_name
from harness.lasthop import ROOT, Service, ago, free_port, lasthop, wait_for
from harness.page import event, orphan
from harness.records import caught_up, insist, names, post, serve

SCENARIOS = ROOT / "schemas/examples"


def attempts(service):
    rows = service.sql("SELECT job_id, attempt_id FROM events WHERE type = 'delivery_attempted'")
    return {(row["job_id"], row["attempt_id"]) for row in rows}


def race(services, job_ids, meanwhile=lambda sent: None):
    """Eight workers each try every job, at the same time. Gives each send's job and attempt."""
    sent = []

    def work(worker):
        service, attempt = services[worker % len(services)], f"worker-{worker}"
        for job_id in job_ids:
            answer = insist(lambda job_id=job_id: service.claim(job_id, attempt))
            assert answer.status in (201, 409), answer.text
            if answer.status == 201:
                sent.append((job_id, attempt))
                done = event("delivered", job_id, 0, surface="slack", attempt_id=attempt)
                assert insist(lambda done=done: service.post([done])).status == 200

    with ThreadPoolExecutor(8) as pool:
        workers = [pool.submit(work, worker) for worker in range(8)]
        meanwhile(sent)
        for worker in workers:
            worker.result()
    return sent


def assert_each_sent_once(service, job_ids, sent):
    assert Counter(job_id for job_id, _ in sent) == Counter(job_ids)
    wait_for(lambda: caught_up(service), "the service to catch up")
    assert attempts(service) == set(sent)
    assert service.sql("SELECT DISTINCT state, findings FROM jobs") == [
        {"state": "delivered_not_seen", "findings": ["late_delivery"]}
    ]


def killing(service, *after):
    def kill(sent):
        for count in after:
            wait_for(lambda count=count: len(sent) >= count, f"{count} sends", 600)
            service.kill()
            service.start()

    return kill


def lose(service, count):
    job_ids = names("lost", count)
    post(service, [one for job_id in job_ids for one in orphan(job_id)])
    return job_ids


@pytest.mark.slow
def test_eight_workers_race_through_kafka_while_the_service_is_killed(broker, tmp_path):
    with serve(broker, topic_name(), tmp_path) as service:
        job_ids = lose(service, 1000)
        sent = race([service], job_ids, killing(service, 200, 500, 800))
        assert_each_sent_once(service, job_ids, sent)


def test_the_same_with_no_kafka(service):
    job_ids = lose(service, 200)
    assert_each_sent_once(service, job_ids, race([service], job_ids, killing(service, 50, 120)))


def test_a_standby_grants_claims_too_and_never_the_same_job(broker, tmp_path):
    topic = broker.create_topic()
    with serve(broker, topic, tmp_path / "a") as one, serve(broker, topic, tmp_path / "b") as other:
        job_ids = lose(one, 150)
        sent = race([one, other], job_ids, killing(other, 70))
        with serve(broker, topic, tmp_path / "c") as late:
            for service in [one, other, late]:
                assert_each_sent_once(service, job_ids, sent)


@pytest.mark.quick
def test_a_grant_says_where_and_what_and_may_be_repeated_until_it_is_settled(service):
    fields = {"origin_thread": "C42", "result_ref": "s3://r/1", "failure_policy": "retry"}
    post(service, orphan("r", minutes_ago=0, **fields))
    granted = service.claim("r", "first")
    assert (granted.status, granted.json()) == (
        201,
        {"job_id": "r", "attempt_id": "first", "surface": "slack", "thread": "C42"}
        | {"outcome": None, "result_ref": "s3://r/1"},
    )
    service.kill()
    service.start()
    assert service.claim("r", "first").json() == granted.json()
    refused = service.claim("r", "second")
    assert (refused.status, refused.json()["reason"]) == (409, "unknown")
    assert service.job("r")["events_total"] == 2

    post(service, [event("delivery_failed", "r", 0, surface="slack", attempt_id="first")])
    assert service.claim("r", "second").status == 201
    assert service.claim("r", "first").status == 409
    post(service, [event("delivered", "r", 0, surface="slack", thread="C42", attempt_id="second")])
    assert service.claim("r", "second").json()["state"] == "delivered_not_seen"
    assert service.job("r")["findings"] == []


def test_of_the_scenarios_only_those_whose_advice_is_to_send_are_granted(service):
    for file in SCENARIOS.glob("*.events.jsonl"):
        assert service.request("/v1/events", file.read_bytes()).status == 200
    jobs = service.sql("SELECT id, state, reason, next_action FROM jobs")
    sendable = {job["id"] for job in jobs if job["next_action"] in ("deliver", "retry")}
    assert len(sendable) > 10
    before = service.status()["events"]
    for job in jobs:
        answer = service.claim(job_id := job.pop("id"), "claim")
        assert answer.status == (201 if job_id in sendable else 409), (job_id, answer.text)
        assert job_id in sendable or job.items() <= answer.json().items()
        assert service.claim(job_id, "rival").status == 409
    assert service.status()["events"] == before + len(sendable)


def test_a_failure_stamped_by_a_fast_clock_does_not_settle_the_claim(service):
    failed = {"type": "delivery_failed", "job_id": "r", "occurred_at": ago(seconds=-30)}
    post(service, [*orphan("r", failure_policy="retry"), failed])
    assert [service.claim("r", attempt).status for attempt in "ab"] == [201, 409]


def test_a_repeat_is_refused_once_a_provider_has_taken_the_message(service):
    post(service, orphan("r"))
    assert [service.claim("r", "a", message_id="chosen").status for _ in range(2)] == [201, 201]
    post(service, [event("delivery_attempted", "r", 0, attempt_id="a", message_id="m")])
    refused = service.claim("r", "a")
    assert refused.status == 409 and "already taken" in refused.json()["error"]


@pytest.mark.parametrize("attempt_id", [None, "first"])
def test_an_earlier_failure_that_is_sent_again_frees_no_claim(service, attempt_id):
    failure = {"type": "delivery_failed", "job_id": "r", "attempt_id": attempt_id}
    post(service, [*orphan("r", failure_policy="retry"), failure])
    assert not attempt_id or "give a new one" in service.claim("r", attempt_id).json()["error"]
    assert service.claim("r", "second").status == 201
    post(service, [failure])
    assert service.claim("r", "third").status == 409


def test_a_repeat_is_refused_after_an_outcome_from_a_slow_clock(service):
    post(service, orphan("r", failure_policy="retry"))
    assert service.claim("r", "a").status == 201
    post(service, [event("delivery_failed", "r", 0.2, attempt_id="a")])
    assert service.claim("r", "a").status == 409


def test_a_late_repeat_makes_a_look_wait_for_its_send(service):
    claimed = {"surface": "slack", "attempt_id": "a", "labels": {"lasthop_claim": "true"}}
    post(service, [*orphan("r"), event("delivery_attempted", "r", 20, **claimed)])
    assert service.claim("r", "a", occurred_at=ago(minutes=20)).status == 201
    assert service.reconcile("r", found=False, resend=True).status == 409


def test_the_id_of_a_senders_own_attempt_is_no_claim(service):
    post(service, [*orphan("r"), event("delivery_attempted", "r", 1, attempt_id="1")])
    assert service.claim("r", "1").status == 409


def test_a_reject_that_names_the_job_refuses_it_until_it_is_discarded(service):
    post(service, [*orphan("r"), {"type": "delivered", "job_id": "r", "occurred_at": "soon"}], 422)
    assert "reject" in service.claim("r", "a").json()["error"]
    lasthop("discard", "--all", "--url", service.url)
    assert service.claim("r", "a").status == 201


def test_what_is_no_claim_stores_nothing(service):
    post(service, orphan("r", origin_thread="C42"))
    for body in [b"", b"[]", b'{"job_id":"r"}', b'{"attempt_id":"a"}', b"\xff"]:
        assert service.request("/v1/claims", body).status == 400, body
    for fields in [{"type": "delivered"}, {"surface": "mail"}, {"thread": "C7"}, {"part": "x"}]:
        assert service.claim("r", "a", **fields).status == 400, fields
    assert service.claim("other", "a").status == 404
    assert (service.status()["events"], service.status()["rejected"]) == (1, 0)
    assert service.metric("lasthop_claims_total", status="400") == 9


def test_a_gateway_says_whom_to_ask():
    with Service("gateway", "--brokers", f"127.0.0.1:{free_port()}") as gateway:
        assert gateway.claim("r", "a").status == 421
        assert gateway.reconcile("r", found=True).status == 421


def test_with_no_broker_it_cannot_be_known(tmp_path):
    with Service("serve", "--data", tmp_path, "--brokers", f"127.0.0.1:{free_port()}") as service:
        assert service.claim("r", "a").status == 503


def test_the_command_exits_by_the_answer(service):
    def claim(job_id, attempt_id, code):
        return lasthop("claim", job_id, "--attempt-id", attempt_id, "--url", service.url, code=code)

    post(service, orphan("r"))
    assert json.loads(claim("r", "a", 0).stdout)["surface"] == "slack"
    refused = claim("r", "b", 1)
    assert json.loads(refused.stdout)["next_action"] == "reconcile"
    assert "do not send" in refused.stderr
    assert "no job" in claim("other", "a", 2).stderr
    service.stop()
    assert claim("r", "a", 2).stdout == ""


def test_the_command_first_sends_a_delivery_that_is_in_the_spool(service, tmp_path):
    post(service, orphan("r"))
    (spool := tmp_path / "spool").mkdir()
    delivered = json.dumps(event("delivered", "r", 1, surface="slack"))
    (spool / "1800000000000-a.jsonl").write_text(f"{delivered}\n")
    lasthop("claim", "r", "--attempt-id", "a", "--url", service.url, "--spool", spool, code=1)
