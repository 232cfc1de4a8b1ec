"""Clients of a server's own library, each asking for one row at a time. Run by `serving`.

    PYTHON serving_clients.py backprop|triton ADDRESS MODEL OUTPUT CALLERS CLIENTS threads|asyncio

Triton's client needs an environment of its own, so this file imports nothing of the project's but the SDK.
For each line `SECONDS ROW` it prints the number of calls and the last answer, as JSON.
Every call starts from a NumPy row and ends with NumPy probabilities.
"""

import asyncio
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import numpy as np

library, address, model, output, caller_count, client_count, mode = sys.argv[1:]

if library == "backprop":
    import backprop

    def connect():
        return (backprop.Client if mode == "threads" else backprop.AsyncClient)(address)

    def ask(client, row):
        return client.predict(model, row)

    def probabilities(reply):
        return reply.probabilities

else:
    import tritonclient.grpc
    import tritonclient.grpc.aio

    outputs = [tritonclient.grpc.InferRequestedOutput(output)]

    def connect():
        module = tritonclient.grpc if mode == "threads" else tritonclient.grpc.aio
        return module.InferenceServerClient(address, channel_args=[("grpc.enable_http_proxy", 0)])

    def ask(client, row):
        tensor = tritonclient.grpc.InferInput("input", row.shape, "FP32").set_data_from_numpy(row)
        return client.infer(model, [tensor], outputs=outputs)

    def probabilities(reply):
        return reply.as_numpy(output)


def on_thread(client, row, end):
    calls = 0
    while not calls or time.perf_counter() < end:
        answer = probabilities(ask(client, row))
        calls = calls + 1
    return calls, answer


async def as_task(client, row, end):
    calls = 0
    while not calls or time.perf_counter() < end:
        answer = probabilities(await ask(client, row))
        calls = calls + 1
    return calls, answer


async def main():
    clients = [connect() for _ in range(int(client_count))]
    clients *= int(caller_count) // len(clients)  # one entry for each caller
    for line in sys.stdin:
        seconds, values = line.split(maxsplit=1)
        row = np.float32(json.loads(values))
        end = time.perf_counter() + float(seconds)
        if mode == "threads":
            with ThreadPoolExecutor(len(clients)) as threads:
                each = list(threads.map(on_thread, clients, repeat(row), repeat(end)))
        else:
            each = await asyncio.gather(*(as_task(client, row, end) for client in clients))
        print(json.dumps([sum(calls for calls, _ in each), each[-1][1].tolist()]), flush=True)


asyncio.run(main())
