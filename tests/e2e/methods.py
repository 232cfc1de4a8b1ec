"""Every gRPC method of a running server, as its own reflection lists them."""

from contextlib import contextmanager

from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase


@contextmanager
def reflected_methods(server):
    with server.channel() as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = DescriptorPool(database)
        yield [method for name in database.get_services() for method in pool.FindServiceByName(name).methods]


def call(channel, method, payloads, token=None, seconds=30):
    """Send serialised requests, and return the stream of serialised replies, whatever the kind of method."""
    path = f"/{method.containing_service.full_name}/{method.name}"
    metadata = [("authorization", f"Bearer {token}")] if token else None
    return channel.stream_stream(path)(iter(payloads), timeout=seconds, metadata=metadata)
