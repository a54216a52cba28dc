"""Puts a wrapper around a method of another library."""

import functools
from collections.abc import Callable
from typing import Any

Method = Callable[..., Any]


def patch(owner: type, name: str, wrap: Callable[[Method], Method]) -> None:
    """A second call for one method changes nothing."""
    original = getattr(owner, name)
    if not getattr(original, "_lasthop", False):
        wrapper = functools.wraps(original)(wrap(original))
        wrapper.__dict__["_lasthop"] = True
        setattr(owner, name, wrapper)
