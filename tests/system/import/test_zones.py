"""Zone names, PostgreSQL's date styles and `--timezone`."""

import json
from datetime import UTC, datetime

import pyarrow
import pyarrow.parquet
import pytest
from harness.audit import write_lines
from harness.lasthop import Service, lasthop
from table_files import database, write_csv, write_json_lines, write_parquet

TEN = "2026-09-01T10:00:00Z"
PACIFIC = "--timezone", "America/Los_Angeles"
# What PostgreSQL 15 prints for TEN in several zones, by the order of its DateStyle.
POSTGRESQL = {
    "mdy": [
        "2026-09-01 03:00:00-07",
        "2026-09-01 15:45:00+05:45",
        "09/01/2026 03:00:00 PDT",
        "09/01/2026 07:00:00 -03",
        "09/01/2026 15:45:00 +0545",
        "09/01/2026 15:30:00 +05:30",
        "09/01/2026 10:00:00 UTC",
        "09/01/2026 10:00:00",
        "Tue Sep 01 03:00:00 2026 PDT",
        "Tue Sep 01 07:00:00 2026 -03",
        "Tue Sep 01 20:00:00 2026 ChST",
        "Tue Sep 01 10:00:00 2026",
    ],
    "dmy": [
        "01/09/2026 03:00:00 PDT",
        "01/09/2026 15:45:00 +0545",
        "Tue 01 Sep 12:00:00 2026 CEST",
        "Tue 01 Sep 15:45:00 2026 +0545",
        "Tue 01 Sep 10:00:00 2026",
        "01.09.2026 12:00:00 CEST",
        "01.09.2026 07:00:00 -03",
        "01.09.2026 10:00:00",
    ],
}


def run(*args, **how):
    sql = "SELECT finished_at FROM jobs ORDER BY id::INTEGER"
    return lasthop("audit", "--as-of", "2027-01-01", "--format", "json", "--sql", sql, *args, **how)


def read(times, *options, **how):
    text = "id,finished_at\n" + "".join(f'{n},"{time}"\n' for n, time in enumerate(times))
    return run("--jobs", "-", *options, stdin=text, **how)


def finished(done):
    return [job["finished_at"] for job in json.loads(done.stdout)]


@pytest.mark.quick
@pytest.mark.parametrize("order", POSTGRESQL)
def test_each_date_style_of_postgresql(order):
    times = POSTGRESQL[order]
    assert finished(read(times, "--date-order", order)) == [TEN] * len(times)


def test_fractions_of_a_second_are_kept():
    times = ["Tue Sep 01 03:00:00.123456 2026 PDT", "01.09.2026 15:45:00.123456 +0545"]
    assert finished(read(times)) == ["2026-09-01T10:00:00.123456Z"] * 2


def test_a_time_that_states_its_zone_is_not_moved():
    times = [
        "2026-09-01 03:00:00 PDT",
        "2026-09-01 03:00 (pdt)",
        "Tue Sep  1 03:00:00 PDT 2026",
        "2026-09-01 11:00:00 CET",
        "2026-09-01 12:00:00 europe/berlin",
        "2026-09-01 03:00:00 America/Los_Angeles",
        "2026-09-01 3:00 AM America/Los_Angeles",
        "2026-09-01T12:00:00[Europe/Berlin]",
        "2026-09-01 18:00:00 +0800 CST",
        "2026-09-01 10:00:00 GMT",
        TEN,
        "1788256800",
        "2461284.916666667",
    ]
    done = read(times, "--timezone", "Asia/Tokyo")
    assert finished(done) == [TEN] * len(times)
    assert "PDT -07:00 (America/Los_Angeles)" in done.stderr


def test_a_shared_name_is_settled_by_the_option():
    times = [TEN, "2026-01-15 12:00:00 CST"]
    done = read(times, code=2)
    assert not done.stdout
    for part in "stdin:3", times[1], "-06:00 (America/Chicago)", "+08:00 (Asia/Shanghai)":
        assert part in done.stderr
    assert "ambiguous" in done.stderr and "--timezone" in done.stderr
    for zone, hour in [("america/chicago", "18"), ("-06:00", "18"), ("ASIA/SHANGHAI", "04")]:
        assert finished(read(times, "--timezone", zone)) == [TEN, f"2026-01-15T{hour}:00:00Z"]
    # New York has the offset of Havana's CST.
    done = read(times, "--timezone", "America/New_York", code=2)
    assert "does not say which" in done.stderr and finished(done) == [TEN]


def test_summer_time_proves_which_pst_is_meant():
    times = ["01/02/2026 02:00:00 PST", "09/21/2026 03:00:00 PDT", "11/01/2026 01:30:00 PST"]
    expected = ["2026-01-02T10:00:00Z", "2026-09-21T10:00:00Z", "2026-11-01T09:30:00Z"]
    assert finished(read(times)) == expected


@pytest.mark.parametrize(
    "times",
    [
        ["2026-07-01 02:00 PST"],
        ["2026-01-01 02:00 PST", "2026-07-01 02:00 PST"],
        ["2026-07-01 02:00 PDT", "2026-07-01 02:00 PST"],
    ],
)
def test_pst_in_summer_is_not_taken_for_manila(times):
    assert "-08:00 (America/Los_Angeles) or +08:00 (Asia/Manila)" in read(times, code=2).stderr
    assert finished(read(times, *PACIFIC))[-1] == "2026-07-01T10:00:00Z"


def test_a_name_that_changed_its_offset_within_a_year():
    times = ["2014-07-01 14:00 MSK", "2014-12-01 13:00 MSK"]
    expected = ["2014-07-01T10:00:00Z", "2014-12-01T10:00:00Z"]
    assert finished(read(times, "--timezone", "Europe/Moscow")) == expected


def test_an_unknown_zone_is_named():
    assert "no zone XYZ" in read(["2026-09-01 10:00 XYZ"], code=2).stderr
    assert "America/Los_Angeles" in read([TEN], "--timezone", "PST", code=2).stderr


@pytest.mark.parametrize("write", [write_csv, write_json_lines, write_parquet, None])
def test_the_option_applies_in_every_format(tmp_path, write):
    jobs = [["id", "finished_at"], [1, "2026-09-01 03:00:00"], [2, "2026-01-01 02:00:00"]]
    path = database(tmp_path, jobs=jobs)
    if write:
        write(path := tmp_path / "jobs", jobs)
    assert finished(run("--jobs", path, *PACIFIC)) == [TEN, "2026-01-01T10:00:00Z"]


def test_the_option_applies_to_every_spelling_but_a_zero():
    times = ["46266.125", "20260901030000", "Tue Sep 01 03:00:00 2026", "01.09.2026 03:00"]
    times += ["2026-09-01", "1970-01-01 00:00:00", "01.01.1970", "Mon Jan 01 00:00:00 0001"]
    done = read(times, env={"LASTHOP_TIMEZONE": "America/Los_Angeles"})
    assert finished(done) == [TEN] * 4 + ["2026-09-01T07:00:00Z"]


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_parquet_instants_are_not_moved(tmp_path, unit):
    zero = datetime(1 if unit == "us" else 1970, 1, 1, tzinfo=UTC)
    times = pyarrow.array([datetime.fromisoformat(TEN), zero], pyarrow.timestamp(unit, "UTC"))
    pyarrow.parquet.write_table(pyarrow.table({"id": [1, 2], "finished_at": times}), tmp_path / "a")
    assert finished(run("--jobs", tmp_path / "a", *PACIFIC)) == [TEN]


def test_moving_int96_times_is_mentioned(tmp_path):
    table = pyarrow.table({"id": [1], "finished_at": [datetime.fromisoformat(TEN)]})
    pyarrow.parquet.write_table(table, tmp_path / "a", use_deprecated_int96_timestamps=True)
    assert "INT96" in run("--jobs", tmp_path / "a", *PACIFIC).stderr
    assert "INT96" not in run("--jobs", tmp_path / "a").stderr


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "+05:30"])
@pytest.mark.parametrize(
    "value",
    ["finished_at::TIMESTAMP", "finished_at::TIMESTAMPTZ", "to_timestamp(1788256800)::TIMESTAMP"],
)
def test_a_query_agrees_with_the_option(zone, value):
    options = "--timezone", zone, "--jobs-sql", f"SELECT id, {value} AS finished_at FROM jobs"
    assert finished(read(["2026-09-01 15:30:00"], *options)) == [TEN]


def test_a_change_of_the_clocks_is_not_guessed():
    times = ["2026-11-01 01:30", "2026-03-08 02:30", "2026-11-01 01:30 PDT", "2026-11-01 01:30 PST"]
    done = read(times, *PACIFIC, code=2)
    assert 'stdin:2: finished_at: "2026-11-01 01:30" happens twice' in done.stderr
    assert 'stdin:3: finished_at: "2026-03-08 02:30" never happens' in done.stderr
    assert finished(done) == ["2026-11-01T08:30:00Z", "2026-11-01T09:30:00Z"]


def test_event_files_stay_in_utc_and_say_so(tmp_path):
    event = {"type": "job_finished", "job_id": "1", "occurred_at": "2026-09-01 10:00:00"}
    path = write_lines(tmp_path / "a.jsonl", [event])
    done = run(path)
    assert finished(done) == [TEN] and "--timezone" not in done.stderr
    done = run(path, *PACIFIC)
    assert finished(done) == [TEN] and f"--timezone does not apply to {path}" in done.stderr
    (tmp_path / "as-table.sql").write_text("FROM input")
    done = run(path, *PACIFIC, "--from", tmp_path / "as-table.sql")
    assert finished(done) == ["2026-09-01T17:00:00Z"]

    with Service("serve", "--data", tmp_path / "data") as service:
        emit = "emit", path, "--url", service.url, "--timezone"
        assert "does not apply" in lasthop(*emit, "Asia/Tokyo", code=2).stderr
        lasthop(*emit, "UTC")
        assert service.sql("SELECT occurred_at FROM events") == [{"occurred_at": TEN}]
