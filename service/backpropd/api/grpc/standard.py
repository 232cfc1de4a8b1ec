"""gRPC's own services: health and reflection."""

import asyncio
from collections.abc import AsyncIterator, Collection

from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection

from backprop.errors import NotFound
from backpropd.api.grpc.gate import Methods
from backpropd.core.access import Role
from backpropd.core.upkeep import Upkeep

_Reply = health_pb2.HealthCheckResponse
_WATCH_SECONDS = 0.2


def health_methods(upkeep: Upkeep, services: Collection[str]) -> Methods:
    def status(name: str) -> int:
        if name and name not in services:
            return int(_Reply.SERVICE_UNKNOWN)
        return int(_Reply.SERVING if upkeep.ready else _Reply.NOT_SERVING)

    async def check(request: health_pb2.HealthCheckRequest) -> health_pb2.HealthCheckResponse:
        if status(request.service) == _Reply.SERVICE_UNKNOWN:
            raise NotFound(f"no service named {request.service[:80]!r}", "service")
        return _Reply(status=status(request.service))

    # The library's servicer would keep its watches open through a shutdown.
    async def watch(request: health_pb2.HealthCheckRequest) -> AsyncIterator[health_pb2.HealthCheckResponse]:
        sent = None
        while True:
            if (now := status(request.service)) != sent:
                sent = now
                yield _Reply(status=now)
            elif upkeep.draining:
                return
            await asyncio.sleep(_WATCH_SECONDS)

    async def list_all(_: health_pb2.HealthListRequest) -> health_pb2.HealthListResponse:
        return health_pb2.HealthListResponse(
            statuses={name: _Reply(status=status(name)) for name in services}
        )

    return {"Check": (Role.ANYONE, check), "Watch": (Role.ANYONE, watch), "List": (Role.ANYONE, list_all)}


def reflection_methods(services: Collection[str]) -> Methods:
    servicer = reflection.aio.ReflectionServicer(services)
    return {
        "ServerReflectionInfo": (Role.PREDICT, lambda requests: servicer.ServerReflectionInfo(requests, None))
    }
