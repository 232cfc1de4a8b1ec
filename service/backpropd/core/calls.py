"""The log lines and metrics of one method's calls, the same on every face."""

import itertools
import logging
import secrets
import time

import structlog

from backprop.errors import BackpropError
from backpropd.config.faults import explain
from backpropd.config.logs import request_id, with_cause
from backpropd.core.access import Role
from backpropd.core.metrics import STATUS_BY_CODE, Metrics

_OK, _CANCELLED = 0, 1


class Calls:
    def __init__(self, metrics: Metrics, method: str, role: Role) -> None:
        self._count = metrics.of_method(method).add
        self._log = structlog.get_logger().bind(method=method)
        # Probes and predictions are too many to log one by one; the metrics count them.
        level = logging.INFO if role > Role.PREDICT else logging.DEBUG
        self._success_level = level if self._log.is_enabled_for(level) else None
        self._ids = zip(itertools.repeat(secrets.token_hex(4)), itertools.count(1))

    def begin(self) -> float:
        request_id.set(next(self._ids))
        return time.perf_counter()

    def succeeded(self, began: float) -> None:
        seconds = time.perf_counter() - began
        self._count(_OK, seconds)
        if self._success_level:
            self._log.log(self._success_level, "call", ms=round(1000 * seconds, 1))

    def cancelled(self, began: float) -> None:
        self._count(_CANCELLED, time.perf_counter() - began)

    def failed(self, began: float, raised: Exception) -> BackpropError:
        """Returns what the caller is to be told."""
        error = explain(raised)
        code = STATUS_BY_CODE[error.code].name
        self._count(error.code, time.perf_counter() - began)
        self._log.warning("call refused", code=code, error=with_cause(error)[:1000])
        _forget_frames(raised)
        return error


def _forget_frames(error: BaseException | None) -> None:
    """They hold the request, in a cycle that would last until the next full collection."""
    while error is not None:
        error.__traceback__ = None
        error = error.__context__
