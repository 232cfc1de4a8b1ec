"""What Kubernetes and Prometheus ask."""

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from backprop.errors import Unavailable
from backpropd.api.http.endpoint import HttpEndpoint, Probe
from backpropd.core.access import Role
from backpropd.core.context import RequestContext
from backpropd.core.service import Service


def operation_routes(service: Service) -> list[Route]:
    async def alive(call: RequestContext, _: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(call: RequestContext, _: Request) -> Response:
        reason = service.health.problem
        return PlainTextResponse(f"{reason or 'ok'}\n", 503 if reason else 200)

    async def metrics(call: RequestContext, _: Request) -> Response:
        if (text := await service.health.metrics_text(call.caller.project)) is None:
            raise Unavailable("the server's main process does not answer")
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return [
        Route("/healthz", Probe(service, "healthz", alive), methods=["GET"]),
        Route("/readyz", Probe(service, "readyz", ready), methods=["GET"]),
        Route("/metrics", HttpEndpoint(service, "metrics", Role.PREDICT, metrics), methods=["GET"]),
    ]
