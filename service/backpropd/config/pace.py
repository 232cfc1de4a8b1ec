"""Lets whoever started long work on a thread stop it, or make it wait its turn."""

from collections.abc import Callable
from contextvars import ContextVar

watcher: ContextVar[Callable[[float], None] | None] = ContextVar("watcher", default=None)


def pace(unpacked_bytes: float = 0) -> None:
    """Call between steps, with what the input is so far known to unpack to, if that is news.

    Raises if the caller has gone, and may block while other large inputs are read.
    """
    if watch := watcher.get():
        watch(unpacked_bytes)
