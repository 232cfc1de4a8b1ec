"""One server's four interfaces, and the timing of a feature through each beside its floor.

The floor is the same work done in this process by the fastest local library, plus one empty call of that
interface: a health check, or for the command, starting Python with NumPy and gRPC.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import httpx
from grpc_health.v1 import health_pb2, health_pb2_grpc

from backprop.calls.link import METHODS
from tests.bench.timing import interleave
from tests.harness import clean_environment

INTERFACES = ("SDK", "command", "raw gRPC", "HTTP")


class Callers:
    def __init__(self, stack, server, folder):
        self.folder = folder
        self.bp = stack.enter_context(server.client())
        self.channel = stack.enter_context(server.channel())
        own_page = {"origin": server.http_url}
        self.web = stack.enter_context(
            httpx.Client(base_url=server.http_url, headers=own_page, trust_env=False, timeout=120)
        )
        self._environment = clean_environment(BACKPROP_SERVER=server.address)

    def command(self, *words):
        return self.run(Path(sys.executable).with_name("backprop"), *words)

    def run(self, *words):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return partial(subprocess.run, list(map(str, words)), env=self._environment, check=True, **quiet)

    def call(self, *requests):
        """All the replies to these requests, with nothing but grpcio in between."""
        method = METHODS[type(requests[0])]
        rpc = self.channel.stream_stream(
            method.path, type(requests[0]).SerializeToString, method.reply.FromString
        )
        if len(requests) == 1 and type(requests[0]).__name__.startswith(
            ("Predict", "List", "Trace", "Create")
        ):
            unary = self.channel.unary_unary(
                method.path, type(requests[0]).SerializeToString, method.reply.FromString
            )
            return [unary(requests[0])]
        return list(rpc(iter(requests)))

    def send_file(self, kind, path, **fields):
        with path.open("rb") as file:
            return self.call(*(kind(chunk=chunk, **fields) for chunk in iter(partial(file.read, 2**20), b"")))

    def http(self, method, path, body=lambda: None):
        def request():
            reply = self.web.request(method, path, content=body())
            assert reply.status_code < 400, reply.text
            return reply

        return request

    def empty_calls(self):
        check = partial(health_pb2_grpc.HealthStub(self.channel).Check, health_pb2.HealthCheckRequest())
        start = self.run(sys.executable, "-c", "import numpy, grpc")
        return dict(zip(INTERFACES, (check, start, check, self.http("GET", "/healthz")), strict=True))

    def write_synced(self, data):
        with (self.folder / "floor").open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def measure(self, floor, ways, rounds, warm=True):
        """The seconds of the floor and of each of the `ways`, and a cell for each interface."""
        ways = {name: way for name, way in zip(INTERFACES, ways, strict=True) if way}
        empty = {("empty", name): call for name, call in self.empty_calls().items() if name in ways}
        # Starting a process leaves every cache cold, so each contender runs twice and the second run counts.
        contenders = {}
        for name, run in ({"floor": floor} | ways | empty).items():
            twice = "command" not in name and (warm or name in empty)
            contenders |= {("warm", name): run, name: run} if twice else {name: run}
        seconds = interleave(contenders, rounds)
        return seconds, [
            _cell(seconds[name], seconds["floor"] + seconds["empty", name]) if name in ways else None
            for name in INTERFACES
        ]


def _cell(seconds, floor):
    ratio = seconds / floor
    return f"{1000 * seconds:,.{int(seconds < 0.1)}f} ({ratio:.{(ratio < 10) + (ratio < 1)}f})"
