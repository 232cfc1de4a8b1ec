"""Every route of the HTTP listener."""

from starlette.routing import Route

from backpropd.api.http.operations import operation_routes
from backpropd.api.http.predictions import prediction_routes
from backpropd.api.open_inference.over_http import inference_routes
from backpropd.core.service import Service
from backpropd.dashboard import dashboard_routes


def api_routes(service: Service) -> list[Route]:
    # Routes are tried in turn, so the busiest come first.
    return [
        *prediction_routes(service),
        *inference_routes(service),
        *operation_routes(service),
        *dashboard_routes(service),
    ]
