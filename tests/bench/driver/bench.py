"""What the sections share: the options, the broker and its topics, and ways to run and check."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from dataclasses import asdict, dataclass
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, TopicPartition
from harness.kafka import Broker
from harness.lasthop import Service

from driver.results import Results, Run

STATES = ("never_delivered", "delivered_not_seen", "seen")
PARTITIONS = 4
# The oldest job is six days old when it is made, and must stay within the seven-day window.
TOPIC_LIFE_SECONDS = 20 * 3600
# Freshness probes have a surface of their own, so that the workload's counts stay true.
PROBE_SURFACE = "probe"

# The number of jobs in each of STATES, by surface.
Counts = dict[str, list[int]]


class BenchError(Exception):
    pass


@dataclass
class Options:
    sections: list[str]
    contenders: list[str]
    runs: int
    seed: int
    events: int
    large_events: int
    posts: int
    disk_events: int
    disk_batch: int
    idle_seconds: int
    binary: Path
    tool: Path
    work: Path
    streams_setting: list[str]


@dataclass
class Topic:
    name: str
    events: int
    made_at: float
    counts: Counts
    sample_ids: list[str]


@dataclass
class Outcome:
    answer: Any
    # From the start of the process to its answer.
    seconds: float
    peak_bytes: int


def run(command: Sequence[object]) -> Outcome:
    """Runs a program that answers with one line of JSON."""
    words = [str(word) for word in command]
    started = time.monotonic()
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            line = process.stdout.readline()
            seconds = time.monotonic() - started
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            process.kill()
    if status:
        raise BenchError(f"{' '.join(words)} failed: see its message above")
    return Outcome(json.loads(line), seconds, usage.ru_maxrss * 1024)


def check(who: str, got: Counts, truth: Counts) -> None:
    for surface in sorted((got.keys() | truth.keys()) - {PROBE_SURFACE}):
        if got.get(surface, [0, 0, 0]) != truth.get(surface, [0, 0, 0]):
            raise BenchError(
                f"{who} counted {got.get(surface)} on {surface}, and not {truth.get(surface)}"
            )


def await_counts(service: Service, truth: Counts, seconds: float = 300) -> None:
    """Returns as soon as /metrics has the true counts."""
    deadline = time.monotonic() + seconds
    while True:
        got: Counts = {}
        for labels, value in service.samples("lasthop_results"):
            three = got.setdefault(labels["surface"], [0, 0, 0])
            three[STATES.index(labels["state"])] = int(value)
        try:
            return check("Lasthop's /metrics", got, truth)
        except BenchError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


@contextmanager
def serve(*args: object) -> Iterator[Service]:
    """Runs `lasthop serve` to a clean stop. Its log is shown only if something fails."""
    log = StringIO()
    try:
        with redirect_stdout(log), Service("serve", *args) as service:
            yield service
            if code := service.stop():
                raise BenchError(f"lasthop serve exited with {code} when it was told to stop")
    except Exception:
        print(log.getvalue(), file=sys.stderr)
        raise


class Bench:
    def __init__(self, options: Options, results: Results) -> None:
        self.options = options
        self.results = results
        self._stops = ExitStack()

    def close(self) -> None:
        self._stops.close()
        shutil.rmtree(self.options.work / "scratch", ignore_errors=True)

    @cached_property
    def broker(self) -> Broker:
        # The cleaner would compact Kafka Streams' changelog on the cores that it is timed on.
        properties = {"log.cleaner.backoff.ms": "86400000", "log.segment.delete.delay.ms": "0"}
        broker = Broker(self.options.work / "broker", properties, heap="1g")
        self._stops.callback(broker.stop)
        return broker

    @cached_property
    def build(self) -> str:
        with self.options.binary.open("rb") as binary:
            return hashlib.file_digest(binary, "sha256").hexdigest()[:12]

    def record(self, name: str, events: int, variant: str, **figures: float) -> None:
        self.results.add(Run(name, events, variant, figures))

    def fresh(self, name: str = "scratch") -> Path:
        """An empty directory, with no earlier run's writes left for the disk to do."""
        directory = self.options.work / name
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        os.sync()
        return directory

    def workload(self, events: int, *command: object) -> Outcome:
        """Runs a command of lasthop-bench that makes the workload."""
        return run([self.options.tool, *command, "--events", events, "--seed", self.options.seed])

    def follow(self, topic: Topic) -> list[str]:
        return ["--brokers", self.broker.address, "--topic", topic.name]

    def delete_topics(self, prefix: str) -> None:
        admin = self.broker.admin
        if names := [n for n in admin.list_topics(timeout=60).topics if n.startswith(prefix)]:
            for deletion in admin.delete_topics(names).values():
                deletion.result()

    def topic(self, events: int) -> Topic:
        """The topic that holds the workload of this size, made unless a recent one is kept."""
        prefix = f"workload-{events}-{self.options.seed}"
        file = self.options.work / f"{prefix}.json"
        if file.exists():
            kept = Topic(**json.loads(file.read_text()))
            if time.time() - kept.made_at < TOPIC_LIFE_SECONDS and self.broker.partitions(
                kept.name
            ):
                return kept
        print(f"Producing {events:,} events", file=sys.stderr)
        self.delete_topics(f"{prefix}-")
        now = time.time()
        name = self.broker.create_topic(f"{prefix}-{now:.0f}", PARTITIONS)
        made = self.workload(events, "produce", "--brokers", self.broker.address, "--topic", name)
        if (stored := self._records(name)) != events:
            raise BenchError(f"{name} holds {stored} of {events} events: see the broker's log")
        topic = Topic(name, events, now, **made.answer)
        file.write_text(json.dumps(asdict(topic)))
        return topic

    def _records(self, topic: str) -> int:
        settings = {"bootstrap.servers": self.broker.address, "group.id": "bench"}
        with closing(Consumer(settings)) as consumer:
            partitions = (TopicPartition(topic, number) for number in range(PARTITIONS))
            return sum(consumer.get_watermark_offsets(each, timeout=60)[1] for each in partitions)
