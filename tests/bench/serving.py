"""Rows a second beside MLServer and Triton, on a 64-128-10 network, with default settings, logs and metrics.

    python -m tests.bench.serving [--seconds 2] [--rounds 3] [--only WORDS] [--no-peers]

The contenders take turns, and each figure is the median of the rounds. Callers share the machine with the
servers. The peers install themselves under .tools/ on first use. It needs Linux, for Triton, and wrk.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import uvloop

from tests.bench.serving_callers import inference_body, latencies, over_grpc, over_http, over_sdk
from tests.bench.serving_peers import MODEL, Contender, mlserver, triton
from tests.bench.timing import print_table
from tests.harness import Server
from tests.interop.environments import environment

OURS = "backprop"
random = np.random.default_rng(0)
ROWS = random.normal(size=(2000, 64)).astype(np.float32)
LABELS = (ROWS @ random.normal(size=(64, 10))).argmax(axis=1)
NETWORK = {"preset": "plain", "hidden": [128], "epochs": 3, "task": "classification"}


def in_this_process(rows, connections, callers, ours, theirs, name, server, expected, seconds):
    """Gives the rows answered, the seconds, and the server's CPU seconds a call."""

    async def run():
        async with AsyncExitStack() as stack:
            caller = partial(ours if name == OURS else theirs, server, ROWS[:rows])
            calls = [await stack.enter_async_context(caller()) for _ in range(connections)]
            for call in calls:
                np.testing.assert_allclose(np.ravel(await call()), expected[:rows].ravel(), atol=1e-4)
            await latencies(calls * callers, 0.2)
            cpu = server.cpu_seconds()
            began = time.perf_counter()
            count = len(await latencies(calls * callers, seconds))
            return rows * count, time.perf_counter() - began, (server.cpu_seconds() - cpu) / count

    return uvloop.run(run())


def with_own_clients(processes, clients, mode, name, server, expected, seconds):
    """Sixteen callers, on that many clients in each process. MLServer is called by Triton's client."""
    python = sys.executable if name == OURS else environment("tritonclient") / "bin/python"
    command = [
        python,
        "-P",
        Path(__file__).with_name("serving_clients.py"),
        OURS if name == OURS else "triton",
    ]
    command += [server.address, MODEL, server.output, str(16 // processes), str(clients), mode]
    with ExitStack() as stack:
        start = partial(subprocess.Popen, command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        each = [stack.enter_context(start()) for _ in range(processes)]
        for length in (0.3, seconds):  # the first is to warm up
            cpu = server.cpu_seconds()
            began = time.perf_counter()
            for process in each:
                print(length, ROWS[:1].tolist(), file=process.stdin, flush=True)
            counts, answers = zip(*(json.loads(process.stdout.readline()) for process in each), strict=True)
            spent = time.perf_counter() - began
            cpu = server.cpu_seconds() - cpu
    np.testing.assert_allclose(np.concatenate(answers), expected[[0] * processes], atol=1e-4)
    return sum(counts), spent, cpu / sum(counts)


def under_wrk(name, server, expected, seconds):
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        body = inference_body(server, ROWS[:1]).decode()
        script.write(
            f'wrk.method = "POST"; wrk.headers["Content-Type"] = "application/json"; wrk.body = [=[{body}]=]'
        )
        script.flush()
        url = f"{server.http_url}/v2/models/{MODEL}/infer"
        cpu = server.cpu_seconds()
        command = ["wrk", "-t1", "-c64", f"-d{max(1, round(seconds))}s", "-s", script.name, url]
        report = subprocess.check_output(command, text=True)
    assert "Non-2xx" not in report, report
    count, spent = map(float, re.search(r"(\d+) requests in ([\d.]+)s", report).groups())
    return count, spent, (server.cpu_seconds() - cpu) / count


# In this process: rows a call, connections, callers on each, our caller and the peers'.
LOADS = {
    # The SDK puts the concurrent calls of one client into one message. Separate clients share nothing.
    "1 row, 16 threads that share one client of its own": partial(with_own_clients, 1, 1, "threads"),
    "1 row, 16 tasks that share one client of its own": partial(with_own_clients, 1, 1, "asyncio"),
    "1 row, 16 threads with a client of its own each": partial(with_own_clients, 1, 16, "threads"),
    "1 row, 16 tasks with a client of its own each": partial(with_own_clients, 1, 16, "asyncio"),
    "1 row, 16 processes with a client of its own each": partial(with_own_clients, 16, 1, "threads"),
    "1 row, 16 raw gRPC clients": partial(in_this_process, 1, 16, 1, over_grpc, over_grpc),
    "1 row, 256 callers on one client (ours: AsyncClient)": partial(
        in_this_process, 1, 1, 256, over_sdk, over_grpc
    ),
    "1 row, 16 HTTP clients": partial(in_this_process, 1, 16, 1, over_http, over_http),
    "1 row, 64 connections of wrk": under_wrk,
    "1,000 rows, 4 raw gRPC clients": partial(in_this_process, 1000, 4, 1, over_grpc, over_grpc),
    "1,000 rows, 4 clients (ours: AsyncClient)": partial(in_this_process, 1000, 4, 1, over_sdk, over_grpc),
    "1,000 rows, 4 HTTP clients": partial(in_this_process, 1000, 4, 1, over_http, over_http),
}


def compare(servers, loads, expected, options):
    """The first server over each of the others."""
    found = defaultdict(list)
    for _ in range(options.rounds):
        for title, load in loads.items():
            for name, server in servers.items():
                rows, seconds, cpu = load(name, server, expected, options.seconds)
                found[title, name].append((rows / seconds, 1e6 * cpu))
    others = list(servers)[1:]
    table = []
    for title in loads:
        rates, costs = np.array([np.median(found[title, name], axis=0) for name in servers]).T.tolist()
        ratios = [rates[0] / rate for rate in rates[1:]]
        table.append([title, *rates, *ratios, " / ".join(f"{cost:,.0f}" for cost in costs)])
    print_table(["Rows a second", *servers, *(f"× {name}" for name in others), "Server CPU µs a call"], table)


def ours(stack, folder, processes):
    """The server, and a client of it."""
    folder.mkdir()
    server = stack.enter_context(Server(folder, serving_processes=processes))
    bp = stack.enter_context(server.client())
    bp.train(ROWS, LABELS, model=MODEL, scaling="raw", **NETWORK).wait()
    return Contender(server.process.pid, server.address, server.http_url, "probabilities"), bp


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a pattern for the rows' titles")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    loads = {title: load for title, load in LOADS.items() if re.search(options.only, title)}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        contender, bp = ours(stack, folder / OURS, None)
        servers = {OURS: contender}
        expected = bp.predict(MODEL, ROWS).probabilities
        layers = bp.describe(MODEL, neurons=True).layers
        weights = [np.float32(part) for layer in layers for part in (layer.weights, layer.biases)]
        for name, start in {} if options.no_peers else {"MLServer": mlserver, "Triton": triton}.items():
            servers[name] = stack.enter_context(start(folder / name, weights))
        compare(servers, loads, expected, options)

        if light := {title: load for title, load in loads.items() if load is under_wrk}:
            counts = {"2 serving processes": 2, "1 serving process": 1}
            servers = {name: ours(stack, folder / name, count)[0] for name, count in counts.items()}
            compare(servers, light, expected, options)


if __name__ == "__main__":
    main()
