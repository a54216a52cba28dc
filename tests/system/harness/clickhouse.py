"""ClickHouse's own engine, through chdb, in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

_SERVER = """
import json, sys
from chdb.session import Session

session = Session(sys.argv[1])
session.query("SET output_format_json_quote_64bit_integers = 0")
for line in sys.stdin:
    lines = session.query(json.loads(line), "JSONEachRow").bytes().splitlines()
    print(json.dumps([json.loads(row) for row in lines]), flush=True)
"""


class ClickHouse:
    def __init__(self, directory: Path) -> None:
        command = [sys.executable, "-c", _SERVER, str(directory)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def query(self, statements: str) -> Any:
        """The rows of the last statement."""
        assert self._process.stdin and self._process.stdout
        print(json.dumps(statements), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, f"ClickHouse refused this, for the reason on standard error:\n{statements}"
        return json.loads(answer)
