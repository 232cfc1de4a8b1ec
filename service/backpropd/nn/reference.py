"""Backpropagation in plain NumPy. The rest of this package computes the same, and is tested against it.

A batch has one row for each sample. x is a layer's input, z its net input, y its output and t the target.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
TINY = 1e-30  # stands for 0 in a logarithm or a divisor

# Each activation's y(z), and its chain rule from the error e = dL/dy to the delta dL/dz.
ACTIVATIONS: dict[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "linear": (lambda z: z, lambda y, e: e),
    "sigmoid": (lambda z: 1 / (1 + np.exp(-z)), lambda y, e: e * y * (1 - y)),
    "tanh": (np.tanh, lambda y, e: e * (1 - y**2)),
    "relu": (lambda z: np.maximum(z, 0), lambda y, e: np.where(y > 0, e, 0)),
    "leaky_relu": (lambda z: np.maximum(z, 0.01 * z), lambda y, e: np.where(y > 0, e, 0.01 * e)),
    "softmax": (lambda z: shares(np.exp(z - z.max(1, keepdims=True))), lambda y, e: y * (e - total(y * e))),
    "exponential": (lambda z: np.exp(z.clip(-30, 30)), lambda y, e: e * y),
}

# Each loss L(y, t), and its error dL/dy.
LOSSES: dict[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "squared_error": (lambda y, t: (y - t) ** 2 / 2, lambda y, t: y - t),
    "absolute_error": (lambda y, t: abs(y - t), lambda y, t: np.sign(y - t)),
    "huber": (
        lambda y, t: np.where(abs(y - t) > 1, abs(y - t) - 0.5, (y - t) ** 2 / 2),
        lambda y, t: (y - t).clip(-1, 1),
    ),
    "cross_entropy": (lambda y, t: -t * log(y), lambda y, t: -t / y.clip(TINY)),
    "binary_log_loss": (
        lambda y, t: -t * log(y) - (1 - t) * log(1 - y),
        lambda y, t: (y - t) / (y * (1 - y)).clip(TINY),
    ),
    "poisson": (lambda y, t: t * log(t / y) - t + y, lambda y, t: (y - t) / y),
    "tweedie": (lambda y, t: 2 * (t**0.5 - y**0.5) ** 2 / y**0.5, lambda y, t: (y - t) / y**1.5),
}


class Layer(NamedTuple):
    weights: Array  # [inputs, neurons]
    biases: Array | None
    activation: str


class Forward(NamedTuple):
    x: Array
    z: Array
    y: Array


class Backward(NamedTuple):
    error: Array  # dL/dy
    delta: Array  # dL/dz
    d_weights: Array  # dL/dW, the mean over the rows
    d_biases: Array


def forward(layers: Sequence[Layer], x: Array) -> list[Forward]:
    passes = []
    for weights, biases, activation in layers:
        z = x @ weights + (0 if biases is None else biases)
        y = ACTIVATIONS[activation][0](z)
        passes.append(Forward(x, z, y))
        x = y
    return passes


def mean_loss(loss: str, y: Array, t: Array) -> float:
    return float(total(LOSSES[loss][0](y, t)).mean())


def backward(layers: Sequence[Layer], passes: Sequence[Forward], loss: str, t: Array) -> list[Backward]:
    gradients: list[Backward] = []
    error = LOSSES[loss][1](passes[-1].y, t)
    for layer, (x, _, y) in zip(reversed(layers), reversed(passes), strict=True):
        delta = ACTIVATIONS[layer.activation][1](y, error)
        if not gradients:  # where a logarithm undoes an exponential, this stays exact as y rounds to 0 or 1
            exact = {("binary_log_loss", "sigmoid"): y - t, ("cross_entropy", "softmax"): y * total(t) - t}
            delta = exact.get((loss, layer.activation), delta)
        gradients.insert(0, Backward(error, delta, x.T @ delta / len(x), delta.mean(axis=0)))
        error = delta @ layer.weights.T  # of the layer before
    return gradients


def update(layers: Sequence[Layer], gradients: Sequence[Backward], rate: float) -> list[Layer]:
    """One step of gradient descent."""
    return [
        Layer(
            weights - rate * g.d_weights, None if biases is None else biases - rate * g.d_biases, activation
        )
        for (weights, biases, activation), g in zip(layers, gradients, strict=True)
    ]


def total(values: Array) -> Array:
    return np.asarray(values.sum(axis=1, keepdims=True))


def shares(values: Array) -> Array:
    return np.asarray(values / total(values))


def log(values: Array) -> Array:
    return np.asarray(np.log(values.clip(TINY)))
