"""Against a stand-in server, which refuses as many calls as it is told to."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import backprop
from backprop import v1 as pb
from backprop.calls.status import Starting
from backprop.v1.model_pb2_grpc import ModelServiceServicer, add_ModelServiceServicer_to_server
from backpropd.api.grpc.status import status_of


class Models(ModelServiceServicer):
    def __init__(self):
        self.refusals = []

    def GetModel(self, request, context):
        if self.refusals:
            code, message, trailers = status_of(self.refusals.pop())
            context.set_trailing_metadata(trailers)
            context.abort(code, message)
        return pb.Model(name="m")

    PromoteVersion = GetModel


@pytest.fixture
def stand_in():
    server = grpc.server(ThreadPoolExecutor(1))
    models = Models()
    add_ModelServiceServicer_to_server(models, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with backprop.Client(f"127.0.0.1:{port}") as bp:
        yield bp, models.refusals
    server.stop(None).wait()


def test_only_what_the_contract_calls_safe_is_sent_again(stand_in):
    bp, refusals = stand_in
    refusals += [backprop.Unavailable("the store is away")] * 2
    assert bp.models.get("m").name == "m"
    refusals += [backprop.Unavailable("the store is away")]
    with pytest.raises(backprop.Unavailable, match="the store is away"):
        bp.models.promote("m")


def test_any_call_waits_for_a_server_that_is_starting(stand_in):
    bp, refusals = stand_in
    refusals += [Starting("in any words")] * 2
    assert bp.models.promote("m").name == "m"
    assert not refusals
