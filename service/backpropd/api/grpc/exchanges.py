"""Two-way streams on which each message is a call of its own, and which hold nothing between two."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

import grpc

from backpropd.core.service import Service

_IDLE_SECONDS = 10
_LOOK_SECONDS = 0.25


class Exchanges:
    """Their callers can do without, so a stream that is not wanted just ends, and is no failure."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._open = service.counters.gauge("exchanges")  # apart, or idle callers could keep out an upload

    async def serve(
        self, context: "grpc.aio.ServicerContext[bytes, bytes]", answer: Callable[[bytes], Awaitable[bytes]]
    ) -> None:
        service = self._service
        with self._open.incremented() as count, suppress(TimeoutError, grpc.aio.InternalError):
            if count > service.limits.streams:
                return
            async with asyncio.timeout(None) as timeout:
                with closing(_Watch(timeout, service)) as watch:
                    while not service.upkeep.draining and isinstance(payload := await context.read(), bytes):
                        watch.quiet_seconds = None
                        reply = await answer(payload)
                        watch.quiet_seconds = 0
                        await context.write(reply)


class _Watch:
    """Ends a stream that waits too long for its caller. A timer for each message would cost a tenth of it."""

    def __init__(self, timeout: asyncio.Timeout, service: Service) -> None:
        self._timeout, self._upkeep = timeout, service.upkeep
        self._idle_seconds = min(_IDLE_SECONDS, service.limits.stream_idle_seconds)
        self.quiet_seconds: float | None = 0  # at least; None while a message is being answered
        self._look()

    def close(self) -> None:
        self._timer.cancel()

    def _look(self) -> None:
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(_LOOK_SECONDS, self._look)
        if self.quiet_seconds is not None and not self._timeout.expired():
            if self.quiet_seconds >= (_LOOK_SECONDS if self._upkeep.draining else self._idle_seconds):
                self._timeout.reschedule(loop.time())
            self.quiet_seconds += _LOOK_SECONDS
