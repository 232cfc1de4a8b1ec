"""Runs each gRPC call through its method's gate, and turns errors into a status."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from backprop.calls.endpoint import PROJECT_HEADER
from backprop.errors import DeadlineExceeded, Unavailable
from backpropd.api.gate import Gate
from backpropd.api.grpc.kept_streams import KeptStreamServer
from backpropd.api.grpc.messages import MessageParser
from backpropd.api.grpc.status import status_of
from backpropd.config.limits import flag_of
from backpropd.core.access import Role, bearer_token
from backpropd.core.context import RequestContext
from backpropd.core.service import Service

Rpc = grpc.aio.ServicerContext[bytes, bytes]
RpcHandler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"

# A handler takes the call, and a request or an async iterator of them. It returns a reply, or yields them.
Handler = Callable[[RequestContext, Any], Any]


class EachMessage(NamedTuple):
    """The handler of a kept stream. It gets the stream's call, and opens a call for each message itself."""

    handle: Callable[[RequestContext, Any], Awaitable[Message]]


Methods = Mapping[str, tuple[Role, Handler | EachMessage]]

_IDLE_SECONDS_WHILE_DRAINING = 2


class _Method(NamedTuple):
    descriptor: MethodDescriptor
    gate: Gate
    parse: Callable[[Any], Awaitable[Message]]


class Dispatcher:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._parser = MessageParser(service.threads, service.limits, service.counters)
        self._open_streams = service.counters.gauge("streams")
        self._kept_streams = KeptStreamServer(service)
        self._idle_timeouts: set[asyncio.Timeout] = set()

    def handlers(self, descriptor: ServiceDescriptor, methods: Methods) -> dict[str, RpcHandler]:
        return {
            f"/{descriptor.full_name}/{name}": self._handler(descriptor.methods_by_name[name], *method)
            for name, method in methods.items()
        }

    def drain(self) -> None:
        """Shorten the wait for silent callers, whose streams would use up the whole grace period."""
        for timeout in self._idle_timeouts:
            if not timeout.expired():
                timeout.reschedule(asyncio.get_running_loop().time() + _IDLE_SECONDS_WHILE_DRAINING)

    def _handler(self, descriptor: MethodDescriptor, role: Role, handle: Handler | EachMessage) -> RpcHandler:
        gate = Gate(self._service, descriptor.name, role)
        method = _Method(
            descriptor, gate, partial(self._parser.parse, GetMessageClass(descriptor.input_type))
        )
        is_stream = descriptor.client_streaming or descriptor.server_streaming

        async def serve(_: object, rpc: Rpc) -> bytes | None:
            call = gate.open()
            try:
                self._admit(gate, call, rpc)
                if isinstance(handle, EachMessage):
                    await self._kept_streams.serve(
                        call, rpc, partial(self._answer_message, method, handle, call, rpc)
                    )
                    return None
                if is_stream:
                    message = await self._stream(method, handle, call, rpc)
                else:
                    message = await handle(call, await method.parse(await rpc.read()))
                reply = None if message is None else bytes(message.SerializeToString())
            except asyncio.CancelledError:
                if not isinstance(handle, EachMessage):  # cancelling is how a caller closes a kept stream
                    gate.cancelled(call)
                raise
            except Exception as error:
                await rpc.abort(*status_of(gate.failed(call, error)))
            gate.succeeded(call)
            return reply

        # Every method is registered as taking a stream. Then nothing is read before the token is checked, and
        # a call without a message gets an answer, where grpcio would leave it hanging.
        if descriptor.server_streaming:
            return grpc.stream_stream_rpc_method_handler(serve)
        return grpc.stream_unary_rpc_method_handler(serve)

    def _admit(self, gate: Gate, call: RequestContext, rpc: Rpc) -> None:
        metadata: Any = rpc.invocation_metadata() or ()
        authorization = project = ""
        for key, value in metadata:
            if key == "authorization":
                authorization = authorization or value
            elif key == PROJECT_HEADER:
                project = project or value
        gate.admit(call, bearer_token(authorization), project)

    async def _answer_message(
        self, method: _Method, each: EachMessage, call: RequestContext, rpc: Rpc, payload: bytes
    ) -> bytes:
        self._admit(method.gate, call, rpc)
        reply = await each.handle(call, await method.parse(payload))
        return reply.SerializeToString()

    async def _stream(self, method: _Method, handle: Handler, call: RequestContext, rpc: Rpc) -> Any:
        """Returns the reply, unless the method streams its replies."""
        # Streams that need no token are not counted, or strangers could use up those of real callers.
        with self._open_streams.incremented() if method.gate.role else nullcontext(0) as count:
            call.limits.check("streams", count, "open streams")
            has_replied = False
            if method.descriptor.client_streaming:
                request: Any = self._requests(method, call, rpc, lambda: has_replied)
            else:
                request = await method.parse(await self._wait_for_caller(call, rpc.read()))
            if not method.descriptor.server_streaming:
                return await handle(call, request)
            async with aclosing(handle(call, request)) as replies:
                async for reply in replies:
                    self._admit(method.gate, call, rpc)  # revoking a token ends its streams too
                    has_replied = True
                    await self._wait_for_caller(call, rpc.write(reply.SerializeToString()))
            return None

    async def _requests(
        self, method: _Method, call: RequestContext, rpc: Rpc, has_replied: Callable[[], bool]
    ) -> AsyncIterator[Message]:
        while (payload := await self._wait_for_caller(call, rpc.read())) is not grpc.aio.EOF:
            self._admit(method.gate, call, rpc)
            yield await method.parse(payload)
        # A broken stream reads like one that ended, and half a table must not pass for a whole one.
        # Sending fails on a broken stream, which tells the two apart.
        if not has_replied():
            await self._wait_for_caller(call, rpc.send_initial_metadata(()))

    async def _wait_for_caller(self, call: RequestContext, transfer: Any) -> Any:
        """Await a read or a write, up to the limit for an idle stream."""
        health = self._service.health
        seconds = _IDLE_SECONDS_WHILE_DRAINING if health.draining else call.limits.stream_idle_seconds
        timeout = asyncio.timeout(seconds)
        try:
            async with timeout:
                self._idle_timeouts.add(timeout)
                return await transfer
        except TimeoutError:
            if health.draining:
                raise Unavailable("the server is shutting down") from None
            limit = flag_of("stream_idle_seconds")
            raise DeadlineExceeded(
                f"the stream was idle for {seconds} s, which is the limit ({limit})"
            ) from None
        except grpc.aio.InternalError:
            raise asyncio.CancelledError from None  # the caller has gone
        finally:
            self._idle_timeouts.discard(timeout)
