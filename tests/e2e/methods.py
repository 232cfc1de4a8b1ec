"""Every gRPC method of a running server, as its own reflection lists them, and every HTTP route."""

from contextlib import contextmanager
from dataclasses import fields

from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from backpropd.core.metrics import ServerMetrics
from backpropd.core.service import Service
from backpropd.processes.counters import SharedCounters
from backpropd.serving import all_routes


def every_route():
    unwired = dict.fromkeys(field.name for field in fields(Service))
    return all_routes(Service(**unwired | {"metrics": ServerMetrics(SharedCounters())}))


@contextmanager
def reflected_methods(server):
    with server.channel() as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = DescriptorPool(database)
        yield [method for name in database.get_services() for method in pool.FindServiceByName(name).methods]


def call(channel, method, payloads, token=None, seconds=30, project=None):
    """Send serialised requests, and return the stream of serialised replies, whatever the kind of method."""
    path = f"/{method.containing_service.full_name}/{method.name}"
    metadata = [("authorization", f"Bearer {token}")] if token else []
    if project:
        metadata.append(("backprop-project", project))
    return channel.stream_stream(path)(iter(payloads), timeout=seconds, metadata=metadata)
