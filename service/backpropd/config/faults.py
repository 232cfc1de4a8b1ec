"""What a caller is told of an exception. Tracebacks go to the log alone."""

import errno
import secrets

import structlog

from backprop.errors import BackpropError, Internal, ResourceExhausted

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def disk_full() -> ResourceExhausted:
    return ResourceExhausted("the server's disk is full, so nothing was saved; free some space and try again")


def explain(error: Exception) -> BackpropError:
    if isinstance(error, BackpropError):
        return error
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return disk_full()
    if isinstance(error, MemoryError):
        return ResourceExhausted("the server ran out of memory")
    error_id = secrets.token_hex(6)
    structlog.get_logger().error("internal error", error_id=error_id, exc_info=error)
    return Internal(f"internal error; the server's log has the details under {error_id}")
