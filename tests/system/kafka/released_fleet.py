"""Upgrades a running fleet of the release with format 2, by the changelog's steps.

That release is built from the repository's history, so only `scripts/test --upgrade` runs this.
"""

import subprocess
from contextlib import ExitStack

import pytest
from harness.families import SETTINGS, families
from harness.fleet import JOBS, QUERIES, comparable_rows, node, own_rows, settle
from harness.lasthop import ROOT, environment, wait_for
from harness.records import Writer, finished, grants, post, serve

FORMAT_2 = "908387f"


@pytest.fixture(scope="module")
def released():
    (source := ROOT / ".cache" / FORMAT_2).mkdir(exist_ok=True)
    script = f"git -C '{ROOT}' archive {FORMAT_2} | tar -x && cargo build --locked -p lasthop"
    env = environment({"DUCKDB_LIB_DIR": str(ROOT / ".cache/duckdb"), "CARGO_TARGET_DIR": "target"})
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=source, env=env, check=True)
    return source / "target/debug/lasthop"


def produce(broker, topic, events):
    for half, partitioner in enumerate(["murmur2_random", "consistent_random"]):
        Writer(broker, topic, {"partitioner": partitioner}).events(events[half::2])


def stored_of_jobs(service):
    return service.sql("SELECT count(job_id) AS events FROM events")[0]["events"]


def test_the_upgraded_fleet_gives_one_processs_answers(released, broker, tmp_path, monkeypatch):
    topic, events = broker.create_topic(partitions=6), families(0, 600)
    before, meanwhile = events[:1500], events[1500:]
    (config := tmp_path / "lasthop.toml").write_text(SETTINGS)
    with ExitStack() as stack:
        with monkeypatch.context() as patch:
            patch.setattr("harness.lasthop.BINARY", released)
            whole = stack.enter_context(serve(broker, topic, tmp_path / "one", "--config", config))
            nodes = [
                stack.enter_context(node(broker, topic, tmp_path / str(at), it, "--config", config))
                for at, it in enumerate(["0-1", "2-3", "4-5", "2-3"])
            ]
        produce(broker, topic, before)
        count = sum(bool(event.get("job_id")) for event in before)
        wait_for(lambda: sum(map(stored_of_jobs, nodes[:3])) == count, "the old shards to read")
        wait_for(lambda: stored_of_jobs(whole) == count, "the old process to read")
        assert nodes[0].metric("lasthop_wrong_partition_records_total") > 100

        assert [it.stop() for it in (whole, *nodes[:2])] == [0, 0, 0]
        for it in nodes[2:]:
            it.kill()
        produce(broker, topic, meanwhile)
        for it in (whole, *nodes):
            it.start()
        settle([*nodes, whole])

        expected = own_rows(whole, JOBS)
        found = [job for it in nodes[:3] for job in own_rows(it, JOBS)]
        assert sorted(found, key=lambda job: job["job_id"]) == expected and len(expected) == 600
        assert own_rows(nodes[3], JOBS) == own_rows(nodes[1], JOBS)
        for name in QUERIES:
            one, many = comparable_rows(whole, name), comparable_rows(nodes[3], name)
            if name == "summary":
                # Each of the old shards stored every receipt.
                assert many[0].pop("events") >= one[0].pop("events")
            assert many == one, name
        post(nodes[0], [finished("new")])
        assert len(grants(nodes, "new")) == 1
