"""The same training as in scikit-learn, PyTorch and JAX: python -m tests.bench.training [SHAPE'S INDEX ...]

Adam, ReLU, shuffled rows, one thread each. Our time runs from the SDK's call to the service, with its upload,
to the published version, on a job of at least 2 seconds. The peers are timed on their training loops alone,
after JAX has compiled, and on fewer epochs where they are slow. A figure is the median of interleaved rounds.
The last column takes only the seconds that our job reports in its steps, as the peers are timed.

The wide shapes also run in bfloat16, with weights and optimizer in float32. The peers get their table in
bfloat16 beforehand. PyTorch uses `autocast`. JAX casts the factors and sums in float32: bfloat16 outputs were
slower, and its BF16_BF16_F32 precision, a cast in the backward pass and its oneDNN flag were no quicker.
"""

import contextlib
import math
import os
import sys
import time
import warnings
from collections import defaultdict
from functools import partial
from itertools import pairwise
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

import backprop
from backpropd.nn.fast.words import HAS_BFLOAT16
from tests.bench.timing import interleave, print_table

SHAPES = [
    ((16, 32, 3), 16),
    ((64, 128, 10), 32),
    ((100, 256, 256, 2), 256),
    ((784, 256, 128, 10), 128),
    ((784, 1024, 1024, 10), 512),
]
WIDE = SHAPES[2:]
ROWS, RATE = 8192, 0.001
PEERS = {  # of each of our dtypes
    "float32": {
        "Times scikit-learn": ("sklearn", "float32"),
        "PyTorch": ("torch", "float32"),
        "JAX": ("jax", "float32"),
    },
    "bfloat16": {
        "Times JAX in float32": ("jax", "float32"),
        "JAX in bfloat16": ("jax", "bfloat16"),
        "PyTorch in bfloat16": ("torch", "bfloat16"),
    },
}


def with_backprop(bp, step_seconds, x, y, sizes, batch, dtype="float32"):
    options = {
        "preset": "plain",
        "task": "multiclass",
        "hidden": sizes[1:-1],
        "batch_size": batch,
        "threads": 1,
        "dtype": dtype,
    }

    def run(epochs):
        job = bp.train(x, y, model="bench", epochs=epochs, **options)
        job.wait()
        step_seconds[dtype].append(job.progress.seconds)

    return run


def with_scikit_learn(x, y, sizes, batch):
    from sklearn.neural_network import MLPClassifier

    options = {"batch_size": batch, "alpha": 0, "n_iter_no_change": 10**9}
    return lambda epochs: MLPClassifier(sizes[1:-1], max_iter=epochs, **options).fit(x, y)


def with_torch(x, y, sizes, batch, dtype="float32"):
    import torch

    torch.set_num_threads(1)
    x, y = torch.from_numpy(x).to(getattr(torch, dtype)), torch.from_numpy(y)
    precision = torch.autocast("cpu", torch.bfloat16) if dtype == "bfloat16" else contextlib.nullcontext()

    def run(epochs):
        layers = [part for pair in pairwise(sizes) for part in (torch.nn.Linear(*pair), torch.nn.ReLU())]
        network = torch.nn.Sequential(*layers[:-1])
        optimizer = torch.optim.Adam(network.parameters(), RATE, fused=True)
        for _ in range(epochs):
            for rows in torch.randperm(len(x)).split(batch):
                optimizer.zero_grad()
                with precision:
                    loss = torch.nn.functional.cross_entropy(network(x[rows]), y[rows])
                loss.backward()
                optimizer.step()

    return run


def with_jax(x, y, sizes, batch, dtype="float32"):
    import jax
    from jax import numpy as jnp

    def affine(values, weights, biases):
        factors = values.astype(dtype), weights.astype(dtype)
        return jnp.dot(*factors, preferred_element_type=jnp.float32) + biases

    def loss(layers, values, labels):
        for layer in layers[:-1]:
            values = jax.nn.relu(affine(values, *layer))
        logs = jax.nn.log_softmax(affine(values, *layers[-1]))
        return -jnp.take_along_axis(logs, labels[:, None], 1).mean()

    @jax.jit
    def epoch(state, x, y, batches):
        def step(state, rows):
            layers, m, v, t = state
            gradient = jax.grad(loss)(layers, x[rows], y[rows])
            m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, gradient)
            v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, gradient)
            rate = RATE * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
            layers = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), layers, m, v)
            return (layers, m, v, t + 1), None

        return jax.lax.scan(step, state, batches)[0]

    random, x, y = np.random.default_rng(0), jnp.array(x, dtype), jnp.array(y)
    start = [(jnp.array(random.normal(0, (2 / n) ** 0.5, (n, m))), jnp.zeros(m)) for n, m in pairwise(sizes)]
    zeros = jax.tree.map(jnp.zeros_like, start)

    def run(epochs):
        state = (start, zeros, zeros, jnp.ones(()))
        for _ in range(epochs):
            state = epoch(state, x, y, random.permutation(len(x)).reshape(-1, batch))
        jax.block_until_ready(state)

    return run


def epochs_for(run, seconds):
    """How many epochs last that long. The first run also compiles."""
    run(1)
    epochs = 1
    while True:
        start = time.perf_counter()
        run(epochs)
        taken = time.perf_counter() - start
        if taken > seconds / 3:
            return math.ceil(epochs * seconds / taken)
        epochs *= 3


def main(*chosen):
    warnings.simplefilter("ignore")  # scikit-learn is stopped before it converges
    random, rows = np.random.default_rng(0), {dtype: [] for dtype in PEERS}
    with backprop.local(workers=1) as bp:
        # JAX has no setting for its threads: it counts the cores that it may use, when it is imported.
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        for sizes, batch in [SHAPES[index] for index in chosen] or SHAPES:
            x = random.standard_normal((ROWS, sizes[0]), np.float32)
            y = (
                x @ random.normal(size=(sizes[0], sizes[-1])) / sizes[0] ** 0.5
                + random.gumbel(size=(ROWS, sizes[-1]))
            ).argmax(axis=1)
            in_steps = defaultdict(list)
            makers = {"ours": partial(with_backprop, bp, in_steps), "torch": with_torch, "jax": with_jax}
            runs = {
                (name, dtype): make(x, y, sizes, batch, dtype)
                for dtype in (PEERS if (sizes, batch) in WIDE else ["float32"])
                for name, make in makers.items()
            }
            runs["sklearn", "float32"] = with_scikit_learn(x, y, sizes, batch)
            with threadpool_limits(1):
                epochs = {key: epochs_for(run, 4 if key[0] == "ours" else 1) for key, run in runs.items()}
                in_steps.clear()
                seconds = interleave({key: partial(run, epochs[key]) for key, run in runs.items()})
            step = {key: 1e6 * seconds[key] * batch / (epochs[key] * ROWS) for key in runs}
            for dtype, peers in PEERS.items():
                if ours := step.get(("ours", dtype)):
                    name = f"{'-'.join(map(str, sizes))}, {batch}"
                    ratios = [step[peer] / ours for peer in peers.values()]
                    alone = ours * median(in_steps[dtype]) / seconds["ours", dtype]
                    rows[dtype].append([name, ours, *ratios, step["jax", "float32"] / alone])
    for dtype, peers in PEERS.items():
        print_table(
            ["Network, batch", f"µs a step in {dtype}", *peers, "Our steps alone, times JAX in float32"],
            rows[dtype],
        )
    if not HAS_BFLOAT16:
        print("This processor has no bfloat16 instructions, so our jobs ran in float32.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
