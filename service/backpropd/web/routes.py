"""Every route of the HTTP listener."""

from starlette.routing import Route

from backpropd.core.service import Service
from backpropd.web.operations import operation_routes


def api_routes(service: Service) -> list[Route]:
    return [*operation_routes(service)]
