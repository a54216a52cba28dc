"""What the sections share: the options, the broker and its topics, and the record of each run."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from http.client import HTTPException
from pathlib import Path

from confluent_kafka import Consumer, TopicPartition
from harness.kafka import Broker

from driver.errors import BenchError, MeasurementError
from driver.processes import Outcome, run
from driver.results import Results, Run
from driver.truth import Truth

PARTITIONS = 4
# The oldest job is six days old when it is made, and must stay within the seven-day window.
TOPIC_LIFE_SECONDS = 20 * 3600
AGENT_VARIANTS = ["agent", "agent-sorted", "agent-depends", "agent-receipts"]
# The harness reports a bad status, an exit or a hang of the service by an assertion.
FAILURES = (MeasurementError, AssertionError, OSError, HTTPException, subprocess.TimeoutExpired)

Figures = dict[str, float]


@dataclass
class Options:
    sections: list[str]
    contenders: list[str]
    variants: list[str]
    runs: int
    seed: int
    events: int
    large_events: int
    jobs: int
    posts: int
    bulk_events: int
    disk_events: int
    disk_batch: int
    idle_seconds: int
    lookup_seconds: int
    wait_seconds: int
    load_seconds: int
    binary: Path
    tool: Path
    work: Path
    streams_setting: list[str]


@dataclass
class Topic:
    name: str
    workload: str
    size: int
    events: int
    made_at: float
    truth: Truth


def reason(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


class Bench:
    def __init__(self, options: Options, results: Results) -> None:
        self.options = options
        self.results = results
        # The topics whose load has failed, so that no later section waits for that again.
        self.unloadable: set[str] = set()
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

    def measure(
        self, name: str, size: int, how: Callable[[], Figures], variant: str | None = None
    ) -> None:
        """Records the figures of one measurement, or else why it failed."""
        figures, failure = {}, ""
        try:
            figures = how()
        except FAILURES as error:
            failure = reason(error)
        self.results.add(
            Run(name, size, self.build if variant is None else variant, figures, failure)
        )

    @contextmanager
    def series(
        self, names: Iterable[str], size: int
    ) -> Iterator[Callable[[Callable[[str], Figures]], None]]:
        """For measurements that share a service. If it does not start, each fails for that."""
        pending = list(names)

        def measure_each(how: Callable[[str], Figures]) -> None:
            while pending:
                name = pending.pop(0)
                self.measure(name, size, partial(how, name))

        try:
            yield measure_each
        except FAILURES as error:
            print(f"scripts/bench: {reason(error)}", file=sys.stderr)
            for name in pending:
                self.results.add(Run(name, size, self.build, {}, reason(error)))

    def fresh(self, name: str = "scratch") -> Path:
        """An empty directory, with no earlier run's writes left for the disk to do."""
        directory = self.options.work / name
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        os.sync()
        return directory

    def run(self, *command: object) -> Outcome:
        return run(command, self.options.load_seconds)

    def workload(self, name: str, size: int, *command: object, seed_shift: int = 0) -> Outcome:
        """Runs a command of lasthop-bench that makes a workload."""
        choice = ["--workload", name, "--size", size, "--seed", self.options.seed + seed_shift]
        return self.run(self.options.tool, *command, *choice)

    def follow(self, topic: Topic) -> list[str]:
        return ["--brokers", self.broker.address, "--topic", topic.name]

    def delete_topics(self, prefix: str) -> None:
        admin = self.broker.admin
        if names := [n for n in admin.list_topics(timeout=60).topics if n.startswith(prefix)]:
            for deletion in admin.delete_topics(names).values():
                deletion.result()

    def topic(self, workload: str, size: int) -> Topic:
        """The topic that holds the workload of this size, made unless a recent one is kept."""
        prefix = f"{workload}-{size}-{self.options.seed}"
        file = self.options.work / f"{prefix}.json"
        if file.exists():
            fields = json.loads(file.read_text())
            kept = Topic(**fields | {"truth": Truth.of(fields["truth"])})
            if time.time() - kept.made_at < TOPIC_LIFE_SECONDS and self.broker.partitions(
                kept.name
            ):
                return kept
        print(f"Producing the {workload} workload at size {size:,}", file=sys.stderr)
        self.delete_topics(f"{prefix}-")
        now = time.time()
        name = self.broker.create_topic(f"{prefix}-{now:.0f}", PARTITIONS)
        names = [name]
        if workload == "agent-receipts":
            names.append(self.broker.create_topic(f"{name}.receipts", PARTITIONS))
        where = ["--brokers", self.broker.address, "--topic", name]
        made = self.workload(workload, size, "produce", *where).answer
        events = made["events"]
        if (stored := sum(map(self._records, names))) != events:
            raise BenchError(f"{name} holds {stored} of {events} events: see the broker's log")
        topic = Topic(name, workload, size, events, now, Truth.of(made))
        file.write_text(json.dumps(asdict(topic)))
        return topic

    def _records(self, topic: str) -> int:
        settings = {"bootstrap.servers": self.broker.address, "group.id": "bench"}
        with closing(Consumer(settings)) as consumer:
            partitions = (TopicPartition(topic, number) for number in range(PARTITIONS))
            return sum(consumer.get_watermark_offsets(each, timeout=60)[1] for each in partitions)
