"""Runs the programs under measurement, for a bounded time."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

from harness.lasthop import Service, environment

from driver.errors import MeasurementError


@dataclass
class Outcome:
    line: bytes
    # From the start of the process to its first line of output, or else to its end.
    seconds: float
    peak_bytes: int

    @property
    def answer(self) -> Any:
        return json.loads(self.line)


def run(command: Sequence[object], limit_seconds: float) -> Outcome:
    """Runs a program that prints at most one line."""
    words = [str(word) for word in command]
    started = time.monotonic()
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log, env=environment()) as process,
    ):
        limit = threading.Timer(limit_seconds, process.kill)
        limit.start()
        try:
            assert process.stdout
            line = process.stdout.readline()
            seconds = time.monotonic() - started
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            limit.cancel()
            process.kill()
        log.seek(0)
        complaint = log.read()
    if status:
        print(" ".join(words), complaint, sep="\n", file=sys.stderr)
        if time.monotonic() - started >= limit_seconds:
            raise MeasurementError(f"not done in {limit_seconds} s")
        raise MeasurementError(f"exit {os.waitstatus_to_exitcode(status)}: {complaint[-180:]}")
    return Outcome(line, seconds, usage.ru_maxrss * 1024)


@contextmanager
def serve(*args: object) -> Iterator[Service]:
    """Runs `lasthop serve` to a clean stop. Its log is shown only if something fails."""
    log = StringIO()
    try:
        with redirect_stdout(log), Service("serve", *args) as service:
            yield service
            if code := service.stop():
                raise MeasurementError(f"lasthop serve exited with {code} when told to stop")
    except Exception:
        print(log.getvalue(), file=sys.stderr)
        raise


def disk_bytes(data: Path) -> int:
    return sum(part.stat().st_size for part in data.rglob("*") if part.is_file())


def cpu_seconds(service: Service) -> float:
    fields = Path(f"/proc/{service.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cpu_share(service: Service, seconds: int) -> float:
    before = cpu_seconds(service)
    time.sleep(seconds)
    return (cpu_seconds(service) - before) / seconds
