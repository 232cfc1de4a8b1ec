"""What a caller with no client of ours is told."""

import socket
import subprocess
import sys
from contextlib import suppress

import grpc
import httpx
import pytest
from google.rpc import status_pb2

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.v1.dataset_pb2_grpc import DatasetServiceStub
from backpropd.api.grpc.status import status_of
from tests.e2e.methods import reflected_methods
from tests.harness import clean_environment, wait_until


def details_of(trailers):
    status = status_pb2.Status.FromString(dict(trailers)["grpc-status-details-bin"])
    return status.message, [remedy for detail in status.details if detail.Unpack(remedy := pb.Remedy())]


def test_remedies_travel_as_data_and_as_a_last_line_of_advice(server):
    request = pb.UploadDatasetRequest(chunk=b"x,y\n" + b"1,2\n" * 200 + b"1,2,3,4\n" + b"1,2\n" * 9)
    with server.channel() as channel, pytest.raises(grpc.RpcError) as raised:
        DatasetServiceStub(channel).UploadDataset(iter([request]))
    message, remedies = details_of(raised.value.trailing_metadata())
    cause, _, advice = message.rpartition("\n")
    assert message == raised.value.details()
    assert "line 202" in cause
    assert ("skip_rows", ["202"]) in [(remedy.option, remedy.values) for remedy in remedies]
    assert "set the option `skip_rows` to '202'" in advice


@pytest.mark.parametrize("word", ["none", "не указано 未知"])
def test_a_long_error_keeps_its_first_remedies_within_the_trailers_that_clients_accept(word):
    remedies = [pb.Remedy(option="missing", column=f"c{number}", values=[word] * 20) for number in range(50)]
    _, message, trailers = status_of(InvalidArgument(f"{word} " * 2000, "data", remedies))
    escaped = sum(1 if 32 <= byte < 127 else 3 for byte in message.encode())
    assert escaped + len(trailers[0][1]) * 4 / 3 < 8000
    kept = details_of(trailers)[1]
    assert kept == remedies[: max(len(kept), 3)]
    assert message.rpartition("\n")[2].startswith("set the option `missing` for column 'c0'")


def test_a_method_that_is_safe_to_repeat_says_so(server):
    with reflected_methods(server) as methods:
        own = [method for method in methods if method.full_name.startswith("backprop.")]
        unsafe = {method.name for method in own if not method.GetOptions().idempotency_level}
    deletes = {f"Delete{kind}" for kind in ("Dataset", "Job", "Model", "Version", "Alias")}
    others = {"ResumeJob", "PromoteVersion", "Learn", "CreateProject", "DeleteProject", "DisableLog"}
    assert unsafe == deletes | others


# These stand in for a start that never ends: with a full cache, and with an empty one.
WARM_START = "threading.Event().wait"
COLD_START = "lambda: (numba.njit(lambda: 0)(), threading.Event().wait())"


@pytest.mark.parametrize("start", [WARM_START, COLD_START], ids=["warm", "cold"])
def test_a_starting_server_says_whether_it_compiles_and_stops_when_told(tmp_path, start):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        grpc_address, http_address = (f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second))
    code = f"import threading, numba, backpropd.app, backpropd.cli; backpropd.app.warm_up = {start}"
    command = [sys.executable, "-c", f"{code}; backpropd.cli.main()", "serve", "--data-dir", tmp_path]
    command += ["--listen", grpc_address, "--http-listen", http_address]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, env=clean_environment()) as process,
        httpx.Client(base_url=f"http://{http_address}", trust_env=False) as http,
    ):

        def is_alive():
            with suppress(httpx.TransportError):
                return http.get("/healthz").is_success

        try:
            wait_until(is_alive)
            assert (http.get("/readyz").status_code, http.get("/readyz").text) == (503, "starting\n")
            wait_until(
                lambda: ("compil" in http.post("/v1/models/m/predict").text) == (start == COLD_START), 30
            )
            with (
                grpc.insecure_channel(grpc_address, [("grpc.enable_http_proxy", 0)]) as channel,
                pytest.raises(grpc.RpcError, match=r"UNAVAILABLE(?s:.*)the server is starting"),
            ):
                DatasetServiceStub(channel).ListDatasets(pb.ListDatasetsRequest())
            process.terminate()
            assert (process.wait(60), process.stdout.read()) == (0, b"")
        finally:
            process.kill()
