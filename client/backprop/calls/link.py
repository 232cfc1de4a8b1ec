"""Calls with deadlines, retries and typed errors."""

import logging
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any, TypeVar

import grpc
from google.protobuf.descriptor_pb2 import MethodOptions
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from backprop.calls.endpoint import Endpoint
from backprop.calls.status import ConnectionDropped, NotConnected, Starting, client_closed, translate
from backprop.calls.transport import Method, Transport
from backprop.errors import BackpropError, Unavailable
from backprop.text import printable
from backprop.v1 import (
    dataset_pb2,
    event_pb2,
    job_pb2,
    learning_pb2,
    log_pb2,
    model_pb2,
    prediction_pb2,
    project_pb2,
    prune_pb2,
)

Reply = TypeVar("Reply", bound=Message)

_CALL_SECONDS = 30.0
_STARTING_SECONDS = 600.0  # a first start compiles the engine
# How long to retry a server that has never answered. If none seems to listen, most likely there is none. But
# of several addresses gRPC reports only the last, and the connection to another may have been reset.
_DROPPED_SECONDS = 3.0
_NO_SERVER_SECONDS = 0.2
# A transfer or a live network takes as long as it takes; keepalive pings notice a server that has gone.
STREAM_SECONDS = 7 * 24 * 3600.0

# Each method has a request type of its own, so the request says where it goes.
METHODS = {
    GetMessageClass(method.input_type): Method(
        f"/{service.full_name}/{method.name}",
        GetMessageClass(method.output_type),
        is_safe=method.GetOptions().idempotency_level != MethodOptions.IDEMPOTENCY_UNKNOWN,
    )
    for module in (
        dataset_pb2,
        event_pb2,
        job_pb2,
        learning_pb2,
        log_pb2,
        model_pb2,
        prediction_pb2,
        project_pb2,
        prune_pb2,
    )
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


class Link:
    def __init__(self, transport: Transport, endpoint: Endpoint, timeout: float | None) -> None:
        self.transport = transport
        self.endpoint = endpoint
        self.timeout = _CALL_SECONDS if timeout is None else timeout
        self._starting_seconds = _STARTING_SECONDS if timeout is None else timeout
        self._has_logged_start = False
        self.has_answered = False
        self._is_closed = False

    async def call(self, request: Message, reply: type[Reply], began: float | None = None) -> Reply:
        """A unary call. Its deadline covers its retries, and counts from `began` if that is given."""
        method = METHODS[type(request)]
        started = began or time.monotonic()
        failing_since = None
        remaining = self.seconds_left(started)
        while True:
            self.check_open()
            try:
                answer: Reply = await self.transport.unary(method, request, remaining)
            except grpc.RpcError as error:
                failing_since = failing_since or time.monotonic()
                left = await self._pause_or_raise(
                    self.translate(error), started, failing_since, method.is_safe
                )
                remaining = min(left, self.timeout)
            else:
                self.has_answered = True
                return answer

    async def stream(
        self,
        kind: type[Message],
        requests: Callable[[], Iterator[Message]],
        reply: type[Reply],
        *,
        repeatable: bool = True,
        seconds: float = STREAM_SECONDS,
    ) -> AsyncGenerator[Reply, None]:
        """A streaming call. Until its first reply it is retried, if `requests` can be made again."""
        failing_since = None
        while True:
            self.check_open()
            stream = self.transport.open(METHODS[kind], requests(), seconds)
            try:
                while (answer := await stream.receive()) is not None:
                    self.has_answered = True
                    repeatable = False
                    yield answer
                return
            except grpc.RpcError as error:
                failure = self.translate(error)
            finally:
                stream.cancel()
            if not repeatable:
                raise failure
            failing_since = failing_since or time.monotonic()
            await self._pause_or_raise(failure, failing_since, failing_since, METHODS[kind].is_safe)

    async def send(
        self,
        kind: type[Message],
        requests: Callable[[], Iterator[Message]],
        reply: type[Reply],
        repeatable: bool,
    ) -> Reply:
        """A stream of requests with one reply."""
        (answer,) = [answer async for answer in self.stream(kind, requests, reply, repeatable=repeatable)]
        return answer

    async def pages(self, request: Any, items: str, limit: int | None) -> list[Any]:
        """The items of a List call, from as many pages as it takes."""
        found: list[Any] = []
        while limit is None or len(found) < limit:
            request.page_size = 1000 if limit is None else min(1000, limit - len(found))
            page: Any = await self.call(request, Message)
            found += getattr(page, items)
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
        return found

    async def close(self) -> None:
        self._is_closed = True
        await self.transport.close()

    def seconds_left(self, began: float) -> float:
        return began + self.timeout - time.monotonic()

    def check_open(self) -> None:
        if self._is_closed:
            raise client_closed()

    def translate(self, error: grpc.RpcError) -> BackpropError:
        """The SDK's error for one of gRPC's."""
        if self._is_closed:  # closing cancels the calls under way
            return client_closed()
        return translate(error, self.endpoint.address, uses_tls=self.endpoint.credentials is not None)

    async def _pause_or_raise(
        self, error: BackpropError, began: float, failing_since: float, is_safe: bool
    ) -> float:
        """Wait before a retry, or raise the error if there is to be none. Returns the seconds left."""
        now = time.monotonic()
        waited = now - began
        allowed = self._starting_seconds if isinstance(error, Starting) else self.timeout
        pause = min(0.02 + (now - failing_since) / 4, 1.0)
        if not self._is_worth_retrying(error, now - failing_since, is_safe) or waited + 2 * pause >= allowed:
            raise error from None
        if isinstance(error, Starting) and not self._has_logged_start and waited > 1:
            self._has_logged_start = True
            logging.getLogger("backprop").warning("waiting: %s", printable(error.message))
        await self.transport.sleep(pause)
        return began + allowed - time.monotonic()

    def _is_worth_retrying(self, error: BackpropError, failing_seconds: float, is_safe: bool) -> bool:
        if isinstance(error, Starting):
            return True
        if isinstance(error, ConnectionDropped):
            return self.has_answered or failing_seconds < _DROPPED_SECONDS
        if isinstance(error, NotConnected):
            return self.has_answered or failing_seconds < _NO_SERVER_SECONDS
        return isinstance(error, Unavailable) and is_safe
