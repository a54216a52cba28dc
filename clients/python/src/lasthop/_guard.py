"""Keeps the client's own faults away from the application."""

import functools
import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("lasthop")


def guarded(function: Callable[P, T]) -> Callable[P, T | None]:
    """Logs an exception, and gives None in its place."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception:
            log.exception("Lasthop could not report from %s", function.__qualname__)
            return None

    return call
