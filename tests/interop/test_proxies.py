"""The clients behind nginx: with the manual's settings, its defaults, and limits that cut streams."""

import asyncio
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import httpx
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import backprop
from backpropd.core.access import Role, add_token
from tests.certificates import Authority
from tests.cluster.daemon import free_port
from tests.e2e.tables import ENDLESS, QUICK, blobs
from tests.harness import wait_until
from tests.interop.nginx import Nginx
from tests.manual import code_block

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")

FOUR_MEGABYTES = blobs(120_000)
IMPATIENT = "grpc_read_timeout 500ms; client_body_timeout 500ms; keepalive_requests 20;"


@pytest.fixture
def start_nginx(tmp_path):
    with ExitStack() as stack:

        def start(servers):
            nginx = Nginx(tmp_path / "nginx", servers)
            stack.callback(nginx.kill)
            nginx.start()
            return nginx

        yield start


@pytest.fixture(scope="module")
def model(bp):
    return bp.train(blobs(), "label", model="proxied", **QUICK).wait().name


def passing_to(address, settings=""):
    return f"server {{ listen LISTEN; http2 on; {settings} location / {{ grpc_pass {address}; }} }}"


def test_the_manuals_settings_carry_grpc_http_and_the_dashboard(start_server, start_nginx, tmp_path):
    authority = Authority(tmp_path / "tls", ["backprop.backprop.svc"])
    cert, key = authority.issue("cert")
    token = add_token(tmp_path / "tokens", Role.TRAIN, "")
    server = start_server(tokens_file=tmp_path / "tokens", tls_cert=cert, tls_key=key)
    settings = code_block("operations.md", "grpc_pass")
    for theirs, ours in {
        "backprop.backprop.svc:50051": server.address,
        "backprop.backprop.svc:8080": server.flags["http_listen"],
        "listen 443": "listen LISTEN",
        "/etc/nginx/tls/key.pem": key,
        "/etc/nginx/tls": cert.parent,
    }.items():
        settings = settings.replace(theirs, str(ours))
    nginx = start_nginx(settings)

    with backprop.Client(nginx.address, token=token, tls_ca=authority.file) as bp:
        bp.train(FOUR_MEGABYTES, "label", model="large", **QUICK).wait()
        assert len(bp.predict("large", FOUR_MEGABYTES).values) == 120_000
        with pytest.raises(backprop.NotFound, match="absent"):
            bp.predict("absent", blobs(1))
    with grpc.secure_channel(
        nginx.address, grpc.ssl_channel_credentials(authority.file.read_bytes())
    ) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30)
        assert health.status == health.SERVING

    url = f"https://{nginx.address}"
    trusting = ssl.create_default_context(cafile=authority.file)
    with httpx.Client(base_url=url, verify=trusting, trust_env=False, timeout=60) as http:
        rows = [{"x0": 1, "x1": 0, "x2": 0, "x3": 0}] * 50_000
        bearer = {"authorization": f"Bearer {token}"}
        assert http.post("/v1/models/large/predict", json=rows, headers=bearer).status_code == 200
        page = http.post("/sign-in", data={"token": token}, headers={"origin": url}, follow_redirects=True)
        assert (page.status_code, len(http.cookies)) == (200, 1)


def test_waiting_and_watching_outlast_the_cuts(start_server, start_nginx):
    server = start_server()
    nginx = start_nginx(passing_to(server.address, IMPATIENT))
    with backprop.Client(nginx.address) as bp, ThreadPoolExecutor() as threads:
        in_the_way = bp.train(blobs(), "label", model="endless", **ENDLESS)
        name = bp.train(blobs(), "label", model="watched", **QUICK).name
        waited, watched, shown = (bp.jobs.get(name) for _ in range(3))
        version = threads.submit(waited.wait)
        epochs = threads.submit(lambda: [progress.epoch for progress in watched.watch()])
        connected = threads.submit(lambda: {shown.connected for _ in shown.updates()})
        wait_until(lambda: nginx.logged("timed out") >= 9 or version.done())
        in_the_way.cancel()
        assert version.result().name == "watched@1"
        assert epochs.result() == [1, 2, 3, 4, 5]
        assert connected.result() == {True}


def test_a_watcher_waits_for_a_server_that_the_proxy_has_lost(start_server, start_nginx):
    server = start_server(workers=0)
    nginx = start_nginx(passing_to(server.address))
    with backprop.Client(nginx.address) as bp:
        job = bp.train(blobs(), "label", model="lost", **QUICK)
        updates = job.updates()
        next(updates)
        server.kill()
        next(updates)
        assert not job.connected
        server.flags["workers"] = 1
        server.start()
        list(updates)
        assert (job.connected, job.state) == (True, "succeeded")


def test_no_prediction_fails_when_its_kept_stream_is_cut(server, bp, model, start_nginx):
    nginx = start_nginx(passing_to(server.address, f"{IMPATIENT} client_max_body_size 20k;"))
    rows = blobs(50)
    expected = bp.predict(model, rows).probabilities
    pauses = [0, 0, 0.8, 0, 1.1] + [0] * 60

    async def predict_awaiting():
        async with backprop.AsyncClient(nginx.address) as proxied:
            for pause in pauses:
                await asyncio.sleep(pause)
                np.testing.assert_array_equal((await proxied.predict(model, rows)).probabilities, expected)

    with backprop.Client(nginx.address) as proxied:
        for pause in pauses:
            time.sleep(pause)
            np.testing.assert_array_equal(proxied.predict(model, rows).probabilities, expected)
    asyncio.run(predict_awaiting())
    assert nginx.logged("too large") >= 2


def test_a_live_network_that_is_cut_says_why_and_what_is_saved(server, start_nginx):
    nginx = start_nginx(passing_to(server.address, IMPATIENT))
    with backprop.Client(nginx.address) as bp, bp.learn("live", inputs=2, outputs=1) as network:
        network.step([0, 1], [1])
        time.sleep(2)  # nginx does not log this timeout
        with pytest.raises(backprop.Unavailable, match=r"proxy.*timeouts.*none of its 1 steps"):
            network.step([0, 1], [1])


def test_a_refusal_for_size_names_the_proxys_limit(server, model, start_nginx):
    with backprop.Client(start_nginx(passing_to(server.address)).address) as bp:
        with pytest.raises(backprop.ResourceExhausted, match=r"proxy.*too large.*client_max_body_size"):
            bp.datasets.upload(FOUR_MEGABYTES)
        with pytest.raises(backprop.ResourceExhausted, match="client_max_body_size"):
            bp.predict(model, blobs(50_000))


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ("", backprop.Unavailable, r"cannot reach the server \(HTTP 502\)"),
        ("return 504;", backprop.Unavailable, "check its timeouts"),
        ("return 403;", backprop.PermissionDenied, "proxy or web server .* HTTP 403"),
        ("return 404;", backprop.BackpropError, "HTTP 404: check that it passes gRPC calls on"),
    ],
)
def test_a_proxys_own_answer_is_said_to_be_its(start_nginx, settings, error, words):
    nginx = start_nginx(passing_to(f"127.0.0.1:{free_port()}", settings))
    with backprop.Client(nginx.address, timeout=2) as bp, pytest.raises(error, match=words):
        bp.jobs.list()
