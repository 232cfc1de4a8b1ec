"""MLServer and Triton, serving a given network on loopback with their best settings and metrics on."""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import httpx
import numpy as np
import psutil

from tests.harness import wait_until
from tests.interop.environments import environment

MODEL = "net"
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

SAVE_FOR_SKLEARN = """
import joblib, numpy as np
from sklearn.neural_network import MLPClassifier
w1, b1, w2, b2 = np.load("weights.npz").values()
model = MLPClassifier([len(b1)]).partial_fit(w1.T[:1], [0], classes=range(len(b2)))
model.coefs_, model.intercepts_ = [w1, w2], [b1, b2]
joblib.dump(model, "model.joblib")
"""

# Triton's wheel has only the Python backend. Waiting requests go through the network together.
TRITON_MODEL = """
import os, numpy as np, triton_python_backend_utils as utils
w1, b1, w2, b2 = np.load(os.path.join(os.path.dirname(__file__), "weights.npz")).values()

class TritonPythonModel:
    def execute(self, requests):
        parts = [request.inputs()[0].as_numpy() for request in requests]
        z = np.maximum((np.concatenate(parts) if len(parts) > 1 else parts[0]) @ w1 + b1, 0) @ w2 + b2
        y = np.exp(z - z.max(axis=1, keepdims=True))
        y /= y.sum(axis=1, keepdims=True)
        replies, end = [], 0
        for part in parts:
            start, end = end, end + len(part)
            replies.append(utils.InferenceResponse([utils.Tensor("probabilities", y[start:end])]))
        return replies
"""
TRITON_CONFIG = """
backend: "python"
max_batch_size: 1024
dynamic_batching {{}}
input [{{name: "input", data_type: TYPE_FP32, dims: [{inputs}]}}]
output [{{name: "probabilities", data_type: TYPE_FP32, dims: [{classes}]}}]
instance_group [{{kind: KIND_CPU, count: 1}}]
"""


class Contender(NamedTuple):
    pid: int
    address: str
    http_url: str
    output: str  # the name of its probabilities

    def cpu_seconds(self):
        process = psutil.Process(self.pid)
        return sum(sum(each.cpu_times()[:2]) for each in [process, *process.children(recursive=True)])


def mlserver(folder, weights):
    tools = environment("mlserver") / "bin"
    model = folder / MODEL
    model.mkdir(parents=True)
    np.savez(model / "weights.npz", *weights)
    subprocess.run([tools / "python", "-c", SAVE_FOR_SKLEARN], cwd=model, check=True)
    runtime = {"implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.joblib"}}
    (model / "model-settings.json").write_text(json.dumps({"name": MODEL, **runtime}))
    ports = _free_ports()
    settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False}
    settings |= {f"{name}_port": port for name, port in ports.items()}
    (folder / "settings.json").write_text(json.dumps(settings))
    return _running([tools / "mlserver", "start", "."], folder, ports, "predict_proba")


def triton(folder, weights):
    tools = environment("triton")
    model = folder / "models" / MODEL
    home = tools / f"lib/python{VERSION}/site-packages/pytriton/tritonserver"
    (model / "1").mkdir(parents=True)
    np.savez(model / "1/weights.npz", *weights)
    (model / "1/model.py").write_text(TRITON_MODEL)
    (model / "config.pbtxt").write_text(TRITON_CONFIG.format(inputs=len(weights[0]), classes=len(weights[3])))
    shutil.copytree(home / "backends", folder / "backends")
    shutil.copy(
        home / f"python_backend_stubs/{VERSION}/triton_python_backend_stub", folder / "backends/python"
    )
    ports = _free_ports()
    command = [
        home / "bin/tritonserver",
        "--model-repository=models",
        f"--backend-directory={folder}/backends",
    ]
    for name, port in ports.items():
        command += [f"--{name}-address=127.0.0.1", f"--{name}-port={port}"]
    command += ["--allow-sagemaker=false", "--allow-vertex-ai=false", "--allow-gpu-metrics=false"]
    libraries = f"{sysconfig.get_config_var('LIBDIR')}:{home.parents[1]}/nvidia_pytriton.libs"
    # Its Python backend takes the packages of the first Python on the path.
    variables = {"PATH": f"{tools}/bin:{os.defpath}", "LD_LIBRARY_PATH": libraries}
    return _running(command, folder, ports, "probabilities", **variables)


def _free_ports():
    with ExitStack() as stack:
        return {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in ("grpc", "http", "metrics")
        }


@contextmanager
def _running(command, folder, ports, output, **variables):
    url = f"http://127.0.0.1:{ports['http']}"
    log = folder / "log"
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables

    def is_ready():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/v2/models/{MODEL}/ready", trust_env=False).is_success

    with (
        log.open("w") as file,
        subprocess.Popen(command, cwd=folder, env=env, stdout=file, stderr=file) as process,
    ):
        try:
            wait_until(is_ready, 90)
            yield Contender(process.pid, f"127.0.0.1:{ports['grpc']}", url, output)
        finally:
            process.terminate()
