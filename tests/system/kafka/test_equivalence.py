"""Three shards and a standby give one process's answers, whatever is killed meanwhile."""

import os
import random

import pytest
from harness.families import SETTINGS, families
from harness.fleet import JOBS, QUERIES, comparable_rows, fleet, own_rows, settle, summed, whole_job
from harness.kafka import Broker
from harness.lasthop import wait_for
from harness.records import Writer, serve

SEEDS = range(8 if os.environ.get("LASTHOP_TEST_LONG") else 1)
METRICS = [
    "lasthop_results",
    "lasthop_orphans",
    "lasthop_findings",
    "lasthop_confirmed",
    "lasthop_unfinished",
    "lasthop_unseen_overdue",
    "lasthop_unmatched_receipts",
    "lasthop_events_total",
    "lasthop_rejected_total",
    "lasthop_time_to_deliver_seconds_bucket",
]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_verdict_finding_and_count_is_equal(tmp_path, seed):
    rng, events = random.Random(seed), families(seed, 600)
    (config := tmp_path / "lasthop.toml").write_text(SETTINGS)
    lists = ["0-1", "2-3", "4-5", "2-3"]
    with Broker(tmp_path / "broker") as broker:
        topic = broker.create_topic(partitions=6)
        receipts = broker.create_topic(f"{topic}.receipts", partitions=8)
        writers = [
            [Writer(broker, name, {"partitioner": partitioner}) for name in (topic, receipts)]
            for partitioner in ("murmur2_random", "consistent_random")
        ]
        with (
            serve(broker, topic, tmp_path / "whole", "--config", config) as whole,
            fleet(broker, topic, tmp_path, lists, "--config", config) as nodes,
        ):
            for turn in range(12):
                some = events[turn::12]
                for half, (of_jobs, of_receipts) in enumerate(writers):
                    of_jobs.events([it for it in some[half::2] if it.get("job_id")])
                    of_receipts.events([it for it in some[half::2] if not it.get("job_id")])
                of_jobs.raw(f'{{"job_id": "job-{turn}", "type": "?"}}'.encode(), key=str(turn))
                if turn == 6:
                    broker.kill()
                    broker.start()
                victim = rng.choice(nodes)
                victim.kill()
                victim.start()
            settle([*nodes, whole])

            expected = own_rows(whole, JOBS)
            found = [job for it in nodes[:3] for job in own_rows(it, JOBS)]
            assert sorted(found, key=lambda job: job["job_id"]) == expected
            assert own_rows(nodes[3], JOBS) == own_rows(nodes[1], JOBS)
            findings = [finding for job in expected for finding in job["findings"]]
            assert findings.count("unchecked_handoff") > 50 and len(expected) == 600
            for name in QUERIES:
                one = comparable_rows(whole, name)
                assert one and comparable_rows(rng.choice(nodes), name) == one, name
            for job in rng.sample(expected, 20):
                both = [whole_job(it, job["job_id"]) for it in (whole, rng.choice(nodes))]
                assert len({(it["state"], it["events_total"]) for it in both}) == 1
            wait_for(lambda: summed(METRICS, *nodes[:3]) == summed(METRICS, whole), "equal sums")
