"""What a client does when its connection is reset, stuck or closed."""

import asyncio
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import grpc
import pytest

import backprop
from backprop import v1 as pb
from backprop.v1.model_pb2_grpc import ModelServiceServicer, add_ModelServiceServicer_to_server
from backprop.v1.prediction_pb2_grpc import PredictionServiceServicer, add_PredictionServiceServicer_to_server
from tests.harness import wait_until


class StandIn(ModelServiceServicer, PredictionServiceServicer):
    """Answers at once, but never for the model "stuck". It notes the connection of each prediction."""

    def __init__(self):
        self.stuck_calls = 0
        self.peers_by_model = {}
        self.released = threading.Event()

    def GetModel(self, request, context):
        if request.name == "stuck":
            self.stuck_calls += 1
            self.released.wait()
        return pb.Model(name="m")

    PromoteVersion = GetModel

    def Predict(self, request, context):
        self.peers_by_model.setdefault(request.model, set()).add(context.peer())
        return pb.Prediction(version="m@1")

    def BatchPredict(self, batch, context):
        results = [{"prediction": self.Predict(request, context)} for request in batch.requests]
        return pb.BatchPredictResponse(results=results)

    def StreamBatchPredict(self, batches, context):
        for batch in batches:
            yield self.BatchPredict(batch, context)


@pytest.fixture
def stand_in():
    server = grpc.server(ThreadPoolExecutor(64))
    service = StandIn()
    add_ModelServiceServicer_to_server(service, server)
    add_PredictionServiceServicer_to_server(service, server)
    service.port = server.add_insecure_port("127.0.0.1:0")
    service.address = f"127.0.0.1:{service.port}"
    server.start()
    yield service
    service.released.set()
    server.stop(None).wait()


@contextmanager
def resetting_proxy(port, resets):
    """Yields the port of a proxy that resets its first connections."""

    def copy(source, destination):
        with suppress(OSError):
            while data := source.recv(2**16):
                destination.sendall(data)

    def serve():
        with suppress(OSError):
            for _ in range(resets):
                with listener.accept()[0] as caller:
                    caller.recv(1)
                    caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            caller = sockets.enter_context(listener.accept()[0])
            server = sockets.enter_context(socket.create_connection(("127.0.0.1", port)))
            threading.Thread(target=copy, args=(server, caller), daemon=True).start()
            copy(caller, server)

    with ExitStack() as sockets:
        listener = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def test_a_new_client_retries_a_first_connection_that_is_reset(stand_in):
    with resetting_proxy(stand_in.port, 3) as port, backprop.Client(f"127.0.0.1:{port}") as bp:
        assert bp.models.promote("m").name == "m"


def test_endless_resets_are_not_blamed_on_tls(stand_in):
    with (
        resetting_proxy(stand_in.port, 1000) as port,
        backprop.Client(f"127.0.0.1:{port}", timeout=1) as bp,
        pytest.raises(backprop.Unavailable, match="keeps closing the connection") as failure,
    ):
        bp.models.get("m")
    assert "TLS" not in str(failure.value)


def test_a_failed_handshake_is_blamed_on_tls(stand_in):
    with backprop.Client(stand_in.address, tls=True) as bp, pytest.raises(backprop.Unavailable, match="TLS"):
        bp.models.get("m")


def test_no_prediction_travels_on_another_clients_connection(stand_in):
    def predict_often(model):
        with backprop.Client(stand_in.address) as bp:
            for _ in range(50):
                bp.predict(model, [[0.0]])

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(predict_often, "abcdefgh"))
    assert [len(peers) for peers in stand_in.peers_by_model.values()] == [1] * 8


@pytest.mark.parametrize("call", ["get", "promote"])
def test_closing_a_client_fails_its_calls_under_way_with_its_own_error(stand_in, call):
    with ThreadPoolExecutor(1) as thread, backprop.Client(stand_in.address) as bp:
        stuck = thread.submit(getattr(bp.models, call), "stuck")
        wait_until(lambda: stand_in.stuck_calls)
    with pytest.raises(backprop.FailedPrecondition, match="the client is closed"):
        stuck.result()


def test_closing_an_async_client_fails_its_calls_under_way_with_its_own_error(stand_in):
    async def close_during_a_call():
        async with backprop.AsyncClient(stand_in.address) as bp:
            stuck = asyncio.create_task(bp.models.get("stuck"))
            await asyncio.to_thread(wait_until, lambda: stand_in.stuck_calls)
        await stuck

    with pytest.raises(backprop.FailedPrecondition, match="the client is closed"):
        asyncio.run(close_during_a_call())


def test_a_client_that_is_closed_among_busy_threads_raises_only_its_own_error(stand_in):
    def predict_until_closed(bp, answered):
        with pytest.raises(backprop.FailedPrecondition, match="the client is closed"):
            while True:
                bp.predict("m", [[0.0]])
                bp.models.get("m")
                answered.set()

    for _ in range(20):
        answered = threading.Event()
        with ThreadPoolExecutor(8) as threads, backprop.Client(stand_in.address) as bp:
            callers = [threads.submit(predict_until_closed, bp, answered) for _ in range(8)]
            assert answered.wait(30)
        for caller in callers:
            caller.result()
