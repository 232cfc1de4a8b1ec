"""Sixteen clients of a server's own library, each asking for one row at a time. Run by `serving`.

    PYTHON serving_clients.py backprop|triton ADDRESS MODEL OUTPUT

Triton's client needs an environment of its own, so this file imports nothing of the project's but the SDK.
For each line `threads|asyncio SECONDS ROW` it prints the calls, the seconds and the last answer, as JSON.
Every call starts from a NumPy row and ends with NumPy probabilities.
"""

import asyncio
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

CLIENTS = 16
library, address, model, output = sys.argv[1:]

if library == "backprop":
    import backprop

    def connect(mode):
        return (backprop.Client if mode == "threads" else backprop.AsyncClient)(address)

    def ask(client, row):
        return client.predict(model, row)

    def probabilities(reply):
        return reply.probabilities

else:
    import tritonclient.grpc
    import tritonclient.grpc.aio

    outputs = [tritonclient.grpc.InferRequestedOutput(output)]

    def connect(mode):
        module = tritonclient.grpc if mode == "threads" else tritonclient.grpc.aio
        return module.InferenceServerClient(address, channel_args=[("grpc.enable_http_proxy", 0)])

    def ask(client, row):
        tensor = tritonclient.grpc.InferInput("input", row.shape, "FP32").set_data_from_numpy(row)
        return client.infer(model, [tensor], outputs=outputs)

    def probabilities(reply):
        return reply.as_numpy(output)


def on_threads(row, end):
    def repeat(_):
        client, calls = connect("threads"), 0
        while time.perf_counter() < end:
            answer, calls = probabilities(ask(client, row)), calls + 1
        client.close()
        return calls, answer

    with ThreadPoolExecutor(CLIENTS) as threads:
        return list(threads.map(repeat, range(CLIENTS)))


async def on_asyncio(row, end):
    async def repeat():
        client, calls = connect("asyncio"), 0
        while time.perf_counter() < end:
            answer, calls = probabilities(await ask(client, row)), calls + 1
        await client.close()
        return calls, answer

    return await asyncio.gather(*(repeat() for _ in range(CLIENTS)))


for line in sys.stdin:
    mode, seconds, values = line.split(maxsplit=2)
    row, began = np.float32(json.loads(values)), time.perf_counter()
    end = began + float(seconds)
    each = on_threads(row, end) if mode == "threads" else asyncio.run(on_asyncio(row, end))
    spent = time.perf_counter() - began
    print(json.dumps([sum(calls for calls, _ in each), spent, each[-1][1].tolist()]), flush=True)
