"""Where every call begins and ends, on any transport: its context, access, metrics and log line."""

import itertools
import logging
import secrets
import time

import structlog

from backprop.errors import BackpropError
from backpropd.config import logs
from backpropd.config.faults import public_error
from backpropd.core.access import STRANGER, Role
from backpropd.core.call_metrics import STATUS_BY_CODE
from backpropd.core.context import RequestContext
from backpropd.core.service import Service

_OK = 0
_CANCELLED = 1


class Gate:
    """The gate of one method or route.

    A transport calls `open` and `admit`, then the core, and then `succeeded`, `cancelled` or `failed`.
    """

    def __init__(
        self,
        service: Service,
        method: str,
        role: Role,
        *,
        is_quiet: bool = False,
        is_live_traffic: bool = True,
    ) -> None:
        """Successes are logged at the debug level if the gate `is_quiet`, or admits `predict` tokens."""
        self.role = role
        self._service = service
        self._method = method
        self._is_live_traffic = is_live_traffic
        service.metrics.calls.register(method)
        self._count = service.metrics.calls.add
        self._log = structlog.get_logger().bind(method=method)
        level = logging.DEBUG if is_quiet or role <= Role.PREDICT else logging.INFO
        self._success_level = level if self._log.is_enabled_for(level) else None
        self._id_prefix = secrets.token_hex(4)
        self._numbers = itertools.count(1)

    def open(self, stream: RequestContext | None = None, began: float | None = None) -> RequestContext:
        """`stream` is the admitted call that this one is a message of. `began` is now, unless given."""
        request_id = f"{self._id_prefix}-{next(self._numbers)}"
        logs.request_id.set(request_id)
        limits = self._service.limits
        call = RequestContext(
            self._method, STRANGER, limits, request_id, began or time.perf_counter(), self._is_live_traffic
        )
        if stream:
            call.caller = stream.caller
            call.project = stream.project
        return call

    def admit(self, call: RequestContext, token: str, project: str) -> None:
        """Identify the caller, and raise unless it may call now. `project` is the one that it named, if any.

        A stream repeats this for each message, and stays in its project even if its token is moved.
        """
        call.caller = self._service.access.identify(token)
        if self.role:
            call.caller.require(self.role)
            call.project = call.caller.project_for(call.project or project)
            self._service.health.require_started()

    def succeeded(self, call: RequestContext) -> None:
        seconds = self._close(call, _OK)
        if self._success_level:
            self._log.log(self._success_level, "call", ms=round(1000 * seconds, 1), **_who(call))

    def cancelled(self, call: RequestContext) -> None:
        self._close(call, _CANCELLED)

    def failed(self, call: RequestContext, raised: Exception) -> BackpropError:
        """Returns the error that the caller is to get."""
        error = public_error(raised)
        self._close(call, error.code)
        code = STATUS_BY_CODE[error.code].name
        self._log.warning("call refused", code=code, error=logs.with_cause(error)[:1000], **_who(call))
        _drop_tracebacks(raised)
        return error

    def _close(self, call: RequestContext, code: int) -> float:
        """Every call ends here, once. Returns its seconds."""
        seconds = time.perf_counter() - call.began
        self._count(call, code, seconds)
        return seconds


def _who(call: RequestContext) -> dict[str, str]:
    return {key: name for key, name in (("actor", call.caller.name), ("project", call.project)) if name}


def _drop_tracebacks(error: BaseException | None) -> None:
    """Their frames hold the request, in a cycle that would last until the next full garbage collection."""
    while error is not None:
        error.__traceback__ = None
        error = error.__context__
