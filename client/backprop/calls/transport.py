"""The two ways to move messages: blocking, and on asyncio. Both raise gRPC's own errors."""

import asyncio
import queue
import threading
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import grpc
from google.protobuf.message import Message

from backprop.calls.endpoint import Endpoint
from backprop.calls.exchange import AwaitedExchange, BlockingExchange, Exchange
from backprop.calls.status import client_closed
from backprop.calls.waiting import TaskWaiter, ThreadWaiter, Waiter

_CLOSED_CHANNEL_ERRORS = (ValueError, grpc.aio.UsageError)


class Method(NamedTuple):
    path: str
    reply: type[Message]
    is_safe: bool  # Whether sending it twice does no more than sending it once.


class Transport(Protocol):
    async def unary(self, method: Method, request: Message, seconds: float) -> Any: ...

    def open(self, method: Method, requests: Iterator[Message] | None, seconds: float) -> "Stream": ...

    def exchange(self, method: Method, timeout: float, life_seconds: float) -> Exchange:
        """A stream for requests that start within `life_seconds`, each with a timeout of about `timeout`."""

    def waiter(self) -> Waiter: ...

    async def sleep(self, seconds: float) -> None: ...

    async def run_blocking(self, work: Callable[[], None]) -> None:
        """Do slow work of the client's own, without holding up a loop."""

    async def close(self) -> None: ...

    def run(self, operation: Coroutine[Any, Any, Any]) -> Any:
        """What the user gets from an operation: its result, or something to await."""

    def iterate(self, items: AsyncGenerator[Any, None]) -> Any:
        """What the user gets from a generator: something for `for`, or for `async for`."""


def _serialize(message: Message) -> bytes:
    return message.SerializeToString()


class _CallStarter:
    """Starts calls on one channel. Another thread may close that at any moment."""

    def __init__(self, endpoint: Endpoint, api: Any) -> None:
        self._api = api
        self._channel = endpoint.open_channel(api)
        self._metadata = endpoint.metadata
        self._unary_calls: dict[str, Any] = {}
        self.is_closed = False

    def close(self) -> Any:
        self.is_closed = True
        return self._channel.close()

    def unary(self, method: Method, request: Message, seconds: float) -> Any:
        try:
            if (call := self._unary_calls.get(method.path)) is None:
                call = self._channel.unary_unary(method.path, _serialize, method.reply.FromString)
                self._unary_calls[method.path] = call
            return call(request, timeout=seconds, metadata=self._metadata)
        except _CLOSED_CHANNEL_ERRORS:
            self.check_open()
            raise

    def stream(self, method: Method, requests: Iterator[Message] | None, seconds: float) -> Any:
        try:
            return self._start_stream(method, requests, seconds)
        except _CLOSED_CHANNEL_ERRORS:
            self.check_open()
            raise

    def check_open(self) -> None:
        if self.is_closed:
            raise client_closed() from None

    def _start_stream(self, method: Method, requests: Iterator[Message] | None, seconds: float) -> Any:
        # On the wire, every kind of streaming call is a two-way stream.
        call = self._channel.stream_stream(method.path, _serialize, method.reply.FromString)
        if self._api is grpc.aio or threading.current_thread() is not threading.main_thread():
            return call(requests, timeout=seconds, metadata=self._metadata)
        # Ctrl-C here could leave the call half started, and closing the channel would then hang.
        # Signals reach only the main thread.
        with ThreadPoolExecutor(1) as thread:
            started = thread.submit(call, requests, timeout=seconds, metadata=self._metadata)
            try:
                return started.result()
            except KeyboardInterrupt:
                started.result().cancel()
                raise


class BlockingTransport:
    """Its coroutines block in place of suspending, so one `send` runs an operation to its end."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._starter = _CallStarter(endpoint, grpc)

    async def unary(self, method: Method, request: Message, seconds: float) -> Any:
        return self._starter.unary(method, request, seconds)

    def open(self, method: Method, requests: Iterator[Message] | None, seconds: float) -> "Stream":
        return Stream(self._starter, method, requests, seconds)

    def exchange(self, method: Method, timeout: float, life_seconds: float) -> Exchange:
        seconds = life_seconds + timeout
        return BlockingExchange(lambda requests: self._starter.stream(method, requests, seconds), timeout)

    def waiter(self) -> Waiter:
        return ThreadWaiter()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def run_blocking(self, work: Callable[[], None]) -> None:
        work()

    async def close(self) -> None:
        self._starter.close()

    def run(self, operation: Coroutine[Any, Any, Any]) -> Any:
        try:
            operation.send(None)
        except StopIteration as finished:
            return finished.value
        raise RuntimeError("a blocking operation tried to suspend")

    def iterate(self, items: AsyncGenerator[Any, None]) -> Iterator[Any]:
        try:
            while True:
                yield self.run(items.asend(None))
        except StopAsyncIteration:
            return
        finally:
            self.run(items.aclose())


class AsyncTransport:
    """Unary calls and exchanges run on the loop, and each other stream waits on a thread of its own.

    grpc.aio reports INTERNAL in place of the server's error when a stream is refused during a write. A thread
    also keeps the reading of files and the converting of tables off the loop.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._stream_starter = _CallStarter(endpoint, grpc)

    @cached_property
    def _starter(self) -> _CallStarter:
        # A channel belongs to the loop that runs when it is made, and a client may be made before any does.
        return _CallStarter(self._endpoint, grpc.aio)

    async def unary(self, method: Method, request: Message, seconds: float) -> Any:
        try:
            return await self._starter.unary(method, request, seconds)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and not task.cancelling():  # it is the call that was cancelled, by closing its channel
                self._starter.check_open()
            raise

    def open(self, method: Method, requests: Iterator[Message] | None, seconds: float) -> "Stream":
        return _AwaitedStream(self._stream_starter, method, requests, seconds)

    def exchange(self, method: Method, timeout: float, life_seconds: float) -> Exchange:
        return AwaitedExchange(self._starter.stream(method, None, life_seconds + timeout))

    def waiter(self) -> Waiter:
        return TaskWaiter()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def run_blocking(self, work: Callable[[], None]) -> None:
        running = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            # A thread cannot be stopped, and the caller is about to close the files that it uses.
            await asyncio.gather(running, return_exceptions=True)
            raise

    async def close(self) -> None:
        self._stream_starter.close()
        await self._starter.close()

    def run(self, operation: Coroutine[Any, Any, Any]) -> Any:
        return operation

    def iterate(self, items: AsyncGenerator[Any, None]) -> Any:
        return items


class Stream:
    """A streaming call. Requests are sent while replies are received, as fast as the server takes them."""

    def __init__(
        self, starter: _CallStarter, method: Method, requests: Iterator[Message] | None, seconds: float
    ) -> None:
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._failure: Exception | None = None
        self._starter = starter
        self._call = starter.stream(
            method, self._noting_failure(requests or iter(self._outbox.get, None)), seconds
        )

    def send(self, request: Message) -> None:
        """Add a request to a stream that was opened without any."""
        self._outbox.put(request)

    async def receive(self) -> Any:
        """The next reply, or None after the last. Raises whatever making the requests raised."""
        return self._next_reply()

    def cancel(self) -> None:
        self._call.cancel()
        self._outbox.put(None)

    def _noting_failure(self, requests: Iterator[Message]) -> Iterator[Message]:
        try:
            yield from requests
        except Exception as failure:
            self._failure = failure
            raise  # gRPC then cancels the call, so the server does not use a partial table.

    def _next_reply(self) -> Any:
        try:
            return next(self._call, None)
        except grpc.RpcError as error:
            raise self._failure or error from None
        except _CLOSED_CHANNEL_ERRORS:
            self._starter.check_open()
            raise


class _AwaitedStream(Stream):
    @cached_property
    def _thread(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1, "backprop-stream")

    async def receive(self) -> Any:
        return await asyncio.wrap_future(self._thread.submit(self._next_reply))

    def cancel(self) -> None:
        super().cancel()
        self._thread.shutdown(wait=False)
