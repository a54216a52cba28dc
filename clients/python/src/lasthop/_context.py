"""The `with` blocks around the running code, by which jobs, children and sends find each other."""

from __future__ import annotations

from contextvars import ContextVar
from types import TracebackType
from typing import TYPE_CHECKING

from ._events import Id, Terms, as_id

if TYPE_CHECKING:
    from typing import Self, Unpack

    from ._job import Job

# The innermost first.
blocks: ContextVar[tuple[Block, ...]] = ContextVar("lasthop", default=())


class Block:
    """Integrations report no send that is made directly in a plain one."""

    # The job that a send made in this block may be for.
    job: Job | None = None
    mutes = True

    def __enter__(self) -> Self:
        blocks.set((self, *blocks.get()))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        leave(self)
        self._leave(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, None)

    def _leave(self, error: BaseException | None) -> None:
        pass


class Address(Block):
    mutes = False

    def __init__(self, envelope: dict[str, object]) -> None:
        self.envelope = envelope


def address(surface: str, thread: Id | None = None, **terms: Unpack[Terms]) -> Address:
    """Each job, Celery task or graph run that is started in this block owes its result here."""
    # A missing surface must not let the job off owing anything.
    return Address(
        {"origin_surface": as_id(surface) or "unknown", "origin_thread": thread, **terms}
    )


def progress() -> Block:
    """What is sent in this block is a progress note, which integrations do not report."""
    return Block()


def leave(block: Block) -> None:
    """Not `ContextVar.reset`, which raises when a generator leaves a block in another context."""
    if block in (around := blocks.get()):
        place = around.index(block)
        blocks.set(around[:place] + around[place + 1 :])


def current() -> Job | None:
    """The job whose block the running code is in."""
    return next((block.job for block in blocks.get() if block.job is block), None)


def current_address() -> Address | None:
    """The address for a job that starts now. One that a job has taken is not its children's."""
    for block in blocks.get():
        if isinstance(block, Address):
            return block
        if block.job is block:
            break
    return None


def sending_job() -> Job | None:
    """The job that a send is for: the nearest that has an address, or else the outermost."""
    outermost = None
    for block in blocks.get():
        if block.mutes:
            break
        if block.job and block.job._has_address():
            return block.job
        outermost = block.job or outermost
    return outermost
