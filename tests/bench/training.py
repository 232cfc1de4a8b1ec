"""The same training through the service, beside scikit-learn, PyTorch and JAX: python -m tests.bench.training

Adam, ReLU, float32, shuffled rows, one thread each. Our time runs from the SDK's call, with its upload, to
the published version, on a job of at least 2 seconds. The peers are timed on their training loops alone,
after JAX has compiled, and on fewer epochs where they are slow. A figure is the median of interleaved rounds.
"""

import math
import os
import time
import warnings
from functools import partial
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

import backprop
from tests.bench.timing import interleave, print_table

SHAPES = [
    ((16, 32, 3), 16),
    ((64, 128, 10), 32),
    ((100, 256, 256, 2), 256),
    ((784, 256, 128, 10), 128),
    ((784, 1024, 1024, 10), 512),
]
ROWS, RATE = 8192, 0.001


def with_backprop(bp, x, y, sizes, batch):
    options = {
        "preset": "plain",
        "task": "multiclass",
        "hidden": sizes[1:-1],
        "batch_size": batch,
        "threads": 1,
    }
    return lambda epochs: bp.train(x, y, model="bench", epochs=epochs, **options).wait()


def with_scikit_learn(x, y, sizes, batch):
    from sklearn.neural_network import MLPClassifier

    options = {"batch_size": batch, "alpha": 0, "n_iter_no_change": 10**9}
    return lambda epochs: MLPClassifier(sizes[1:-1], max_iter=epochs, **options).fit(x, y)


def with_torch(x, y, sizes, batch):
    import torch

    torch.set_num_threads(1)
    x, y = torch.from_numpy(x), torch.from_numpy(y)

    def run(epochs):
        layers = [part for pair in pairwise(sizes) for part in (torch.nn.Linear(*pair), torch.nn.ReLU())]
        network = torch.nn.Sequential(*layers[:-1])
        optimizer = torch.optim.Adam(network.parameters(), RATE, fused=True)
        for _ in range(epochs):
            for rows in torch.randperm(len(x)).split(batch):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
                optimizer.step()

    return run


def with_jax(x, y, sizes, batch):
    import jax
    from jax import numpy as jnp

    def loss(layers, values, labels):
        for weights, biases in layers[:-1]:
            values = jax.nn.relu(values @ weights + biases)
        logs = jax.nn.log_softmax(values @ layers[-1][0] + layers[-1][1])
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

    random, x, y = np.random.default_rng(0), jnp.array(x), jnp.array(y)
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


def main():
    warnings.simplefilter("ignore")  # scikit-learn is stopped before it converges
    random, rows = np.random.default_rng(0), []
    with backprop.local(workers=1) as bp:
        # JAX has no setting for its threads: it counts the cores that it may use, when it is imported.
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        for sizes, batch in SHAPES:
            x = random.standard_normal((ROWS, sizes[0]), np.float32)
            y = (
                x @ random.normal(size=(sizes[0], sizes[-1])) / sizes[0] ** 0.5
                + random.gumbel(size=(ROWS, sizes[-1]))
            ).argmax(axis=1)
            makers = {
                "ours": partial(with_backprop, bp),
                "sklearn": with_scikit_learn,
                "torch": with_torch,
                "jax": with_jax,
            }
            runs = {name: make(x, y, sizes, batch) for name, make in makers.items()}
            with threadpool_limits(1):
                epochs = {name: epochs_for(run, 4 if name == "ours" else 1) for name, run in runs.items()}
                seconds = interleave({name: partial(run, epochs[name]) for name, run in runs.items()})
            ours, *peers = (1e6 * seconds[name] * batch / (epochs[name] * ROWS) for name in runs)
            rows.append([f"{'-'.join(map(str, sizes))}, {batch}", ours, *(peer / ours for peer in peers)])
    print_table(["Network, batch", "µs a step", "Times scikit-learn", "PyTorch", "JAX"], rows)


if __name__ == "__main__":
    main()
