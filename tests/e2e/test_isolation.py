"""Small inputs that expand, and callers who stall or leave, cost the server little and others nothing."""

import gzip
import random
import socket
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import grpc
import httpx
import numpy as np
import orjson
import psutil
import pytest

from backprop import v1 as pb
from backprop.v1.prediction_pb2_grpc import PredictionServiceStub
from backprop.wire import encode_tensor
from backpropd.config.machine import usable_cores
from tests.e2e import expanding
from tests.e2e.customers import train_on_array
from tests.e2e.expanding import GIB, MIB, memory_watched
from tests.e2e.methods import reflected_methods
from tests.e2e.test_expanding_files import packed
from tests.harness import Server, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")

PATH = f"/v1/models/{expanding.MODEL}/predict"
CALLERS = max(usable_cores(), 2) + 1


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("expansion"), workers=1, max_upload_bytes=GIB, max_explain_work=10**18
    ) as server:
        with server.client() as bp:
            train_on_array(bp, expanding.MODEL)
            bp.log.enable(expanding.MODEL, key="0")
            for classes in (1000, 10_000):
                inputs = np.random.default_rng(0).normal(size=(classes, 2))
                labels = np.arange(classes)
                options = {"preset": "plain", "task": "classification", "hidden": [2], "epochs": 1}
                bp.train(inputs, labels, model=f"classes-{classes}", **options).wait()
        yield server
        assert not server.log("internal error")


@pytest.fixture(scope="module")
def channel(server):
    options = [("grpc.max_receive_message_length", 64 * MIB), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(server.address, options) as channel:
        yield channel


def resident(server):
    return psutil.Process(server.process.pid).memory_info().rss


def batch_of(count, rows, model):
    request = pb.PredictRequest(model=model, rows=pb.Rows(matrix=encode_tensor(np.ones((rows, 2), "f4"))))
    return pb.BatchPredictRequest(requests=[request] * count)


def test_a_batchs_requests_do_not_fail_for_their_neighbours_size(channel):
    results = PredictionServiceStub(channel).BatchPredict(batch_of(128, 100, "classes-1000")).results
    assert [result.prediction.targets[0].probabilities.shape for result in results] == [[100, 1000]] * 128


def test_a_batchs_reply_keeps_to_the_limit_and_the_rest_may_come_again(channel):
    reply = PredictionServiceStub(channel).BatchPredict(batch_of(800, 1, "classes-10000"))
    assert 60 * MIB < reply.ByteSize() <= 64 * MIB
    assert {(result.code, result.field) for result in reply.results} == {(0, ""), (8, "requests")}


def test_many_classes_are_evaluated_in_little_memory(server):
    rows = {"0": np.ones(20_000), "1": np.ones(20_000), "target": np.arange(20_000) % 10_000}
    with server.client() as bp, memory_watched(server, resident(server) + 400 * MIB):
        evaluation = bp.evaluate("classes-10000", rows)
    assert (evaluation.row_count, evaluation.metrics.accuracy) == (20_000, pytest.approx(1e-4))


def test_a_cell_nested_a_thousand_deep_is_refused(server):
    body = expanding.bodies()["deep cell"]
    how = {"content-encoding": "gzip"}
    reply = httpx.post(server.http_url + PATH, content=body, headers=how, trust_env=False)
    assert (reply.status_code, "nested too deeply" in reply.json()["error"]) == (400, True)


def test_large_files_hold_up_no_small_one_and_stop_when_their_callers_go(server, channel):
    stub = PredictionServiceStub(channel)
    head = b"0,1,target\n"
    large = pb.EvaluateRequest(model="classes-10000", chunk=packed((head, 1), (b"1,2,3\n" * MIB, 10)))
    small = pb.EvaluateRequest(model="classes-10000", chunk=gzip.compress(head + b"1,2,3\n" * 200))
    scratch = server.data_dir / "backprop-scratch"
    endless = [stub.Evaluate.future(iter([large])) for _ in range(6)]  # each would take many minutes
    wait_until(lambda: len(list(scratch.glob("*/upload"))) == len(endless))

    assert stub.Evaluate(iter([small]), timeout=60).row_count == 200
    assert not stub.BatchPredict(batch_of(2, 200, "classes-10000"), timeout=60).results[0].code
    assert all(call.cancel() for call in endless)
    wait_until(lambda: not list(scratch.glob("*/upload")))  # which goes only once its thread has stopped
    assert server.metric('backprop_calls_total{code="CANCELLED",method="Evaluate"') == len(endless)


def test_every_reading_method_survives_input_that_expands(server, channel):
    by_method = defaultdict(list)
    generator = random.Random(0)
    for (method, _), call in expanding.calls(server, channel).items():
        by_method[method].append(call)
    with reflected_methods(server) as methods:
        fields = {method.name: set(method.input_type.fields_by_name) for method in methods}
    assert {
        name for name in fields if fields[name] & {"rows", "row", "chunk", "requests"}
    } <= by_method.keys()

    chosen = [call for calls in by_method.values() for call in generator.sample(calls, min(3, len(calls)))]
    generator.shuffle(chosen)
    with memory_watched(server, 2 * GIB) as peak, ThreadPoolExecutor(2) as callers:
        statuses = set(callers.map(lambda call: call(), chosen))
    assert peak[0] < 2 * GIB
    assert statuses <= {"OK", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "303", "400", "413", "429"}


def half_sent(stack, server, text):
    url = urlsplit(server.http_url)
    connection = stack.enter_context(socket.create_connection((url.hostname, url.port), timeout=60))
    connection.sendall(text)
    return connection


def head_for(size):
    return f"POST {PATH} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {size}\r\n\r\n".encode()


def test_half_sent_requests_are_capped_and_timed_out(start_server):
    server = start_server(workers=0, max_message_bytes=MIB, max_http_idle_seconds=2)
    with ExitStack() as stack:
        bodies = [half_sent(stack, server, head_for(MIB) + b" " * (MIB - 1)) for _ in range(6)]
        head = half_sent(stack, server, b"GET /healthz HTTP/1.1\r\nhost: ")
        endless_head = half_sent(stack, server, b"GET /healthz HTTP/1.1\r\nhost: " + b"x" * 2**16)
        # The silent requests are evicted for this one, so it gets as far as looking up its model.
        assert httpx.post(server.http_url + PATH, content=b" " * MIB, trust_env=False).status_code == 404
        statuses = [connection.recv(1000).split()[1] for connection in (*bodies, head, endless_head)]
    assert sorted(statuses[:6]) == [b"408"] * 3 + [b"503"] * 3
    assert statuses[6:] == [b"408", b"431"]


def test_an_idle_http_connection_is_kept_for_as_long_as_its_flag_says(start_server):
    server = start_server(workers=0, max_http_idle_seconds=1, max_http_keep_alive_seconds=2)
    began = time.monotonic()
    with ExitStack() as stack:
        connection = half_sent(stack, server, b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
        until_closed = stack.enter_context(connection.makefile("rb")).read()
    assert until_closed.count(b"HTTP/1.1") == until_closed.count(b"HTTP/1.1 200") == 1
    assert time.monotonic() - began > 2


def test_an_http_call_stops_when_its_caller_hangs_up(server):
    rows = np.random.default_rng(0).normal(size=(200, 30))
    with server.client() as bp:
        bp.train(rows, rows[:, 0], model="slow", preset="plain", hidden=[500, 500], epochs=1).wait()
    body = orjson.dumps(
        {"records": np.tile(rows.round(), (250, 1)).tolist(), "explain": True}
    )  # many minutes
    process = psutil.Process(server.process.pid)
    with ExitStack() as stack:
        before = process.cpu_times().user
        for _ in range(CALLERS):  # more than there are threads for
            half_sent(stack, server, head_for(len(body)).replace(b"/small/", b"/slow/") + body)
        wait_until(lambda: process.cpu_times().user > before + 1)
    large = orjson.dumps([[1, 2, 3, 4]] * 200_000)
    assert httpx.post(server.http_url + PATH, content=large, timeout=60, trust_env=False).is_success
    assert server.metric('backprop_calls_total{code="CANCELLED",method="predict"') == CALLERS
