"""Writes a table, which is a header and its rows, in each format that `lasthop audit` reads."""

import csv
import io
import sqlite3
from contextlib import closing
from datetime import datetime

import pyarrow
import pyarrow.parquet
from harness.audit import write_lines


def as_csv(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(table)
    return text.getvalue()


def records(table):
    return [dict(zip(table[0], row, strict=True)) for row in table[1:]]


def write_csv(path, table):
    path.write_text(as_csv(table))


def write_json_lines(path, table):
    write_lines(path, [{k: v for k, v in row.items() if v is not None} for row in records(table)])


def write_parquet(path, table):
    def typed(name, value):
        return datetime.fromisoformat(value) if value and name.endswith("_at") else value

    typed_rows = [{k: typed(k, v) for k, v in row.items()} for row in records(table)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(typed_rows), path)


def fill(connection, **tables):
    for name, table in tables.items():
        connection.execute(f"CREATE TABLE {name} ({', '.join(table[0])})")
        marks = ", ".join("?" * len(table[0]))
        connection.executemany(f"INSERT INTO {name} VALUES ({marks})", table[1:])
    connection.commit()


def database(folder, **tables):
    with closing(sqlite3.connect(folder / "app.sqlite")) as connection:
        fill(connection, **tables)
    return folder / "app.sqlite"
