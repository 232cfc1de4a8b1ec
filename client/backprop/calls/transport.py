"""The two ways to move messages: blocking, and on asyncio. Both raise gRPC's own errors."""

import asyncio
import queue
import threading
import time
from collections.abc import AsyncGenerator, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import grpc
from google.protobuf.message import Message

from backprop.calls.endpoint import Endpoint
from backprop.calls.exchange import AwaitedExchange, BlockingExchange, Exchange
from backprop.calls.waiting import Bell, TaskBell, ThreadBell


class Method(NamedTuple):
    path: str
    reply: type[Message]
    is_safe: bool  # Whether sending it twice does no more than sending it once.


class Transport(Protocol):
    async def unary(self, method: Method, request: Message, seconds: float) -> Any: ...

    def open(self, method: Method, requests: Iterator[Message] | None, seconds: float) -> "Stream": ...

    def exchange(self, method: Method, timeout: float, life_seconds: float) -> Exchange:
        """For requests that are made within its life, and each given about `timeout`."""

    def bell(self) -> Bell: ...

    def event_loop(self) -> asyncio.AbstractEventLoop | None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...

    def run(self, operation: Coroutine[Any, Any, Any]) -> Any:
        """What the user gets from an operation: its result, or something to await."""

    def iterate(self, items: AsyncGenerator[Any, None]) -> Any:
        """What the user gets from a generator: something for `for`, or for `async for`."""


def _serialize(message: Message) -> bytes:
    return message.SerializeToString()


class _Channel:
    def __init__(self, endpoint: Endpoint, api: Any) -> None:
        self._api, self._channel = api, endpoint.open_channel(api)
        self._metadata = endpoint.metadata
        self._unary_calls: dict[str, Any] = {}
        self.close = self._channel.close

    def unary(self, method: Method, request: Message, seconds: float) -> Any:
        if (call := self._unary_calls.get(method.path)) is None:
            call = self._channel.unary_unary(method.path, _serialize, method.reply.FromString)
            self._unary_calls[method.path] = call
        return call(request, timeout=seconds, metadata=self._metadata)

    def stream(self, method: Method, requests: Iterator[Message] | None, seconds: float) -> Any:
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
        self._channel = _Channel(endpoint, grpc)

    async def unary(self, method: Method, request: Message, seconds: float) -> Any:
        return self._channel.unary(method, request, seconds)

    def open(self, method: Method, requests: Iterator[Message] | None, seconds: float) -> "Stream":
        return Stream(self._channel, method, requests, seconds)

    def exchange(self, method: Method, timeout: float, life_seconds: float) -> Exchange:
        seconds = life_seconds + timeout
        return BlockingExchange(lambda requests: self._channel.stream(method, requests, seconds), timeout)

    def bell(self) -> Bell:
        return ThreadBell()

    def event_loop(self) -> None:
        return None

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def close(self) -> None:
        self._channel.close()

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
        self._streams = _Channel(endpoint, grpc)

    @cached_property
    def _channel(self) -> _Channel:
        # A channel belongs to the loop that runs when it is made, and a client may be made before any does.
        return _Channel(self._endpoint, grpc.aio)

    async def unary(self, method: Method, request: Message, seconds: float) -> Any:
        return await self._channel.unary(method, request, seconds)

    def open(self, method: Method, requests: Iterator[Message] | None, seconds: float) -> "Stream":
        return _AwaitedStream(self._streams, method, requests, seconds)

    def exchange(self, method: Method, timeout: float, life_seconds: float) -> Exchange:
        return AwaitedExchange(self._channel.stream(method, None, life_seconds + timeout))

    def bell(self) -> Bell:
        return TaskBell()

    def event_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        self._streams.close()
        await self._channel.close()

    def run(self, operation: Coroutine[Any, Any, Any]) -> Any:
        return operation

    def iterate(self, items: AsyncGenerator[Any, None]) -> Any:
        return items


class Stream:
    """A streaming call. Requests are sent while replies are received, as fast as the server takes them."""

    def __init__(
        self, channel: _Channel, method: Method, requests: Iterator[Message] | None, seconds: float
    ) -> None:
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._failure: Exception | None = None
        self._call = channel.stream(method, self._watch(requests or iter(self._outbox.get, None)), seconds)

    def send(self, request: Message) -> None:
        """Add a request to a stream that was opened without any."""
        self._outbox.put(request)

    async def receive(self) -> Any:
        """The next reply, or None after the last. Raises whatever making the requests raised."""
        return self._next_reply()

    def cancel(self) -> None:
        self._call.cancel()
        self._outbox.put(None)

    def _watch(self, requests: Iterator[Message]) -> Iterator[Message]:
        try:
            yield from requests
        except Exception as failure:
            self._failure = failure
            raise  # gRPC then cancels the call, so the server never takes a part for the whole.

    def _next_reply(self) -> Any:
        try:
            return next(self._call, None)
        except grpc.RpcError as error:
            raise self._failure or error from None


class _AwaitedStream(Stream):
    @cached_property
    def _thread(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1, "backprop-stream")

    async def receive(self) -> Any:
        return await asyncio.wrap_future(self._thread.submit(self._next_reply))

    def cancel(self) -> None:
        super().cancel()
        self._thread.shutdown(wait=False)
