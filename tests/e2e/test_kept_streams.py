"""Small predictions go over streams that stay open, and behave as calls of their own would."""

import asyncio
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import grpc
import numpy as np
import pytest

import backprop
from backprop import v1 as pb
from backprop.v1.prediction_pb2_grpc import PredictionServiceStub
from backprop.wire import encode_tensor
from backpropd.core.access import Role, add_token
from tests.e2e.customers import train_on_array
from tests.harness import Server, clean_environment, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")

PREDICTIONS = 'backprop_calls_total{code="OK",method="Predict"'
ROW = np.zeros((1, 4), np.float32)


class Awaited:
    """An AsyncClient that is called like a Client."""

    def __init__(self, address, **options):
        self._runner = asyncio.Runner()
        self._client = backprop.AsyncClient(address, **options)

    def predict(self, *arguments):
        return self._runner.run(self._client.predict(*arguments))

    def close(self):
        self._runner.run(self._client.close())
        self._runner.close()


@pytest.fixture(params=[backprop.Client, Awaited])
def connect(request):
    """Gives a client that has a stream open, if it names a model."""
    with ExitStack() as clients:

        def connected(address, model=None, **options):
            client = clients.enter_context(closing(request.param(address, **options)))
            for _ in range(3 if model else 0):
                client.predict(model, ROW)
            return client

        yield connected


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("streams"), workers=1) as server:
        with server.client() as bp:
            for _ in range(2):
                train_on_array(bp, "m")
            bp.models.version("m").export(server.data_dir.parent / "m.safetensors")
        yield server
        assert not server.log("internal error")


@pytest.fixture
def with_model(own, start_server):
    def start(token=None, **flags):
        server = start_server(workers=0, **flags)
        with server.client(token=token) as bp:
            bp.models.import_file(own.data_dir.parent / "m.safetensors", model="m")
        return server

    return start


def message(*models):
    rows = pb.Rows(matrix=encode_tensor(ROW))
    return pb.StreamBatchPredictRequest(
        requests=[pb.PredictRequest(model=name, rows=rows) for name in models]
    )


def test_each_message_is_answered_and_counted_as_a_call(own):
    refused = 'backprop_calls_total{code="NOT_FOUND",method="Predict"'
    batches = 'backprop_calls_total{code="OK",method="BatchPredict"'
    before = [own.metric(name) for name in (PREDICTIONS, refused, batches)]
    with own.channel() as channel:
        messages = [message("m@1"), message("absent"), message("m@2", "absent", "m@1"), message()]
        replies = list(PredictionServiceStub(channel).StreamBatchPredict(iter(messages)))
    outcomes = [[result.prediction.version or result.code for result in reply.results] for reply in replies]
    assert outcomes == [["m@1"], [5], ["m@2", 5, "m@1"], []]
    assert np.subtract([own.metric(name) for name in (PREDICTIONS, refused, batches)], before).tolist() == [
        1,
        1,
        2,
    ]


def test_calls_after_the_first_use_a_stream_and_get_their_own_errors(own, connect, monkeypatch):
    client = connect(own.address, "m")
    monkeypatch.setattr("backprop.calls.link.Link.call", None)
    with pytest.raises(backprop.NotFound, match="no model named 'mm'"):
        client.predict("mm", ROW)
    with pytest.raises(backprop.InvalidArgument, match="columns"):
        client.predict("m", ROW[:, :2])
    assert client.predict("m@1", ROW).version == "m@1"


def test_a_call_after_promote_gets_the_new_version(own, connect):
    client = connect(own.address, "m")
    with own.client() as admin:
        for number in [1, 2] * 20:
            admin.models.promote(f"m@{number}", "moving")
            assert client.predict("m@moving", ROW).version == f"m@{number}"


def test_a_deadline_holds_on_a_frozen_server_and_its_late_reply_is_dropped(own, connect):
    client = connect(own.address, "m", timeout=1)
    own.process.send_signal(signal.SIGSTOP)
    try:
        began = time.monotonic()
        with pytest.raises(backprop.DeadlineExceeded):
            client.predict("m@1", ROW)
        assert 1 <= time.monotonic() - began < 4  # the stream's own deadline would be 6
    finally:
        own.process.send_signal(signal.SIGCONT)
    assert client.predict("m@2", ROW).version == "m@2"


def test_a_revoked_token_is_refused_on_its_open_stream_and_is_carried_by_no_other(
    with_model, connect, tmp_path
):
    file = tmp_path / "tokens"
    admin = add_token(file, Role.ADMIN, "")
    before = file.read_text()
    revoked = add_token(file, Role.PREDICT, "")
    server = with_model(admin, tokens_file=file)
    client = connect(server.address, "m", token=revoked)
    file.write_text(before)
    with pytest.raises(backprop.Unauthenticated):
        wait_until(lambda: not client.predict("m", ROW), 3)

    def is_answered(token):
        with server.client(token=token) as bp, suppress(backprop.Unauthenticated):
            return bool(bp.predict("m", ROW))
        return False

    with ThreadPoolExecutor(16) as threads:
        assert (
            list(threads.map(is_answered, [admin, admin, admin, revoked] * 20))
            == [True, True, True, False] * 20
        )


def test_calls_are_spread_over_replicas_and_none_fails_when_one_drains_or_dies(with_model, connect):
    replicas = [with_model() for _ in range(3)]
    client = connect("ipv4:" + ",".join(replica.address for replica in replicas))
    for _ in range(300):
        client.predict("m", ROW)
    assert min(replica.metric(PREDICTIONS) for replica in replicas) >= 60

    for end in (replicas[0].process.terminate, replicas[1].process.kill):
        end()
        assert all(client.predict("m", ROW) for _ in range(100))
    assert replicas[0].wait() == 0


def test_an_idle_stream_does_not_hold_up_a_drain_and_the_client_finds_the_server_again(with_model, connect):
    server = with_model(drain_seconds=600)
    with server.channel() as channel:
        waiting = PredictionServiceStub(channel).StreamBatchPredict(iter(lambda: time.sleep(600), 0))
        client = connect(server.address, "m")
        assert server.stop() == 0
        assert waiting.code() == grpc.StatusCode.OK
    server.start()
    assert client.predict("m", ROW).version == "m@1"


def test_a_server_with_no_room_for_the_stream_answers_all_the_same(with_model, connect):
    server = with_model(max_streams=1)
    clients = [connect(server.address, "m") for _ in range(3)]
    assert all(client.predict("m", ROW) for client in clients)
    with server.client() as bp:
        assert bp.datasets.upload(np.eye(3)).row_count == 3  # which needs the one other stream
    assert not server.log("call refused")


def test_calls_that_are_too_large_together_are_answered_apart(with_model):
    server = with_model(max_message_bytes=40_000)
    rows = np.zeros((900, 4), np.float32)

    async def ask():
        async with backprop.AsyncClient(server.address) as bp:
            return await asyncio.gather(*(bp.predict("m", rows) for _ in range(12)))

    assert list(map(len, asyncio.run(ask()))) == [900] * 12


def test_threads_get_their_own_answers_from_few_messages(own):
    rows = np.random.default_rng(0).normal(size=(1600, 4)).astype(np.float32)
    with own.client() as bp:
        expected = bp.predict("m@1", rows).probabilities
    before = own.metric('backprop_calls_total{code="OK",method="BatchPredict"')

    def ask(part):
        return [bp.predict("m@1", row).probabilities[0] for row in part]

    with own.client() as bp, ThreadPoolExecutor(16) as threads:
        answers = np.concatenate(list(threads.map(ask, np.split(rows, 80))))
    np.testing.assert_allclose(answers, expected, atol=1e-6)
    assert own.metric('backprop_calls_total{code="OK",method="BatchPredict"') > before


def test_a_forked_child_goes_on_with_its_parents_client(own):
    program = f"""
import multiprocessing, backprop
bp = backprop.Client({own.address!r})
def ask(_): return [bp.predict("m@1", [[0, 0, 0, 0]]).version for _ in range(3)]
ask(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*sum(pool.map_async(ask, range(2)).get(30), []), *ask(0))
"""
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=clean_environment()
    )
    assert (ran.stdout.split(), ran.stderr) == (["m@1"] * 9, "")
