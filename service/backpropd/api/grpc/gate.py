"""What happens around every call: access, limits, a request id, metrics, and errors turned into a status."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from backprop.errors import DeadlineExceeded, Unavailable
from backpropd.api.grpc.exchanges import Exchanges
from backpropd.api.grpc.messages import Messages
from backpropd.api.grpc.status import status_of
from backpropd.config.limits import flag_of
from backpropd.core.access import Role, bearer_token
from backpropd.core.calls import Calls
from backpropd.core.service import Service

Context = grpc.aio.ServicerContext[bytes, bytes]
Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"


class WithToken(NamedTuple):
    """A unary handler that is also given its caller's token."""

    handle: Callable[[Any, str], Any]


class EachMessage(NamedTuple):
    """A handler for every message of a two-way stream. It counts them as calls itself."""

    handle: Callable[[Any], Awaitable[Message]]


# A handler takes a request, or an async iterator of them; it returns a reply, or yields them.
Methods = Mapping[str, tuple[Role, Callable[[Any], Any] | WithToken | EachMessage]]
_Parse = Callable[[Any], Awaitable[Message]]

_IDLE_SECONDS_WHILE_DRAINING = 2


class Gate:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._messages = Messages(service.threads, service.limits, service.counters)
        self._streams = service.counters.gauge("streams")
        self._exchanges = Exchanges(service)
        self._waiting: set[asyncio.Timeout] = set()

    def handlers(self, descriptor: ServiceDescriptor, methods: Methods) -> dict[str, Handler]:
        return {
            f"/{descriptor.full_name}/{name}": self._handler(descriptor.methods_by_name[name], *method)
            for name, method in methods.items()
        }

    def drain(self) -> None:
        """A stream whose caller is silent would use up the whole grace period."""
        for timeout in self._waiting:
            if not timeout.expired():
                timeout.reschedule(asyncio.get_running_loop().time() + _IDLE_SECONDS_WHILE_DRAINING)

    def _handler(
        self, method: MethodDescriptor, role: Role, handle: Callable[[Any], Any] | WithToken | EachMessage
    ) -> Handler:
        parse = partial(self._messages.parse, GetMessageClass(method.input_type))
        is_stream = method.client_streaming or method.server_streaming
        calls = Calls(self._service.metrics, method.name, role)

        async def call(_: object, context: Context) -> bytes | None:
            began = calls.begin()
            try:
                self._authorize(role, context)
                if isinstance(handle, EachMessage):
                    await self._exchanges.serve(context, partial(self._answer, role, handle, parse, context))
                    return None
                if isinstance(handle, WithToken):
                    message = await handle.handle(await parse(await context.read()), _token_of(context))
                elif is_stream:
                    message = await self._stream(method, role, handle, parse, context)
                else:
                    message = await handle(await parse(await context.read()))
                reply = None if message is None else bytes(message.SerializeToString())
            except asyncio.CancelledError:
                if not isinstance(handle, EachMessage):
                    calls.cancelled(began)
                raise
            except Exception as error:
                await context.abort(*status_of(calls.failed(began, error)))
            calls.succeeded(began)
            return reply

        # Registered as taking a stream, so that nothing is read from a stranger, and so that a call without
        # a message is answered: grpcio would leave it hanging.
        if method.server_streaming:
            return grpc.stream_stream_rpc_method_handler(call)
        return grpc.stream_unary_rpc_method_handler(call)

    def _authorize(self, role: Role, context: Context) -> None:
        if role and not self._service.access.open:
            self._service.access.require(role, _token_of(context))
        if role:
            self._service.upkeep.require_started()

    async def _answer(
        self, role: Role, each: EachMessage, parse: _Parse, context: Context, payload: bytes
    ) -> bytes:
        self._authorize(role, context)
        return (await each.handle(await parse(payload))).SerializeToString()

    async def _stream(
        self,
        method: MethodDescriptor,
        role: Role,
        handle: Callable[[Any], Any],
        parse: _Parse,
        context: Context,
    ) -> Any:
        """Returns the reply, unless there is a stream of them."""
        # Strangers' are not counted, or they could use up the streams of those with a token.
        with self._streams.incremented() if role else nullcontext(0) as count:
            self._service.limits.check("streams", count, "open streams")
            if method.client_streaming:
                request: Any = self._requests(parse, role, context, whole=not method.server_streaming)
            else:
                request = await parse(await self._wait_for_caller(context.read()))
            if not method.server_streaming:
                return await handle(request)
            async with aclosing(handle(request)) as replies:
                async for reply in replies:
                    self._authorize(role, context)  # a revoked token ends its streams too
                    await self._wait_for_caller(context.write(reply.SerializeToString()))
            return None

    async def _requests(
        self, parse: _Parse, role: Role, context: Context, *, whole: bool
    ) -> AsyncIterator[Message]:
        while (payload := await self._wait_for_caller(context.read())) is not grpc.aio.EOF:
            self._authorize(role, context)
            yield await parse(payload)
        if whole:
            # A broken stream reads like one that ended, and half a table must not pass for a whole one.
            # Only a live call can send.
            await self._wait_for_caller(context.send_initial_metadata(()))

    async def _wait_for_caller(self, caller: Any) -> Any:
        """To send or to take a message, but not for ever."""
        service = self._service
        seconds = (
            _IDLE_SECONDS_WHILE_DRAINING if service.upkeep.draining else service.limits.stream_idle_seconds
        )
        timeout = asyncio.timeout(seconds)
        try:
            async with timeout:
                self._waiting.add(timeout)
                return await caller
        except TimeoutError:
            if service.upkeep.draining:
                raise Unavailable("the server is shutting down") from None
            problem = (
                f"the stream was idle for {seconds} s, which is the limit ({flag_of('stream_idle_seconds')})"
            )
            raise DeadlineExceeded(problem) from None
        except grpc.aio.InternalError:
            raise asyncio.CancelledError from None  # the caller has gone
        finally:
            self._waiting.discard(timeout)


def _token_of(context: Context) -> str:
    headers: Any = context.invocation_metadata() or ()
    return bearer_token(next((value for key, value in headers if key == "authorization"), ""))
