"""Compiles the kernels, or loads them from Numba's cache, before a user's call needs them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba.core import event

from backprop import v1 as pb
from backpropd.config.limits import Limits
from backpropd.config.machine import usable_cores
from backpropd.model.decisions.counting import kernels
from backpropd.model.encoders.text import use_text_kernels
from backpropd.nn.fast.packed import load_products
from backpropd.nn.fast.parallel import new_thread_pool, with_helper_threads
from backpropd.training.live import LiveNetwork

HELPER_CODE = f"import gc; gc.disable(); import {__name__} as this; this.use_helpers_kernels()"


def warm_up() -> None:
    """Numba compiles on one core, so if the cache is empty, a second process fills half of it meanwhile."""
    helper = _Helper()
    with event.install_listener("numba:compile", helper):
        with ThreadPoolExecutor(1) as pool, with_helper_threads(new_thread_pool(), pool, 1):
            pass
        use_kernels(pb.DTYPE_FLOAT32)
        use_text_kernels()
        kernels()
    if helper.process:
        helper.process.wait()  # whatever it failed to store is compiled next
    use_helpers_kernels()


def use_helpers_kernels() -> None:
    use_kernels(pb.DTYPE_FLOAT64)
    load_products()


def use_kernels(dtype: pb.Dtype) -> None:
    """One step and one answer use every kernel, and no other call needs another form of one."""
    start = pb.StartLearning(inputs=1, outputs=1, spec=pb.TrainingSpec(dtype=dtype))
    network = LiveNetwork(start, None, Limits())
    sample = np.zeros((1, 1))
    network.step(sample, sample)
    network.output(sample, None)


class _Helper(event.Listener):  # type: ignore[misc]
    process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: Any) -> None:
        if self.process is None and usable_cores() > 1:
            nothing = subprocess.DEVNULL
            command = [sys.executable, "-P", "-c", HELPER_CODE]
            self.process = subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing)

    def on_end(self, _: Any) -> None:
        pass
