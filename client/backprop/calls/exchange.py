"""A two-way stream on which each request gets one reply, by a deadline of its own."""

import asyncio
import math
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import grpc
from google.protobuf.message import Message

_EXIT_SECONDS = 0.2


class Exchange(Protocol):
    async def ask(self, request: Message, seconds: float) -> Any:
        """The reply, or None if the stream has ended or the time is up. After that it must be closed."""

    def close(self) -> None: ...


class BlockingExchange:
    """gRPC has no timeout for a blocking read, so a watchdog thread cancels the stream at the deadline."""

    def __init__(self, open_call: Callable[[Iterator[Message]], Any], timeout: float) -> None:
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._call = open_call(iter(self._outbox.get, None))
        self._deadline = math.inf
        self._ended = threading.Event()
        self._grpc_thread: threading.Thread | None = None
        self._call.add_done_callback(self._note_end)
        _open.add(self)
        threading.Thread(target=self._watch, args=(timeout,), name="backprop-deadline", daemon=True).start()

    async def ask(self, request: Message, seconds: float) -> Any:
        self._deadline = time.monotonic() + seconds
        self._outbox.put(request)
        try:
            return next(self._call, None)
        except (grpc.RpcError, ValueError):  # the second if the channel was closed meanwhile
            return None
        finally:
            self._deadline = math.inf

    def close(self) -> None:
        self._call.cancel()

    def wait_for_exit(self) -> None:
        """Call this after `close`. gRPC's thread does not exit if the client has other streams open."""
        self._ended.wait(_EXIT_SECONDS)
        if self._grpc_thread and self._grpc_thread is not threading.current_thread():
            self._grpc_thread.join(_EXIT_SECONDS)

    def _note_end(self, _: object) -> None:
        self._grpc_thread = threading.current_thread()
        self._ended.set()

    def _watch(self, timeout: float) -> None:
        """It never sleeps for as long as a call's timeout, so a new call need not wake it."""
        while not self._ended.wait(min(self._deadline - time.monotonic(), timeout / 2)):
            if time.monotonic() >= self._deadline:
                self._call.cancel()
        self._outbox.put(None)
        _open.discard(self)


_open: set[BlockingExchange] = set()


def _close_all() -> None:
    """gRPC cannot prepare for a fork while a thread of its own reads a stream, and the child would hang."""
    exchanges = list(_open)
    for exchange in exchanges:
        exchange.close()
    for exchange in exchanges:
        exchange.wait_for_exit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_all, after_in_child=_open.clear)


class AwaitedExchange:
    def __init__(self, call: grpc.aio.StreamStreamCall[Any, Any]) -> None:
        self._call = call

    async def ask(self, request: Message, seconds: float) -> Any:
        try:
            async with asyncio.timeout(seconds):
                await self._call.write(request)
                reply = await self._call.read()
        except (grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError, TimeoutError):
            return None
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return None  # it is the stream that was cancelled, by closing its channel
        return None if reply is grpc.aio.EOF else reply

    def close(self) -> None:
        self._call.cancel()
