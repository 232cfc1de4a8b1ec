"""Calls with deadlines, retries and typed errors."""

import logging
import re
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any, TypeVar

import grpc
from google.protobuf.descriptor_pb2 import MethodOptions
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from backprop.calls.endpoint import Endpoint
from backprop.calls.transport import Method, Transport
from backprop.errors import BackpropError, DeadlineExceeded, FailedPrecondition, Unavailable, from_status
from backprop.text import printable
from backprop.v1 import Remedy, dataset_pb2, job_pb2, learning_pb2, model_pb2, prediction_pb2

Reply = TypeVar("Reply", bound=Message)

_CALL_SECONDS = 30.0
# A first start compiles the engine.
_STARTING_SECONDS = 600.0
# A transfer or a live network takes as long as it takes; keepalive pings notice a server that has gone.
STREAM_SECONDS = 7 * 24 * 3600.0

# Each method has a request type of its own, so the request says where it goes.
METHODS = {
    GetMessageClass(method.input_type): Method(
        f"/{service.full_name}/{method.name}",
        GetMessageClass(method.output_type),
        is_safe=method.GetOptions().idempotency_level != MethodOptions.IDEMPOTENCY_UNKNOWN,
    )
    for module in (dataset_pb2, job_pb2, learning_pb2, model_pb2, prediction_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


class NotConnected(Unavailable):
    """No connection could be made, so the request was never sent."""


class Starting(Unavailable):
    """The server is not yet ready, and did nothing."""


class Link:
    def __init__(self, transport: Transport, endpoint: Endpoint, timeout: float | None) -> None:
        self.transport = transport
        self.endpoint = endpoint
        self.timeout = _CALL_SECONDS if timeout is None else timeout
        self._starting_seconds = _STARTING_SECONDS if timeout is None else timeout
        self._has_seen_start = False
        self.has_answered = False
        self._is_closed = False

    async def call(self, request: Message, reply: type[Reply], began: float | None = None) -> Reply:
        """A unary call. Its deadline covers its retries, and counts from `began` if that is given."""
        method, started = METHODS[type(request)], began or time.monotonic()
        remaining = self.seconds_left(started)
        while True:
            self.check_open()
            try:
                answer: Reply = await self.transport.unary(method, request, remaining)
            except grpc.RpcError as error:
                left = await self._pause_or_raise(self.translate(error), started, method.is_safe)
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
                    self.has_answered, repeatable = True, False
                    yield answer
                return
            except grpc.RpcError as error:
                failure = self.translate(error)
            finally:
                stream.cancel()
            if not repeatable:
                raise failure
            failing_since = failing_since or time.monotonic()
            await self._pause_or_raise(failure, failing_since, METHODS[kind].is_safe)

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
            raise FailedPrecondition("the client is closed")

    async def _pause_or_raise(self, error: BackpropError, since: float, is_safe: bool) -> float:
        """Returns the seconds that are left."""
        # A server that never answered is not restarting: most likely there is none.
        worth_retrying = self.has_answered if isinstance(error, NotConnected) else is_safe
        waited, allowed = time.monotonic() - since, self.timeout
        if isinstance(error, Starting):
            worth_retrying, allowed = True, self._starting_seconds
            if not self._has_seen_start and waited > 1:
                self._has_seen_start = True
                logging.getLogger("backprop").warning("waiting: %s", printable(error.message))
        pause = min(0.02 + waited / 4, 1.0)
        if not (isinstance(error, Unavailable) and worth_retrying and waited + 2 * pause < allowed):
            raise error from None
        await self.transport.sleep(pause)
        return since + allowed - time.monotonic()

    def translate(self, error: Any) -> BackpropError:
        """The SDK's error for one of gRPC's."""
        code, message, address = error.code(), error.details() or "", self.endpoint.address
        if code == grpc.StatusCode.UNAVAILABLE and re.match(_NO_CONNECTION, message):
            return NotConnected(_explain_no_connection(address, message), "server")
        if code == grpc.StatusCode.UNAVAILABLE and message.startswith("the server is starting"):
            return Starting(message)
        if code == grpc.StatusCode.CANCELLED:  # By a server that is stopping: our own cancels are never read.
            return Unavailable(f"the server at {address!r} ended the call")
        if code == grpc.StatusCode.DEADLINE_EXCEEDED and message.lower() == "deadline exceeded":
            return DeadlineExceeded(f"the server at {address!r} did not answer in time", "timeout")
        return from_status(code.value[0], message, *_details(error))


_NO_CONNECTION = "failed to connect|connections to all backends|DNS resolution|errors resolving|empty address"


def _explain_no_connection(address: str, details: str) -> str:
    if re.search("refused|No such file", details):
        advice = "start one with `backpropd serve`, or name another with --server or BACKPROP_SERVER"
        return f"no server is running at {address!r}: {advice}"
    cause = details.rpartition("last error: ")[2]
    return f"cannot connect to {address!r}: check the address and the TLS settings ({cause})"


def _details(error: Any) -> tuple[str, list[Remedy]]:
    """The field at fault, and the remedies."""
    from google.rpc import error_details_pb2, status_pb2

    field, remedies = "", []
    for key, value in error.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                if detail.Unpack(bad := error_details_pb2.BadRequest()) and bad.field_violations:
                    field = bad.field_violations[0].field
                elif detail.Unpack(remedy := Remedy()):
                    remedies.append(remedy)
    return field, remedies
