"""Kept streams: two-way streams on which each message is a call of its own, with no state between them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

import grpc

from backpropd.core.context import RequestContext
from backpropd.core.health import Health
from backpropd.core.service import Service

_IDLE_SECONDS = 10
_TICK_SECONDS = 0.25


class KeptStreamServer:
    """Callers fall back to unary calls, so a stream that is idle or one too many just ends, with OK."""

    def __init__(self, service: Service) -> None:
        self._health = service.health
        # Counted apart from other streams, or idle callers could keep out an upload.
        self._open = service.counters.gauge("kept streams")

    async def serve(
        self,
        call: RequestContext,
        rpc: "grpc.aio.ServicerContext[bytes, bytes]",
        answer: Callable[[bytes], Awaitable[bytes]],
    ) -> None:
        idle_seconds = min(_IDLE_SECONDS, call.limits.stream_idle_seconds)
        with self._open.incremented() as count, suppress(TimeoutError, grpc.aio.InternalError):
            if count > call.limits.streams:
                return
            async with asyncio.timeout(None) as timeout:
                with closing(_IdleTimer(timeout, idle_seconds, self._health)) as timer:
                    while not self._health.draining and isinstance(payload := await rpc.read(), bytes):
                        timer.idle_seconds = None
                        reply = await answer(payload)
                        timer.idle_seconds = 0
                        await rpc.write(reply)


class _IdleTimer:
    """Ends a stream that waits too long for its caller. A timer for each message would cost a tenth more."""

    def __init__(self, timeout: asyncio.Timeout, most_seconds: float, health: Health) -> None:
        self.idle_seconds: float | None = 0  # a lower bound; None while a message is being answered
        self._timeout = timeout
        self._most_seconds = most_seconds
        self._health = health
        self._tick()

    def close(self) -> None:
        self._next_tick.cancel()

    def _tick(self) -> None:
        loop = asyncio.get_running_loop()
        self._next_tick = loop.call_later(_TICK_SECONDS, self._tick)
        if self.idle_seconds is None or self._timeout.expired():
            return
        if self.idle_seconds >= (_TICK_SECONDS if self._health.draining else self._most_seconds):
            self._timeout.reschedule(loop.time())
        self.idle_seconds += _TICK_SECONDS
