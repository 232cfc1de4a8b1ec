"""gRPC's own services: health and reflection."""

import asyncio
from collections.abc import AsyncIterator, Collection

from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection

from backprop.errors import NotFound
from backpropd.api.grpc.dispatch import Methods
from backpropd.core.access import Role
from backpropd.core.context import RequestContext
from backpropd.core.health import Health

_Reply = health_pb2.HealthCheckResponse
_WATCH_SECONDS = 0.2


def health_methods(health: Health, services: Collection[str]) -> Methods:
    def status(name: str) -> int:
        if name and name not in services:
            return int(_Reply.SERVICE_UNKNOWN)
        return int(_Reply.SERVING if health.takes_calls else _Reply.NOT_SERVING)

    async def check(
        call: RequestContext, request: health_pb2.HealthCheckRequest
    ) -> health_pb2.HealthCheckResponse:
        if status(request.service) == _Reply.SERVICE_UNKNOWN:
            raise NotFound(f"no service named {request.service[:80]!r}", "service")
        return _Reply(status=status(request.service))

    # The library's servicer would keep its watches open through a shutdown.
    async def watch(
        call: RequestContext, request: health_pb2.HealthCheckRequest
    ) -> AsyncIterator[health_pb2.HealthCheckResponse]:
        sent = None
        while True:
            current = status(request.service)
            if current != sent:
                sent = current
                yield _Reply(status=current)
            elif health.draining:
                return
            await asyncio.sleep(_WATCH_SECONDS)

    async def list_all(
        call: RequestContext, _: health_pb2.HealthListRequest
    ) -> health_pb2.HealthListResponse:
        return health_pb2.HealthListResponse(
            statuses={name: _Reply(status=status(name)) for name in services}
        )

    return {"Check": (Role.ANYONE, check), "Watch": (Role.ANYONE, watch), "List": (Role.ANYONE, list_all)}


def reflection_methods(services: Collection[str]) -> Methods:
    servicer = reflection.aio.ReflectionServicer(services)
    return {
        "ServerReflectionInfo": (
            Role.PREDICT,
            lambda call, requests: servicer.ServerReflectionInfo(requests, None),
        )
    }
