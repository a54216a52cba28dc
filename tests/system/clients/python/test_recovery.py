"""Claims from Python, and the recovery worker in examples/."""

import json
import subprocess
import sys
from collections import Counter

import lasthop
import lasthop.testing
import pytest
from harness.client import connected, python, python_environment, slack, verdict
from harness.lasthop import ROOT, Service, free_port
from harness.page import event, orphan
from harness.records import names, post


@pytest.mark.quick
def test_one_claim_is_granted_and_is_a_send(tmp_path):
    with connected(tmp_path) as service:
        post(service, orphan("r", minutes_ago=0, origin_thread="C42", result_ref="s3://r"))
        first, second = lasthop.claim("r"), lasthop.claim("r")
        assert first and (first.surface, first.thread, first.result_ref) == (
            "slack",
            "C42",
            "s3://r",
        )
        assert not second and second.status == 409 and "do not send" in second.error
        second.failed()
        assert verdict(service, "r") == "unknown"
        assert lasthop.claim("r", attempt_id=first.attempt_id)
        with first:
            first.delivered(message_id="m")
        assert verdict(service, "r") == "delivered"
        assert service.job("r")["events_total"] == 3
        assert lasthop.claim("other").status == 404


def test_a_send_that_this_process_has_not_yet_reported_refuses_the_claim(tmp_path):
    with connected(tmp_path) as service:
        post(service, orphan("r") + orphan("spooled"))
        lasthop.Job("r", {}).send("slack")
        assert lasthop.claim("r").status == 409
        (tmp_path / "spool").mkdir()
        delivered = json.dumps(event("delivered", "spooled", surface="slack"))
        (tmp_path / "spool/1800000000000-a.jsonl").write_text(delivered)
        assert lasthop.claim("spooled").status == 409


def test_with_no_answer_it_is_false_and_does_not_raise():
    script = "for job in ['r', None]: c = lasthop.claim(job, timeout=1); print(bool(c), c.status)"
    for url in [f"http://127.0.0.1:{free_port()}", "nonsense"]:
        assert python(script, {"LASTHOP_URL": url}).stdout == "False None\n" * 2
    with lasthop.testing.record() as events:
        assert not lasthop.claim("r")
    assert events == []


def test_four_copies_of_the_example_send_each_result_once(tmp_path):
    (results := tmp_path / "results").mkdir()
    threads = dict.fromkeys(names("lost", 30), "C42/1700.1")
    threads |= {"dropped": "C7/1700.1", "gone": "C8", "astray": "C9/1600.9"}
    with Service("serve", "--data", tmp_path / "data") as service, slack() as chat:
        chat.faults |= {"C7": ["drop"], "C8": ["channel_not_found"]}
        for job_id, thread in threads.items():
            (results / job_id).write_text(job_id)
            post(service, orphan(job_id, origin_thread=thread, result_ref=job_id))
        post(service, orphan("no-text", origin_thread="C42", result_ref="../data"))
        command = [sys.executable, ROOT / "examples/recovery/recover.py", results]
        env = python_environment({"LASTHOP_URL": service.url, "SLACK_URL": chat.url})
        for _ in range(2):
            workers = [subprocess.Popen(command, env=env) for _ in range(4)]
            assert [worker.wait(300) for worker in workers] == [0] * 4
        assert Counter(one["text"] for one in chat.messages) == Counter(threads.keys() - {"gone"})
        assert {row["job_id"]: row["reason"] for row in service.query("orphans")} == {
            "dropped": "unknown",
            "astray": "unknown",
            "gone": "send_failed",
            "no-text": "not_attempted",
        }
