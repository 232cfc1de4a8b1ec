"""The cancellation check, by which long work on a thread is stopped, or made to wait for a permit."""

from collections.abc import Callable
from contextvars import ContextVar

cancellation_check: ContextVar[Callable[[float], None] | None] = ContextVar(
    "cancellation_check", default=None
)


def check_cancelled(unpacked_bytes: float = 0) -> None:
    """Call this between steps. Give the size that the input unpacks to, whenever more of that is known.

    Raises if the caller has gone, and may block while other large inputs are read.
    """
    if check := cancellation_check.get():
        check(unpacked_bytes)
