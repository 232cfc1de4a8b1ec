"""Prediction beside MLServer and Triton, on a 64-128-10 network, with default logging and metrics on.

    python -m tests.bench.serving [--seconds 1.5] [--rounds 3] [--only WORDS] [--no-peers]

The contenders take turns, and each figure is the median of the rounds. Callers share the machine with the
servers. The peers install themselves under .tools/ on first use; Triton needs Linux.
"""

import argparse
import asyncio
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from statistics import median

import numpy as np
import uvloop

from tests.bench.serving_callers import latencies, over_grpc, over_http, over_json, over_sdk
from tests.bench.serving_peers import MODEL, Contender, mlserver, triton
from tests.bench.timing import print_table
from tests.harness import Server, wait_until

OURS = "backprop"
# What is timed: rows a call, connections, callers on each, our caller and the peers'.
LOADS = {
    "1 row, 16 gRPC clients": (1, 16, 1, over_grpc, over_grpc),
    "1 row, 256 callers on one client (ours: AsyncClient)": (1, 1, 256, over_sdk, over_grpc),
    "1,000 rows, 4 gRPC clients": (1000, 4, 1, over_grpc, over_grpc),
    "1,000 rows, 4 clients (ours: AsyncClient)": (1000, 4, 1, over_sdk, over_grpc),
    "1 row, 16 HTTP clients": (1, 16, 1, over_http, over_http),
    "1,000 rows, 4 HTTP clients": (1000, 4, 1, over_http, over_http),
}
random = np.random.default_rng(0)
ROWS = random.normal(size=(2000, 64)).astype(np.float32)
LABELS = (ROWS @ random.normal(size=(64, 10))).argmax(axis=1)
NETWORK = {"preset": "plain", "hidden": [128], "epochs": 3, "task": "classification"}
# 12 numbers and 8 categories, as in a table of customers.
TABLE = {f"number {i}": ROWS[:, i].astype(float).round(2).tolist() for i in range(12)} | {
    f"category {i}": [f"Level {level}" for level in random.integers(0, 6, len(ROWS))] for i in range(8)
}
RECORD = {name: values[0] for name, values in TABLE.items()}


async def throughput(server, load, caller, expected, seconds):
    """Rows a second, and the server's CPU microseconds a call."""
    rows, connections, callers, *_ = load
    async with AsyncExitStack() as stack:
        calls = [await stack.enter_async_context(caller(server, ROWS[:rows])) for _ in range(connections)]
        for call in calls:
            np.testing.assert_allclose(np.ravel(await call()), expected[:rows].ravel(), atol=1e-4)
        await latencies(calls * callers, 0.2)
        cpu, began = server.cpu_seconds(), time.perf_counter()
        count = len(await latencies(calls * callers, seconds))
        return rows * count / (time.perf_counter() - began), 1e6 * (server.cpu_seconds() - cpu) / count


async def compare(servers, loads, expected, options):
    found = defaultdict(list)
    for _ in range(options.rounds):
        for title, load in loads.items():
            for name, server in servers.items():
                caller = load[3] if name == OURS else load[4]
                found[title, name].append(await throughput(server, load, caller, expected, options.seconds))
    peers, table = [name for name in servers if name != OURS], []
    for title in loads:
        rates, costs = np.array([np.median(found[title, name], axis=0) for name in servers]).T.tolist()
        ratios = [rates[0] / rate for rate in rates[1:]]
        table.append([title, *rates, *ratios, " / ".join(f"{cost:,.0f}" for cost in costs)])
    print_table(["Rows a second", *servers, *(f"× {name}" for name in peers), "Server CPU µs a call"], table)


async def lone_calls(server, options):
    callers = {
        "SDK, an array row": over_sdk(server, ROWS[:1]),
        "SDK, a record of 12 numbers and 8 categories": over_sdk(server, [RECORD], "named"),
        "SDK, the same record, on an `auto` model": over_sdk(server, [RECORD], "auto"),
        "SDK, the same record as a dict of columns": over_sdk(
            server, {k: [v] for k, v in RECORD.items()}, "named"
        ),
        "JSON, an array row": over_json(server, ROWS[:1]),
        "JSON, the same record": over_json(server, [RECORD], "named"),
    }
    found = defaultdict(list)
    async with AsyncExitStack() as stack:
        calls = {title: await stack.enter_async_context(caller) for title, caller in callers.items()}
        for _ in range(5 * options.rounds):
            for title, call in calls.items():
                found[title] += await latencies([call], options.seconds / 10)
    print_table(["One caller", "Median µs"], [[title, 1e6 * median(times)] for title, times in found.items()])


async def while_training(server, bp, workers, options):
    dataset = bp.datasets.upload({"label": LABELS} | {f"x{i}": column for i, column in enumerate(ROWS.T)})
    idle, busy = [], []
    async with over_sdk(server, ROWS[:1]) as call:
        for _ in range(options.rounds):
            idle += await latencies([call], 2 * options.seconds)
            endless = NETWORK | {"hidden": [256, 256], "epochs": 1_000_000}
            jobs = [bp.train(dataset, "label", model="busy", **endless) for _ in range(workers)]
            wait_until(lambda jobs=jobs: all(job.refresh().progress and job.progress.epoch for job in jobs))
            busy += await latencies([call], 2 * options.seconds)
            for job in jobs:
                job.cancel()
            await asyncio.sleep(1.5)  # for the workers to notice
    idle, busy = (1e6 * np.percentile(times, [50, 99]) for times in (idle, busy))
    table = [
        ["Idle", *idle.tolist(), 1.0],
        [f"All {workers} workers train", *busy.tolist(), busy[1] / idle[1]],
    ]
    print_table(["One SDK caller", "Median µs", "p99 µs", "× idle p99"], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help='part of a row\'s title, or "lone", or "training"')
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        process = stack.enter_context(Server(folder))
        bp = stack.enter_context(process.client())
        ours = Contender(process.process.pid, process.address, process.http_url, "probabilities")
        bp.train(ROWS, LABELS, model=MODEL, scaling="raw", **NETWORK).wait()

        if loads := {title: load for title, load in LOADS.items() if options.only in title}:
            layers = bp.describe(MODEL, neurons=True).layers
            weights = [np.float32(part) for layer in layers for part in (layer.weights, layer.biases)]
            servers = {OURS: ours}
            for name, start in {} if options.no_peers else {"MLServer": mlserver, "Triton": triton}.items():
                servers[name] = stack.enter_context(start(folder / name, weights))
            uvloop.run(compare(servers, loads, bp.predict(MODEL, ROWS).probabilities, options))
        if options.only in ("", "lone"):
            bp.train(TABLE, LABELS, model="named", **NETWORK).wait()
            bp.train(TABLE, LABELS, model="auto", task="classification", epochs=3).wait()
            uvloop.run(lone_calls(ours, options))
        if options.only in ("", "training"):
            uvloop.run(while_training(ours, bp, process.log("serving")[0]["workers"], options))


if __name__ == "__main__":
    main()
