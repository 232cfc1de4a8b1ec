"""Compiles the kernels, or loads them from Numba's cache, before a user's call needs them."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from backprop import v1 as pb
from backpropd.limits import Limits
from backpropd.nn.crew import helped, new_crew
from backpropd.training.live import LiveNetwork


def warm_up(dtypes: Iterable[pb.Dtype] = (pb.DTYPE_FLOAT32, pb.DTYPE_FLOAT64)) -> None:
    """One step and one answer use every kernel, and no other call needs another form of one."""
    with ThreadPoolExecutor(1) as pool, helped(new_crew(), pool, 1):
        pass
    for dtype in dtypes:
        start = pb.StartLearning(inputs=1, outputs=1, spec=pb.TrainingSpec(dtype=dtype))
        network, sample = LiveNetwork(start, None, Limits()), np.zeros((1, 1))
        network.step(sample, sample)
        network.output(sample, None)
