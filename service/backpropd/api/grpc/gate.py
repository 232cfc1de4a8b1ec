"""What happens around every call: access, limits, a request id, metrics, and errors turned into a status."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from typing import Any, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from google.rpc import error_details_pb2, status_pb2

from backprop.errors import BackpropError, DeadlineExceeded, InvalidArgument, Unavailable
from backpropd.config.limits import flag_of
from backpropd.core.access import Role, bearer_token
from backpropd.core.calls import STATUS_BY_CODE, Calls
from backpropd.core.service import Service

Context = grpc.aio.ServicerContext[bytes, bytes]
Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"
# A handler takes a request, or an async iterator of them; it returns a reply, or yields them.
Methods = Mapping[str, tuple[Role, Callable[[Any], Any]]]

_LONGEST_MESSAGE = 1200  # bytes; escaped and repeated in the details, it must stay well under 8 KB
_IDLE_SECONDS_WHILE_DRAINING = 2


class Gate:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._streams = 0
        self._waiting: set[asyncio.Timeout] = set()

    def handlers(self, descriptor: ServiceDescriptor, methods: Methods) -> dict[str, Handler]:
        return {
            name: self._handler(descriptor.methods_by_name[name], *method) for name, method in methods.items()
        }

    def drain(self) -> None:
        """A stream whose caller is silent would use up the whole grace period."""
        for timeout in self._waiting:
            if not timeout.expired():
                timeout.reschedule(asyncio.get_running_loop().time() + _IDLE_SECONDS_WHILE_DRAINING)

    def _handler(self, method: MethodDescriptor, role: Role, handle: Callable[[Any], Any]) -> Handler:
        request_type = GetMessageClass(method.input_type)
        is_stream = method.client_streaming or method.server_streaming
        calls = Calls(self._service.metrics, method.name, role)

        async def call(_: object, context: Context) -> bytes | None:
            began = calls.begin()
            try:
                self._authorize(role, context)
                if is_stream:
                    reply = await self._stream(method, role, handle, context)
                else:
                    reply = (await handle(_parse(request_type, await context.read()))).SerializeToString()
            except asyncio.CancelledError:
                calls.cancelled(began)
                raise
            except Exception as error:
                await context.abort(*_status_of(calls.failed(began, error)))
            calls.succeeded(began)
            return reply

        # Registered as taking a stream, so that nothing is read from a stranger, and so that a call without
        # a message is answered: grpcio would leave it hanging.
        if method.server_streaming:
            return grpc.stream_stream_rpc_method_handler(call)
        return grpc.stream_unary_rpc_method_handler(call)

    def _authorize(self, role: Role, context: Context) -> None:
        if role and not self._service.access.open:
            headers: Any = context.invocation_metadata() or ()
            authorization = next((value for key, value in headers if key == "authorization"), "")
            self._service.access.require(role, bearer_token(authorization))

    async def _stream(
        self,
        method: MethodDescriptor,
        role: Role,
        handle: Callable[[Any], Any],
        context: Context,
    ) -> bytes | None:
        counted = role != Role.ANYONE  # or strangers could use up the streams of those with a token
        self._service.limits.check("streams", (self._streams + 1) * counted, "open streams")
        self._streams += counted
        try:
            request_type = GetMessageClass(method.input_type)
            if method.client_streaming:
                request: Any = self._requests(request_type, role, context, whole=not method.server_streaming)
            else:
                request = _parse(request_type, await self._patiently(context.read()))
            if not method.server_streaming:
                return bytes((await handle(request)).SerializeToString())
            async with aclosing(handle(request)) as replies:
                async for reply in replies:
                    self._authorize(role, context)  # a revoked token ends its streams too
                    await self._patiently(context.write(reply.SerializeToString()))
            return None
        finally:
            self._streams -= counted

    async def _requests(
        self, request_type: type[Message], role: Role, context: Context, *, whole: bool
    ) -> AsyncIterator[Message]:
        while (payload := await self._patiently(context.read())) is not grpc.aio.EOF:
            self._authorize(role, context)
            yield _parse(request_type, payload)
        if whole:
            # A broken stream reads like one that ended, and half a table must not pass for a whole one.
            # Only a live call can send.
            await self._patiently(context.send_initial_metadata(()))

    async def _patiently(self, caller: Any) -> Any:
        """Wait for the caller to send or to take a message, but not for ever."""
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


def _parse(request_type: type[Message], payload: Any) -> Message:
    if payload is grpc.aio.EOF:
        raise InvalidArgument("the call has no request")
    try:
        return request_type.FromString(payload)
    except DecodeError:
        raise InvalidArgument(f"the request is not a valid {request_type.DESCRIPTOR.name}") from None


def shortened(message: str) -> str:
    encoded = message.encode(errors="replace")
    return encoded[:_LONGEST_MESSAGE].decode(errors="ignore") + "…" * (len(encoded) > _LONGEST_MESSAGE)


def _status_of(error: BackpropError) -> tuple[grpc.StatusCode, str, Any]:
    message, trailers = shortened(error.message), ()
    if not error.field:
        return STATUS_BY_CODE[error.code], message, trailers
    details = status_pb2.Status(code=error.code, message=message)
    details.details.add().Pack(error_details_pb2.BadRequest(field_violations=[{"field": error.field[:100]}]))
    return STATUS_BY_CODE[error.code], message, (("grpc-status-details-bin", details.SerializeToString()),)
