"""Any shard answers for all of them, and passes on no more than the caller's token allows."""

import json

import psycopg
import pytest
from harness.fleet import fleet, own_rows, settle, whole_job, whole_rows
from harness.hooks import accepted
from harness.lasthop import ago, free_port, lasthop, rows, wait_for
from harness.page import orphan, timed_out
from harness.records import grants, insist, names, post
from harness.tokens import ask, secret, write_tokens


@pytest.fixture(scope="module")
def nodes(broker, tmp_path_factory):
    """Three shards, and a standby for the last. Use job ids of your own."""
    topic, directory = broker.create_topic(partitions=6), tmp_path_factory.mktemp("fleet")
    with fleet(broker, topic, directory, ["0-1", "2-3", "4-5", "4-5"]) as it:
        yield it


def test_eight_workers_that_claim_through_different_nodes_cause_no_double(nodes):
    job_ids = names("claimed", 12)
    post(nodes[0], [event for job_id in job_ids for event in orphan(job_id)])
    for job_id in job_ids:
        [granted] = grants(nodes, job_id)
        attempts = [it.get("attempt_id") for it in whole_job(nodes[0], job_id)["events"]]
        assert attempts == [None, granted]
    assert sum(it.metric("lasthop_claims_total", status="201") for it in nodes) == len(job_ids)
    assert insist(lambda: nodes[1].claim("nobody", "a")).status == 404
    assert whole_job(nodes[1], "nobody") is None


def test_the_commands_reconcile_dismiss_and_search_through_one_node(nodes):
    job_ids, url = names("doubt/é", 9), ["--url", nodes[3].url]
    post(nodes[0], [it for job_id in job_ids for it in timed_out(job_id, labels={"case": "doubt"})])
    mine = ["--label", "case=doubt", *url]
    settle(nodes)
    assert sorted(it["job_id"] for it in rows("orphans", *mine)) == job_ids
    assert [it["job_id"] for it in rows("find", job_ids[4], *url)] == [job_ids[4]]
    assert job_ids[0] in lasthop("explain", job_ids[0], *url).stdout
    lasthop("reconcile", *job_ids[:3], "--arrived", *url)
    lasthop("reconcile", *job_ids[3:6], "--not-found", "--resend", *url)
    assert all(len(grants(nodes, job_id)) == 1 for job_id in job_ids[3:6])
    lasthop("dismiss", *job_ids[6:], *url)
    assert sorted(it["job_id"] for it in whole_rows(nodes[0], "dismissed")) == job_ids[6:]
    [report] = whole_rows(nodes[1], "report", label="case=doubt")
    assert (report["finished"], report["delivered_not_seen"], report["orphans"]) == (9, 3, 3)

    misspelt = nodes[2].request("/v1/queries/orphans?label=case=duobt")
    assert misspelt.headers["lasthop-unseen"] == "label"
    assert nodes[2].request("/v1/queries/orphans?reason=lost").status == 400


def test_a_list_is_paged_across_the_shards(nodes):
    job_ids = names("paged", 25)
    post(nodes[0], [orphan(it, "pager", 60 - age)[0] for age, it in enumerate(job_ids)])
    settle(nodes)
    path, listed = "/v1/queries/orphans?surface=pager&limit=10", []
    while path:
        answer = nodes[1].request(path)
        listed += [it["job_id"] for it in answer.json()]
        path = answer.headers.get("link", "<>").split(">")[0][1:]
    assert listed == job_ids
    assert whole_rows(nodes[2], "orphans", surface="pager", total="true") == [{"total": 25}]


def test_one_erasure_takes_the_jobs_and_their_receipts_from_every_node(nodes):
    job_ids, receipt = names("erased", 10), {"type": "delivered", "surface": "sms"}
    events = [it for job_id in job_ids for it in accepted(job_id, "sms", f"m-{job_id}")]
    events = [it | {"labels": {"customer": "ann"}} for it in events]
    # This job stays, and shares one of their messages.
    events += accepted("stays", "sms", f"m-{job_ids[0]}")
    post(nodes[0], events + [receipt | {"message_id": f"m-{it}"} for it in job_ids])
    settle(nodes)
    assert "no job" in lasthop("erase", job_ids[0], "nobody", "--url", nodes[0].url, code=2).stderr
    done = lasthop("erase", "--label", "customer=ann", "--url", nodes[1].url)
    assert "10 jobs" in done.stderr and "9 receipts" in done.stderr
    left = "SELECT DISTINCT message_id FROM events WHERE contains(events::VARCHAR, 'erased-')"
    assert {row["message_id"] for it in nodes for row in own_rows(it, left)} == {"m-erased-0"}
    assert whole_job(nodes[2], "stays")["state"] == "delivered_not_seen"


def test_warnings_and_witnesses_are_those_of_the_whole_fleet(nodes):
    post(nodes[0], [orphan(job_id, thread_ts="1")[0] for job_id in names("misspelt", 20)])
    settle(nodes)
    assert [[one["events"] for one in it.status()["warnings"]] for it in nodes] == [[20]] * 4
    lasthop("warnings", "--clear", "--url", nodes[0].url)
    assert not any(it.samples("lasthop_warnings") and it.status()["warnings"] for it in nodes)

    report = {"name": "w", "surface": "slack", "read_until": ago(), "problems": []}
    nodes[0].request("/v1/witnesses", json.dumps(report | {"next_within_seconds": 0}).encode())
    assert [it["state"] for it in nodes[2].status()["witnesses"]] == ["stopped"]
    assert nodes[1].request("/v1/witnesses/retire", b'{"name":"w"}').status == 204
    assert not any(it.status()["witnesses"] for it in nodes)


def test_a_standby_answers_at_once_for_a_node_that_is_killed_or_hangs(nodes):
    job_ids = names("failover", 12)
    post(nodes[0], [event for job_id in job_ids for event in orphan(job_id, "failover")])
    settle(nodes)
    nodes[2].kill()
    answer = nodes[0].request("/v1/queries/orphans?surface=failover")
    assert len(answer.json()) == 12 and "lasthop-lacking-partitions" not in answer.headers
    nodes[2].start()
    settle(nodes)
    with nodes[3].paused():
        assert len(whole_rows(nodes[0], "orphans", surface="failover")) == 12
    settle(nodes)


def test_tokens_hold_between_nodes_and_sql_says_that_it_is_one_nodes(broker, tmp_path):
    tokens = {
        "reader": {"can": ["read"]},
        "bot": {"can": ["emit", "claim"], "labels": {"team": "billing"}},
    }
    config, topic = write_tokens(tmp_path, tokens), broker.create_topic(partitions=2)
    env, job_ids = {"LASTHOP_READ_TOKEN": "read-everything"}, names("job", 8)
    postgres = f"127.0.0.1:{free_port()}"
    with fleet(broker, topic, tmp_path, ["0", "1"], "--config", config, env=env) as (low, high):
        assert ask(low, "bot", "/v1/events", [orphan(it)[0] for it in job_ids]).status == 200
        for job_id in job_ids:
            claim = {"job_id": job_id, "attempt_id": "a"}
            assert ask(low, "reader", "/v1/claims", claim).status == 403
            assert insist(lambda it=claim: ask(low, "bot", "/v1/claims", it)).status == 201
            assert whole_job(high, job_id)["events"][1]["sent_by"] == "bot"
        for route, allowed in [("query", "reader"), ("erasable", None), ("listed-rejects", None)]:
            statuses = {it: ask(high, it, f"/v1/shard/{route}", {}).status for it in tokens}
            assert statuses == {it: 400 if it == allowed else 403 for it in tokens}

        own = low.request("/v1/sql", b"SELECT count(*) AS jobs FROM jobs")
        assert 0 < own.json()[0]["jobs"] < 8 and own.headers["lasthop-lacking-partitions"] == "1"
        said = lasthop("sql", "FROM jobs", "--url", low.url, env=env).stderr
        assert "lacks the jobs of partition 1" in said

        # A token that only one node knows gets that node's part, and is told so.
        write_tokens(tmp_path, tokens | {"new": {"can": ["read"]}})
        assert low.reload()
        partial = ask(low, "new", "/v1/queries/summary")
        assert partial.headers["lasthop-lacking-partitions"] == "1"
        assert "401" in ask(low, "new", "/v1/status").json()["behind"]

        high.stop()
        high.env["LASTHOP_POSTGRES"] = postgres
        high.start()
        wait_for(lambda: high.status()["caught_up"], "the node")
        notices = []
        with psycopg.connect(f"postgresql://x:{secret('reader')}@{postgres}/lasthop") as db:
            db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
            db.execute("SELECT count(*) FROM jobs").fetchall()
        assert any("lack the jobs of partition 0" in it for it in notices)
