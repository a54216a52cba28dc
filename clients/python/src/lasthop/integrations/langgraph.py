"""LangGraph: a run is a job, and an interrupt is a question that the resume answers."""

import json
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt, StateSnapshot

from .._context import blocks, current_address, leave
from .._events import Duration, content_hash, unique_id
from .._guard import guarded
from .._question import Question
from .._starting import from_token, observed
from ._patch import Method, patch

# Checkpoints keep a run's metadata, and so carry its job to whichever process resumes it.
KEY = "lasthop"
# How many calls of `update_state`, whose checkpoints lack it, may come before a resume.
MAX_UPDATES = 20

_answer_within: Duration | None = None


def instrument(*, answer_within: Duration | None = None) -> None:
    """An interrupted run is abandoned after `answer_within`, or else Lasthop's `finish_within`."""
    global _answer_within
    _answer_within = answer_within
    patch(Pregel, "stream", _wrap_stream)
    patch(Pregel, "astream", _wrap_astream)


class _Run(GraphCallbackHandler):
    """One call of a graph: from its input or a resume, to its end or an interrupt."""

    run_inline = True

    def __init__(self, graph: Any, input: Any, config: Any, saved: StateSnapshot | None) -> None:
        self._address = current_address()
        self._run_id: UUID | None = None
        self._asked: dict[str, Interrupt | None] = {}
        self._open: dict[str, Interrupt | None] = {}
        if saved and (token := _token_in(saved)):
            self.job = from_token(token)[0]
            # What was sent before the interrupt, such as the question, is not the result.
            self.job._hash = unique_id()
            self._open = self._questions_in(saved)
        else:
            self.job = observed(graph.get_name(), unique_id(), self._address)
        additions: RunnableConfig = {"metadata": {KEY: self.job.token()}, "callbacks": [self]}
        self.config = merge_configs(config, additions)
        self.job._start()
        if self._address:
            self._address.job = self.job
        answer = input.resume if isinstance(input, Command) else None
        waiting = {it.id for it in self._open.values() if it}
        named = waiting & answer.keys() if isinstance(answer, dict) else set()
        answered = named or (waiting if answer is not None else set())
        self._answer([key for key, it in self._open.items() if not it or it.id in answered])

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Only while the graph itself runs, since a generator shares its caller's context."""
        blocks.set((self.job, *blocks.get()))
        try:
            yield
        finally:
            leave(self.job)

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **_: Any) -> None:
        self._run_id = self._run_id or run_id

    @guarded
    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        # A node may run another graph, on a thread of its own, whose interrupt stops only that.
        if event.run_id == self._run_id:
            self._asked = self._questions(event.interrupts, event.checkpoint_id)

    @guarded
    def closed_early(self, saved: StateSnapshot | None) -> None:
        """A caller that stops reading at an interrupt does so before `on_interrupt` is called."""
        if saved and saved.interrupts:
            self._asked = self._questions_in(saved)

    @guarded
    def end(self, error: BaseException | None) -> None:
        if error is None:
            self._answer([key for key in self._open if key not in self._asked])
        if not self._asked or isinstance(error, Exception):
            self.job._leave(error)
            return
        for key, interrupt in self._asked.items():
            text = interrupt.value if interrupt and isinstance(interrupt.value, str) else None
            if key not in self._open:
                self.job.ask(text, within=_answer_within, question_id=key)
        self.job.hand_off(_answer_within)
        if self._address:
            self._address.job = None

    def _answer(self, keys: list[str]) -> None:
        for key in keys:
            del self._open[key]
            Question(key).answered()
            self.job.received(key)

    def _questions_in(self, saved: StateSnapshot) -> dict[str, Interrupt | None]:
        interrupts = [it for task in saved.tasks if not task.result for it in task.interrupts]
        if not interrupts and any(task.error for task in saved.tasks):
            return {}
        return self._questions(interrupts, saved.config["configurable"]["checkpoint_id"])

    def _questions(
        self, interrupts: Iterable[Interrupt], checkpoint_id: str
    ) -> dict[str, Interrupt | None]:
        """By their ids. A breakpoint has no `Interrupt`, and those of one node share an id."""
        questions: dict[str, Interrupt | None] = {}
        for interrupt in interrupts:
            value = json.dumps(interrupt.value, default=lambda it: type(it).__name__, skipkeys=True)
            questions[f"{self.job.id}/{content_hash(interrupt.id + value)[:16]}"] = interrupt
        return questions or {f"{self.job.id}/{checkpoint_id}": None}


@guarded
def _is_root(config: Any) -> bool:
    return "langgraph_node" not in ensure_config(config)["metadata"]


def _token_in(saved: StateSnapshot) -> Any:
    return dict(saved.metadata or {}).get(KEY) if saved.next or saved.interrupts else None


def _is_update(saved: StateSnapshot) -> bool:
    metadata = saved.metadata or {}
    return metadata.get("source") == "update" and KEY not in metadata and bool(saved.parent_config)


def _saved_state(graph: Any, config: Any) -> StateSnapshot | None:
    # A graph with no checkpointer has none, and any other fault is the run's own to raise.
    with suppress(Exception):
        for _ in range(MAX_UPDATES):
            if not _is_update(saved := graph.get_state(config)):
                return saved  # type: ignore[no-any-return]
            config = saved.parent_config
    return None


async def _asaved_state(graph: Any, config: Any) -> StateSnapshot | None:
    with suppress(Exception):
        for _ in range(MAX_UPDATES):
            if not _is_update(saved := await graph.aget_state(config)):
                return saved  # type: ignore[no-any-return]
            config = saved.parent_config
    return None


def _resumes(input: Any) -> bool:
    return input is None or isinstance(input, Command)


def _wrap_stream(original: Method) -> Method:
    def stream(graph: Any, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        run = None
        if _is_root(config):
            saved = _saved_state(graph, config) if _resumes(input) else None
            run = guarded(_Run)(graph, input, config, saved)
        if not run:
            yield from original(graph, input, config, **options)
            return
        chunks = original(graph, input, run.config, **options)
        try:
            while True:
                with run.inside():
                    chunk = next(chunks)
                yield chunk
        except StopIteration:
            run.end(None)
        except BaseException as error:
            chunks.close()
            if isinstance(error, GeneratorExit):
                run.closed_early(_saved_state(graph, config))
            run.end(error)
            raise

    return stream


def _wrap_astream(original: Method) -> Method:
    async def astream(
        graph: Any, input: Any, config: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        run = None
        if _is_root(config):
            saved = await _asaved_state(graph, config) if _resumes(input) else None
            run = guarded(_Run)(graph, input, config, saved)
        chunks = original(graph, input, run.config if run else config, **options)
        try:
            while True:
                with run.inside() if run else nullcontext():
                    chunk = await anext(chunks)
                yield chunk
        except StopAsyncIteration:
            if run:
                run.end(None)
        except BaseException as error:
            await chunks.aclose()
            if run and isinstance(error, GeneratorExit):
                run.closed_early(await _asaved_state(graph, config))
            if run:
                run.end(error)
            raise

    return astream
