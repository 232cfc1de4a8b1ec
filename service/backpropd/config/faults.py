"""What a caller is told of an exception. Tracebacks go to the log alone."""

import errno
import secrets
from collections.abc import Sequence

import structlog

from backprop import v1 as pb
from backprop.errors import BackpropError, Internal, InvalidArgument, ResourceExhausted
from backprop.text import quoted

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def disk_full() -> ResourceExhausted:
    return ResourceExhausted("the server's disk is full, so nothing was saved; free some space and try again")


def public_error(error: Exception) -> BackpropError:
    """The error as a caller may see it. An unexpected one is logged, and replaced by its id in the log."""
    if isinstance(error, BackpropError):
        return error
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return disk_full()
    if isinstance(error, MemoryError):
        return ResourceExhausted("the server ran out of memory")
    if isinstance(error, RecursionError):  # only data can be that deep
        return InvalidArgument("a cell holds arrays or objects that are nested too deeply", "rows")
    error_id = secrets.token_hex(6)
    structlog.get_logger().error("internal error", error_id=error_id, exc_info=error)
    return Internal(f"internal error; the server's log has the details under {error_id}")


def advice(remedies: Sequence[pb.Remedy]) -> str:
    """The remedies on one line, for callers that do not use our SDK or command."""
    return "; or ".join(map(_remedy_text, remedies))


def advised(error: BackpropError) -> str:
    """The message, with its remedies as the last line."""
    return f"{error.message}\n{advice(error.remedies)}" if error.remedies else error.message


def _remedy_text(remedy: pb.Remedy) -> str:
    column = f" for column {quoted(remedy.column)}" if remedy.column else ""
    values = f" to {quoted(*remedy.values)}" if remedy.values else ""
    return f"set the option `{remedy.option}`{column}{values} {' '.join(remedy.condition.split())}".rstrip()
