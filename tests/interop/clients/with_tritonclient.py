"""Runs in tritonclient's environment. See ../test_inference_clients.py for what it reads and prints."""

import json
import sys

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

task = json.load(sys.stdin)
headers = {"authorization": f"Bearer {task['token']}"}
as_json = {"binary_data": False}
# A client's module, the server's address, options of each tensor and options of the call.
WAYS = {
    "gRPC": (tritonclient.grpc, task["grpc"], {}, {}),
    "HTTP binary": (tritonclient.http, task["http"], {}, {}),
    "HTTP gzip": (tritonclient.http, task["http"], {}, {"request_compression_algorithm": "gzip"}),
    "HTTP deflate": (tritonclient.http, task["http"], {}, {"request_compression_algorithm": "deflate"}),
    "HTTP JSON": (tritonclient.http, task["http"], as_json, {}),
}


def infer(api, client, model, tensors, form, how):
    inputs = []
    for name, (dtype, values) in tensors.items():
        array = np.array(values, dtype)
        has_gaps = array.dtype.kind == "f" and np.isnan(array).any()  # JSON has no NaN
        tensor = api.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        inputs.append(tensor.set_data_from_numpy(array, **({} if has_gaps else form)))
    about = client.get_model_metadata(model, headers=headers)
    names = (
        [output["name"] for output in about["outputs"]]
        if isinstance(about, dict)
        else [o.name for o in about.outputs]
    )
    outputs = [api.InferRequestedOutput(name, **form) for name in names] if form else None
    result = client.infer(model, inputs, outputs=outputs, headers=dict(headers), **how)
    return {name: result.as_numpy(name).tolist() for name in names}


report = {}
for way, (api, address, form, how) in WAYS.items():
    with api.InferenceServerClient(address) as client:
        found = report[way] = {
            "health": [client.is_server_live(), client.is_server_ready()],
            "ready": [client.is_model_ready(name, headers=headers) for name in ("array", "absent")],
            "answers": {
                model: infer(api, client, model, task["models"][model], form, how) for model in task["models"]
            },
        }
        try:
            infer(api, client, "churn", task["models"]["array"], form, how)
        except InferenceServerException as error:
            found["refusal"] = str(error)
json.dump(report, sys.stdout, default=bytes.decode)
