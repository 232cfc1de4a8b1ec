"""Two serving processes are one server, whichever of them a caller reaches."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import httpx
import numpy as np
import psutil
import pytest

import backprop
from tests.e2e.customers import train_on_array
from tests.e2e.tables import QUICK, blobs
from tests.harness import Server, backpropd, has_ended, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")

MIB = 2**20
PATH = "/v1/models/m/predict"
ROW = [[0.0, 0.0, 0.0, 0.0]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"max_live_networks": 2, "max_streams": 3, "max_message_bytes": MIB}
    with Server(tmp_path_factory.mktemp("two"), workers=1, serving_processes=2, **limits) as server:
        with server.client() as bp:
            for _ in range(2):
                train_on_array(bp, "m")
        yield server
        assert not server.log("internal error")


def callers_of(process):
    return {each.raddr.port for each in process.net_connections() if each.raddr}


@contextmanager
def reaching(process, connect):
    """A connection that the kernel gave to this process. `connect` gives one that has made a call."""
    for _ in range(60):
        before = callers_of(process)
        with connect() as connection:
            if callers_of(process) - before:
                yield connection
                return
    pytest.fail("no connection reached the process")


@pytest.fixture
def each_process(server):
    """Gives a connection of that kind to the main process, and one to the other."""

    @contextmanager
    def client():
        with server.client() as bp:
            bp.models.list()
            yield bp

    @contextmanager
    def http():
        with httpx.Client(base_url=server.http_url, trust_env=False) as connection:
            connection.get("/healthz")
            yield connection

    @contextmanager
    def raw():
        url = urlsplit(server.http_url)
        with socket.create_connection((url.hostname, url.port), timeout=60) as connection:
            connection.sendall(b"HEAD /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
            connection.recv(1000)
            yield connection

    with ExitStack() as stack:
        kinds = {"client": client, "http": http, "raw": raw}
        yield lambda kind: [
            stack.enter_context(reaching(process, kinds[kind]))
            for process in (psutil.Process(server.process.pid), *server.serving_processes())
        ]


def test_a_promotion_through_one_is_seen_at_once_through_the_other(each_process):
    clients = each_process("client")
    for turn, number in enumerate([1, 2, 1, 2, 2, 1] * 5):
        clients[turn % 2].models.promote(f"m@{number}", "moving")
        assert [bp.predict("m@moving", ROW).version for bp in clients] == [f"m@{number}"] * 2


def test_a_job_from_the_other_process_reaches_the_runner_before_its_next_sweep(server, each_process):
    _, other = each_process("client")
    dataset = other.datasets.upload(blobs())
    waited = "backprop_queue_wait_seconds_sum"
    before = server.metric(waited)
    for _ in range(10):
        other.train(dataset, "label", model="from-other", **QUICK).wait()
    assert 0 < server.metric(waited) - before < 10  # a sweep comes every 2 s


def test_either_reports_the_calls_and_the_drift_of_both(server, each_process):
    main, other = each_process("client")
    train_on_array(main, "drifting")
    connections = each_process("http")
    labels = 'code="OK",method="predict",model="drifting",project="default",version="drifting@1"'
    line = f"backprop_calls_total{{{labels}}}"
    before = server.metric(line)
    for http, calls in zip(connections, (3, 4), strict=True):
        for _ in range(calls):
            http.post("/v1/models/drifting/predict", json=np.full((100, 4), 2.0).tolist()).raise_for_status()
    assert other.drift("drifting").row_count == 700
    for http in connections:
        text = http.get("/metrics").text
        assert f"{line} {before + 7}" in text
        assert 'backprop_drifted_columns{project="default",version="drifting@1"} 4.0' in text


def test_limits_count_both_and_a_dead_process_gives_back_its_share_and_is_replaced(server, each_process):
    main, other = each_process("client")
    each_process("http")[1].post(PATH, json=ROW).raise_for_status()
    calls = server.metric('backprop_call_seconds_count{method="predict"')
    [dead] = server.serving_processes()

    def live(bp):
        return bp.learn("live", inputs=1, outputs=1)

    def has_room():
        with suppress(backprop.ResourceExhausted), live(main):
            return True

    with live(main), suppress(backprop.Unavailable), live(other):
        for bp in (main, other):
            with pytest.raises(backprop.ResourceExhausted, match="--max-live-networks"), live(bp):
                pass
        dead.kill()
        wait_until(has_room)
    assert other.predict("m@1", ROW).version == "m@1"
    server.wait_for_serving_processes()
    assert server.serving_processes() != [dead]
    assert server.metric("backprop_serving_restarts_total") == 1
    assert server.metric('backprop_call_seconds_count{method="predict"') == calls


def test_silent_requests_to_one_make_room_for_a_caller_of_the_other(each_process):
    head = f"POST {PATH} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {MIB}\r\n\r\n".encode()
    silent = [each_process("raw")[0] for _ in range(4)]
    for connection in silent:
        connection.sendall(head + b" " * (MIB - 1))
    large = each_process("http")[1]
    wait_until(lambda: large.post(PATH, content=b"[[0,0,0,0]]".ljust(MIB)).is_success, 10)
    slow = each_process("raw")[1]
    slow.sendall(head + b" " * (MIB - 1))
    for connection in (*silent, slow):
        connection.setblocking(False)

    def refusals():
        found = []
        for connection in (*silent, slow):
            with suppress(BlockingIOError):
                found.append(connection.recv(1000, socket.MSG_PEEK).split()[1])
        return found

    assert set(wait_until(refusals, 10)) == {b"503"}


@pytest.mark.parametrize("flag", ["listen", "http_listen"])
def test_a_second_server_of_several_processes_does_not_join_the_port(server, tmp_path, flag):
    ports = {"--listen": "127.0.0.1:0", "--http-listen": "127.0.0.1:0"}
    ports[f"--{flag.replace('_', '-')}"] = server.flags[flag]
    ran = backpropd("serve", "--data-dir", tmp_path, "--serving-processes", 2, *sum(ports.items(), ()))
    assert (ran.returncode, "is it in use?" in ran.stderr) == (1, True)


def test_all_drain_together_and_finish_their_open_calls(start_server):
    server = start_server(workers=0, serving_processes=2, drain_delay_seconds=1)
    [other_process] = server.serving_processes()
    release = ThreadPoolExecutor(1)

    @contextmanager
    def client():
        with server.client() as bp:
            bp.models.list()
            yield bp

    with reaching(other_process, client) as bp, bp.learn("last", inputs=1, outputs=1) as network:
        other_process.send_signal(signal.SIGTERM)  # as to the whole group
        stopped = release.submit(server.stop)
        wait_until(lambda: all(server.readiness().text == "draining\n" for _ in range(8)))
        network.step([0], [1])
    assert (stopped.result(), has_ended(other_process)) == (0, True)
    assert not server.log("serving process died")
    assert len(server.log()) == len(server.log_file.read_text().splitlines())  # all are JSON
    with server.start().client() as bp:
        assert bp.models.get("last").latest == 1
