"""Callers for the serving benchmark. Each is an async context that gives a function which makes one call.

All but the SDK's send bytes that were made beforehand, so that as much of the machine as possible is the
server's. Every call returns the probabilities' bytes or values, to be checked.
"""

import asyncio
import re
import time
from contextlib import asynccontextmanager

import grpc
import numpy as np
import orjson

import backprop
from backpropd.api.open_inference.inference import open_inference_pb2 as oip
from tests.bench.serving_peers import MODEL

_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


@asynccontextmanager
async def over_grpc(server, rows):
    request = oip.ModelInferRequest(
        model_name=MODEL,
        inputs=[{"name": "input", "datatype": "FP32", "shape": rows.shape}],
        outputs=[{"name": server.output}],
        raw_input_contents=[rows.tobytes()],
    ).SerializeToString()
    async with grpc.aio.insecure_channel(server.address, _OPTIONS) as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")

        async def call():
            reply = oip.ModelInferResponse.FromString(await infer(request))
            return np.frombuffer(reply.raw_output_contents[0], np.float32)

        yield call


@asynccontextmanager
async def over_sdk(server, rows, model=MODEL):
    async with backprop.AsyncClient(server.address) as bp:

        async def call():
            return (await bp.predict(model, rows)).probabilities

        yield call


def inference_body(server, rows):
    tensor = {"name": "input", "datatype": "FP32", "shape": rows.shape, "data": rows.ravel()}
    return _json({"inputs": [tensor], "outputs": [{"name": server.output}]})


def over_http(server, rows):
    body = inference_body(server, rows)
    return _posting(server, f"/v2/models/{MODEL}/infer", body, lambda reply: reply["outputs"][0]["data"])


def over_json(server, rows, model=MODEL):
    path = f"/v1/models/{model}/predict"
    return _posting(server, path, _json({"records": rows}), lambda reply: reply["probabilities"])


def _json(content):
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


@asynccontextmanager
async def _posting(server, path, body, pick):
    host = server.http_url.partition("://")[2]
    headers = f"Host: {host}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    request = f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body
    reader, writer = await asyncio.open_connection(*host.split(":"))

    async def call():
        writer.write(request)
        length = re.search(rb"content-length: (\d+)", (await reader.readuntil(b"\r\n\r\n")).lower())
        return pick(orjson.loads(await reader.readexactly(int(length[1]))))

    try:
        yield call
    finally:
        writer.close()


async def latencies(calls, seconds):
    """Each of `calls` is made again and again, all at once. Returns how long each call took."""
    taken = []
    end = time.perf_counter() + seconds

    async def repeat(call):
        before = time.perf_counter()
        while before < end:
            await call()
            now = time.perf_counter()
            taken.append(now - before)
            before = now

    await asyncio.gather(*map(repeat, calls))
    return taken
