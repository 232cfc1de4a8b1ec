"""Runs in kserve's environment. See ../test_inference_clients.py for what it reads and prints."""

import asyncio
import json
import sys
from functools import partial

import grpc
import httpx
import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.utils.numpy_codec import from_np_dtype

task = json.load(sys.stdin)
headers = {"authorization": f"Bearer {task['token']}"}


def request(model, tensors):
    """Texts go as lists and numbers as arrays, so kserve mixes typed and raw inputs."""
    inputs = []
    for name, (dtype, values) in tensors.items():
        array = np.array(values, dtype)
        inputs.append(InferInput(name, list(array.shape), from_np_dtype(array.dtype), array.ravel().tolist()))
        if array.dtype != object:
            inputs[-1].set_data_from_numpy(array)
    return InferRequest(model, inputs)


async def use(live, ready, model_ready, infer):
    found = {
        "health": [await live(), await ready()],
        "ready": [await model_ready(name) for name in ("array", "absent")],
        "answers": {},
    }
    for model, tensors in task["models"].items():
        reply = await infer(request(model, tensors))
        found["answers"][model] = {output.name: output.as_numpy().tolist() for output in reply.outputs}
    try:
        await infer(request("churn", task["models"]["array"]))
    except (grpc.RpcError, httpx.HTTPStatusError) as error:
        found["refusal"] = str(error)
    return found


async def main():
    url, metadata = f"http://{task['http']}", list(headers.items())
    async with (
        InferenceGRPCClient(task["grpc"]) as rpc,
        InferenceRESTClient(RESTConfig(protocol="v2")) as rest,
    ):
        return {
            "gRPC": await use(
                rpc.is_server_live,
                rpc.is_server_ready,
                partial(rpc.is_model_ready, headers=metadata),
                partial(rpc.infer, headers=metadata),
            ),
            "HTTP": await use(
                partial(rest.is_server_live, url),
                partial(rest.is_server_ready, url),
                partial(rest.is_model_ready, url, headers=headers),
                lambda asked: rest.infer(url, asked, asked.model_name, dict(headers)),
            ),
        }


json.dump(asyncio.run(main()), sys.stdout, default=bytes.decode)
