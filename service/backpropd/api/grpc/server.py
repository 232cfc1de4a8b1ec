"""The gRPC listener."""

from collections.abc import Mapping

import grpc
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection

from backpropd.api.grpc.dispatch import Dispatcher, Methods, RpcHandler
from backpropd.api.grpc.learning import learning_methods
from backpropd.api.grpc.log import log_methods
from backpropd.api.grpc.predictions import prediction_methods
from backpropd.api.grpc.resources import (
    dataset_methods,
    event_methods,
    job_methods,
    model_methods,
    project_methods,
    prune_methods,
)
from backpropd.api.grpc.standard import health_methods, reflection_methods
from backpropd.api.ports import cannot_listen
from backpropd.config.certificates import Certificates
from backpropd.config.settings import Address, is_loopback
from backpropd.core.service import Service

_HEALTH = health_pb2.DESCRIPTOR.services_by_name["Health"].full_name


class _Paths(grpc.GenericRpcHandler):
    """One lookup table for all services. gRPC would otherwise try each service in turn."""

    def __init__(self, handlers: Mapping[str, RpcHandler]) -> None:
        self._handlers = handlers

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "RpcHandler | None":
        return self._handlers.get(handler_call_details.method)


def own_services(service: Service) -> dict[str, Methods]:
    return {
        "backprop.v1.PredictionService": prediction_methods(service),
        "backprop.v1.DatasetService": dataset_methods(service),
        "backprop.v1.JobService": job_methods(service),
        "backprop.v1.ModelService": model_methods(service),
        "backprop.v1.LogService": log_methods(service),
        "backprop.v1.LearningService": learning_methods(service),
        "backprop.v1.ProjectService": project_methods(service),
        "backprop.v1.EventService": event_methods(service),
        "backprop.v1.PruneService": prune_methods(service),
    }


class GrpcListener:
    """Serves these services, with health and reflection beside them."""

    def __init__(
        self,
        service: Service,
        services: Mapping[str, Methods],
        address: Address,
        certificates: Certificates | None,
    ) -> None:
        self._dispatcher = Dispatcher(service)
        self._server = grpc.aio.server(options=_server_options(service, address))
        names = [*services, _HEALTH, reflection.SERVICE_NAME]
        standard = {
            _HEALTH: health_methods(service.health, names),
            reflection.SERVICE_NAME: reflection_methods(names),
        }
        handlers: dict[str, RpcHandler] = {}
        for name, methods in {**services, **standard}.items():
            handlers |= self._dispatcher.handlers(descriptor_pool.Default().FindServiceByName(name), methods)
        self._server.add_generic_rpc_handlers([_Paths(handlers)])
        try:
            if certificates:
                port = self._server.add_secure_port(str(address), _credentials(certificates))
            else:
                port = self._server.add_insecure_port(str(address))
        except RuntimeError:
            raise cannot_listen(address, "--listen") from None
        self.address = Address(address.host, port)

    async def start(self) -> None:
        await self._server.start()

    async def stop(self, grace_seconds: float) -> None:
        self._dispatcher.drain()
        await self._server.stop(grace_seconds)


def _server_options(service: Service, address: Address) -> list[tuple[str, int]]:
    options = [
        ("grpc.so_reuseport", int(service.counters.processes > 1)),
        ("grpc.max_receive_message_length", service.limits.message_bytes),
        # Notice callers that vanish, and allow their own keepalive pings.
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
        # By default, calls are cancelled at random once a thousand are waiting to be picked up.
        ("grpc.server.max_pending_requests", 20_000),
        ("grpc.server.max_pending_requests_hard_limit", 30_000),
    ]
    if not is_loopback(address.host):
        # Callers look for new replicas only when they reconnect. Calls under way are left to finish.
        options.append(("grpc.max_connection_age_ms", 300_000))
    return options


def _credentials(certificates: Certificates) -> grpc.ServerCredentials:
    served = certificates.current()

    def configuration() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([(served.key, served.chain)], served.client_ca)

    def renewed() -> grpc.ServerCertificateConfiguration | None:
        nonlocal served
        before = served
        served = certificates.current()
        return None if served is before else configuration()

    return grpc.dynamic_ssl_server_credentials(configuration(), renewed, served.client_ca is not None)  # type: ignore[arg-type]
