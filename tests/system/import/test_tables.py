"""`lasthop audit` on a user's own two tables, in each format and as people save them."""

import csv
import gzip
import sqlite3
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pytest
from harness.audit import audit, rows, verdicts
from table_files import as_csv, database, fill, write_csv, write_json_lines, write_parquet

T0, T1, T2, T3 = (f"2026-09-01 10:0{minute}:00" for minute in range(4))
JOBS = [
    ["id", "started_at", "finished_at", "origin_surface", "dry_run"],
    ["read", T0, T1, "panel", "false"],
    ["twice", None, T1, "panel", "false"],
    ["lost", T0, T1, "panel", "false"],
    ["astray", T0, T1, "slack", None],
    ["bounced", T0, T1, "slack", None],
    ["retried", T0, T1, "slack", None],
    ["pending", T0, T1, "slack", None],
    ["stuck", T0, None, "slack", None],
    ["rehearsal", T0, T1, "slack", "true"],
]
DELIVERIES = [
    ["job_id", "surface", "attempted_at", "delivered_at", "failed_at", "seen_at", "message_id"],
    ["read", "panel", None, T2, None, T3, None],
    ["twice", "panel", None, T2, None, None, "m1"],
    ["twice", "panel", None, T3, None, None, "m2"],
    ["lost", "panel", None, None, None, None, None],
    ["astray", "email", None, T2, None, None, None],
    ["bounced", "slack", None, T2, T3, None, None],
    ["retried", "slack", T1, T3, T2, None, "m3"],
    ["pending", "slack", T1, None, None, None, None],
    ["pending", "slack", T2, None, T3, None, None],
]
EXPECTED = {
    "read": "seen",
    "twice": "delivered_not_seen",
    "lost": "not_attempted",
    "astray": "misrouted",
    "bounced": "send_failed",
    "retried": "delivered_not_seen",
    "pending": "unknown",
    "stuck": "abandoned",
    "rehearsal": "exempt",
}


def pair(folder, write, jobs=JOBS, deliveries=DELIVERIES):
    # Brackets, which DuckDB would take for a pattern.
    paths = folder / "job's [1]", folder / "deliveries"
    write(paths[0], jobs)
    write(paths[1], deliveries)
    return "--jobs", paths[0], "--deliveries", paths[1]


@pytest.mark.quick
@pytest.mark.parametrize("write", [write_csv, write_json_lines, write_parquet])
def test_each_format_gives_the_same_verdicts(tmp_path, write):
    files = pair(tmp_path, write)
    assert verdicts(*files) == EXPECTED
    assert "panel,3,1,1,1,1" in audit(*files, "--format", "csv").stdout


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_sqlite_is_read_while_its_application_writes(tmp_path, journal):
    path = tmp_path / "app.sqlite"
    with closing(sqlite3.connect(path)) as application:
        application.execute(f"PRAGMA journal_mode = {journal}")
        fill(application, jobs=JOBS, deliveries=DELIVERIES)
        application.execute("DELETE FROM deliveries")
        before = path.read_bytes()
        assert verdicts(path) == EXPECTED
        assert path.read_bytes() == before
        application.commit()
        assert verdicts(path)["read"] == "not_attempted"


def test_a_mapping_cannot_change_the_database(tmp_path):
    path = database(tmp_path, jobs=JOBS, deliveries=DELIVERIES)
    audit(path, "--jobs-sql", "DELETE FROM jobs RETURNING *", code=2)
    audit(path, "--jobs-sql", "SELECT * FROM jobs; DELETE FROM jobs", code=2)
    assert verdicts(path) == EXPECTED


def test_no_deliveries_table_is_the_finding(tmp_path):
    path = database(tmp_path, jobs=JOBS)
    assert "no deliveries table" in audit(path, "--fail-on", "orphans", code=1).stdout
    assert "no deliveries table" in audit(path, "--format", "json").stderr
    write_csv(tmp_path / "sent.csv", DELIVERIES)
    assert verdicts(path, "--deliveries", tmp_path / "sent.csv") == EXPECTED


def test_another_schema_is_mapped_in_sql(tmp_path):
    tasks = [["uuid", "done", "sent", "via"], ["a", T0, T1, "slack"], ["b", T0, T1, "sms"]]
    write_csv(tmp_path / "tasks.csv", [["Tasks", "", "", ""], *tasks])
    path = database(tmp_path, tasks=tasks)
    assert "no jobs table (it has: tasks)" in audit(path, code=2).stderr
    assert "--jobs-sql" in audit("--jobs", tmp_path / "tasks.csv", code=2).stderr
    for source, table in [([path], "tasks"), (["--jobs", tmp_path / "tasks.csv"], "jobs")]:
        source += ["--jobs-sql", f"SELECT uuid AS id, done AS finished_at FROM {table};"]
        sql = f"SELECT uuid AS job_id, sent AS delivered_at, via AS surface FROM {table} -- sent"
        found = verdicts(*source, "--deliveries-sql", sql, "--origin-surface", "Slack")
        assert found == {"a": "delivered_not_seen", "b": "misrouted"}


def retitled(table):
    return [[name.replace("_", " ").title() for name in table[0]], *table[1:]]


def respelled(table, pattern):
    def cell(value):
        return f"{datetime.fromisoformat(value):{pattern}}" if value in (T0, T1, T2, T3) else value

    return [[cell(value) for value in row] for row in table]


SAVED = {
    "bom-crlf-semicolon": lambda t: as_csv(t, delimiter=";", lineterminator="\r\n").encode(
        "utf-8-sig"
    ),
    "utf-16-tabs": lambda t: as_csv(retitled(t), delimiter="\t").encode("utf-16"),
    "gzip-quoted": lambda t: gzip.compress(as_csv(t, quoting=csv.QUOTE_ALL).encode()),
    "title-and-gaps": lambda t: as_csv(
        [["Export", "September", ""], [], t[0], [""] * 5, *t[1:3], [], *t[3:], []]
    ).encode(),
    "joined-files": lambda t: (
        as_csv(t[:3]) + as_csv(t[:1] + t[3:], lineterminator="\r\n")
    ).encode(),
    "yes-and-null": lambda t: as_csv(
        [[{"true": "Yes", "false": "N", None: "NULL"}.get(cell, cell) for cell in row] for row in t]
    ).encode(),
    "month-names": lambda t: as_csv(respelled(t, "%b %d, %Y %I:%M %p")).encode(),
    "dotted-dates": lambda t: as_csv(respelled(t, "%d.%m.%Y %H:%M")).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_csv_as_people_save_it(tmp_path, way):
    files = pair(tmp_path, lambda path, table: path.write_bytes(SAVED[way](table)))
    assert verdicts(*files) == EXPECTED


def test_an_ambiguous_date_is_settled_by_an_option_or_a_neighbour(tmp_path):
    path = tmp_path / "jobs.csv"
    path.write_text("id,finished_at\na,03/04/2026 10:00\n")
    error = audit("--jobs", path, code=2).stderr
    assert f"{path}:2" in error and "03/04/2026" in error and "--date-order" in error

    def month(*options):
        sql = "SELECT month(finished_at) AS month FROM jobs WHERE id = 'a'"
        return rows(sql, "--jobs", path, *options)[0]["month"]

    assert (month("--date-order", "dmy"), month("--date-order", "mdy")) == (4, 3)
    path.write_text(path.read_text() + "b,13/04/2026 10:00\n")
    assert month() == 4


def test_another_encoding_is_named_and_then_read(tmp_path):
    path = tmp_path / "jobs.csv"
    path.write_text(f"id,finished_at\ncafé,{T0}\n", encoding="cp1252")
    assert "line 2 is not UTF-8" in audit("--jobs", path, code=2).stderr
    assert verdicts("--jobs", path, "--encoding", "windows-1252") == {"café": "not_attempted"}


@pytest.mark.parametrize("write", [write_csv, write_json_lines, write_parquet])
def test_long_ids_keep_every_digit(tmp_path, write):
    number = Decimal if write is write_parquet else int
    one, two = number(10**24 + 1), number(10**24 + 2)
    jobs = [["id", "finished_at"], [one, T0], [two, T0]]
    files = pair(tmp_path, write, jobs, [["job_id", "delivered_at"], [one, T1]])
    assert verdicts(*files) == {str(one): "delivered_not_seen", str(two): "not_attempted"}


def test_sqlite_values_of_every_type(tmp_path):
    jobs = [["id", "finished_at"], [2**62 + 1, 1788256800], [b"\xff\x01", 2461284.9], [7, T0]]
    deliveries = [["job_id", "delivered_at"], [2**62 + 1, 0], [b"\xff\x01", T1], [7.0, T1]]
    assert verdicts(database(tmp_path, jobs=jobs, deliveries=deliveries)) == {
        str(2**62 + 1): "not_attempted",
        "ff01": "delivered_not_seen",
        "7": "delivered_not_seen",
    }


def test_lists_and_maps_are_read(tmp_path):
    jobs = [["id", "finished_at", "depends_on", "labels"], ["a", T0, ["b", "c"], {"team": "x"}]]
    for write in write_json_lines, write_parquet:
        write(tmp_path / "jobs", jobs)
        sql = "SELECT depends_on, labels['team'] AS team FROM jobs"
        assert rows(sql, "--jobs", tmp_path / "jobs") == [{"depends_on": ["b", "c"], "team": "x"}]


def test_bad_rows_are_named_by_line_and_spare_the_rest(tmp_path):
    path = tmp_path / "jobs.csv"
    path.write_text(
        f'Jobs\n\nid,finished_at,summary\na,{T0},"two\n\nlines"\n\nb,soon,\n'
        f"1.23457E+18,{T0},\nc,{T0},one, two\n,{T0},\nd,{T0},\n"
    )
    errors = audit("--jobs", path, code=2).stderr
    assert f'{path}:8: finished_at: "soon" is not a time' in errors
    assert f"{path}:9: job_id: 1.23457E+18 has lost digits" in errors
    assert f"{path}:10: more cells than the header's 3" in errors
    assert f"{path}:11: job_id: missing" in errors
    assert verdicts("--jobs", path, code=2).keys() == {"a", "d"}


@pytest.mark.parametrize(
    "text, cause",
    [
        (f'id,finished_at,summary\na,{T0},"open\nb,{T0},x\n', "line 2 is never closed"),
        (f"id,job_id,finished_at\n1,a,{T0}\n", "id and job_id differ"),
        (f"id,finshed_at\na,{T0}\n", "no finished_at column (they have: id, finshed_at)"),
        ("", "no header"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(text, cause):
    done = audit("--jobs", "-", stdin=text, code=2)
    assert cause in done.stderr and not done.stdout


def test_what_goes_unchecked_is_mentioned(tmp_path):
    deliveries = [["job_id", "channel", "delivered_at"], ["lost", "email", T2]]
    notes = audit(*pair(tmp_path, write_csv, JOBS, deliveries)).stderr
    assert "ignored columns of deliveries: channel" in notes and "no surface column" in notes


def test_a_long_table_loses_no_row(tmp_path):
    write_csv(tmp_path / "jobs.csv", [["id", "finished_at"], *([n, T0] for n in range(60_001))])
    sql = "SELECT count(*) AS jobs, sum(id::INTEGER)::BIGINT AS total FROM jobs"
    assert rows(sql, "--jobs", tmp_path / "jobs.csv") == [
        {"jobs": 60_001, "total": sum(range(60_001))}
    ]


def test_options_settle_an_unusual_layout():
    text = f"Made^by^a^report^tool\ntask^done\na^{T0}\n"
    sql = "SELECT task AS id, done AS finished_at FROM jobs"
    options = "--jobs", "-", "--jobs-sql", sql, "--format", "csv"
    audit(*options, stdin=text, code=2)
    done = audit(*options, "--delimiter", "^", "--header-line", 2, stdin=text)
    assert "unknown,1,1,0,0,1" in done.stdout


def test_an_outcome_may_be_spelt_as_a_scheduler_writes_it():
    sample = Path(__file__).parent / "outcome-words.csv"
    assert verdicts("--jobs", sample) == {"load-1": "exempt", "load-2": "not_attempted"}


def test_each_word_gives_its_outcome_and_an_unclear_one_is_refused(tmp_path):
    outcomes = {
        "complete": ["SUCCESS", "Succeeded", "COMPLETED", "ok", "finished", "complete"],
        "no_op": ["skipped", "No-op", "no op", "no_op"],
        "incomplete": ["CANCELLED", "REVOKED", "Aborted", "partiallySucceeded", "incomplete"],
        "failed": ["FAILURE", "Error", "upstream_failed", "TimedOut", "timed out", "failed"],
    }
    expected = {word: outcome for outcome, words in outcomes.items() for word in words}
    unclear = ["RETRY", "running", "0", "true", "unsuccess"]
    table = [["id", "finished_at", "outcome"], *([it, T1, it] for it in [*expected, *unclear])]
    write_csv(jobs := tmp_path / "jobs.csv", table)
    found = rows("SELECT id, outcome FROM jobs", "--jobs", jobs, code=2)
    assert {row["id"]: row["outcome"] for row in found} == expected
    errors = audit("--jobs", jobs, code=2).stderr
    assert all(f'(job "{word}")' in errors for word in unclear)
