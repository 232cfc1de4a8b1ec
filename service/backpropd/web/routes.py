"""Every route of the HTTP listener."""

from starlette.routing import Route

from backpropd.core.service import Service
from backpropd.web.dashboard import dashboard_routes
from backpropd.web.inference import inference_routes
from backpropd.web.operations import operation_routes
from backpropd.web.predictions import prediction_routes


def api_routes(service: Service) -> list[Route]:
    # Routes are tried in turn, so the busiest come first.
    return [
        *prediction_routes(service),
        *inference_routes(service),
        *operation_routes(service),
        *dashboard_routes(service),
    ]
