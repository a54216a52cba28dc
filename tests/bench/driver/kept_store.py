"""A store of an agent workload that several sections share, since a load takes long."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from harness.lasthop import Service

from driver.bench import PARTITIONS, Bench, Topic
from driver.catch_up import CatchUp, load
from driver.errors import MeasurementError
from driver.processes import serve
from driver.truth import await_counts


class KeptStore:
    def __init__(self, bench: Bench, topic: Topic) -> None:
        self.bench, self.topic = bench, topic
        self._name = f"store-{topic.workload}-{topic.size}"
        self.data = bench.options.work / self._name / "data"
        # There while the store holds exactly this topic, as this build wrote it. It names the
        # topic that takes posted events, which would spoil the workload's own for later runs.
        self._note = self.data.with_name(f"{topic.name}-{bench.build}")

    def load(self) -> CatchUp:
        bench = self.bench
        bench.fresh(self._name)
        bench.delete_topics(f"posted-{self._name}-")
        posted = bench.broker.create_topic(f"posted-{self._name}-{time.time_ns()}", PARTITIONS)
        bench.unloadable.add(self.topic.name)
        done = load(bench, self.topic, self.data, "--topic", posted)
        bench.unloadable.remove(self.topic.name)
        self._note.write_text(posted)
        return done

    def require(self) -> None:
        """Loads the store unless it is there."""
        if self.topic.name in self.bench.unloadable:
            raise MeasurementError("the store could not be loaded")
        if not self._note.exists():
            self.load()

    def follow(self) -> list[str]:
        return ["--topic", self._note.read_text(), *self.bench.follow(self.topic)]

    def spoil(self) -> None:
        self._note.unlink()

    @contextmanager
    def served(self) -> Iterator[tuple[Service, float]]:
        """The service once its counts are right, and how long that took from its start."""
        self.require()
        follow = self.follow()
        started = time.monotonic()
        with serve("--data", self.data, *follow) as service:
            await_counts(service, self.topic.truth, self.bench.options.wait_seconds)
            yield service, time.monotonic() - started
