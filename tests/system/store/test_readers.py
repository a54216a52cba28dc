"""No reader can stop the service, or keep a slot that it no longer needs."""

import socket
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from harness.lasthop import Service, wait_for
from harness.postgres import Postgres

ENDLESS = "SELECT sum(range) FROM range(1000000000000000)"
# The column keeps DuckDB from working a value out while it plans, which is on the query's own
# thread. The sum makes a task of it, which a worker may take.
ON_A_WORKER = "SELECT sum(length(({})::VARCHAR)) FROM range(1) t(i)"
DEEP_JSON = "(repeat('[', 1000000 + i) || repeat(']', 1000000))::JSON"
# Each alias is bound as two copies of the one before, in allocations that are all small.
DOUBLING = ", ".join(f"[a{n}, a{n}] AS a{n + 1}" for n in range(40))
LONG_NAME = "x" * 30_000


def assert_unharmed(service):
    assert service.post([{"type": "job_finished", "job_id": "after"}]).status == 200
    assert service.sql("SELECT state FROM jobs") == [{"state": "never_delivered"}]
    assert service.peak_memory() < 2 << 30


@pytest.fixture(scope="module", params=[1, 4], ids=["one thread", "four threads"])
def one_slot(tmp_path_factory, request):
    options = ["--threads", request.param, "--sql-timeout", "1h", "--sql-concurrency", 1]
    with Postgres("serve", "--data", tmp_path_factory.mktemp("data"), *options) as running:
        yield running
        assert running.stop() == 0


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        (
            "SELECT length(repeat(repeat(repeat(chr(120 + i::INTEGER) || 'xxx', 999), 999), 999))"
            " FROM range(2) t(i)",
            "memory",
        ),
        ("SELECT repeat('x', 4000000000)", "memory"),
        (ON_A_WORKER.format("repeat('x', 4000000000 + i)"), "memory"),
        (ON_A_WORKER.format("try(repeat('x', 4000000000 + i))"), "memory"),
        (ON_A_WORKER.format("range(4000000000 + i)"), "memory"),
        (ON_A_WORKER.format("printf('%2000000000d', i)"), "memory"),
        (ON_A_WORKER.format("replace(repeat('x', 100000 + i), 'x', repeat('y', 30000))"), "memory"),
        # One value in DuckDB, which Arrow would hold 2,000 times.
        ("SELECT repeat('x', 1000000) FROM range(2000)", "memory"),
        ("SELECT list_resize([true], 5000000 + i, true) FROM range(1) t(i)", "one row"),
        (ON_A_WORKER.format(f"{DEEP_JSON}::VARIANT"), "nested too deeply"),
        ("SELECT " + "(" * 30_000 + "1" + ")" * 30_000, "depth limit"),
        (ON_A_WORKER.format("error(repeat('x', 1000000 + i))"), "xxx"),
        # DuckDB takes this for a bug of its own, and would refuse all further work.
        (
            ON_A_WORKER.format("json_structure((repeat('[', 200 + i) || repeat(']', 200))::JSON)"),
            "INTERNAL",
        ),
    ],
    ids=lambda text: text[:50],
)
def test_a_statement_that_asks_too_much_only_fails(one_slot, statement, cause):
    answer = one_slot.request("/v1/sql", statement.encode())
    assert answer.status in (400, 422) and cause in answer.text, answer.text
    assert len(answer.body) < 10_000
    assert_unharmed(one_slot)


def test_a_plan_or_an_answer_that_grows_without_end_only_fails(tmp_path):
    with Service("serve", "--data", tmp_path, "--sql-timeout", "1h") as service:
        for statement, cause in [
            (f"SELECT {{{LONG_NAME}: i}} AS a0, {DOUBLING} FROM range(2) t(i)", "memory"),
            (f"SELECT 1 AS {LONG_NAME} FROM range(100000)", "128 MiB"),
        ]:
            answer = service.request("/v1/sql", statement.encode())
            assert answer.status == 422 and cause in answer.text, answer.text
            assert_unharmed(service)


@pytest.mark.parametrize(
    ("threads", "call"),
    [
        (1, "levenshtein(repeat('a', 1000000 + i), repeat('b', 1000000))"),
        (4, "repeat('a', 2000000 + i) LIKE '%' || repeat('a', 1000000) || '_b'"),
    ],
    ids=["levenshtein", "like"],
)
def test_a_call_that_would_take_hours_is_ended(tmp_path, threads, call):
    options = ["--threads", threads, "--sql-timeout", "1s", "--sql-concurrency", 1]
    with Service("serve", "--data", tmp_path, *options) as service:
        answer = service.request("/v1/sql", ON_A_WORKER.format(call).encode())
        assert answer.status == 422 and "time limit" in answer.text, answer.text
        wait_for(lambda: service.request("/v1/sql", b"SELECT 1").status == 200, "the one slot")
        assert service.stop() == 0


def over_http(service):
    client = socket.create_connection(("127.0.0.1", service.port))
    head = f"POST /v1/sql HTTP/1.1\r\nAuthorization: Bearer {service.password}\r\n"
    client.sendall(f"{head}Content-Length: {len(ENDLESS)}\r\n\r\n{ENDLESS}".encode())
    return client


def over_postgres(service):
    client = psycopg.connect(service.uri)
    client.pgconn.send_query(ENDLESS.encode())
    return client


@pytest.mark.quick
def test_a_query_whose_client_has_gone_gives_back_its_slot(tmp_path):
    """Each has the one slot for an hour, unless it is stopped."""
    options = ["--sql-timeout", "1h", "--sql-concurrency", 1]
    with Postgres("serve", "--data", tmp_path, *options) as service:
        for ask in [over_http, over_postgres]:
            client = ask(service)
            wait_for(lambda: "sql" in thread_names(service), "the query to run")
            client.close()
            wait_for(lambda: "sql" not in thread_names(service), "the query to end")
            assert service.sql("SELECT 1 AS one") == [{"one": 1}]


def thread_names(service):
    names = []
    for task in Path(f"/proc/{service.process.pid}/task").iterdir():
        # A thread may end while the others are read.
        with suppress(FileNotFoundError, ProcessLookupError):
            names.append((task / "comm").read_text().strip())
    return names
